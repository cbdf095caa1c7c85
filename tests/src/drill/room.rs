//! A line on three gateways, in the middle of which one is killed and Redis is flushed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::stack::GATEWAYS;
use crate::redis::TestRedis;
use crate::{Client, Cpu, Gateway, MockResponse, Origin, Visitor, eventually_within};

#[derive(Debug)]
pub struct Outcome {
    pub rate: u64,
    /// Those who entered, and those of them who had been given another ticket.
    pub entered: usize,
    pub lost_places: usize,
    /// The most later arrivals by whom anybody was passed.
    pub most_passed_by: usize,
    /// The most by which the admissions in any span of time exceeded the rate for that span.
    pub most_over_rate: f64,
    /// From the first admission to the last.
    pub duration: Duration,
}

impl Outcome {
    /// The bucket holds a second's admissions. The origin's clock is not Redis's, hence the further half second.
    pub fn is_correct(&self, visitors: usize) -> bool {
        self.entered == visitors && self.lost_places == 0 && self.most_over_rate <= 1.5 * self.rate as f64
    }

    /// A waiter at the front polls once a second, and may find the door closed once or twice.
    pub fn is_in_order(&self) -> bool {
        self.most_passed_by as u64 <= 4 * self.rate
    }
}

/// Two thirds of the visitors are in line when the faults strike, and the rest come right after them.
pub async fn run(visitors: usize, rate: u64) -> Outcome {
    Cpu::Core.reserve().await;
    let entries = Arc::new(Mutex::new(Vec::<(Instant, usize)>::new()));
    let recorded = entries.clone();
    let origin = Origin::start(move |request| {
        recorded.lock().push((Instant::now(), request.path()[1..].parse().expect("a visitor's number")));
        MockResponse::ok("in")
    })
    .await;
    let redis = TestRedis::plain().await;
    let config = format!(
        "threads = 1\nrooms.drop = {{ rate = '{rate}/s', secret = 'the drill has a secret', tickets_per_address = {visitors} }}\n\
         routes = [{{ upstream = 'origin', cache = false, room = 'drop' }}]\n{}{}timeout = '5s'",
        origin.upstream(),
        redis.toml()
    );
    let gateways = join_all((0..GATEWAYS).map(|_| Gateway::start(&config))).await;
    let clients = Vec::from_iter(gateways.iter().map(|gateway| gateway.client.clone()));

    assert_eq!(gateways[0].admin.post("/rooms/drop/pause").await.status, 200);
    let (early, mut waiting) = (visitors * 2 / 3, Vec::new());
    for number in 0..early {
        waiting.push(join(&clients[number % GATEWAYS], &clients, number).await);
    }
    assert_eq!(gateways[1].admin.post("/rooms/drop/resume").await.status, 200);
    let limit = Duration::from_secs(60 + 3 * visitors as u64 / rate);
    eventually_within(limit, "a third have entered", async || entries.lock().len() >= visitors / 3).await;
    gateways[0].process.kill();
    redis.flush().await;
    for number in early..visitors {
        waiting.push(join(&clients[1 + number % (GATEWAYS - 1)], &clients, number).await);
    }
    let ended = tokio::time::timeout(limit, join_all(waiting)).await.expect("the line ends");

    let entries = entries.lock();
    let passed_by = |(index, (_, number)): (usize, &(Instant, usize))| {
        entries[..index].iter().filter(|earlier| earlier.1 > *number).count()
    };
    let over_rate = |first: usize, last: usize| {
        (last - first + 1) as f64 - (entries[last].0 - entries[first].0).as_secs_f64() * rate as f64
    };
    Outcome {
        rate,
        entered: entries.len(),
        lost_places: ended.into_iter().filter(|lost| *lost.as_ref().expect("a visitor does not panic")).count(),
        most_passed_by: entries.iter().enumerate().map(passed_by).max().unwrap_or(0),
        most_over_rate: (0..entries.len())
            .flat_map(|last| (0..=last).map(move |first| (first, last)))
            .map(|(a, b)| over_rate(a, b))
            .fold(0.0, f64::max),
        duration: entries[entries.len() - 1].0 - entries[0].0,
    }
}

/// Takes a ticket, and then polls any node in the background until it enters. The task says whether it lost its place.
async fn join(first: &Client, clients: &[Client], number: usize) -> tokio::task::JoinHandle<bool> {
    let (mut visitor, clients, target) = (Visitor::default(), clients.to_vec(), format!("/{number}"));
    let mut response = visitor.send(first.get(&target)).await;
    tokio::spawn(async move {
        let (ticket, mut has_lost_place) = (visitor.cookie.clone(), false);
        while response.status != 200 {
            has_lost_place |= visitor.cookie != ticket;
            sleep(Visitor::retry_after(&response)).await;
            // As a load balancer would, it tries another node if one is dead.
            let start = rand::random_range(0..GATEWAYS);
            for client in clients.iter().cycle().skip(start).take(GATEWAYS) {
                if let Ok(answer) = visitor.try_send(client.get(&target)).await {
                    response = answer;
                    break;
                }
            }
        }
        has_lost_place
    })
}
