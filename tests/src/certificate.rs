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
}
