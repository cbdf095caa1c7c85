//! The rooms of one `[rooms.NAME]` table: a single one, or one for each entry of its `source`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use levee_shared::{AdminToken, Group, PurgeLog, Redis, Stamp, restart_on_panic};
use parking_lot::Mutex;

use super::admission::Room;
use super::config::{RoomConfig, Settings};
use super::list::{Listing, NoList, Source};
use super::page::Page;
use super::token::Token;
use crate::app::route::auth::Auth;
use crate::app::route::expiry_table::ExpiryTable;
use crate::app::route::limit::{Buckets, canonical_parameter};
use crate::app::upstream::Upstream;

const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// The sizes of the tables of ended passes, and of the passes' rate limits.
const REFUSED_KEYS: usize = 131_072;
const BUCKET_KEYS: usize = 16_384;

/// For a single node that has neither `secret` nor an admin token.
static OWN_SECRET: LazyLock<String> = LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));

/// Every `[rooms.NAME]` of a configuration.
#[derive(Default)]
pub(crate) struct Rooms(BTreeMap<String, Arc<RoomSet>>);

pub(crate) struct RoomSet {
    pub config: RoomConfig,
    pub auth: Option<Auth>,
    pub page: Page,
    name: String,
    secret: String,
    redis: Option<Redis>,
    log: PurgeLog,
    refused: Arc<ExpiryTable>,
    passes: Buckets,
    source: Option<Source>,
    list: ArcSwap<List>,
    /// Held during a download.
    downloading: tokio::sync::Mutex<()>,
    error: Mutex<Option<String>>,
}

#[derive(Default)]
struct List {
    /// By id. The single room of a table without `source` has an empty one.
    rooms: HashMap<Vec<u8>, Arc<Room>>,
    /// The purge log's position before the last attempt to download it, and its groups.
    stamp: Option<(Stamp, Vec<Group>)>,
    /// When that attempt began.
    asked_at: Option<Instant>,
    /// False until a download has succeeded.
    is_known: bool,
}

/// The list has been purged, or has never been downloaded.
pub(crate) struct Outdated;

impl Rooms {
    /// Nothing runs until the result is [started](Self::start).
    pub(crate) fn new(
        configs: &BTreeMap<String, RoomConfig>,
        upstreams: &BTreeMap<String, Arc<Upstream>>,
        (redis, log, token): (Option<&Redis>, &PurgeLog, Option<&AdminToken>),
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let new_set = |name: &String, config: &RoomConfig| {
            let secret =
                config.secret.clone().or(token.map(AdminToken::header_value)).unwrap_or_else(|| OWN_SECRET.clone());
            let old = previous
                .and_then(|old| old.0.get(name))
                .filter(|old| old.secret == secret && old.source.is_some() == config.source.is_some());
            let is_known = old.is_some_and(|old| old.list.load().is_known);
            let (rate, rooms) = (config.pass_rate, old.map(|old| old.list.load().rooms.clone()).unwrap_or_default());
            anyhow::Ok(RoomSet {
                auth: config.auth.as_ref().map(|auth| Auth::new(auth, upstreams)).transpose()?,
                page: Page::read(config.page.as_deref()).map_err(anyhow::Error::msg)?,
                refused: old.map_or_else(|| Arc::new(ExpiryTable::new(REFUSED_KEYS)), |old| old.refused.clone()),
                passes: Buckets::new(rate.interval(), rate.count(), BUCKET_KEYS),
                source: config
                    .source
                    .as_ref()
                    .map(|url| Source::new(url, config.send_admin_token, token.cloned()))
                    .transpose()?,
                list: ArcSwap::from_pointee(List { rooms, is_known, ..List::default() }),
                config: config.clone(),
                name: name.clone(),
                secret,
                redis: redis.cloned(),
                log: log.clone(),
                downloading: Default::default(),
                error: Mutex::default(),
            })
        };
        let sets = configs.iter().map(|(name, config)| {
            Ok((name.clone(), Arc::new(new_set(name, config).with_context(|| format!("rooms.{name}"))?)))
        });
        sets.collect::<anyhow::Result<_>>().map(Self)
    }

    /// A room that the previous configuration had keeps its line, and gets the new settings.
    pub(crate) fn start(&self) {
        for set in self.0.values() {
            if set.source.is_some() {
                let set = Arc::downgrade(set);
                tokio::spawn(restart_on_panic("list of rooms", move || keep_listed(set.clone())));
            } else {
                let room = set.room(b"", set.name.clone(), set.config.opens_at.map(|at| at.0), set.config.settings());
                set.list.store(Arc::new(List { rooms: [(Vec::new(), room)].into(), ..List::default() }));
            }
        }
    }

    pub(crate) fn set(&self, name: &str) -> Option<&RoomSet> {
        self.0.get(name).map(Arc::as_ref)
    }

    /// By a room's own name: `NAME`, or `NAME.ID` for a listed one.
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Room>> {
        let (set, id) = name.split_once('.').unwrap_or((name, ""));
        self.set(set)?.list.load().rooms.get(id.as_bytes()).cloned()
    }

