//! Decides who may use the API. A web page in the owner's browser may not, even if it points its
//! own host name at this machine (DNS rebinding).

use std::net::IpAddr;

use sha2::{Digest, Sha256};

use crate::sys::secret::Secret;

pub struct Guard {
    /// The token's digest. Comparing digests keeps the timing from revealing the token.
    token: Vec<u8>,
    names: Vec<String>,
}

/// `host:port` without the port, and an IPv6 address without its brackets.
fn name_of(authority: &str) -> String {
    let bare = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(name, _)| name);
    bare.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()
}

impl Guard {
    pub fn new(token: &Secret, listen: &str, hosts: &[String]) -> Self {
        Self::of(token.expose(), listen, hosts)
    }

    fn of(token: &str, listen: &str, hosts: &[String]) -> Self {
        let names = hosts.iter().map(String::as_str).chain([listen, "localhost"]).map(name_of);
        Self { token: Sha256::digest(token).to_vec(), names: names.collect() }
    }

    /// `local` is the address at which the connection arrived.
    pub fn knows_host(&self, host: &str, local: IpAddr) -> bool {
        let name = name_of(host);
        self.names.contains(&name)
            || name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || address == local.to_canonical())
    }

    /// The API serves no web page, so it accepts only its own origin.
    pub fn knows_origin(origin: &str, host: &str) -> bool {
        origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    }

    pub fn knows_bearer(&self, authorization: &str) -> bool {
        let token = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        token.is_some_and(|(_, token)| Sha256::digest(token.trim())[..] == self.token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_names_its_own_origin_and_the_whole_token_pass() {
        let guard = Guard::of("s3cret", "0.0.0.0:7777", &["Vault.example.net".into()]);
        let local = "192.0.2.7".parse().unwrap();
        for host in [
            "localhost:7777",
            "127.0.0.1",
            "[::1]:7777",
            "192.0.2.7:7777",
            "vault.example.net",
            "vault.example.net.:443",
        ] {
            assert!(guard.knows_host(host, local), "{host}");
        }
        for host in [
            "",
            "evil.example",
            "localhost.evil.example",
            "192.0.2.8",
            "127.0.0.1@evil.example",
            "localhost:x",
        ] {
            assert!(!guard.knows_host(host, local), "{host}");
        }
        let origins = ["http://localhost:7777", "http://localhost:3000", "null", "https://evil.example"];
        assert_eq!(
            origins.map(|origin| Guard::knows_origin(origin, "localhost:7777")),
            [true, false, false, false]
        );
        let given = ["Bearer s3cret", "bearer  s3cret", "Bearer s3cre", "Bearer ", "s3cret", "Basic s3cret"];
        assert_eq!(given.map(|header| guard.knows_bearer(header)), [true, true, false, false, false, false]);
    }
}
