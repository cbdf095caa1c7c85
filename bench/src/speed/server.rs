//! Starts Levee and its peers from the configurations in `bench/peers`.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use levee_tests::{Gateway, GatewayBuilder, Process, free_address, pinned};
use tempfile::TempDir;

use super::origin::SMALL;
use super::{Bench, machine};

const LUA_MODULES: &str = "load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;";

/// HAProxy caches no request that has `Authorization`, so it has to drop the header first.
const HAPROXY_RULES: &str = "http-request cache-use entries\n    http-response cache-store entries";
const HAPROXY_BROWSER_RULE: &str = "http-request del-header authorization";

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Haproxy,
    HaproxyUncached,
    Nginx,
    NginxDictionary,
    NginxDisk,
    NginxRedis,
    Varnish,
}

impl Peer {
    pub const CACHES: [Self; 4] = [Self::Haproxy, Self::NginxDictionary, Self::Nginx, Self::Varnish];
}

/// What differs between rows. It applies to Levee and its peers alike.
#[derive(Clone)]
pub struct Setup {
    /// One thread is pinned to the server's core; more run wherever the benchmark does.
    pub threads: usize,
    pub mebibytes: u64,
    /// Levee's prefix in Redis, or none for a gateway without Redis.
    pub redis_prefix: Option<String>,
    pub large_bodies: bool,
    pub authorized_requests: bool,
    pub thousands_of_ids: u64,
    pub extra_routes: usize,
    /// More of Levee's configuration.
    pub tables: &'static str,
    /// A folder for the servers' disk caches.
    pub disk: Option<PathBuf>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            threads: 1,
            mebibytes: 256,
            redis_prefix: Some(format!("bench{}", rand::random::<u32>())),
            large_bodies: false,
            authorized_requests: false,
            thousands_of_ids: 100,
            extra_routes: 0,
            tables: "",
            disk: None,
        }
    }
}

enum Program {
    Levee(Box<Gateway>),
    Peer(Process),
}

pub struct Server {
    pub name: &'static str,
    pub address: SocketAddr,
    pub tls_address: SocketAddr,
    program: Program,
    folder: TempDir,
}

/// A server's addresses and folder, and the values that its configuration is filled in with.
struct ServerSetup {
    address: SocketAddr,
    tls_address: SocketAddr,
    core: Option<usize>,
    folder: TempDir,
    values: Vec<(&'static str, String)>,
}

impl ServerSetup {
    fn new(bench: &Bench, setup: &Setup) -> anyhow::Result<Self> {
        // In memory, which nginx's cache files and Varnish's log need to be at their best.
        let folder = TempDir::with_prefix_in("levee-bench-", "/dev/shm")?;
        fs::write(folder.path().join("tls.pem"), format!("{}{}", bench.certificate.pem, bench.certificate.key_pem))?;
        let (address, tls_address) = (free_address(), free_address());
        let values = vec![
            ("address", address.to_string()),
            ("tls_address", tls_address.to_string()),
            ("origin", bench.origin.address.to_string()),
            ("redis_port", bench.redis.address().port().to_string()),
            ("folder", folder.path().display().to_string()),
            ("disk", setup.disk.clone().unwrap_or_default().display().to_string()),
            ("threads", setup.threads.to_string()),
            ("mebibytes", setup.mebibytes.to_string()),
            ("buffer_bytes", if setup.large_bodies { "73728" } else { "16384" }.to_owned()),
            ("thousands_of_ids", setup.thousands_of_ids.to_string()),
            ("body", String::from_utf8_lossy(&SMALL).into_owned()),
        ];
        Ok(Self { address, tls_address, core: (setup.threads == 1).then_some(1), folder, values })
    }

    fn fill(&self, template: &str) -> String {
        self.values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(&format!("@{name}@"), value))
    }

    fn run(self, name: &'static str, program: Program) -> Server {
        Server { name, address: self.address, tls_address: self.tls_address, program, folder: self.folder }
    }
}

