use std::net::TcpListener;

use levee_tests::{
    Client, CommandOutput, Gateway, GatewayBuilder, MockResponse, Origin, binary, command, free_address, run,
};

use super::{origin_named, proxy_to};

/// A failure is one message, with every one of these words, and no panic.
#[track_caller]
pub fn assert_refused(finished: &CommandOutput, words: &[&str]) {
    assert_eq!(finished.code, Some(1), "{finished:?}");
    assert_eq!(finished.stderr.matches("levee: ").count(), 1, "{finished:?}");
    assert!(!finished.stderr.contains("panicked"), "{finished:?}");
    for word in words {
        assert!(finished.stderr.contains(word), "no {word:?} in {finished:?}");
    }
}

async fn levee(arguments: &[&str]) -> CommandOutput {
    let mut levee = command(binary("levee"));
    levee.args(arguments);
    run(levee).await
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_line_and_key_by_check_and_at_the_start() {
    let good = proxy_to(&[free_address()], "");
    assert_eq!(GatewayBuilder::config(&good).check().await.code, Some(0));
    for (text, words) in [
        (proxy_to(&[free_address()], "read_timeuot = \"1s\""), ["levee.toml:7", "read_timeuot"]),
        (proxy_to(&[free_address()], "max_in_flight = 0"), ["levee.toml:7", "upstreams.app.max_in_flight"]),
        (proxy_to(&[free_address()], "backup = [\"app.test/api\"]"), ["levee.toml:7", "has a path"]),
        (good.clone() + "\n[log]\nlevel = 'inof'", ["levee.toml:", "inof"]),
        (proxy_to(&[], ""), ["levee.toml:6", "at least one server"]),
        (good.replace("upstream = \"app\"", "upstream = \"shop\""), ["levee.toml:3", "shop"]),
        (good.replace("upstream = \"app\"", "root = '.'\nfallback = 'app.html'"), ["levee.toml:4", "app.html"]),
        (good.replace("upstream = \"app\"", "respond = {}\nguard = 'ids'"), ["levee.toml:4", "to guard"]),
    ] {
        let builder = GatewayBuilder::config(&text);
        assert_refused(&builder.check().await, &words);
        assert_refused(&run(builder.command()).await, &words);
    }
}

#[tokio::test]
async fn a_port_in_use_is_named_with_the_setting_to_change() {
    let taken = TcpListener::bind(free_address()).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--admin"] {
        let builder = GatewayBuilder::flags(&["--upstream", &free_address().to_string(), flag, &address]);
        assert_refused(&run(builder.command()).await, &[&address, "in use", flag]);
    }
}

#[tokio::test]
async fn bad_flags_are_refused_with_their_cause() {
    let (origin, twice) = (free_address().to_string(), free_address().to_string());
    for (flags, words) in [
        (&["--config", "no-such-file.toml"][..], &["no-such-file.toml"][..]),
        (&["--upstream", "ftp://app.test"], &["--upstream", "scheme"]),
        (&["--upstream", &origin, "--redis", &format!("ftp://{origin}")], &["--redis"]),
        (&["--upstream", &origin, "--listen", &twice, "--admin", &twice], &["two listeners"]),
        (&["--upstream", &origin, "--upgrade"], &["--upgrade"]),
    ] {
        assert_refused(&run(GatewayBuilder::flags(flags).command()).await, words);
    }
    for (flags, word) in [(["--threads", "0"], "--threads"), (["--listen", "8080"], "127.0.0.1:8080")] {
        let finished = levee(&[&["--upstream", &origin], &flags[..]].concat()).await;
        assert!(finished.code == Some(2) && finished.stderr.contains(word), "{finished:?}");
    }
}

#[tokio::test]
async fn the_program_describes_itself() {
    assert!(levee(&["--help"]).await.stdout.contains("levee --upstream http://"));
    assert_eq!(levee(&["--version"]).await.stdout.trim(), concat!("levee ", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish"] {
        let script = levee(&["completions", shell]).await.stdout;
        assert!(script.contains("upstream") && script.contains("purge"), "{shell}: {script}");
    }
    let bare = levee(&[]).await;
    assert!(bare.code == Some(2) && bare.stderr.contains("Examples"), "{bare:?}");
}

#[tokio::test]
async fn flags_override_the_file() {
    let (in_file, by_flag) = (origin_named("file").await, origin_named("flag").await);
    let taken = TcpListener::bind(free_address()).unwrap();
    let text = format!("listen = \"{}\"\n{}", taken.local_addr().unwrap(), proxy_to(&[in_file.address], ""));
    let gateway = GatewayBuilder::config(&text).args(&["--upstream", &by_flag.url()]).start().await;
    assert_eq!(gateway.get("/").await.text(), "flag");
}

#[tokio::test]
async fn several_listeners_share_one_cache() {
    let origin = Origin::start(|_| MockResponse::cacheable("page")).await;
    let [first, second] = [free_address(), free_address()];
    let flags = ["--upstream", &origin.url(), "--listen", &first.to_string(), "--listen", &second.to_string()];
    let _gateway: Gateway = GatewayBuilder::flags(&flags).start().await;
    assert_eq!(Client::new(first).get("/").header("host", "a.test").await.source(), "origin");
    assert_eq!(Client::new(second).get("/").header("host", "a.test").await.source(), "memory");
}
