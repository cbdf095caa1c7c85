//! A primary, a replica and three sentinels.

use std::collections::HashMap;

use futures::future::join_all;

use super::Server;
use crate::eventually;

pub const PRIMARY: &str = "main";

/// Gives the two servers and the sentinels.
pub async fn start(file: &str, arguments: &[&str]) -> (Vec<Server>, Vec<Server>) {
    let primary = Server::start(file, arguments).await;
    let port = primary.address.port();
    let replica = Server::start(&format!("{file}replicaof 127.0.0.1 {port}\n"), arguments).await;
    eventually("the replica is in sync", async || replica.is_synced_replica().await).await;
    let mut watch = format!(
        "sentinel monitor {PRIMARY} 127.0.0.1 {port} 2\n\
         sentinel down-after-milliseconds {PRIMARY} 2000\n\
         sentinel failover-timeout {PRIMARY} 3000\n"
    );
    if let Some(password) = primary.setting("requirepass") {
        watch += &format!("sentinel auth-pass {PRIMARY} {password}\nrequirepass {password}\n");
    }
    watch.extend(file.split_inclusive('\n').filter(|line| line.starts_with("tls-")));
    let sentinels = join_all((0..3).map(|_| Server::start(&watch, &["--sentinel"]))).await;
    (vec![primary, replica], sentinels)
}

/// The server that the first sentinel names.
pub async fn primary<'a>(servers: &'a [Server], sentinels: &[Server]) -> &'a Server {
    let (_, port): (String, u16) = sentinels[0].run(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", PRIMARY]).await;
    servers.iter().find(|server| server.address.port() == port).expect("the sentinels name one of the servers")
}

pub async fn wait_until_able_to_fail_over(sentinels: &[Server]) {
    for sentinel in sentinels {
        eventually("the sentinels know each other and a replica in sync", async || {
            let primary: HashMap<String, String> = sentinel.run(&["SENTINEL", "MASTER", PRIMARY]).await;
            let replicas: Vec<HashMap<String, String>> = sentinel.run(&["SENTINEL", "REPLICAS", PRIMARY]).await;
            primary["num-other-sentinels"] == "2"
                && replicas.iter().any(|replica| replica["flags"] == "slave" && replica["master-link-status"] == "ok")
        })
        .await;
    }
}