    /// In the order of their names.
    pub(crate) fn all(&self) -> Vec<Arc<Room>> {
        let mut rooms =
            Vec::from_iter(self.0.values().flat_map(|set| Vec::from_iter(set.list.load().rooms.values().cloned())));
        rooms.sort_by(|one, other| one.name.cmp(&other.name));
        rooms
    }

    /// The tables whose list could not be downloaded, each with the reason.
    pub(crate) fn errors(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|(name, set)| Some((name.as_str(), set.error.lock().clone()?)))
    }
}

impl RoomSet {
    /// The room for a request whose `room_parameter` has this value. `None` if the list has none for it.
    pub(crate) fn try_room(&self, parameter: &str) -> Result<Option<Arc<Room>>, Outdated> {
        let list = self.list.load();
        match &list.stamp {
            _ if self.source.is_none() => Ok(list.rooms.get(b"".as_slice()).cloned()),
            Some((stamp, groups)) if list.is_known && self.log.is_valid(stamp, groups) => {
                Ok(list.rooms.get(&*canonical_parameter(parameter)).cloned())
            }
            _ => Err(Outdated),
        }
    }

    /// The same, but it downloads an outdated list first. If that fails the last list applies, and without one nobody can
    /// tell who has to wait.
    pub(crate) async fn find_room(&self, parameter: &str) -> Result<Option<Arc<Room>>, Outdated> {
        if let Ok(room) = self.try_room(parameter) {
            return Ok(room);
        }
        let arrived = Some(Instant::now());
        self.refresh(|list| list.asked_at < arrived && self.try_room(parameter).is_err()).await;
        let list = self.list.load();
        list.is_known.then(|| list.rooms.get(&*canonical_parameter(parameter)).cloned()).ok_or(Outdated)
    }

    /// Takes a token from the pass's own bucket, so that a copied pass gains little. One that has a user is not limited.
    pub(crate) fn charge(&self, pass: &Token, now: Instant) -> Result<(), Duration> {
        if pass.user == 0 { self.passes.take(self.passes.key(pass.id), now) } else { Ok(()) }
    }

    /// The running room with this id if it has the same opening, and otherwise a new one.
    fn room(&self, id: &[u8], name: String, opens_at: Option<u64>, settings: Settings) -> Arc<Room> {
        let running = self.list.load().rooms.get(id).filter(|room| room.opens_at == opens_at).cloned();
        let start =
            || Arc::new(Room::start(name, opens_at, &self.secret, settings, self.redis.as_ref(), self.refused.clone()));
        running.inspect(|room| room.configure(settings)).unwrap_or_else(start)
    }

    async fn refresh(&self, is_needed: impl FnOnce(&List) -> bool) {
        let _downloading = self.downloading.lock().await;
        let (old, stamp) = (self.list.load_full(), Stamp::new(self.log.position()));
        let Some(source) = self.source.as_ref().filter(|_| is_needed(&old)) else { return };
        let asked_at = Some(Instant::now());
        let list = match source.download().await {
            Ok(listing) => {
                *self.error.lock() = None;
                List { rooms: self.rooms_of(&listing), stamp: Some((stamp, listing.groups)), asked_at, is_known: true }
            }
            Err(error) => {
                // An origin that has no such page, such as an older release of it, has no rooms.
                let is_known = old.is_known || error.is::<NoList>();
                let error = format!("{error:#}");
                if self.error.lock().replace(error.clone()).as_ref() != Some(&error) {
                    let effect = if is_known { "they stay as they are" } else { "their routes answer 503" };
                    tracing::warn!(rooms = self.name, "cannot load the list of rooms, so {effect}: {error}");
                }
                let groups = old.stamp.clone().map(|(_, groups)| groups).unwrap_or_default();
                List { rooms: old.rooms.clone(), stamp: Some((stamp, groups)), asked_at, is_known }
            }
        };
        self.list.store(Arc::new(list));
    }

    fn rooms_of(&self, listing: &Listing) -> HashMap<Vec<u8>, Arc<Room>> {
        let base = self.config.settings();
        let rooms = listing.rooms.iter().map(|listed| {
            let settings = Settings {
                rate: listed.rate.unwrap_or(base.rate),
                active: listed.active.or(base.active),
                mode: listed.state,
                ..base
            };
            let id = canonical_parameter(&listed.id).into_owned();
            let room = self.room(
                &id,
                format!("{}.{}", self.name, String::from_utf8_lossy(&id)),
                listed.opens_at.map(|at| at.0),
                settings,
            );
            (id, room)
        });
        rooms.collect()
    }
}

/// Ends when its configuration is no longer in use.
async fn keep_listed(set: Weak<RoomSet>) {
    while let Some(set) = set.upgrade() {
        set.refresh(|_| true).await;
        drop(set);
        tokio::time::sleep(REFRESH_EVERY).await;
    }
}
