//! Waits until everything that has been committed is purged.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::checkpoint::{Place, Target};
use super::database::Connection;
use super::state::{Question, Shared};

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// A probe that is reached within this time never shows as lag.
const PROBE_GRACE: Duration = Duration::from_millis(100);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_millis(20);

/// The background work that syncs need, on every node. It never ends.
pub(super) async fn serve(shared: &Shared) {
    tokio::join!(answer_questions(shared), poll_for_waiters(shared), probe(shared));
}

pub(super) async fn sync(shared: &Shared) -> Result<(), String> {
    let mut target = ask(shared, true).await?;
    while timeout(ASK_AGAIN_AFTER, reach(shared, &target)).await.is_err() {
        // A table may have been redefined once more since the question, so that no checkpoint will ever match it.
        if shared.checkpoint().is_some_and(|checkpoint| !target.is_reachable_from(&checkpoint)) {
            target = ask(shared, true).await?;
        }
    }
    Ok(())
}

async fn ask(shared: &Shared, is_exact: bool) -> Result<Target, String> {
    let (answer, answered) = oneshot::channel();
    shared.questions.try_send(Question { is_exact, answer }).map_err(|_| "too many syncs are waiting")?;
    answered.await.map_err(|_| "the follower has stopped")?
}

async fn reach(shared: &Shared, target: &Target) {
    let (mut progress, _waiting) = (shared.progress.subscribe(), shared.waiters.subscribe());
    shared.new_waiter.notify_one();
    let _ = progress.wait_for(|it| it.checkpoint.as_ref().is_some_and(|it| target.is_reached_by(it))).await;
}

/// Asks the database once for all who are waiting. Those who arrive meanwhile need the next query, because this one may
/// have been answered before their commit.
async fn answer_questions(shared: &Shared) {
    let (mut unanswered, mut questions, mut connection) = (shared.unanswered.lock().await, Vec::new(), None);
    while unanswered.recv_many(&mut questions, usize::MAX).await > 0 {
        let (known, is_exact) = (shared.checkpoint(), questions.iter().any(|question| question.is_exact));
        let head = read_head(shared, &mut connection, is_exact).await;
        let answer = head.map(|head| Target::new(head, known.as_ref())).map_err(|error| format!("{error:#}"));
        for question in questions.drain(..) {
            let _ = question.answer.send(answer.clone());
        }
        shared.head.send_replace(Some(answer));
    }
}

async fn read_head<'a>(shared: &'a Shared, kept: &mut Option<Connection<'a>>, is_exact: bool) -> anyhow::Result<Place> {
    // A failure may only mean that the database has restarted since the last question.
    if let Some(connection) = kept
        && let Ok(head) = connection.head(is_exact).await
    {
        return Ok(head);
    }
    *kept = None;
    let mut connection = Connection::open(&shared.source).await?;
    let head = connection.head(is_exact).await?;
    *kept = Some(connection);
    Ok(head)
}

/// While syncs wait on a node that does not lead, it polls Redis for the checkpoint on behalf of them all.
async fn poll_for_waiters(shared: &Shared) {
    loop {
        shared.new_waiter.notified().await;
        let mut newest = Instant::now();
        while shared.waiters.receiver_count() > 0 {
            if !shared.is_leader.load(std::sync::atomic::Ordering::Relaxed) {
                // A failure shows as the sync's timeout.
                let _ = shared.refresh().await;
            }
            if timeout((newest.elapsed() / 8).min(MAX_BACKOFF), shared.new_waiter.notified()).await.is_ok() {
                newest = Instant::now();
            }
        }
    }
}

/// Measures the [lag](super::lag). The answers also tell the leader of changes that its stream does not show.
async fn probe(shared: &Shared) {
    loop {
        let asked = Instant::now();
        let answer = ask(shared, false).await.ok();
        if let Some(target) = &answer {
            let _ = timeout(PROBE_GRACE, reach(shared, target)).await;
        }
        shared.lag.lock().record(asked, answer);
        // This forgets the probes that have been reached.
        shared.current_lag();
        sleep(PROBE_EVERY).await;
    }
}
