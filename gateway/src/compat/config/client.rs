use std::time::Duration;

use bytesize::ByteSize;

use crate::app::proxy::ClientConfig as Current;
use crate::compat::released::released_struct;

released_struct! {
    #[derive(Copy)]
    ClientConfig:
    max_header_size: ByteSize,
    max_url_size: ByteSize,
    max_body_size: ByteSize,
    header_timeout: Duration,
    body_timeout: Duration,
    send_timeout: Duration,
    idle_timeout: Duration,
}

impl ClientConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        self.current().validate()
    }
}
