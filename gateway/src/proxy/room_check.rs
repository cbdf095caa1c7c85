//! The steps of a route's waiting room that need no I/O: answering a poll, and letting a good pass through.

use crate::app::http::Response;
use crate::app::http::pages::NOT_FOUND;
use crate::app::route::room::{POLL_PATH, Page, RoomSet, Rooms, Standing};
use crate::app::route::{RoomUse, RoutedRequest};

pub(super) enum Verdict {
    Admitted,
    Answered(Box<Response>),
    /// It takes the store, an auth service or a new list of rooms to decide.
    Undecided,
}

pub(super) enum Visitor<'a> {
    /// With the user's name, if the route has one.
    Known(Option<&'a [u8]>),
    /// The route's `auth` is still to come. A poll is answered before it, and so costs no auth service anything.
    Unidentified,
    /// An ESI fragment. The request for its page has already been admitted.
    Fragment,
}

/// The rooms of the request's route, and the value that chooses among them.
pub(super) fn rooms_of<'a>(rooms: &'a Rooms, routed: &'a RoutedRequest<'_>) -> Option<(&'a RoomSet, &'a str)> {
    let RoomUse::Behind { name, parameter } = routed.route.room.as_ref()? else { return None };
    Some((rooms.set(name)?, parameter.map_or("", |parameter| parameter.value(&routed.path))))
}

pub(super) fn check(rooms: &Rooms, routed: &RoutedRequest<'_>, visitor: Visitor<'_>) -> Verdict {
    let Some((set, parameter)) = rooms_of(rooms, routed) else {
        return Verdict::Answered(answer_page(rooms, routed).into());
    };
    let (request, now) = (&routed.request, routed.began);
    let room = match set.try_room(parameter) {
        _ if matches!(visitor, Visitor::Fragment) => return Verdict::Admitted,
        Ok(Some(room)) => room,
        Ok(None) => return Verdict::Admitted,
        Err(_) => return Verdict::Undecided,
    };
    match (room.look(request, now), visitor) {
        (Some(Standing::Told(notice)), _) => {
            Verdict::Answered(set.page.respond(&notice, &room.name, request, None).into())
        }
        (Some(Standing::Inside(pass)), Visitor::Known(user))
            if set.auth.is_none() && room.accepts(&pass, user, now) =>
        {
            set.charge(&pass, now)
                .map_or_else(|wait| Verdict::Answered(Response::rate_limited(wait).into()), |()| Verdict::Admitted)
        }
        _ => Verdict::Undecided,
    }
}

/// Serves the waiting page's script and its polls. They only look, so they never issue or use up a ticket.
fn answer_page(rooms: &Rooms, routed: &RoutedRequest<'_>) -> Response {
    let name = routed.path.strip_prefix(POLL_PATH).unwrap_or_default();
    let Some(room) = rooms.find(name) else {
        return Page::script(name).unwrap_or_else(|| Response::refusal(NOT_FOUND));
    };
    match room.look(&routed.request, routed.began) {
        Some(Standing::Told(notice)) => Page::answer_poll(Some(&notice), &routed.request),
        _ => Page::answer_poll(None, &routed.request),
    }
}
