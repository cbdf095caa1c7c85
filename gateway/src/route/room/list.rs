//! Downloads a room's `source`: the list in which the origin names its rooms.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http::header::AUTHORIZATION;
use levee_shared::{AdminToken, Group};
use serde::{Deserialize, Deserializer};

use super::config::{MAX_ACTIVE, OpeningTime, is_plain_name};
use super::state::Mode;
use crate::app::cache::groups;
use crate::app::http::client;
use crate::app::route::limit::Rate;

const MAX_ROOMS: usize = 200;
const MAX_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(2);

/// A key that is left out has the value in `[rooms.NAME]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListedRoom {
    #[serde(deserialize_with = "text_or_number")]
    pub id: String,
    pub rate: Option<Rate>,
    pub active: Option<u64>,
    pub opens_at: Option<OpeningTime>,
    #[serde(default)]
    pub state: Mode,
}

#[derive(Deserialize)]
pub(super) struct Listing {
    pub rooms: Vec<ListedRoom>,
    /// From `Cache-Groups`. A purge of one of them outdates the list at once.
    #[serde(skip)]
    pub groups: Vec<Group>,
}

#[derive(Debug, thiserror::Error)]
#[error("the source answered 404 Not Found")]
pub(super) struct NoList;

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    Ok(value.as_str().map_or_else(|| value.to_string(), String::from))
}

pub(super) struct Source {
    client: reqwest::Client,
    url: reqwest::Url,
    sends_token: bool,
    token: Option<AdminToken>,
}

impl Source {
    pub(super) fn new(url: &str, sends_token: bool, token: Option<AdminToken>) -> anyhow::Result<Self> {
        let url = client::parse_url(url).map_err(anyhow::Error::msg)?;
        Ok(Self { client: client::builder(url.scheme() == "https").timeout(TIMEOUT).build()?, url, sends_token, token })
    }

    pub(super) async fn download(&self) -> anyhow::Result<Listing> {
        let mut request = self.client.get(self.url.clone());
        if self.sends_token {
            let token = self.token.as_ref().context("send_admin_token is on, but LEVEE_ADMIN_TOKEN is not set")?;
            request = request.header(AUTHORIZATION, token.header_value());
        }
        let silent = |error| anyhow!("the source did not answer: {}", client::cause(error));
        let mut response = request.send().await.map_err(silent)?;
        ensure!(response.status() != 404, NoList);
        ensure!(response.status() == 200, "the source answered {}", response.status());
        let names =
            response.headers().get_all("cache-groups").iter().filter_map(|line| groups::parse_strings(line.as_bytes()));
        let (groups, mut body) = (names.flatten().map(Group::named).collect(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(silent)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_BYTES, "the list is over 1 MiB");
        }
        let listing: Listing = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
            .context("the list is malformed")?;
        ensure!(listing.rooms.len() <= MAX_ROOMS, "the list has over {MAX_ROOMS} rooms");
        for ListedRoom { id, active, .. } in &listing.rooms {
            ensure!(is_plain_name(id), "the id {id:?} is not up to 64 letters, digits, _ and -");
            ensure!(
                active.is_none_or(|active| (1..=MAX_ACTIVE).contains(&active)),
                "`active` must be from 1 to {MAX_ACTIVE}"
            );
        }
        Ok(Listing { groups, ..listing })
    }
}
