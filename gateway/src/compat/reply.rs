use pingora::http::ResponseHeader;

use crate::app::http::fields;
pub use crate::app::http::fields::is_for_levee;
pub use crate::app::http::{FixedResponse as Fixed, PreparedResponse as Reply, ResponseHead as Head};

impl Fixed {
    pub fn reply(&self) -> Reply {
        self.prepare()
    }
}

impl<'a> Head<'a> {
    pub fn of(response: &'a ResponseHeader) -> Self {
        let headers = fields::of_map(&response.headers, response.case_header_iter().map(|(name, _)| name.as_slice()));
        let reason = response.get_reason_phrase().unwrap_or_default();
        Self { status: response.status.as_u16(), reason, headers }.end_to_end()
    }
}

pub mod compress {
    use bytes::Bytes;
    use pingora::OrErr;
    use pingora::protocols::http::compression::COMPRESSION_ERROR;

    pub use crate::app::http::compress::{Coding, Encoder, mark_if_compressible as offer, relabelled, variants};

    impl Encoder {
        pub fn encode(&mut self, input: &[u8], is_last: bool) -> pingora::Result<Bytes> {
            self.compress(input, is_last).or_err(COMPRESSION_ERROR, "while compressing")
        }
    }
}

pub mod conditions {
    pub use crate::app::http::conditions::{HEADERS, Part, are_present, is_not_modified, part};
}

pub mod pages {
    use std::sync::Arc;

    pub use crate::app::http::pages::{NOT_FOUND, Problem, busy as waiting, page, too_many_requests as too_many};

    impl Problem {
        pub fn reply(self) -> Arc<super::Reply> {
            self.prepare()
        }
    }
}
