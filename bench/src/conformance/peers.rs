//! Traffic Server, Varnish and nginx, each as a plain shared cache that runs from a scratch folder.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use levee_tests::{Client, Process, command, free_address};
use tempfile::TempDir;

pub struct Peer {
    pub name: &'static str,
    pub address: SocketAddr,
    _process: Process,
    _folder: TempDir,
}

struct PeerSetup<'a> {
    address: SocketAddr,
    origin: SocketAddr,
    folder: &'a Path,
}

impl PeerSetup<'_> {
    fn write(&self, name: &str, template: &str) -> std::io::Result<()> {
        let text = template
            .replace("@address@", &self.address.to_string())
            .replace("@port@", &self.address.port().to_string())
            .replace("@origin@", &self.origin.to_string())
            .replace("@folder@", &self.folder.to_string_lossy());
        fs::write(self.folder.join(name), text)
    }
}

type Prepare = fn(&PeerSetup) -> anyhow::Result<Command>;

pub async fn start(origin: SocketAddr) -> anyhow::Result<Vec<Peer>> {
    let recipes: [(_, Prepare); 3] = [("Traffic Server", traffic_server), ("Varnish", varnish), ("nginx", nginx)];
    let mut peers = Vec::new();
    for (name, prepare) in recipes {
        let (address, folder) = (free_address(), TempDir::with_prefix("levee-peer-")?);
        let setup = PeerSetup { address, origin, folder: folder.path() };
        let process = Process::spawn(name, &mut prepare(&setup).with_context(|| format!("cannot set up {name}"))?);
        let client = Client::new(address);
        let is_up = async || client.get("/index.html").try_send().await.is_ok_and(|response| response.status == 200);
        process.wait_until("serves the suite's front page", is_up).await;
        peers.push(Peer { name, address, _process: process, _folder: folder });
    }
    Ok(peers)
}

fn traffic_server(setup: &PeerSetup) -> anyhow::Result<Command> {
    let defaults = fs::read_to_string("/etc/trafficserver/records.config")?;
    setup.write("records.config", &(defaults + include_str!("../../conformance/records.config")))?;
    setup.write("remap.config", "map / http://@origin@/\n")?;
    setup.write("storage.config", "@folder@ 256M\n")?;
    setup.write("ip_allow.yaml", "ip_allow: [{apply: in, ip_addrs: 127.0.0.1, action: allow, methods: ALL}]\n")?;
    let folders = ["sysconfdir", "localstatedir", "runtimedir", "logdir", "cachedir", "datadir"];
    setup.write(
        "runroot.yaml",
        &format!("prefix: /usr\n{}", folders.map(|key| format!("{key}: @folder@\n")).concat()),
    )?;
    let mut server = command("traffic_server");
    server.env("TS_RUNROOT", setup.folder.join("runroot.yaml"));
    Ok(server)
}

/// With the settings that the suite's author uses: no lifetime or grace of its own, and revalidation.
fn varnish(setup: &PeerSetup) -> anyhow::Result<Command> {
    let mut server = command("varnishd");
    server.args(["-F", "-j", "none", "-T", "none", "-a", &setup.address.to_string(), "-b", &setup.origin.to_string()]);
    server.args(["-p", "default_ttl=0", "-p", "default_grace=0", "-p", "default_keep=3600", "-n"]).arg(setup.folder);
    Ok(server)
}

fn nginx(setup: &PeerSetup) -> anyhow::Result<Command> {
    setup.write("nginx.conf", include_str!("../../conformance/nginx.conf"))?;
    let mut server = command("nginx");
    server.args(["-e", "stderr", "-c"]).arg(setup.folder.join("nginx.conf"));
    Ok(server)
}
