//! Warns of what an origin's response asks for in vain.

use crate::app::cache;
use crate::app::http::{ResponseHead, fields};
use crate::app::route::RoutedRequest;
use crate::app::route::guard::Guards;

pub(super) fn of_read(routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) {
    if head.header("cache-group-invalidation").is_some() {
        let (method, path) = (routed.request.method, routed.request.path());
        routed.route.metrics.warn(format_args!(
            "Cache-Group-Invalidation is ignored in the response to {method} {path:?}: only a write, such as a POST, purges"
        ));
    }
}

pub(super) fn of_service(routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) {
    if head.header("cache-group-invalidation").is_some() {
        let advice = "send it in the origin's response to a POST";
        routed
            .route
            .metrics
            .warn(format_args!("Cache-Group-Invalidation is ignored in an auth service's answer: {advice}"));
    }
}

pub(super) fn of_write(routed: &RoutedRequest<'_>, head: &ResponseHead<'_>, guards: &Guards) {
    let (metrics, path) = (&routed.route.metrics, routed.request.path());
    if head.header("levee-repeat").is_some_and(|value| cache::seconds(value).is_none()) {
        metrics.warn(format_args!(
            "Levee-Repeat is ignored for {path:?}: it takes whole seconds, such as 30, with no unit"
        ));
    }
    // A gateway without any guard may stand in front of an origin that was written for one with guards.
    for member in head.members("levee-guard-add").filter(|_| !guards.is_empty()) {
        let name = String::from_utf8_lossy(fields::split_cookie(member).0);
        if !member.contains(&b'=') {
            metrics.warn(format_args!("part of Levee-Guard-Add is ignored for {path:?}: write GUARD=(\"id\" \"id\")"));
        } else if guards.get(&name).is_none() {
            metrics
                .warn(format_args!("Levee-Guard-Add for {path:?} names {name:.100?}, which is no guard of this node"));
        }
    }
}

/// `vary` has the names that a response which is about to be stored varies by.
pub(super) fn of_variants(routed: &RoutedRequest<'_>, vary: &[String]) {
    let (route, cookies) = (routed.route, &routed.route.cache_policy.cookies);
    let is_harmless = |(name, _)| cache::matches_any(name, &cookies.harmless);
    if cookies.keep.is_none() && vary.iter().any(|name| name == "cookie") && routed.request.cookies().any(is_harmless) {
        route.vary_warning.call_once(|| {
            route.metrics.warn(format_args!(
                "the origin says Vary: Cookie, so each visitor gets a copy of their own in spite of harmless_cookies. \
                 Remove those cookies with keep_cookies"
            ));
        });
    }
}
