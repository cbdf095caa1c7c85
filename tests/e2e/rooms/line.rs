//! Who waits, and in which order.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use levee_tests::{GatewayBuilder, Visitor, eventually};
use serde_json::json;

use super::venue::{Store, Venue, told, waiting};

on_both_stores!(
    nobody_waits_while_there_is_room_and_then_all_wait_in_order,
    the_origin_sees_no_more_than_the_rate_however_fast_they_poll,
    those_who_come_before_the_opening_are_shuffled_and_later_ones_follow,
    a_forged_or_reused_ticket_gets_no_place,
    a_ticket_expires_after_its_turn_and_does_not_stall_the_line,
    an_address_that_is_out_of_tickets_is_told_so,
    a_user_has_one_ticket_which_nobody_else_can_use,
    operators_and_the_origin_pause_and_close_a_room,
);

async fn nobody_waits_while_there_is_room_and_then_all_wait_in_order(store: Store) {
    let venue = Venue::start(store, "rate = '100/s'\nactive = 2", "").await;
    let mut visitors = Vec::new();
    for expected in [(200, String::new(), None), (200, String::new(), None), waiting(1), waiting(2), waiting(3)] {
        let (visitor, response) = venue.arrive().await;
        assert_eq!(told(&response), expected);
        visitors.push(visitor);
    }
    venue.wait_for_status("waiting", 3).await;
    venue.wait_for_status("inside", 2).await;
    let poll = venue.visit(&mut visitors[3]).await;
    assert_eq!(
        (told(&poll), poll.header("cache-control"), poll.header("set-cookie")),
        (waiting(2), Some("no-store"), None)
    );
    assert!(poll.header("retry-after").is_some() && poll.json()["wait_seconds"].as_u64() > Some(60), "{}", poll.text());

    for (leaving, next) in [(0, 2), (1, 3)] {
        let mut copy = visitors[leaving].clone();
        let left = visitors[leaving].send(venue.node().get("/say/leave")).await;
        assert_eq!((left.header("levee-room"), &visitors[leaving].cookie), (None, &None));
        eventually("the next enters, and the last does not", async || {
            assert_eq!(venue.visit(&mut visitors[4]).await.status, 429);
            venue.visit(&mut visitors[next]).await.status == 200
        })
        .await;
        for gateway in &venue.gateways {
            eventually("a copy of the pass has ended too", async || {
                copy.clone().send(gateway.get("/")).await.status == 429
            })
            .await;
        }
        assert_eq!(venue.visit(&mut copy).await.status, 429);
    }
}

async fn the_origin_sees_no_more_than_the_rate_however_fast_they_poll(store: Store) {
    let (venue, began) = (Venue::start(store, "rate = '10/s'", "").await, Instant::now());
    let enter = async |_| {
        venue.wait_until_inside(&mut Visitor::default()).await;
        let allowed = 10.0 + 10.0 * began.elapsed().as_secs_f64();
        assert!(venue.origin.total() as f64 <= allowed, "{} are in, of {allowed}", venue.origin.total());
    };
    join_all((0..40).map(enter)).await;
    assert_eq!(venue.origin.total(), 40);
    eventually("the line dissolves", async || venue.arrive().await.1.status == 200).await;
}

async fn those_who_come_before_the_opening_are_shuffled_and_later_ones_follow(store: Store) {
    let venue = Venue::start(store, "rate = '1/h'\nopens_at = 2099-01-01T00:00:00Z", "").await;
    let mut early = Vec::new();
    for _ in 0..40 {
        let (visitor, response) = venue.arrive().await;
        assert_eq!(told(&response), (429, "not_open".into(), None));
        assert!(response.json()["wait_seconds"].as_u64() > Some(1_000_000));
        early.push(visitor);
    }
    // Only the opening makes a pause show the places.
    venue.act("pause").await;
    assert_eq!(told(&venue.visit(&mut early[0]).await).1, "not_open");
    venue.act("open").await;
    venue.act("pause").await;
    let mut places = Vec::new();
    for visitor in &mut early {
        let [one, other] = [told(&venue.visit(visitor).await), told(&venue.visit(visitor).await)];
        assert_eq!((&one, &*one.1), (&other, "paused"));
        places.push(one.2.unwrap());
    }
    // The first one or two have been called, and all of those are told that they are next.
    assert!(!places.is_sorted() && BTreeSet::from_iter(&places).len() > 30, "{places:?}");
    assert_eq!(told(&venue.arrive().await.1).2, places.iter().max().map(|last| last + 1));
}

