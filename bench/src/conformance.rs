//! Runs the public suite `http-cache-tests` on plain `levee --upstream` and on three other caches.

mod peers;
mod score;
mod suite;

use anyhow::ensure;
use futures::future::try_join_all;
use levee_tests::GatewayBuilder;

use score::{Kind, Score};
use suite::Suite;

const REQUIRED_SHARE: f64 = 0.95;
const OPTIMAL_SHARE: f64 = 0.80;

#[derive(clap::Args)]
pub struct Args {
    /// List the peers' failures too, and the checks, which have no right answer
    #[arg(long)]
    verbose: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let suite = Suite::start().await?;
    let levee = GatewayBuilder::flags(&["--upstream", &format!("http://{}", suite.origin)]).start().await;
    let peers = peers::start(suite.origin).await?;
    let caches = [("Levee", levee.address)].into_iter().chain(peers.iter().map(|peer| (peer.name, peer.address)));

    eprintln!("Running the suite on each cache. This takes about a minute.");
    let scores =
        try_join_all(caches.map(async |(name, address)| anyhow::Ok(Score::new(name, suite.run(address).await?))));
    let scores = scores.await?;
    let (ours, theirs) = scores.split_first().expect("Levee is among the caches");

    for score in if args.verbose { &scores[..] } else { &scores[..1] } {
        score.print_failures(args.verbose);
    }
    println!("| cache | required | optimal | required, none left aside |\n|---|---|---|---|");
    for score in &scores {
        let (required, optimal) = (score.tally(Kind::Required), score.tally(Kind::Optimal));
        println!("| {} | {required} | {optimal} | {} |", score.cache, score.raw_tally(Kind::Required));
    }

    for (kind, share) in [(Kind::Required, REQUIRED_SHARE), (Kind::Optimal, OPTIMAL_SHARE)] {
        let tally = ours.tally(kind);
        ensure!(tally.share() >= share, "Levee passes {tally} of the {kind} tests, under {:.0}%", share * 100.0);
        for peer in theirs {
            ensure!(tally.share() > peer.tally(kind).share(), "{} passes as many {kind} tests as Levee", peer.cache);
        }
    }
    Ok(())
}
