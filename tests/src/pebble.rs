//! Pebble, Let's Encrypt's certificate authority for tests. Every name resolves to 127.0.0.1 for it.

use std::fs;
use std::net::SocketAddr;

use serde_json::json;
use tempfile::TempDir;

use crate::{CertificateAuthority, Client, Process, command, free_address};

pub struct Pebble {
    pub process: Process,
    /// Has signed the certificate of Pebble's own listeners, which is for 127.0.0.1.
    pub own_authority: CertificateAuthority,
    address: SocketAddr,
    management: SocketAddr,
    _dns: Process,
    _folder: TempDir,
}

impl Pebble {
    /// It sends its challenges to `challenged`, and its certificates last `life_seconds`.
    pub async fn start(challenged: SocketAddr, life_seconds: u64) -> Self {
        let [address, management, dns, dns_management] = [(); 4].map(|()| free_address());
        let mut resolver = command("pebble-challtestsrv");
        resolver.args(["-dns01", &dns.to_string(), "-management", &dns_management.to_string()]);
        resolver.args(["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="]);
        let resolver = Process::spawn("pebble-challtestsrv", &mut resolver);

        let (folder, own_authority) =
            (TempDir::with_prefix("levee-pebble-").expect("a folder"), CertificateAuthority::new());
        let [certificate, key] = own_authority.issue("127.0.0.1");
        let config = json!({ "pebble": {
            "listenAddress": address, "managementListenAddress": management, "certificate": "cert.pem", "privateKey": "key.pem",
            "httpPort": challenged.port(), "tlsPort": free_address().port(), "certificateValidityPeriod": life_seconds,
        }});
        for (name, text) in [("cert.pem", certificate), ("key.pem", key), ("pebble.json", config.to_string())] {
            fs::write(folder.path().join(name), text).expect("the folder is writable");
        }
        let mut pebble = command("pebble");
        pebble.current_dir(&folder).args(["-config", "pebble.json", "-dnsserver", &dns.to_string()]);
        // By default it pauses, rejects nonces and reuses proofs at random.
        pebble.envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0"), ("PEBBLE_AUTHZREUSE", "0")]);
        let process = Process::spawn("pebble", &mut pebble);
        resolver.wait_for_port(dns_management).await;
        process.wait_for_port(address).await;
        process.wait_for_port(management).await;
        Self { process, own_authority, address, management, _dns: resolver, _folder: folder }
    }

    pub fn directory(&self) -> String {
        format!("https://{}/dir", self.address)
    }

    /// A GET to one of its own listeners.
    pub async fn get(&self, url: &str) -> String {
        let client = self.own_authority.client("pebble.test", self.address).build().expect("a client");
        client.get(url).send().await.expect("Pebble answers").text().await.expect("with text")
    }

    /// How many orders have been placed.
    pub fn orders(&self) -> usize {
        self.process.logs().matches("Added order").count()
    }

    /// The certificate that the TLS listener at `address` has for `name`, if it is valid and Pebble has issued it.
    pub async fn certificate_at(&self, address: SocketAddr, name: &str) -> Option<Vec<u8>> {
        let root = self.get(&format!("https://{}/roots/0", self.management)).await;
        let root = reqwest::Certificate::from_pem(root.as_bytes()).expect("a certificate");
        let client = Client::builder()
            .add_root_certificate(root)
            .resolve(name, address)
            .tls_info(true)
            .build()
            .expect("a client");
        let response = client.get(format!("https://{name}:{}/", address.port())).send().await.ok()?;
        Some(response.extensions().get::<reqwest::tls::TlsInfo>()?.peer_certificate()?.to_vec())
    }
}