#[tokio::test]
async fn a_room_opens_by_itself_at_its_time() {
    let now = levee_tests::run({
        let mut date = levee_tests::command("date");
        date.args(["-d", "+3 seconds", "--rfc-3339=seconds"]);
        date
    });
    let venue = Venue::start(
        Store::Redis,
        &format!("rate = '10/s'\nopens_at = '{}'", now.await.stdout.trim().replace(' ', "T")),
        "",
    )
    .await;
    venue.wait_until_inside(&mut Visitor::default()).await;
    venue.wait_for_status("state", "open").await;
}

async fn a_forged_or_reused_ticket_gets_no_place(store: Store) {
    let venue = Venue::start(store, "rate = '100/s'\nactive = 2", "").await;
    venue.act("pause").await;
    let (mut first, _) = venue.arrive().await;
    let ticket = first.cookie.clone().unwrap();
    let (name, value) = ticket.split_once('=').unwrap();
    let flipped = format!("{}{}", if value.starts_with('A') { 'B' } else { 'A' }, &value[1..]);
    for (forged, position) in [(&*flipped, 2), ("", 3), ("1", 4), (&value[..40], 5)] {
        let mut forger = Visitor { cookie: Some(format!("{name}={forged}")) };
        assert_eq!(told(&venue.visit(&mut forger).await), (429, "paused".into(), Some(position)));
    }
    venue.act("resume").await;
    venue.wait_until_inside(&mut first).await;
    let mut copier = Visitor { cookie: Some(ticket.clone()) };
    eventually("the copy is replaced by a new ticket", async || {
        let is_inside = venue.visit(&mut copier).await.status == 200;
        assert!(!is_inside || copier.cookie != first.cookie, "the ticket gave a second pass");
        copier.cookie.as_ref() != Some(&ticket)
    })
    .await;
    let admitted = venue.node().admin.get("/rooms").await.json()["rooms"][0]["admitted"].as_u64();
    assert!(admitted <= Some(2) && venue.origin.total() <= 2);
}

async fn a_ticket_expires_after_its_turn_and_does_not_stall_the_line(store: Store) {
    let venue = Venue::start(store, "rate = '5/s'\nstay = '1s'", "").await;
    venue.act("pause").await;
    let (mut absent, _) = venue.arrive().await;
    join_all((0..30).map(|_| venue.arrive())).await;
    let (mut last, _) = venue.arrive().await;
    venue.act("resume").await;
    venue.wait_until_inside(&mut last).await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    venue.act("pause").await;
    // The absent visitor's ticket and the unused pass have both expired.
    for (visitor, position) in [(&mut absent, 1), (&mut last, 2)] {
        let before = visitor.cookie.clone();
        assert_eq!(told(&venue.visit(visitor).await), (429, "paused".into(), Some(position)));
        assert_ne!(visitor.cookie, before);
    }
}

async fn an_address_that_is_out_of_tickets_is_told_so(store: Store) {
    let venue = Venue::start(store, "rate = '100/s'\ntickets_per_address = 3", "").await;
    venue.act("pause").await;
    let mut holders = join_all((0..3).map(|_| venue.arrive())).await;
    for _ in 0..3 {
        let (visitor, response) = venue.arrive().await;
        assert_eq!((told(&response), visitor.cookie), ((429, "out_of_tickets".into(), None), None));
    }
    assert_eq!(told(&venue.visit(&mut holders[0].0).await).1, "paused");
    assert_eq!(told(&Visitor::client(&venue.node().client, 1).get("/").await).2, Some(4));
    venue.act("resume").await;
    venue.wait_for_status("waiting", 0).await;
    venue.act("pause").await;
    eventually("called tickets no longer count", async || told(&venue.arrive().await.1).1 == "paused").await;
}

