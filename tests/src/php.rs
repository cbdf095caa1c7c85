//! Debian's WordPress and MediaWiki, each installed in a folder of its own and served by nginx and PHP-FPM.

mod mediawiki;
mod wordpress;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

pub use self::mediawiki::mediawiki;
pub use self::wordpress::wordpress;
use crate::database::Database;
use crate::{Process, command, free_address, run};

/// The administrator of either application.
pub const USER: &str = "Editor";
pub const PASSWORD: &str = "a long pass phrase";

/// An application whose host is [`crate::HOST`].
pub struct PhpSite {
    pub address: SocketAddr,
    _servers: [Process; 2],
    _database: Option<Database>,
    _folder: TempDir,
}

impl PhpSite {
    /// `environment` is for PHP.
    async fn serve(folder: TempDir, root: &Path, environment: &[(&str, &Path)], database: Option<Database>) -> Self {
        let address = free_address();
        let values = [("@address@", address.to_string()), ("@folder@", text(folder.path())), ("@root@", text(root))];
        for (name, template) in
            [("nginx.conf", include_str!("php/nginx.conf")), ("fpm.conf", include_str!("php/fpm.conf"))]
        {
            let config = values.iter().fold(template.to_owned(), |config, (name, value)| config.replace(name, value));
            fs::write(folder.path().join(name), config).expect("the folder is writable");
        }
        let version = succeed(command("php").args(["-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;"])).await;
        let mut fpm = command(format!("php-fpm{version}"));
        fpm.args(["--nodaemonize", "--allow-to-run-as-root", "--fpm-config"]).arg(folder.path().join("fpm.conf"));
        let fpm = Process::spawn("php-fpm", fpm.envs(environment.iter().copied()));
        let nginx = Process::spawn(
            "nginx",
            command("nginx").args(["-e", "stderr", "-c"]).arg(folder.path().join("nginx.conf")),
        );
        fpm.wait_until("listens", async || folder.path().join("fpm.sock").exists()).await;
        nginx.wait_for_port(address).await;
        Self { address, _servers: [nginx, fpm], _database: database, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

/// Returns the standard output of a command that has to succeed.
async fn succeed(command: &mut Command) -> String {
    let finished = run(std::mem::replace(command, Command::new(""))).await;
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout
}
