//! Tickets and passes, and the signed cookie that holds one. No I/O.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::{Buf, BufMut};
use subtle::ConstantTimeEq;

use crate::app::cache::ROOM_COOKIE_PREFIX;
use crate::app::http::Request;

const PAYLOAD: usize = 1 + 5 * 8;
const SIGNATURE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Ticket = 1,
    Pass = 2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Token {
    pub(super) kind: Kind,
    /// Random. A ticket's pass has the same one. Numbers cannot serve as ids, since they can repeat after a failure.
    pub(super) id: u64,
    /// A ticket's [line](super::state::State::line), and its number in it.
    pub(super) line: u64,
    pub(super) number: u64,
    /// The [hidden](Signer::hide) name of the user that it is bound to, or 0.
    pub(super) user: u64,
    /// In Unix milliseconds.
    pub(super) expires: u64,
}

impl Token {
    pub(super) fn ticket(id: u64, line: u64, number: u64, user: u64, expires: u64) -> Self {
        Self { kind: Kind::Ticket, id, line, number, user, expires }
    }

    pub(super) fn pass(id: u64, user: u64, expires: u64) -> Self {
        Self { kind: Kind::Pass, id, line: 0, number: 0, user, expires }
    }
}

/// Holds one room's keys.
pub(super) struct Signer {
    cookie_name: String,
    key: [u8; 32],
    hiding_key: [u8; 32],
}

impl Signer {
    pub(super) fn new(secret: &str, name: &str, identity: &str) -> Self {
        let key = *blake3::keyed_hash(
            &blake3::derive_key("levee 2026-12 waiting rooms", secret.as_bytes()),
            identity.as_bytes(),
        )
        .as_bytes();
        let hiding_key = blake3::derive_key("levee 2026-12 names in waiting rooms", &key);
        Self { cookie_name: format!("{ROOM_COOKIE_PREFIX}{name}"), key, hiding_key }
    }

    pub(super) fn shuffle_key(&self) -> [u8; 32] {
        blake3::derive_key("levee 2026-12 the shuffle of a waiting room", &self.key)
    }

    /// Stands for a user or an address in cookies and in Redis. Only `None` gives 0.
    pub(super) fn hide(&self, name: Option<&[u8]>) -> u64 {
        name.map_or(0, |name| blake3::keyed_hash(&self.hiding_key, name).as_bytes().as_slice().get_u64().max(1))
    }

    /// The token in the request's cookie, if this room has signed it.
    pub(super) fn read(&self, request: &Request<'_>) -> Option<Token> {
        self.decode(request.cookie(&self.cookie_name)?)
    }

    /// The value of a `Set-Cookie`. The cookie outlives the tab, but not the token.
    pub(super) fn cookie(&self, token: &Token, request: &Request<'_>, now: u64) -> String {
        // A payment page sends its buyer back by a POST. Without the pass, that would get a ticket in its place.
        let scope = if request.scheme == "https" { "SameSite=None; Secure" } else { "SameSite=Lax" };
        let seconds = token.expires.saturating_sub(now).div_ceil(1000);
        format!("{}={}; Max-Age={seconds}; Path=/; HttpOnly; {scope}", self.cookie_name, self.encode(token))
    }

    pub(super) fn removal(&self) -> String {
        format!("{}=; Max-Age=0; Path=/; HttpOnly; SameSite=Lax", self.cookie_name)
    }

    fn encode(&self, token: &Token) -> String {
        let mut bytes = vec![token.kind as u8];
        [token.id, token.line, token.number, token.user, token.expires]
            .into_iter()
            .for_each(|field| bytes.put_u64(field));
        let signature = blake3::keyed_hash(&self.key, &bytes);
        bytes.extend(&signature.as_bytes()[..SIGNATURE]);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    fn decode(&self, text: &[u8]) -> Option<Token> {
        let mut bytes = [0; PAYLOAD + SIGNATURE];
        BASE64_URL_SAFE_NO_PAD.decode_slice(text, &mut bytes).ok().filter(|&length| length == PAYLOAD + SIGNATURE)?;
        let (mut payload, signature) = bytes.split_at(PAYLOAD);
        if !bool::from(blake3::keyed_hash(&self.key, payload).as_bytes()[..SIGNATURE].ct_eq(signature)) {
            return None;
        }
        let kind = if payload.get_u8() == Kind::Pass as u8 { Kind::Pass } else { Kind::Ticket };
        let [id, line, number, user, expires] = [(); 5].map(|()| payload.get_u64());
        Some(Token { kind, id, line, number, user, expires })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_token_is_read_only_unchanged_and_by_its_own_room(fields: [u64; 5], place: prop::sample::Index, other in "[A-Za-z0-9_-]") {
            let [id, line, number, user, expires] = fields;
            let (signer, token) = (Signer::new("secret", "a", "a:0"), Token::ticket(id, line, number, user, expires));
            let text = signer.encode(&token);
            prop_assert_eq!(signer.decode(text.as_bytes()), Some(token));
            for stranger in [Signer::new("other", "a", "a:0"), Signer::new("secret", "a", "a:1")] {
                prop_assert_eq!(stranger.decode(text.as_bytes()), None);
            }
            let (mut changed, place) = (text.clone(), place.index(text.len()));
            changed.replace_range(place..=place, &other);
            prop_assert_eq!(signer.decode(changed.as_bytes()).is_some(), changed == text);
            prop_assert_eq!([signer.decode(&text.as_bytes()[..place]), signer.decode((text + "AAAA").as_bytes())], [None, None]);
        }
    }
}
