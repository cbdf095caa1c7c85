//! A running `levee-backend`.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::database::Database;
use crate::{Client, Process, RequestBuilder, Response, free_address, process::Launch};

/// The admin token of every backend that the harness starts.
pub const ADMIN_TOKEN: &str = "the-rigs-own-admin-token-0123456789";

/// How to start a backend.
pub struct BackendBuilder {
    pub address: SocketAddr,
    /// The working directory, which holds the configuration file.
    pub folder: TempDir,
    database: String,
    redis: String,
    config: String,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    launch: Launch,
}

impl BackendBuilder {
    /// `redis` is the `[redis]` table, as TOML.
    pub fn new(database_url: &str, redis: &str) -> Self {
        let builder = Self {
            address: free_address(),
            folder: TempDir::with_prefix("levee-backend-").expect("a folder for the backend"),
            database: database_url.to_owned(),
            redis: redis.to_owned(),
            config: String::new(),
            arguments: Vec::new(),
            environment: Vec::new(),
            launch: Launch::default(),
        };
        builder.env("LEVEE_ADMIN_TOKEN", ADMIN_TOKEN).env("TZ", "UTC")
    }

    pub fn demo(self) -> Self {
        self.args(&["--demo-data"])
    }

    /// More of the configuration file. It comes before the `[redis]` table.
    pub fn config(self, toml: &str) -> Self {
        Self { config: format!("{}{toml}\n", self.config), ..self }
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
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

    /// Writes the configuration file and gives the whole command line.
    pub fn command(&self) -> Command {
        let file = format!("{}{}", self.config, self.redis);
        fs::write(self.folder.path().join("backend.toml"), file).expect("the folder is writable");
        let mut command = self.launch.command("levee-backend");
        command.args(["--config", "backend.toml", "--database", &self.database, "--listen", &self.address.to_string()]);
        command.args(&self.arguments).envs(self.environment.iter().cloned()).current_dir(self.folder.path());
        command
    }

    /// Starts the process and does not wait until it is ready.
    pub fn spawn(self) -> Backend {
        let process =
            Process::spawn(&format!("levee-backend at {}", self.address), &mut self.command()).without_children();
        let client = Client::new(self.address);
        let admin = client.clone().with_header("authorization", &format!("Bearer {ADMIN_TOKEN}"));
        Backend { process, client, admin, address: self.address, builder: self }
    }

    /// Starts it and waits until it serves.
    pub async fn start(self) -> Backend {
        let backend = self.spawn();
        backend.wait_until_ready().await;
        backend
    }
}

pub struct Backend {
    pub process: Process,
    pub client: Client,
    /// A client that sends the admin token.
    pub admin: Client,
    pub address: SocketAddr,
    pub builder: BackendBuilder,
}

impl Backend {
    /// `redis` is the `[redis]` table, as TOML.
    pub fn builder(database: &Database, redis: &str) -> BackendBuilder {
        BackendBuilder::new(&database.url(), redis)
    }

    pub async fn wait_until_ready(&self) {
        self.process.wait_until("serves", async || self.get("/healthz").try_send().await.is_ok()).await;
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }

    pub fn get(&self, target: &str) -> RequestBuilder {
        self.client.get(target)
    }

    pub fn post(&self, target: &str) -> RequestBuilder {
        self.client.post(target)
    }

    pub fn kill(&self) {
        self.process.kill();
    }

    /// Kills it if it still runs, and starts it again on the same port.
    pub async fn restart(self) -> Self {
        self.kill();
        self.builder.start().await
    }

    /// Creates a shop of type 1 and gives its id.
    pub async fn create_shop(&self, name: &str) -> u64 {
        let shop = json!({ "name": name, "typeId": 1, "x": 120.15, "y": 30.33 });
        self.admin.post("/shop").json(&shop).await.data().as_u64().expect("a shop's id is a number")
    }

    /// The last code for this phone in the log, with `--demo-data` or `login.log_codes`.
    pub async fn logged_code(&self, phone: &str) -> String {
        self.process.wait_for_log(&format!("login code for {phone} is ")).await;
        let logs = self.process.logs();
        let (_, rest) = logs.rsplit_once(&format!("login code for {phone} is ")).expect("a code is in the log");
        rest[..6].to_owned()
    }

    /// Logs in by a code from the log, and gives the token.
    pub async fn log_in(&self, phone: &str) -> String {
        let codes = || self.process.logs().matches(&format!("login code for {phone} is ")).count();
        let before = codes();
        self.post(&format!("/user/code?phone={phone}")).await.data();
        self.process.wait_until("logs the code", async || codes() > before).await;
        let login = json!({ "phone": phone, "code": self.logged_code(phone).await });
        self.post("/user/login").json(&login).await.data().as_str().expect("a token is text").to_owned()
    }
}

/// Reads the JSON envelope of the backend's responses.
impl Response {
    /// The `data` of a response that must be a success; null if it has none.
    #[track_caller]
    pub fn data(&self) -> Value {
        assert!(self.json()["success"] == true, "not a success: {} {}", self.status, self.text());
        self.json()["data"].take()
    }

    /// The `errorCode`; empty for a success.
    pub fn error_code(&self) -> String {
        self.json()["errorCode"].as_str().unwrap_or_default().to_owned()
    }
}