impl Server {
    pub async fn levee(bench: &Bench, setup: &Setup) -> anyhow::Result<Self> {
        let server = ServerSetup::new(bench, setup)?;
        let mut config = server.fill(include_str!("../../peers/levee.toml")) + setup.tables;
        for route in 0..setup.extra_routes {
            config += &format!("[[routes]]\npath = '/section-{route}/{{*rest}}'\nupstream = 'origin'\n");
        }
        if let Some(disk) = &setup.disk {
            config += &format!("[disk]\npath = {:?}\nsize = '16GiB'\n", disk.join("levee"));
        }
        if let Some(prefix) = &setup.redis_prefix {
            config += &format!("[redis]\nurl = '{}'\nprefix = '{prefix}'\n", bench.redis.url());
        }
        let mut builder = GatewayBuilder::config(&config);
        builder.address = server.address;
        if let Some(core) = server.core {
            builder = builder.core(core);
        }
        Ok(server.run("Levee", Program::Levee(Box::new(builder.start().await))))
    }

    pub async fn peer(bench: &Bench, setup: &Setup, peer: Peer) -> anyhow::Result<Self> {
        let nginx = |modules, http| {
            let template = include_str!("../../peers/nginx.conf").replace("@modules@", modules).replace("@http@", http);
            (template, "nginx -e stderr -c @folder@/config")
        };
        let haproxy = |rules: &str| {
            (include_str!("../../peers/haproxy.cfg").replace("@rules@", rules), "haproxy -db -f @folder@/config")
        };
        let (name, (template, command_line)) = match peer {
            Peer::Haproxy if setup.authorized_requests => {
                ("HAProxy", haproxy(&format!("{HAPROXY_BROWSER_RULE}\n    {HAPROXY_RULES}")))
            }
            Peer::Haproxy => ("HAProxy", haproxy(HAPROXY_RULES)),
            Peer::HaproxyUncached => ("HAProxy", haproxy("")),
            Peer::Nginx => ("nginx", nginx("", include_str!("../../peers/nginx-cache.conf"))),
            Peer::NginxDictionary => {
                ("nginx + Lua dictionary", nginx(LUA_MODULES, include_str!("../../peers/nginx-dictionary.conf")))
            }
            Peer::NginxDisk => ("nginx", nginx("", include_str!("../../peers/nginx-disk.conf"))),
            Peer::NginxRedis => {
                ("nginx + Lua to Redis", nginx(LUA_MODULES, include_str!("../../peers/nginx-redis.conf")))
            }
            Peer::Varnish => {
                let command_line = "varnishd -F -j none -T none -a @address@ -n @folder@/varnish -f @folder@/config \
                                    -s malloc,@mebibytes@m -p thread_pools=@threads@ -p listen_depth=16384";
                ("Varnish", (include_str!("../../peers/varnish.vcl").to_owned(), command_line))
            }
        };
        let server = ServerSetup::new(bench, setup)?;
        fs::write(server.folder.path().join("config"), server.fill(&template))?;
        let words: Vec<String> = command_line.split(' ').map(|word| server.fill(word)).collect();
        let process = Process::spawn(name, pinned(&words[0], server.core).args(&words[1..]));
        process.wait_for_port(server.address).await;
        Ok(server.run(name, Program::Peer(process)))
    }

    pub async fn peers(bench: &Bench, setup: &Setup, peers: &[Peer]) -> anyhow::Result<Vec<Self>> {
        futures::future::try_join_all(peers.iter().map(|&peer| Self::peer(bench, setup, peer))).await
    }

    pub fn gateway(&self) -> Option<&Gateway> {
        match &self.program {
            Program::Levee(gateway) => Some(gateway),
            Program::Peer(_) => None,
        }
    }

    pub fn pid(&self) -> u32 {
        match &self.program {
            Program::Levee(gateway) => gateway.process.pid(),
            Program::Peer(process) => process.pid(),
        }
    }

    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        machine::cpu_seconds(self.pid())
    }

    pub fn resident_bytes(&self) -> anyhow::Result<f64> {
        machine::resident_bytes(self.pid())
    }

    /// The path of a scratch file.
    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Levee's count of the requests that a source answered.
    pub async fn answered_from(&self, source: &str) -> Option<f64> {
        Some(self.gateway()?.metric("levee_requests_total", &[&format!(r#"source="{source}""#)]).await)
    }

    /// Polls `/stats` as an open dashboard does. Ends only with an error.
    pub async fn watch_dashboard(&self) -> anyhow::Error {
        let Some(gateway) = self.gateway() else { return std::future::pending().await };
        loop {
            let status = gateway.admin.get("/stats").await.status;
            if status != 200 {
                return anyhow::anyhow!("/stats answered {status}");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
