//! Touches: background requests that keep a user's login alive while the user reads only cached pages.

mod config;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use http::header::{AUTHORIZATION, COOKIE, HeaderName};
use tokio::sync::Semaphore;

pub use self::config::TouchConfig;
use super::limit::Buckets;
use crate::app::http::{Request, client};
use crate::app::upstream::is_connection_auth;

const MAX_CREDENTIALS: usize = 65_536;
const MAX_IN_FLIGHT: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Routes with the same `touch` setting should share one instance. Otherwise each route would touch every credential
/// separately.
pub struct Touch {
    config: TouchConfig,
    /// Limits each credential to one touch per `every`.
    credentials: Buckets,
    /// Limits all touches together to `rate`.
    overall: Buckets,
    in_flight: Arc<Semaphore>,
    client: Arc<TouchClient>,
}

struct TouchClient {
    url: String,
    client: Result<reqwest::Client, String>,
    warnings: Buckets,
}

impl Touch {
    pub fn new(config: &TouchConfig) -> Touch {
        let client = client::parse_url(&config.url)
            .and_then(|url| client::builder(url.scheme() == "https").timeout(TIMEOUT).build().map_err(client::cause));
        Touch {
            config: config.clone(),
            credentials: Buckets::new(config.every, 1, MAX_CREDENTIALS),
            overall: Buckets::new(config.rate.interval(), config.rate.count(), 1),
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            client: Arc::new(TouchClient {
                url: config.url.clone(),
                client,
                warnings: Buckets::new(WARNING_INTERVAL, 1, 1),
            }),
        }
    }

    pub fn config(&self) -> &TouchConfig {
        &self.config
    }

    /// Calls the URL in the background if the request's credential is due for a touch. If the rate or concurrency limit
    /// prevents that, the credential stays due, and its next request tries again.
    pub(crate) fn send_if_due(&self, request: &Request) {
        let Some((header, credential)) = self.credential(request) else { return };
        let (key, now) = (self.credentials.key(credential), Instant::now());
        if self.credentials.peek(key, now).is_err() {
            return;
        }
        let Ok(permit) = self.in_flight.clone().try_acquire_owned() else { return };
        if self.overall.take(Default::default(), now).is_err() || self.credentials.take(key, now).is_err() {
            return;
        }
        let value = match &self.config.cookie {
            Some(name) if header == COOKIE => [name.as_bytes(), b"=", credential].concat(),
            _ => credential.to_vec(),
        };
        let Ok(mut value) = HeaderValue::try_from(value) else { return };
        value.set_sensitive(true);
        let client = self.client.clone();
        tokio::spawn(async move {
            if let Err(cause) = client.call(header, value).await
                && client.warnings.take(Default::default(), Instant::now()).is_ok()
            {
                tracing::warn!("a touch failed, so logins may expire while their users read cached pages: {cause}");
            }
            drop(permit);
        });
    }

    fn credential<'a>(&self, request: &Request<'a>) -> Option<(HeaderName, &'a [u8])> {
        let present = |value: &&[u8]| !value.is_empty();
        if let Some(value) = request.header("authorization").filter(present) {
            // A step of an NTLM or Negotiate handshake would log in the connection that all touches share.
            return (!is_connection_auth(value)).then_some((AUTHORIZATION, value));
        }
        Some((COOKIE, request.cookie(self.config.cookie.as_ref()?).filter(present)?))
    }
}

impl TouchClient {
    async fn call(&self, header: HeaderName, credential: HeaderValue) -> Result<(), String> {
        let request = self.client.as_ref()?.get(&self.url).header(header, credential);
        let mut response = request.send().await.map_err(client::cause)?;
        // Reading to the end lets the connection be used again.
        while response.chunk().await.map_err(client::cause)?.is_some() {}
        match response.status().as_u16() {
            // An expired login gets a redirect, a 401 or a 403, which does not mean that the URL is broken.
            ..=403 => Ok(()),
            _ => Err(format!("the URL answered {}", response.status())),
        }
    }
}
