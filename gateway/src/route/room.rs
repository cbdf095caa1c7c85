//! Waiting rooms: visitors beyond a rate, or beyond a number inside, wait in order.
//!
//! A visitor who has to wait gets a *ticket*: a number from one counter, in a signed cookie (`token`). Tickets from before
//! the opening are shuffled (`shuffle`). A cursor calls the places in order (`pace`). A ticket that has been called is
//! exchanged, once, for a *pass* (`admission`).
//!
//! Each node keeps a `view` of the room, which its `ticker` refreshes four times a second. A poll only checks a signature
//! and compares two numbers with that view. Issuing a ticket or a pass goes to the `store`: Redis, or this node's memory
//! when there is none. `docs/waiting-rooms.md` has the guarantees and their limits.

mod admission;
mod config;
mod fleet_store;
mod list;
mod local_store;
mod notice;
mod pace;
mod page;
mod set;
mod shuffle;
mod state;
mod store;
mod ticker;
mod token;
mod view;
mod words;

pub(crate) use self::admission::{Admitted, Room, Standing};
pub(crate) use self::config::RoomConfig;
pub(crate) use self::page::{POLL_PATH, Page};
pub(crate) use self::set::{RoomSet, Rooms};
pub(crate) use self::state::{Change, Mode};
pub(crate) use self::view::RoomStatus;
