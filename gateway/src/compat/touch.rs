use crate::app::http::Request;
pub use crate::app::route::touch::{Touch, TouchConfig};

impl Touch {
    pub fn notice(&self, request: &Request) {
        self.send_if_due(request);
    }
}
