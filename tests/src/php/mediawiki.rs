//! MediaWiki on SQLite.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{PASSWORD, PhpSite, USER, succeed};
use crate::{HOST, command};

const ROOT: &str = "/usr/share/mediawiki";

/// `settings` are lines of PHP for the end of `LocalSettings.php`.
pub async fn mediawiki(settings: &str) -> PhpSite {
    let folder = TempDir::with_prefix("levee-mediawiki-").expect("a folder for MediaWiki");
    let file = folder.path().join("LocalSettings.php");
    let mut install = command("php");
    install.arg(format!("{ROOT}/maintenance/install.php")).env("MW_CONFIG_FILE", &file);
    install.args([
        "--dbtype=sqlite",
        "--scriptpath=",
        "--skins=Vector",
        &format!("--server=http://{HOST}"),
        "--pass",
        PASSWORD,
    ]);
    install.arg("--dbpath").arg(folder.path()).arg("--confpath").arg(folder.path()).args(["Levee", USER]);
    succeed(&mut install).await;

    let own = format!(
        "$wgUseInstantCommons = false;\n$wgPingback = false;\n$wgEnableEmail = false;\n$wgCacheDirectory = '{}';",
        folder.path().display()
    );
    let installed = fs::read_to_string(&file).expect("the installer wrote the settings");
    fs::write(&file, format!("{installed}\n{own}\n{settings}\n")).expect("the folder is writable");
    PhpSite::serve(folder, Path::new(ROOT), &[("MW_CONFIG_FILE", &file)], None).await
}
