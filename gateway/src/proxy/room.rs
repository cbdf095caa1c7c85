//! The steps of a route's waiting room that need I/O: issuing tickets and passes, and obeying the origin's `Levee-Room`.
//!
//! Polls, and requests with a good pass, are settled before this by `room_check`, which [`Pipeline::try_ready`] calls.

use super::origin::RequestContext;
use super::pipeline::{Deferred, Pipeline};
use super::{identity, pending};
use crate::app::http::{RequestBody, Response, fields};
use crate::app::route::RoutedRequest;
use crate::app::route::room::{Admitted, Change, Mode, Room, RoomSet, Standing};

/// Continues where [`Pipeline::try_ready`] stopped.
pub(super) async fn respond<'a>(
    pipeline: &'a Pipeline<'a>,
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    match pipeline.rooms() {
        Some((set, parameter)) => Box::pin(behind_room(pipeline, (set, parameter), deferred, body, context)).await,
        None => pending::respond(pipeline, deferred, body, context).await,
    }
}

async fn behind_room<'a>(
    pipeline: &'a Pipeline<'a>,
    (set, parameter): (&RoomSet, &str),
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    let deferred = match pipeline.check_fleet_limits(deferred).await {
        Ok(response) => return response,
        Err(deferred) => deferred,
    };
    let Ok(room) = set.find_room(parameter).await else { return Response::busy(&pipeline.routed.request) };
    let routed = &pipeline.routed;
    let admitted = match &room {
        Some(room) if deferred.needs_admission => match enter(pipeline, set, room, context).await {
            Ok(admitted) => Some(admitted),
            Err(response) => return *response,
        },
        Some(room) => match room.look(&routed.request, routed.began) {
            Some(Standing::Inside(pass)) => Some(Admitted { pass, cookie: None }),
            _ => None,
        },
        None => None,
    };
    let mut response = match if deferred.needs_admission { pipeline.after_room() } else { Err(deferred) } {
        Ok(response) => response,
        Err(deferred) => pending::respond(pipeline, deferred, body, context).await,
    };
    if let Some(cookie) = room.zip(admitted).and_then(|(room, admitted)| obey(&room, admitted, routed, context)) {
        fields::write(&mut response.extra_headers, "Set-Cookie", cookie.as_bytes());
        response.make_private();
        response.has_room_cookie = true;
    }
    response
}

/// The error is the client's response.
async fn enter(
    pipeline: &Pipeline<'_>,
    set: &RoomSet,
    room: &Room,
    context: &RequestContext,
) -> Result<Admitted, Box<Response>> {
    let (request, began) = (&pipeline.routed.request, pipeline.routed.began);
    let grant = match set.auth.as_ref().zip(set.config.auth.as_ref()) {
        Some(auth) => Some(identity::identify(pipeline, auth, context).await?),
        None => None,
    };
    let user = grant.as_ref().and_then(|grant| grant.user.as_deref()).map(str::as_bytes).or(pipeline.user());
    let told =
        |(notice, cookie): (_, Option<String>)| set.page.respond(&notice, &room.name, request, cookie.as_deref());
    let admitted = room.enter(request, user).await.map_err(told)?;
    set.charge(&admitted.pass, began).map_err(Response::rate_limited)?;
    Ok(admitted)
}

/// Does what the origin's `Levee-Room` asks. Returns the value of the response's `Set-Cookie`.
fn obey(room: &Room, mut admitted: Admitted, routed: &RoutedRequest<'_>, context: &RequestContext) -> Option<String> {
    for word in context.room_header().into_iter().flat_map(fields::members) {
        match &*word.to_ascii_lowercase() {
            b"leave" => admitted.cookie = Some(room.end(&admitted.pass)),
            b"sold-out" | b"sold_out" => room.change_soon(Change::Mode(Mode::SoldOut)),
            _ => routed.route.metrics.warn(format_args!("Levee-Room has a word other than leave and sold-out")),
        }
    }
    admitted.cookie
}
