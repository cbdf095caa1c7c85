//! Answers `PURGE`, `BAN` and `PURGEKEYS`, which applications that were written for Varnish send to their cache.

pub(crate) mod forms;
mod pattern;

use levee_shared::{Group, Networks};

use self::forms::PurgeRequest;
use super::config::PurgeRequestsConfig;
use super::snapshot::ConfigSnapshot;
use crate::app::http::{Request, Response, Source, fields, pages};

/// With the forwarding headers, these show that a request has passed a proxy.
const PROXY_HEADERS: [&str; 4] = ["via", "cdn-loop", "cf-connecting-ip", "true-client-ip"];

pub(super) async fn respond(
    snapshot: &ConfigSnapshot,
    config: &PurgeRequestsConfig,
    request: &Request<'_>,
) -> Response {
    let (client, via) = (request.client, request.method);
    if let Err(cause) = check_sender(request, &config.allow, &snapshot.config.trusted_proxies) {
        snapshot.shared.observer.warn(format_args!("a {via} from {client} was refused. {cause}"));
        return text(403, Source::Refused, cause);
    }
    let read = forms::read(request).and_then(|asked| Ok((asked.purge.to_record(&snapshot.router)?, asked)));
    let (mut record, PurgeRequest { purge, widened }) = match read {
        Ok(read) => read,
        Err(cause) => {
            tracing::warn!(%client, via, "a purge was refused: {cause}");
            return text(400, Source::Refused, &format!("Nothing was purged: {cause}."));
        }
    };
    // That release does not read the applications' tag headers.
    record.groups.extend((!purge.groups.is_empty()).then_some(Group::UNKNOWN_TO_0_1));
    // The applications do not send a failed purge again, so Levee retries it.
    let acknowledged = snapshot.shared.purger.purge_or_retry(record).await;
    purge.log(client, via, acknowledged);
    widened.iter().for_each(|cause| tracing::warn!(%client, via, "more was purged than was asked: {cause}"));
    match widened {
        _ if !acknowledged => text(503, Source::Error, "Redis did not take the purge. This node keeps trying."),
        Some(cause) => text(200, Source::Fixed, &format!("Purged {purge}, because {cause}.")),
        None => {
            let folders = purge.folders().unwrap_or_default();
            let folders: String = folders.iter().map(|folder| format!(" That is everything under {folder}")).collect();
            text(200, Source::Fixed, &format!("Purged {purge}.{folders}"))
        }
    }
}

fn check_sender(request: &Request<'_>, allow: &Networks, trusted_proxies: &Networks) -> Result<(), &'static str> {
    let is_of_proxy = |name| fields::is_forwarding(name) || fields::is_one_of(name, &PROXY_HEADERS);
    if !allow.contains(request.client) {
        Err("This address is not in purge_requests.allow.")
    } else if request.headers.iter().any(|header| is_of_proxy(header.name))
        && !trusted_proxies.forwarded_all_the_way(request.peer, request.lines("x-forwarded-for"))
    {
        // The address that was just allowed is the proxy's, and anybody may be behind it.
        Err("The request came through a proxy that is not in trusted_proxies, or that sent no X-Forwarded-For.")
    } else {
        Ok(())
    }
}

fn text(status: u16, source: Source, sentence: &str) -> Response {
    Response::new(pages::text(status, sentence), source)
}
