//! A room's store in Redis. All its keys share a Cluster slot, and expire a day after the last node has used them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::bail;
use levee_shared::{Redis, Script};
use parking_lot::Mutex;
use serde_json::json;

use super::state::State;
use super::store::{Report, Visit, Visited};

static VISIT: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("prelude.lua"), include_str!("visit.lua"))));
static TICK: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("prelude.lua"), include_str!("tick.lua"))));

/// Other ticks of an idle room write nothing.
const REGISTER_EVERY: Duration = Duration::from_secs(1);

pub(super) struct FleetStore {
    redis: Redis,
    prefix: String,
    node_id: String,
    registered: Mutex<Option<Instant>>,
    /// How many ended passes this node has heard of.
    heard: AtomicU64,
}

impl FleetStore {
    pub(super) fn new(redis: &Redis, identity: &str) -> Self {
        let (prefix, node_id) = (redis.key(&format!("room:{{{identity}}}")), format!("{:016x}", rand::random::<u64>()));
        Self { redis: redis.clone(), prefix, node_id, registered: Mutex::default(), heard: AtomicU64::new(0) }
    }

    fn keys(&self, last: [&str; 2]) -> Vec<String> {
        ["", ":inside", ":used"].iter().chain(&last).map(|name| format!("{}{name}", self.prefix)).collect()
    }

    /// `None` if Redis has lost the room, which a tick restores.
    pub(super) async fn visit(&self, visit: &Visit) -> anyhow::Result<Option<Visited>> {
        let mut call =
            VISIT.key(self.keys([&format!(":address:{:x}", visit.address), &format!(":user:{:x}", visit.user)]));
        call.arg(serde_json::to_vec(visit)?);
        let (verdict, id, line, number): (String, u64, u64, u64) = call.invoke_async(&mut self.redis.clone()).await?;
        Ok(Some(match &*verdict {
            "admitted" => Visited::Admitted { id },
            "ticket" => Visited::Ticket { id, line, number },
            "door_closed" => Visited::DoorClosed { for_ms: number },
            "used" => Visited::Used,
            "just_used" => Visited::JustUsed,
            "out_of_tickets" => Visited::OutOfTickets,
            "full" => Visited::Full,
            "missing" => return Ok(None),
            other => bail!("the script said {other:?}"),
        }))
    }

    /// Returns the merged state, and the passes that have ended since the last call.
    pub(super) async fn tick(&self, report: &Report<'_>) -> anyhow::Result<(State, Vec<u64>)> {
        let mut call = TICK.key(self.keys([":ended", ":nodes"]));
        call.arg(serde_json::to_vec(report)?);
        match report.known {
            Some(State {
                line, is_provisional, issued, shuffled, admitted, redeemed, inside, pace, controls, ..
            }) => {
                let known = json!({
                    "line": line, "issued": issued, "shuffled": shuffled, "admitted": admitted, "redeemed": redeemed,
                    "inside": inside, "pace_at": pace.at, "floor": pace.floor, "controls_version": controls.version,
                    "is_provisional": is_provisional,
                });
                call.arg(known.to_string()).arg(serde_json::to_vec(pace)?).arg(serde_json::to_vec(controls)?)
            }
            None => call.arg(&["", "", ""]),
        };
        let renewed = Vec::from_iter(report.renewed.iter().map(|(id, expires)| (id.to_string(), expires)));
        let passes = json!({ "renewed": renewed, "ended": Vec::from_iter(report.ended.iter().map(u64::to_string)) });
        let is_due = self.registered.lock().is_none_or(|at| at.elapsed() >= REGISTER_EVERY);
        call.arg(passes.to_string()).arg(self.heard.load(Relaxed)).arg(if is_due { &self.node_id } else { "" });
        let (state, ended, heard): (String, _, u64) = call.invoke_async(&mut self.redis.clone()).await?;
        self.heard.store(heard, Relaxed);
        if is_due {
            *self.registered.lock() = Some(Instant::now());
        }
        Ok((serde_json::from_str(&state)?, ended))
    }
}