async fn a_user_has_one_ticket_which_nobody_else_can_use(store: Store) {
    let auth = "auth = { forward = 'http://origin/who', user_header = 'X-User' }";
    for (room, route) in [(auth, ""), ("", auth)] {
        let venue = Venue::start(store, &format!("rate = '100/s'\nactive = 1\n{room}"), route).await;
        let ask =
            async |visitor: &mut Visitor, name: &str| visitor.send(venue.node().get("/").header("x-name", name)).await;
        venue.act("pause").await;
        assert_eq!(venue.arrive().await.1.status, 401);
        let [mut ann, mut ann_again, mut bob] = [(); 3].map(|()| Visitor::default());
        for (visitor, name, position) in [(&mut ann, "ann", 1), (&mut bob, "bob", 2), (&mut ann_again, "ann", 1)] {
            assert_eq!(told(&ask(visitor, name).await).2, Some(position));
        }
        let asked = venue.origin.count("/who");
        assert_eq!((told(&ask(&mut bob, "bob").await).2, venue.origin.count("/who")), (Some(2), asked));

        venue.act("resume").await;
        eventually("ann enters", async || ask(&mut ann, "ann").await.status == 200).await;
        eventually("her other device does", async || ask(&mut ann_again, "ann").await.status == 200).await;
        assert_eq!(ask(&mut Visitor::default(), "ann").await.status, 200);
        assert_eq!(ask(&mut ann.clone(), "eve").await.status, 429);
        venue.wait_for_status("admitted", 1).await;
    }
}

async fn operators_and_the_origin_pause_and_close_a_room(store: Store) {
    let venue = Venue::start(store, "rate = '1/h'", "").await;
    let [(mut inside, _), (mut waiter, _)] = [venue.arrive().await, venue.arrive().await];
    inside.send(venue.node().get("/say/sold-out")).await;
    venue.wait_for_status("state", "sold_out").await;
    assert_eq!(
        [told(&venue.visit(&mut waiter).await), told(&venue.arrive().await.1)],
        [(); 2].map(|()| (403, "sold_out".into(), None))
    );
    venue.act("close").await;
    assert_eq!(
        (told(&venue.visit(&mut waiter).await).1, venue.visit(&mut inside).await.status),
        ("closed".into(), 200)
    );
    venue.act("resume").await;
    assert_eq!(told(&venue.visit(&mut waiter).await), waiting(1));

    venue.gateways.iter().for_each(|gateway| gateway.reload(&venue.config("rate = '2/h'", "")));
    venue.wait_for_status("rate", "2/h").await;
    assert_eq!(told(&venue.visit(&mut waiter).await), waiting(1));
    assert_eq!(venue.steer("rate", json!({ "rate": "50/s" })).await["rate"], "50/s");
    venue.wait_until_inside(&mut waiter).await;
    let admin = &venue.node().admin;
    for (path, status) in [("/rooms/drop/rate", 400), ("/rooms/drop/burn", 404), ("/rooms/other/pause", 404)] {
        assert_eq!(admin.post(path).json(&json!({ "rate": "fast" })).await.status, status);
    }
    assert_eq!(levee_tests::Client::new(venue.node().admin_address).post("/rooms/drop/close").await.status, 401);
}

#[tokio::test]
async fn a_mistake_in_the_file_is_named() {
    let file = |keys: &str| {
        format!("[[routes]]\nrespond = {{ status = 200 }}\nroom = 'drop'\n[rooms.drop]\nrate = '1/s'\n{keys}")
    };
    for (config, expected) in [
        (file("[redis]\nurl = 'redis://127.0.0.1:1'"), "rooms.drop.secret: all nodes must sign"),
        (file("opens_at = '2027-01-01 10:00'"), "is not a time with its zone"),
        (file("opens_at = 2027-01-01T10:00:00"), "is not a time with its zone"),
        (file("active = 0"), "rooms.drop.active"),
        (file("page = 'page.html'"), "{{positoin}} is none of the placeholders"),
        (file("source = 'http://127.0.0.1:1/rooms'"), "no parameter {id}"),
        (file("").replace("room = 'drop'", "room = 'dorp'"), "unknown room \"dorp\""),
    ] {
        let checked = GatewayBuilder::config(&config).file("page.html", "{{positoin}}").check().await;
        assert!(checked.code == Some(1) && checked.stderr.contains(expected), "{checked:?}");
    }
}
