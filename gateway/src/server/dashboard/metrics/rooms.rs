//! The metrics of waiting rooms. Every node reports the whole fleet's figures.

use super::encoder::TextEncoder;
use crate::app::route::room::RoomStatus;

pub(super) fn write(out: &mut TextEncoder, rooms: &[RoomStatus]) {
    let each = |value: fn(&RoomStatus) -> u64| rooms.iter().map(move |room| (&room.name, value(room)));
    out.gauge("levee_room_waiting", "Tickets that have not been called.").each("room", each(|room| room.waiting));
    out.gauge("levee_room_inside", "Passes that have not expired or ended.").each("room", each(|room| room.inside));
    out.counter("levee_room_admissions_total", "Visitors who were let in.").each("room", each(|room| room.admitted));
    out.gauge("levee_room_wait_seconds", "The estimated wait for somebody who comes now.")
        .each("room", rooms.iter().filter_map(|room| Some((&room.name, room.wait_seconds?))));
}
