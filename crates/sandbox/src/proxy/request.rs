//! A client's first request, which names the one host that its connection will reach.

use std::fmt;
use std::io::{self, Read};
use std::net::IpAddr;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HOST_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) host: String,
    pub(super) port: u16,
}

impl Target {
    /// The host as an address, if it is not a name.
    pub(super) fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct ProxyRequest {
    pub(super) target: Target,
    pub(super) form: Form,
    /// What the client sent after the head.
    pub(super) rest: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Form {
    Tunnel,
    /// A plain HTTP request, with the head to send to the server.
    Plain {
        head: Vec<u8>,
    },
    /// The client takes the proxy for the server.
    Unannounced,
}

impl ProxyRequest {
    pub(super) fn unannounced(target: Target) -> Self {
        Self { target, form: Form::Unannounced, rest: Vec::new() }
    }

    pub(super) fn read(client: &mut impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let mut chunk = [0; 8192];
        while bytes.len() < MAX_HEAD_BYTES {
            match client.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => bytes.extend(chunk.iter().take(count)),
            }
            let mut headers = [httparse::EMPTY_HEADER; 128];
            let mut head = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&bytes).map_err(io::Error::other)? {
                let rest = bytes.get(length..).unwrap_or_default().to_vec();
                return Self::from_head(&head, rest)
                    .ok_or_else(|| io::Error::other("not a request for a proxy"));
            }
        }
        Err(io::Error::other("the request's head is too long"))
    }

    fn from_head(head: &httparse::Request, rest: Vec<u8>) -> Option<Self> {
        let (method, target) = (head.method?, head.path?);
        if method == "CONNECT" {
            let (host, port) = host_and_port(target)?;
            return Some(Self { target: Target { host, port: port? }, form: Form::Tunnel, rest });
        }
        let address = target.strip_prefix("http://")?;
        let (authority, path) = address.split_at(address.find('/').unwrap_or(address.len()));
        let (host, port) = host_and_port(authority)?;
        // The Host header is ours, so that it cannot name another site behind the same address.
        let mut headers = format!("Host: {authority}\r\nConnection: close\r\n").into_bytes();
        for header in head.headers.iter() {
            let name = header.name.to_ascii_lowercase();
            if name != "host" && name != "connection" && !name.starts_with("proxy-") {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        let path = if path.is_empty() { "/" } else { path };
        let head = [format!("{method} {path} HTTP/1.1\r\n").as_bytes(), &headers, b"\r\n"].concat();
        Some(Self { target: Target { host, port: port.unwrap_or(80) }, form: Form::Plain { head }, rest })
    }
}

pub(super) fn host_and_port(authority: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (authority, None),
    };
    let is_name = !host.is_empty() && host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().ok()?.to_string(),
        None if is_name && host.len() <= MAX_HOST_BYTES => host.to_ascii_lowercase(),
        None => return None,
    };
    Some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> io::Result<ProxyRequest> {
        ProxyRequest::read(&mut text.as_bytes())
    }

    #[test]
    fn a_plain_request_is_pinned_to_the_host_that_was_checked() {
        let request = read(
            "PUT http://example.com:81/x HTTP/1.1\r\nHost: b.example.com\r\nProxy-X: y\r\nA: b\r\n\r\nz",
        );
        let request = request.unwrap();
        assert_eq!(
            (request.target.to_string().as_str(), request.rest.as_slice()),
            ("example.com:81", &b"z"[..])
        );
        let head = "PUT /x HTTP/1.1\r\nHost: example.com:81\r\nConnection: close\r\nA: b\r\n\r\n".into();
        assert_eq!(request.form, Form::Plain { head });
    }

    #[test]
    fn a_target_that_is_no_plain_host_is_refused() {
        assert_eq!(read("CONNECT [::1]:443 HTTP/1.1\r\n\r\n").unwrap().target.host, "::1");
        for target in ["example.com", "a@example.com:443", "a.example.org#.example.com:443", ":443", "[x]:1"]
        {
            assert!(read(&format!("CONNECT {target} HTTP/1.1\r\n\r\n")).is_err(), "{target}");
        }
        assert!(read(&format!("GET http://example.com/{} HTTP/1.1", "a".repeat(MAX_HEAD_BYTES))).is_err());
    }
}
