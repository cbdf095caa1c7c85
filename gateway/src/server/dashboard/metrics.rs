//! This node's Prometheus metrics. Label values come from the configuration or a fixed list, never from a request, so
//! their cardinality is bounded.

mod databases;
mod disk;
mod encoder;
mod rooms;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use self::encoder::TextEncoder;
use crate::app::http::Source;
use crate::app::observe::{Certificates, EsiEvent, Observer};
use crate::app::proxy::Node;
use crate::app::route::guard::GuardStatus;
use crate::app::upstream::{Upstream, UpstreamStatus};

pub(super) fn render(node: &Node, started_ms: u64) -> String {
    let mut out = TextEncoder::default();
    out.gauge("levee_build_info", "The running version.").value(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    out.gauge("levee_start_time_seconds", "When the process started.").value(&[], started_ms / 1_000);
    out.gauge("levee_ready", "Whether /readyz answers 200.").value(&[], u8::from(node.is_ready()));
    out.counter("levee_task_restarts_total", "Background tasks that panicked or ended, and were restarted.")
        .value(&[], levee_shared::task_restarts());
    out.counter("levee_log_dropped_lines_total", "Log lines, other than the access log's, that could not be written.")
        .value(&[], levee_shared::dropped_log_lines());
    requests(&mut out, node.observer());
    esi(&mut out, node);
    cache(&mut out, node);
    disk::write(&mut out, node.disk().as_ref(), node.slice_fetches());
    guards(&mut out, &node.guards().status());
    upstreams(&mut out, &node.upstreams());
    certificates(&mut out, &node.observer().certificates.lock());
    databases::write(&mut out, &node.databases().status());
    rooms::write(&mut out, &node.rooms());
    out.text
}

fn certificates(out: &mut TextEncoder, certificates: &Certificates) {
    let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    out.gauge("levee_certificate_start_time_seconds", "From when the certificate is valid.");
    certificates.all().for_each(|(name, valid)| out.value(&[("certificate", name)], seconds(valid.start)));
    out.gauge("levee_certificate_expiry_time_seconds", "Until when it is valid.");
    certificates.all().for_each(|(name, valid)| out.value(&[("certificate", name)], seconds(valid.end)));
    out.counter("levee_acme_failures_total", "This node's orders for a certificate that failed.")
        .value(&[], certificates.failed_orders);
}

fn requests(out: &mut TextEncoder, observer: &Observer) {
    let route_metrics = observer.routes();
    let routes: Vec<_> = route_metrics.iter().map(|route| (route.name(), route.counts())).collect();

    // Write zeros too, because PromQL's `rate` misses the first increase of a series that was absent.
    out.counter("levee_requests_total", "Requests, by route and by where they were answered.");
    for (route, counts) in &routes {
        for source in Source::ALL {
            out.value(&[("route", route), ("source", source.name())], counts.of(source));
        }
    }
    out.counter("levee_responses_total", "Responses, by route and class of status.");
    for (route, counts) in &routes {
        for (class, count) in ["1xx", "2xx", "3xx", "4xx", "5xx"].into_iter().zip(counts.classes) {
            out.value(&[("route", route), ("class", class)], count);
        }
    }
    out.counter("levee_response_bytes_total", "Body bytes sent to clients.");
    routes.iter().for_each(|(route, counts)| out.value(&[("route", route)], counts.bytes));
    out.histogram("levee_request_duration_seconds", "Time from reading a request's head to having answered it.");
    routes.iter().for_each(|(route, counts)| out.durations(&[("route", route)], &counts.latency));
    out.counter("levee_not_stored_total", "Responses that the cache did not keep, by reason.");
    for route in &route_metrics {
        for (reason, count) in route.not_stored_by_reason() {
            out.value(&[("route", route.name()), ("reason", reason)], count);
        }
    }
    out.counter("levee_access_log_dropped_lines_total", "Lines lost because the output was full, closed or too slow.")
        .value(&[], observer.dropped_log_lines());
}

fn esi(out: &mut TextEncoder, node: &Node) {
    let (snapshot, mut routes) = (node.snapshot.load(), node.observer().routes());
    routes.retain(|route| snapshot.config.routes.iter().any(|config| config.esi && config.label() == route.name()));
    out.counter("levee_esi_fragments_total", "Attempts to include a fragment, by the page's route and the result.");
    for route in &routes {
        for (result, event) in [("hit", EsiEvent::Hit), ("fetched", EsiEvent::Fetched), ("failed", EsiEvent::Failed)] {
            out.value(&[("route", route.name()), ("result", result)], route.esi_count(event));
        }
    }
    out.counter("levee_esi_malformed_total", "ESI tags that could not be read, and were passed on as text.");
    routes.iter().for_each(|route| out.value(&[("route", route.name())], route.esi_count(EsiEvent::Malformed)));
}

fn cache(out: &mut TextEncoder, node: &Node) {
    let memory = node.memory();
    out.gauge("levee_memory_bytes", "What the entries in memory weigh.").value(&[], memory.bytes);
    out.gauge("levee_memory_capacity_bytes", "What they may weigh.").value(&[], memory.capacity);
    out.gauge("levee_memory_entries", "Entries in memory.").value(&[], memory.entries);
    out.counter("levee_memory_evictions_total", "Entries dropped for lack of room.").value(&[], memory.evictions);
    out.gauge("levee_memory_buffered_bytes", "Large bodies and encoders that are in memory but not in the tier.")
        .value(&[], node.buffered_bytes());

    if let Some(redis) = node.redis() {
        out.gauge("levee_redis_up", "Whether Redis answers.").value(&[], u8::from(redis.is_up()));
    }
    let (log, purges) = (node.log().status(), node.observer().purges());
    out.gauge("levee_purge_log_leased", "Whether this node holds a lease.").value(&[], u8::from(log.leased));
    out.gauge("levee_purge_log_position", "The last record applied in this epoch.").value(&[], log.position.seq);
    out.gauge("levee_purge_log_lag_records", "Records that are yet to be applied.").value(&[], log.behind);
    out.histogram("levee_purge_duration_seconds", "Time until a purge from this node was acknowledged.")
        .durations(&[], &purges.acknowledged);
    out.counter("levee_purge_failures_total", "Purges that were not acknowledged.").value(&[], purges.failed);
}

fn guards(out: &mut TextEncoder, guards: &[GuardStatus]) {
    let each = |value: fn(&GuardStatus) -> u64| guards.iter().map(move |guard| (&guard.name, value(guard)));
    out.gauge("levee_guard_in_force", "Whether the guard has a filter that it trusts.")
        .each("guard", each(|guard| guard.in_force.into()));
    out.gauge("levee_guard_ids", "Ids that the guard knows.").each("guard", each(|guard| guard.ids + guard.added));
    out.gauge("levee_guard_bytes", "The memory that the guard takes.").each("guard", each(|guard| guard.bytes));
    out.gauge("levee_guard_age_seconds", "Time since the filter was built.")
        .each("guard", guards.iter().filter_map(|guard| Some((&guard.name, guard.age_seconds?))));
    out.counter("levee_guard_refusals_total", "Requests for absent ids that were refused.")
        .each("guard", each(|guard| guard.refusals));
    out.counter("levee_guard_download_failures_total", "Downloads of the ids that failed.")
        .each("guard", each(|guard| guard.failed_downloads));
}

fn upstreams(out: &mut TextEncoder, running: &[Arc<Upstream>]) {
    let upstreams: Vec<_> = running.iter().map(|upstream| upstream.status()).collect();
    let each =
        |value: fn(&UpstreamStatus) -> u64| upstreams.iter().map(move |upstream| (&upstream.name, value(upstream)));
    out.gauge("levee_upstream_in_flight_requests", "Requests that the upstream is working on.")
        .each("upstream", each(|upstream| upstream.in_flight as u64));
    out.gauge("levee_upstream_max_in_flight_requests", "The cap on those.")
        .each("upstream", each(|upstream| upstream.max_in_flight as u64));
    out.gauge("levee_upstream_streams", "Exchanges that wait for a slow client or may never end.").each(
        "upstream",
        upstreams.iter().zip(running).map(|(status, upstream)| (&status.name, upstream.streams() as u64)),
    );
    out.gauge("levee_upstream_queued_requests", "Requests that wait for a place under the cap.")
        .each("upstream", each(|upstream| upstream.queued as u64));
    out.counter("levee_upstream_refusals_total", "Requests turned away because the queue was full or too slow.")
        .each("upstream", each(|upstream| upstream.refused));

    let servers = upstreams.iter().flat_map(|upstream| {
        upstream.servers.iter().map(|server| ([("upstream", &*upstream.name), ("server", &server.address)], server))
    });
    out.gauge("levee_upstream_server_up", "Whether the server is taken for healthy.");
    servers.clone().for_each(|(labels, server)| out.value(&labels, u8::from(server.up)));
    out.counter("levee_upstream_server_failures_total", "Failed attempts to use the server.");
    servers.for_each(|(labels, server)| out.value(&labels, server.failures));
}
