//! Lists of IP addresses and networks, and finding the client's address behind trusted proxies.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::Deserialize;

/// Empty by default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Networks(Vec<IpNet>);

impl Networks {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address.to_canonical()))
    }

    /// The client's address, taking this list as the trusted proxies.
    ///
    /// It is the first untrusted address, going from `peer` backwards through `X-Forwarded-For`. Anything further left
    /// came from the client, and may be forged.
    pub fn client<'a>(&self, peer: IpAddr, forwarded_for: impl IntoIterator<Item = &'a [u8]>) -> IpAddr {
        let peer = peer.to_canonical();
        if !self.contains(peer) {
            return peer;
        }
        // This goes left to right, to the same effect: a trusted hop keeps the candidate before it, an untrusted hop
        // replaces it, and a malformed hop discards it.
        let client = hops(forwarded_for).fold(None, |client, hop| {
            let hop = parse_hop(hop)?;
            if self.contains(hop) { client.or(Some(hop)) } else { Some(hop) }
        });
        client.unwrap_or(peer)
    }

    /// Whether `X-Forwarded-For` begins with an address, and every hop after it is in this list, as is `peer`.
    #[doc(hidden)]
    pub fn forwarded_all_the_way<'a>(&self, peer: IpAddr, forwarded_for: impl IntoIterator<Item = &'a [u8]>) -> bool {
        let mut hops = hops(forwarded_for).map(parse_hop);
        self.contains(peer)
            && hops.next().flatten().is_some()
            && hops.all(|hop| hop.is_some_and(|hop| self.contains(hop)))
    }
}

fn hops<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let hops = lines.into_iter().flat_map(|line| line.split(|byte| *byte == b','));
    hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty())
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let address = hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
    address.ok().map(|address| address.to_canonical())
}

impl TryFrom<Vec<String>> for Networks {
    type Error = String;

    fn try_from(list: Vec<String>) -> Result<Self, String> {
        let parse = |text: &str| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| format!("{text:?} is neither an address nor a network such as 10.0.0.0/8"))
        };
        list.iter().map(|text| parse(text.trim())).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, lines: &[&str]) -> String {
        let trusted = Networks::try_from(vec!["10.0.0.0/8".to_owned(), "::1".to_owned()]).unwrap();
        trusted.client(peer.parse().unwrap(), lines.iter().map(|line| line.as_bytes())).to_string()
    }

    #[test]
    fn an_untrusted_client_cannot_forge_its_address() {
        assert_eq!(client("192.0.2.1", &["192.0.2.9"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &["192.0.2.9, 192.0.2.1"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &["10.0.0.7, 192.0.2.1"]), "192.0.2.1");
    }

    #[test]
    fn trusted_hops_are_skipped_across_lines_and_spellings() {
        assert_eq!(client("::ffff:10.0.0.1", &["192.0.2.1:4711", "10.0.0.2,, [::1]:80"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &["10.0.0.3, 10.0.0.2"]), "10.0.0.3");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
    }

    #[test]
    fn the_walk_stops_at_a_hop_that_is_no_address() {
        assert_eq!(client("10.0.0.1", &["192.0.2.1, unknown, 10.0.0.2"]), "10.0.0.2");
        assert_eq!(client("10.0.0.1", &["192.0.2.1, unknown"]), "10.0.0.1");
    }
}
