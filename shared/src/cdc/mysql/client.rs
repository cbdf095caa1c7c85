//! Connects to MySQL or MariaDB, and reads their errors.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::ensure;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};
use parking_lot::Mutex;

use crate::cdc::tls::{TlsMode, read_pem};
use crate::cdc::url::DatabaseUrl;

/// The protocol's limit. An event cannot be split, so anything less could make one unreadable.
const MAX_PACKET: usize = 1 << 30;
/// "Access denied": to a database, to a table, and for lack of a global privilege (in two forms).
const ACCESS_DENIED: [u16; 4] = [1044, 1142, 1227, 1045];
const TLS_REQUIRED: u16 = 3159;

/// The servers that were found to offer no TLS, and when. Finding that out abandons a handshake, and a server blocks a host
/// that abandons a hundred without one good login, as retrying with a wrong password would.
static LACKS_TLS: Mutex<BTreeMap<(String, u16), Instant>> = Mutex::new(BTreeMap::new());
const LACKS_TLS_FOR: Duration = Duration::from_secs(3600);

pub(super) async fn connect(url: &DatabaseUrl) -> anyhow::Result<Conn> {
    // `mysql_async` takes the process's provider. It is an error only if there is one already.
    let _ = crate::trust::provider().install_default();
    let options = OptsBuilder::default()
        .ip_or_hostname(&url.host)
        .tcp_port(url.port)
        .socket(url.socket.as_ref().map(|path| path.to_string_lossy()))
        .prefer_socket(false)
        .user(Some(&url.user))
        .pass(url.password.as_ref())
        .max_allowed_packet(Some(MAX_PACKET))
        .tcp_keepalive(Some(Duration::from_secs(30)));
    let server = (url.host.clone(), url.port);
    let lacks_tls = || LACKS_TLS.lock().get(&server).is_some_and(|since| since.elapsed() < LACKS_TLS_FOR);
    if url.tls.mode == TlsMode::Disable || url.tls.mode == TlsMode::Prefer && lacks_tls() {
        let connected = Conn::new(options).await.map_err(plain);
        if connected.as_ref().is_err_and(|error| server_code(error) == Some(TLS_REQUIRED)) {
            LACKS_TLS.lock().remove(&server);
        }
        return connected;
    }
    match Conn::new(options.clone().ssl_opts(tls_options(url)?)).await {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) => {
            ensure!(url.tls.mode == TlsMode::Prefer, "the server does not offer TLS");
            LACKS_TLS.lock().insert(server, Instant::now());
            Conn::new(options).await.map_err(plain)
        }
        connected => connected.map_err(plain),
    }
}

fn tls_options(url: &DatabaseUrl) -> anyhow::Result<SslOpts> {
    let tls = &url.tls;
    // `verify-ca` checks the name too: the switch for skipping that in `mysql_async` 0.37 has no effect with this rustls.
    let mut options = SslOpts::default().with_danger_accept_invalid_certs(tls.mode < TlsMode::VerifyCa);
    if tls.mode >= TlsMode::VerifyCa {
        let authorities = tls.authorities()?.into_iter().map(|certificate| certificate.to_vec().into()).collect();
        options = options.with_disable_built_in_roots(true).with_root_certs(authorities);
    }
    let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) else { return Ok(options) };
    Ok(options.with_client_identity(Some(ClientIdentity::new(read_pem(certificate)?.into(), read_pem(key)?.into()))))
}

/// The innermost cause. `mysql_async` wraps it in several errors that each repeat it.
pub(super) fn plain(error: mysql_async::Error) -> anyhow::Error {
    match error {
        mysql_async::Error::Server(error) => error.into(),
        error => anyhow::Error::msg(anyhow::Error::from(error).root_cause().to_string()),
    }
}

pub(super) fn server_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<mysql_async::ServerError>().map(|error| error.code)
}

pub(super) fn is_access_denied(error: &anyhow::Error) -> bool {
    server_code(error).is_some_and(|code| ACCESS_DENIED.contains(&code))
}
