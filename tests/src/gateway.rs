//! A running `levee`.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{
    Client, CommandOutput, Connection, Origin, Process, RawConnection, RequestBuilder, Signal, binary, free_address,
    http2, process::Launch, run,
};

/// The `Host` of the harness's requests. It is part of the cache key, so all the nodes of a fleet must see the same
/// one.
pub const HOST: &str = "levee.test";

/// How to start a gateway. The two addresses are passed as flags, so a configuration need not name them.
pub struct GatewayBuilder {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    /// Holds the configuration file, and whatever a test puts beside it.
    pub folder: TempDir,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    token: Option<String>,
    launch: Launch,
    /// The TLS listener, if the test's clients speak HTTP/2.
    http2_address: Option<SocketAddr>,
}

impl GatewayBuilder {
    /// With no configuration file.
    pub fn flags(arguments: &[&str]) -> Self {
        let builder = Self {
            address: free_address(),
            admin_address: free_address(),
            folder: TempDir::with_prefix("levee-gateway-").expect("a folder for the gateway"),
            arguments: Vec::new(),
            environment: Vec::new(),
            token: None,
            launch: Launch::default(),
            http2_address: None,
        };
        builder.args(arguments)
    }

    pub fn config(toml: &str) -> Self {
        let builder = Self::flags(&[]).file("levee.toml", toml);
        let path = builder.config_path();
        builder.args(&["--config", &path.to_string_lossy()])
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.path().join("levee.toml")
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the admin token, for the gateway and for [`Gateway::admin`].
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }.env("LEVEE_ADMIN_TOKEN", token)
    }

    /// Adds a TLS listener to the configuration file. [`Gateway::client`] and [`Gateway::connect`] then speak HTTP/2 to
    /// it.
    pub fn http2(self) -> Self {
        let builder = Self { http2_address: Some(free_address()), ..self }.file("http2.pem", http2::certificate());
        builder.write_config(&fs::read_to_string(builder.config_path()).expect("a TLS listener needs a file"));
        builder
    }

    /// Replaces the configuration file in one step, and keeps the listener of [`Self::http2`].
    fn write_config(&self, toml: &str) {
        let table =
            |address| format!("\n[tls]\nlisten = '{address}'\ncertificates = [{{ certificate = 'http2.pem' }}]\n");
        let draft = self.folder.path().join("draft.toml");
        fs::write(&draft, toml.to_owned() + &self.http2_address.map(table).unwrap_or_default())
            .and_then(|()| fs::rename(draft, self.config_path()))
            .expect("the folder is writable");
    }

    /// Pins the process to one core.
    pub fn core(self, core: usize) -> Self {
        Self { launch: Launch { core: Some(core), ..self.launch }, ..self }
    }

    /// Runs the program in this folder instead of the workspace's.
    pub fn binaries(self, binaries: Option<PathBuf>) -> Self {
        Self { launch: Launch { binaries, ..self.launch }, ..self }
    }

    /// Runs shell commands first, such as `ulimit` or a redirection.
    pub fn prelude(self, commands: &str) -> Self {
        Self { launch: Launch { prelude: Some(commands.to_owned()), ..self.launch }, ..self }
    }

    /// Writes a file, at a path relative to the configuration.
    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().expect("it is inside the folder")).expect("the folder is writable");
        fs::write(path, contents).expect("the folder is writable");
        self
    }

    /// The whole command line.
    pub fn command(&self) -> Command {
        let mut command = self.launch.command("levee");
        command.args(&self.arguments).envs(self.environment.iter().cloned());
        for (flag, address) in [("--listen", self.address), ("--admin", self.admin_address)] {
            if !self.arguments.iter().any(|argument| argument == flag) {
                command.arg(flag).arg(address.to_string());
            }
        }
        command
    }

    /// Runs `levee check` on the configuration.
    pub async fn check(&self) -> CommandOutput {
        let mut command = crate::command(binary("levee"));
        command.arg("check").arg("--config").arg(self.config_path()).envs(self.environment.iter().cloned());
        run(command).await
    }

    /// Starts the process and does not wait until it is ready.
    pub fn spawn(self) -> Gateway {
        let process = Process::spawn(&format!("levee at {}", self.address), &mut self.command()).without_children();
        let mut admin = Client::new(self.admin_address);
        if let Some(token) = &self.token {
            admin = admin.with_header("authorization", &format!("Bearer {token}"));
        }
        let client =
            self.http2_address.map_or_else(|| Client::new(self.address), Client::http2).with_header("host", HOST);
        Gateway { process, client, admin, address: self.address, admin_address: self.admin_address, builder: self }
    }

    /// Starts it and waits until it is ready.
    pub async fn start(self) -> Gateway {
        let gateway = self.spawn();
        gateway.wait_until_ready().await;
        gateway
    }
}

pub struct Gateway {
    pub process: Process,
    /// A client of the public listener, which sends [`HOST`].
    pub client: Client,
    /// A client of the admin API, which sends the token if there is one.
    pub admin: Client,
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub builder: GatewayBuilder,
}

impl Gateway {
    pub async fn start(toml: &str) -> Self {
        GatewayBuilder::config(toml).start().await
    }

    /// Starts `levee --upstream`, with no configuration file.
    pub async fn in_front_of(origin: &Origin) -> Self {
        GatewayBuilder::flags(&["--upstream", &origin.url()]).start().await
    }

    pub async fn wait_until_ready(&self) {
        let is_ready = async || self.admin.get("/readyz").try_send().await.is_ok_and(|response| response.status == 200);
        self.process.wait_until("is ready", is_ready).await;
    }

    /// Kills it if it still runs, and starts it again on the same ports.
    pub async fn restart(self) -> Self {
        self.process.kill();
        self.builder.start().await
    }

    /// Replaces the configuration file and sends SIGHUP. It does not wait for the effect.
    pub fn reload(&self, toml: &str) {
        self.builder.write_config(toml);
        self.process.signal(Signal::SIGHUP);
    }

    pub fn get(&self, target: &str) -> RequestBuilder {
        self.client.get(target)
    }

    pub fn post(&self, target: &str) -> RequestBuilder {
        self.client.post(target)
    }

    pub fn request(&self, method: &str, target: &str) -> RequestBuilder {
        self.client.request(method, target)
    }

    /// A new connection, in the protocol that [`Self::client`] speaks.
    pub async fn connect(&self) -> Connection {
        match self.builder.http2_address {
            Some(address) => Connection::http2(address),
            None => Connection::http1(self.raw().await),
        }
    }

    /// A new HTTP/1 connection, for a test of exact bytes.
    pub async fn raw(&self) -> RawConnection {
        assert!(self.builder.http2_address.is_none(), "this run is meant to use HTTP/2: call `connect`");
        RawConnection::connect(self.address).await
    }

    /// Purges through the admin API, and requires the acknowledgement.
    pub async fn purge(&self, body: serde_json::Value) {
        let response = self.admin.post("/purge").json(&body).await;
        assert_eq!(response.status, 200, "the purge of {body} failed: {}", response.text());
    }

    /// The sum of a metric's series that have all these labels, each written as in the output: `source="memory"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = self.admin.get("/metrics").await;
        let series = metrics.text().lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        series
            .filter(|(set, _)| set.is_empty() || set.starts_with('{'))
            .filter(|(set, _)| labels.iter().all(|label| set.contains(label)))
            .map(|(_, value)| value.parse::<f64>().expect("a metric's value is a number"))
            .sum()
    }
}
