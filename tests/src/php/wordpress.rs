//! WordPress on MariaDB, with no plugin.

use std::fs;

use reqwest::Url;
use tempfile::TempDir;

use super::{PASSWORD, PhpSite, USER, succeed};
use crate::database::{Database, Engine};
use crate::{HOST, command};

/// It has pretty permalinks and the post `/hello-world/`, whose id is 1. Also returns an application password.
pub async fn wordpress() -> (PhpSite, String) {
    let folder = TempDir::with_prefix("levee-wordpress-").expect("a folder for WordPress");
    let root = folder.path().join("html");
    // The copy follows symlinks, so that WordPress finds this configuration and not the system's.
    let mut copy = command("sh");
    copy.args(["-ec", r#"mkdir "$0"; tar -hc -C /usr/share/wordpress --exclude=.htaccess . | tar -x -C "$0""#])
        .arg(&root);
    let (database, _) = tokio::join!(Database::start(Engine::MariaDb), succeed(&mut copy));

    let url: Url = database.url().parse().expect("the database has a URL");
    let config = format!(
        "<?php
define('DB_HOST', '{}:{}');
define('DB_NAME', '{}');
define('DB_USER', '{}');
define('DB_PASSWORD', '{}');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', 'http://{HOST}');
define('WP_SITEURL', 'http://{HOST}');
define('WP_DEFAULT_THEME', 'twentytwentyone');
// Application passwords otherwise need HTTPS.
define('WP_ENVIRONMENT_TYPE', 'local');
define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';
// WordPress makes no request and sends no mail, so the test stays on loopback.
$wp_filter['pre_http_request'][10][] = ['function' => fn() => new WP_Error('offline'), 'accepted_args' => 0];
$wp_filter['pre_wp_mail'][10][] = ['function' => fn() => true, 'accepted_args' => 0];
defined('ABSPATH') || define('ABSPATH', __DIR__ . '/');
require_once ABSPATH . 'wp-settings.php';
",
        url.host_str().expect("it has a host"),
        url.port().expect("it has a port"),
        &url.path()[1..],
        url.username(),
        url.password().unwrap_or_default(),
    );
    fs::write(root.join("wp-config.php"), config).expect("the folder is writable");
    let install = format!(
        "define('WP_INSTALLING', true);
        $_SERVER['HTTP_HOST'] = '{HOST}';
        require 'wp-load.php';
        require 'wp-admin/includes/upgrade.php';
        $user = wp_install('Levee', '{USER}', 'editor@{HOST}', true, '', '{PASSWORD}')['user_id'];
        $wp_rewrite->set_permalink_structure('/%postname%/');
        delete_option('rewrite_rules');
        echo WP_Application_Passwords::create_new_application_password($user, ['name' => 'test'])[0];"
    );
    let password = succeed(command("php").current_dir(&root).args(["-r", &install])).await;
    (PhpSite::serve(folder, &root, &[], Some(database)).await, password)
}
