//! Rules for the hosts that a sandbox may reach. A rule is checked when it is parsed, so one that exists is
//! well formed.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::Deserialize;

/// Docker's ports. Whoever reaches one is root on that machine.
pub(crate) const DOCKER_PORTS: [u16; 2] = [2375, 2376];

/// A host that the user allows: `example.com`, `*.example.com` or an address, each with an optional port.
/// Without one it means ports 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct HostRule {
    name: String,
    subdomains: bool,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "`{0}` is not a host; write `example.com`, `*.example.com` or `127.0.0.1:8080`, with no scheme or path"
)]
pub struct InvalidHost(String);

impl HostRule {
    pub fn allows(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let name_fits = if self.subdomains {
            host.strip_suffix(&self.name).is_some_and(|prefix| prefix.ends_with('.'))
        } else {
            host == self.name
        };
        name_fits && self.port.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
    }

    /// Whether the user named one exact service, which may then lie on this machine or its network.
    pub fn may_be_private(&self) -> bool {
        !self.subdomains && (self.port.is_some() || self.name.parse::<IpAddr>().is_ok())
    }

    /// The ports on which it allows `host`.
    pub fn ports_of(&self, host: &str) -> impl Iterator<Item = u16> {
        self.port.into_iter().chain([80, 443]).filter(move |port| self.allows(host, *port))
    }

    pub fn is_dockers(&self) -> bool {
        self.port.is_some_and(|port| DOCKER_PORTS.contains(&port))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn or_port(self, port: u16) -> Self {
        Self { port: self.port.or(Some(port)), ..self }
    }
}

impl FromStr for HostRule {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let invalid = || InvalidHost(text.to_owned());
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().map_err(|_| invalid())?)),
            _ => (text, None),
        };
        if let Some(address) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address: IpAddr = address.parse().map_err(|_| invalid())?;
            return Ok(Self { name: address.to_string(), subdomains: false, port });
        }
        let name = host.strip_prefix("*.").unwrap_or(host).trim_end_matches('.');
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        if !name.split('.').all(is_label) {
            return Err(invalid());
        }
        Ok(Self { name: name.to_ascii_lowercase(), subdomains: host.starts_with("*."), port })
    }
}

impl TryFrom<String> for HostRule {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<Self, InvalidHost> {
        text.parse()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.subdomains, self.name.contains(':')) {
            (true, _) => write!(f, "*.{}", self.name)?,
            (_, true) => write!(f, "[{}]", self.name)?,
            _ => f.write_str(&self.name)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_whole_names_and_their_ports() {
        let allows = |rule: &str, host, port| rule.parse::<HostRule>().unwrap().allows(host, port);
        assert!(allows("example.com", "EXAMPLE.com.", 443));
        assert!(!allows("example.com", "example.com", 22));
        assert!(!allows("example.com", "a.example.com", 443));
        assert!(allows("*.example.com", "a.b.example.com", 80));
        assert!(!allows("*.example.com", "badexample.com", 80));
        assert!(!allows("*.example.com", "example.com", 80));
        assert!(allows("[::1]:8080", "::1", 8080));
        assert!(!allows("127.0.0.1:8080", "127.0.0.1", 80));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "*", "*.", "https://example.com", "example.com/x", "a b", "example.com:99999", "::1"]
        {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }
}
