//! A request to an upstream server, with its head already serialised.

use std::fmt::Display;
use std::sync::Arc;

use httparse::Header;

use super::connection_auth::is_connection_auth;
use crate::app::http::{RequestBody, fields};

const VERSION: &[u8] = b" HTTP/1.1\r\n";

pub(crate) struct OutboundRequest {
    /// The request line and the header lines. The transport adds the framing headers and the blank line.
    head: Vec<u8>,
    method_end: usize,
    target_end: usize,
    pub(super) uses_connection_auth: bool,
    pub(super) expects_continue: bool,
    pub body: RequestBody,
    /// Set when an attempt ended without a response, though the server may have acted on the request.
    pub is_outcome_unknown: bool,
    /// The server that was tried last.
    pub(super) server: Option<Arc<dyn Display + Send + Sync>>,
}

impl OutboundRequest {
    /// The target is given in pieces. Neither it nor any header may hold a line ending.
    pub(crate) fn new(method: &str, target: &[&str], capacity: usize) -> Self {
        let mut head = Vec::with_capacity(capacity);
        head.extend_from_slice(method.as_bytes());
        head.push(b' ');
        target.iter().for_each(|piece| head.extend_from_slice(piece.as_bytes()));
        let (method_end, target_end) = (method.len(), head.len());
        head.extend_from_slice(VERSION);
        let (uses_connection_auth, expects_continue, body, is_outcome_unknown, server) = Default::default();
        Self { head, method_end, target_end, uses_connection_auth, expects_continue, body, is_outcome_unknown, server }
    }

    /// The name keeps its letter case.
    pub(crate) fn append(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.uses_connection_auth |= name.eq_ignore_ascii_case("authorization") && is_connection_auth(value.as_ref());
        fields::write(&mut self.head, name, value.as_ref());
    }

    pub(crate) fn remove(&mut self, name: &str) {
        let lines = self.head.split_off(self.target_end + VERSION.len());
        self.uses_connection_auth = false;
        for header in fields::read(&lines).filter(|header| !fields::is_same_name(header.name, name)) {
            self.append(header.name, header.value);
        }
    }

    /// Holds a streamed body back until the server has answered 100, or has been silent for a moment.
    pub(crate) fn expect_continue(&mut self) {
        self.append("Expect", "100-continue");
        self.expects_continue = true;
    }

    pub(crate) fn server_address(&self) -> Option<String> {
        self.server.as_ref().map(|server| server.to_string())
    }

    pub(crate) fn head(&self) -> &[u8] {
        &self.head
    }

    pub(super) fn method(&self) -> &[u8] {
        &self.head[..self.method_end]
    }

    pub(super) fn target(&self) -> &[u8] {
        &self.head[self.method_end + 1..self.target_end]
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        fields::read(&self.head[self.target_end + VERSION.len()..])
    }

    /// Whether it may be sent again after a server may have acted on it (RFC 9110 §9.2.2).
    pub(crate) fn is_repeatable(&self) -> bool {
        let has_body = match &self.body {
            RequestBody::None | RequestBody::Upgrade(_) => false,
            RequestBody::Whole(body) => !body.is_empty(),
            RequestBody::Stream { .. } => true,
        };
        !has_body && matches!(self.method(), b"GET" | b"HEAD" | b"OPTIONS" | b"TRACE" | b"PUT" | b"DELETE")
    }
}
