//! A RabbitMQ server of its own, on loopback.

use std::fs;
use std::net::SocketAddr;

use lapin::{Connection, options::QueueDeclareOptions};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Process, WAIT_TIMEOUT, command, eventually_within, free_address, free_port, run};

/// Debian's `rabbitmq-server` is a wrapper that changes to the system's user and folders. This is what it wraps.
const SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

pub struct RabbitMq {
    pub address: SocketAddr,
    process: Mutex<Option<Process>>,
    /// Erlang would otherwise start a port mapper that listens everywhere and outlives the test.
    _port_mapper: Process,
    port_mapper_port: u16,
    folder: TempDir,
}

impl RabbitMq {
    pub async fn start() -> Self {
        let (address, mapper) = (free_address(), free_address());
        let mut epmd = command("epmd");
        let epmd = Process::spawn("epmd", epmd.args(["-address", "127.0.0.1", "-port", &mapper.port().to_string()]));
        epmd.wait_for_port(mapper).await;
        let folder = TempDir::with_prefix("levee-rabbitmq-").expect("a folder for RabbitMQ");
        let config = format!(
            "listeners.tcp.1 = {address}\ndistribution.listener.interface = 127.0.0.1\n\
             disk_free_limit.absolute = 1MB\nlog.console = true\nlog.file = false\n"
        );
        fs::write(folder.path().join("rabbitmq.conf"), config).expect("the folder is writable");
        let rabbitmq =
            Self { address, process: Mutex::default(), _port_mapper: epmd, port_mapper_port: mapper.port(), folder };
        rabbitmq.restart().await;
        rabbitmq
    }

    /// For `levee-backend --amqp`.
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.address)
    }

    /// How many messages wait in a queue for a consumer.
    pub async fn waiting(&self, queue: &str) -> u32 {
        let count = async {
            let connection = Connection::connect(&self.url(), Default::default()).await?;
            let look = QueueDeclareOptions { passive: true, ..Default::default() };
            connection.create_channel().await?.queue_declare(queue.into(), look, Default::default()).await
        };
        count.await.expect("RabbitMQ has the queue").message_count()
    }

    /// Raises or clears a memory alarm, under which RabbitMQ stops reading from any connection that publishes.
    pub async fn set_memory_alarm(&self, is_raised: bool) {
        let mut control = command(SERVER.replace("rabbitmq-server", "rabbitmqctl"));
        control.args(["-n", "rabbit@localhost", "set_vm_memory_high_watermark", if is_raised { "0" } else { "0.9" }]);
        control.env("HOME", self.folder.path()).env("ERL_EPMD_PORT", self.port_mapper_port.to_string());
        control.env("RABBITMQ_CTL_ERL_ARGS", "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}");
        let ended = run(control).await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
    }

    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Kills it if it still runs, and starts it again with its data.
    pub async fn restart(&self) {
        self.kill();
        let folder = self.folder.path();
        let mut server = command(SERVER);
        server.current_dir(folder).env("HOME", folder).env("RABBITMQ_NODENAME", "rabbit@localhost");
        for (name, file) in [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
        ] {
            server.env(format!("RABBITMQ_{name}"), folder.join(file));
        }
        server.env("ERL_EPMD_PORT", self.port_mapper_port.to_string()).env("ERL_EPMD_ADDRESS", "127.0.0.1");
        server.env("RABBITMQ_DIST_PORT", free_port().to_string());
        // Schedulers that spin while idle would starve the tests beside it.
        server.env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none");
        let process = Process::spawn("rabbitmq-server", &mut server);
        // Booting takes many seconds of CPU, which a busy machine stretches to minutes.
        eventually_within(WAIT_TIMEOUT * 5, "RabbitMQ has started", async || {
            assert!(process.is_running(), "RabbitMQ ended while it started");
            process.logs().contains("Server startup complete")
        })
        .await;
        *self.process.lock() = Some(process);
    }
}
