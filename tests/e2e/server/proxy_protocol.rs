//! `client.proxy_protocol`.

use std::net::{IpAddr, SocketAddr};

use levee_tests::{
    CertificateAuthority, Client, Gateway, GatewayBuilder, MockResponse, Origin, Process, command, free_address,
};

use super::{GET, proxy_to};

const CLIENT: [u8; 4] = [127, 0, 0, 7];

/// The origin answers with the scheme and the client's address, as it was told them.
async fn start(authority: &CertificateAuthority, tls: SocketAddr, client_keys: &str) -> (Origin, Gateway) {
    let origin = Origin::start(|request| {
        MockResponse::ok(["x-forwarded-proto", "x-forwarded-for"].map(|name| request.header(name).unwrap()).join(" "))
    })
    .await;
    let config = format!(
        "trusted_proxies = ['127.0.0.1']\n[client]\nproxy_protocol = true\n{client_keys}\n\
         [tls]\nlisten = '{tls}'\ncertificates = [{{ certificate = 'site.pem' }}]\n{}",
        proxy_to(&[origin.address], "")
    );
    (origin, GatewayBuilder::config(&config).file("site.pem", authority.issue("levee.test").concat()).start().await)
}

#[tokio::test]
async fn behind_haproxy_the_origin_learns_the_clients_address_and_scheme() {
    let (authority, tls) = (CertificateAuthority::new(), free_address());
    let (_origin, gateway) = start(&authority, tls, "").await;
    let ending_tls = "ssl crt site.pem alpn h2,http/1.1";
    let cases = [
        ("http", "", gateway.address, "send-proxy"),
        ("http", "", gateway.address, "send-proxy-v2 check"),
        ("https", "", tls, "send-proxy"),
        ("https", "", tls, "send-proxy-v2"),
        ("https", ending_tls, gateway.address, "send-proxy-v2-ssl"),
    ];
    let cases = cases.map(|case| (free_address(), case));
    let mut config = "defaults\n mode tcp\n timeout connect 60s\n timeout client 60s\n timeout server 60s\n".to_owned();
    for (front, (_, bind, back, options)) in cases {
        config += &format!("listen l{}\n bind {front} {bind}\n server levee {back} {options}\n", front.port());
    }
    std::fs::write(gateway.builder.folder.path().join("haproxy.cfg"), config).unwrap();
    let haproxy = Process::spawn(
        "haproxy",
        command("haproxy").current_dir(&gateway.builder.folder).args(["-n", "100", "-f", "haproxy.cfg"]),
    );

    for (front, (scheme, .., options)) in cases {
        haproxy.wait_for_port(front).await;
        let client = authority.client("levee.test", front).local_address(IpAddr::from(CLIENT)).build().unwrap();
        let request =
            client.get(format!("{scheme}://levee.test:{}/", front.port())).header("x-forwarded-for", "10.6.6.6");
        assert_eq!(request.send().await.unwrap().text().await.unwrap(), format!("{scheme} 127.0.0.7"), "{options}");
    }
    assert!(!gateway.process.logs().contains("WARN"));
}

#[tokio::test]
async fn the_header_is_required_from_a_trusted_proxy_and_believed_from_nobody_else() {
    let (origin, gateway) = start(&CertificateAuthority::new(), free_address(), "").await;
    let header = "PROXY TCP6 2001:db8::1 ::1 1000 80\r\n";

    let mut in_pieces = gateway.raw().await;
    for byte in header.bytes() {
        in_pieces.send([byte]).await;
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    assert_eq!(in_pieces.round_trip(GET).await.text(), "http 2001:db8::1");
    assert_eq!(gateway.raw().await.round_trip(format!("PROXY UNKNOWN\r\n{GET}")).await.text(), "http 127.0.0.1");
    let too_long = [b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff".as_slice(), &[0; 20_000]].concat();
    for bad in [GET.as_bytes(), b"POST / HTTP/1.1\r\n\r\n", b"PROXY TCP4 a b 1 2\r\n", &too_long] {
        let mut connection = gateway.raw().await;
        connection.send(bad).await;
        assert_eq!(connection.read_until_closed().await, b"");
    }
    gateway.process.wait_for_log("sent no valid PROXY protocol header").await;

    assert_eq!(
        Client::new(gateway.address).separate_from(IpAddr::from(CLIENT)).get("/").await.text(),
        "http 127.0.0.7"
    );
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((CLIENT, 0).into()).unwrap();
    let stream = tokio::io::BufReader::new(socket.connect(gateway.address).await.unwrap());
    let forged = levee_tests::RawConnection { stream }.round_trip(format!("{header}{GET}")).await;
    assert_eq!((forged.status, origin.total()), (400, 3));
}

#[tokio::test]
async fn a_header_that_never_ends_has_its_connection_closed() {
    let (_origin, gateway) = start(&CertificateAuthority::new(), free_address(), "header_timeout = '200ms'").await;
    let mut connection = gateway.raw().await;
    connection.send("PROXY TCP4 ").await;
    assert_eq!(connection.read_until_closed().await, b"");
}
