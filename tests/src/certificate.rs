//! Self-signed certificates.

/// A certificate and its key, as PEM text.
pub struct Certificate {
    pub pem: String,
    pub key_pem: String,
}

impl Certificate {
    pub fn new(names: &[&str]) -> Self {
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let made = rcgen::generate_simple_self_signed(names).expect("valid host names");
        Self { pem: made.cert.pem(), key_pem: made.signing_key.serialize_pem() }
    }

    pub fn expired(name: &str) -> Self {
        let mut parameters = rcgen::CertificateParams::new([name.to_owned()]).expect("a valid host name");
        parameters.not_after = rcgen::date_time_ymd(2020, 1, 1);
        let key = rcgen::KeyPair::generate().expect("a key");
        Self { pem: parameters.self_signed(&key).expect("a certificate").pem(), key_pem: key.serialize_pem() }
    }

    /// As `openssl req -x509` makes it: marked as an authority's. `name` is such as `IP:127.0.0.1`, or empty.
    pub fn by_openssl(name: &str) -> Self {
        let mut openssl = crate::command("openssl");
        openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own -keyout -".split(' '));
        if !name.is_empty() {
            openssl.arg("-addext").arg(format!("subjectAltName={name}"));
        }
        let output = String::from_utf8(openssl.output().expect("openssl runs").stdout).expect("PEM text");
        let (key_pem, pem) = output.split_at(output.find("-----BEGIN CERTIFICATE").expect("a certificate"));
        Self { pem: pem.into(), key_pem: key_pem.into() }
    }
}
