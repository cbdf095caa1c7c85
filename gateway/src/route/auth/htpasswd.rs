//! Checks HTTP Basic credentials (RFC 7617) against an htpasswd file of bcrypt hashes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::thread::available_parallelism;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// The most that `htpasswd` itself allows. One check then takes about ten seconds.
const MAX_COST: u32 = 17;
/// bcrypt is slow by design. It gets half of the cores, so that a flood of guesses cannot starve the workers.
static HASHING: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))));
/// The checks that may be running or waiting.
static QUEUE: Semaphore = Semaphore::const_new(256);

pub(crate) struct Htpasswd {
    users: BTreeMap<String, User>,
    digest_key: [u8; 32],
}

struct User {
    hash: String,
    /// A quick digest of the password that bcrypt last accepted. A browser sends it with every request.
    accepted: Mutex<Option<blake3::Hash>>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict<'a> {
    User(&'a str),
    Refused,
    /// Too many checks are waiting.
    Busy,
}

impl Htpasswd {
    pub(super) fn read(file: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        Self::parse(&text).map_err(|cause| format!("{}: {cause}", file.display()))
    }

    /// No error quotes a line, which could be a plain password.
    fn parse(text: &str) -> Result<Self, String> {
        let mut users = BTreeMap::new();
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            // A comment may follow in a third field.
            let mut fields = line.split(':');
            let is_name = |name: &&str| !name.is_empty() && !name.contains(char::is_control);
            let is_bcrypt = |hash: &&str| {
                hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| (4..=MAX_COST).contains(&parts.get_cost()))
            };
            let Some((name, hash)) = fields.next().filter(is_name).zip(fields.next().filter(is_bcrypt)) else {
                return Err(format!(
                    "line {number} is not a user with a bcrypt hash. Write it with `htpasswd -B FILE USER`"
                ));
            };
            if users.insert(name.to_owned(), User { hash: hash.into(), accepted: Mutex::new(None) }).is_some() {
                return Err(format!("line {number} repeats the user {name:?}"));
            }
        }
        Ok(Self { users, digest_key: rand::random() })
    }

    pub(crate) async fn check(&self, authorization: Option<&[u8]>) -> Verdict<'_> {
        let Some((name, password)) = authorization.and_then(decode) else { return Verdict::Refused };
        let (found, digest) = (self.users.get_key_value(&name), blake3::keyed_hash(&self.digest_key, &password));
        let remembered =
            || found.filter(|(_, user)| *user.accepted.lock() == Some(digest)).map(|(name, _)| Verdict::User(name));
        if let Some(verdict) = remembered() {
            return verdict;
        }
        let Ok(_place) = QUEUE.try_acquire() else { return Verdict::Busy };
        let turn = HASHING.acquire().await;
        // Another request of the same page may have had it checked meanwhile.
        if let Some(verdict) = remembered() {
            return verdict;
        }
        // An unknown name is checked against some other hash, so that the time does not tell which names exist.
        let Some((_, user)) = found.or(self.users.first_key_value()) else { return Verdict::Refused };
        let hash = user.hash.clone();
        // The turn goes with the work, which continues if the client hangs up, and comes back for the last step.
        let checked = tokio::task::spawn_blocking(move || (bcrypt::verify(password, &hash), turn)).await;
        match (found, checked) {
            (Some((name, user)), Ok((Ok(true), _turn))) => {
                *user.accepted.lock() = Some(digest);
                Verdict::User(name)
            }
            _ => Verdict::Refused,
        }
    }
}

/// The user's name and password.
fn decode(authorization: &[u8]) -> Option<(String, Vec<u8>)> {
    let (_, encoded) =
        authorization.split_at_checked("Basic ".len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let mut name = BASE64_STANDARD.decode(encoded.trim_ascii()).ok()?;
    let password = name.split_off(memchr::memchr(b':', &name)?).split_off(1);
    Some((String::from_utf8(name).ok()?, password))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[tokio::test]
    async fn a_full_queue_turns_new_checks_away_and_not_a_known_password() {
        let file = Htpasswd::parse(&format!("ann:{}", bcrypt::hash("right", 4).unwrap())).unwrap();
        let check = async |text| file.check(Some(format!("Basic {}", BASE64_STANDARD.encode(text)).as_bytes())).await;
        assert_eq!(check("ann:right").await, Verdict::User("ann"));

        let _all = QUEUE.acquire_many(256).await;

        assert_eq!([check("ann:wrong").await, check("ann:right").await], [Verdict::Busy, Verdict::User("ann")]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn credentials_come_back_whole(name in "[^:]{0,9}", password: Vec<u8>) {
            let encoded = BASE64_STANDARD.encode([name.as_bytes(), b":", &password].concat());
            prop_assert_eq!(decode(format!("bAsIc  {encoded}").as_bytes()), Some((name, password)));
        }

        #[test]
        fn no_line_causes_a_panic(hash in "\\$2y\\$[0-9é]{2}\\$[a-zé./]{50,53}") {
            let parsed = Htpasswd::parse(&format!("ann:{hash}"));
            prop_assert!(parsed.is_err() || hash.is_ascii());
        }
    }
}
