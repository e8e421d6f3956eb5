//! Whether a request may go out, and by which way.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hobble_policy::Environment;
use percent_encoding::percent_decode_str;

use super::Wanted;
use super::request::{Target, host_and_port};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_HEAD_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{}", if .0.private.is_some() { PRIVATE } else { "this host is not allowed" })]
    Refused(Wanted),
    #[error(transparent)]
    Io(#[from] io::Error),
}

const PRIVATE: &str = "this leads to a private address, which must be allowed as `name:port`";

/// No name is looked up before `admit` has let it through, since a lookup itself carries data out.
pub(super) fn connect(
    target: &Target,
    upstream: Option<&Upstream>,
    admit: impl Fn(&Wanted) -> bool,
) -> Result<TcpStream, Error> {
    let require = |private: Option<IpAddr>| {
        let wanted = Wanted { target: target.clone(), private };
        if admit(&wanted) { Ok(()) } else { Err(Error::Refused(wanted)) }
    };
    let known_private = target.address().filter(|address| is_private(*address));
    require(known_private)?;
    if let Some(upstream) = upstream.filter(|upstream| upstream.serves(&target.host)) {
        return Ok(upstream.tunnel(target)?);
    }
    // Resolved once, so that the address that is checked is the one that is dialled.
    let addresses: Vec<SocketAddr> = (target.host.as_str(), target.port).to_socket_addrs()?.collect();
    let private: Vec<IpAddr> = addresses.iter().map(SocketAddr::ip).filter(|ip| is_private(*ip)).collect();
    let Some(&first) = private.first() else { return Ok(dial(addresses)?) };
    require(Some(first))?;
    // A yes names one address, and stands for no other private one, apart from loopback in both families.
    let is_named = |ip: IpAddr| ip == first || (ip.is_loopback() && first.is_loopback()) || !is_private(ip);
    Ok(dial(addresses.into_iter().filter(|address| is_named(address.ip())))?)
}

fn dial(addresses: impl IntoIterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let mut last = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        last = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT);
        if last.is_ok() {
            break;
        }
    }
    last
}

fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_reserved = matches!(v4.octets(), [0, ..] | [100, 64..=127, ..] | [224..=255, ..]);
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || is_reserved
        }
        IpAddr::V6(v6) => !matches!(v6.segments(), [0x2000..=0x3fff, ..]),
    }
}

/// The proxy that hobble itself was told to use. Its password stays outside the sandbox.
#[derive(Clone)]
pub struct Upstream {
    host: String,
    port: u16,
    authorization: String,
    bypassed: Vec<String>,
}

impl Upstream {
    /// The error is a message for the user.
    pub fn from_environment(environment: &Environment) -> Result<Option<Self>, &'static str> {
        let variable = |name: &str| environment.get(name).or_else(|| environment.get(&name.to_uppercase()));
        let Some(url) = variable("https_proxy") else { return Ok(None) };
        let parsed = Self::parse(url, variable("no_proxy").unwrap_or_default());
        parsed.map(Some).ok_or(
            "HTTPS_PROXY must look like `http://proxy.example.com:3128`\nhint: correct it, or unset it",
        )
    }

    fn parse(url: &str, no_proxy: &str) -> Option<Self> {
        let address = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
        let (authorization, authority) = match address.rsplit_once('@') {
            Some((login, authority)) if !login.contains("://") => {
                let login = BASE64_STANDARD.encode(percent_decode_str(login).collect::<Vec<u8>>());
                (format!("Proxy-Authorization: Basic {login}\r\n"), authority)
            }
            _ => (String::new(), address),
        };
        let (host, port) = host_and_port(authority)?;
        let bypassed = no_proxy.split(',').map(|name| name.trim().to_ascii_lowercase()).collect();
        Some(Self { host, port: port.unwrap_or(80), authorization, bypassed })
    }

    fn serves(&self, host: &str) -> bool {
        let is_loopback =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let is_bypassed = |entry: &String| {
            let domain = entry.trim_start_matches(['*', '.']);
            entry == "*"
                || host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        !is_loopback && !self.bypassed.iter().any(is_bypassed)
    }

    /// Plain requests are tunnelled too: handed the client's bytes, the upstream proxy would take a
    /// second request in them to any host.
    fn tunnel(&self, target: &Target) -> io::Result<TcpStream> {
        let mut stream = dial((self.host.as_str(), self.port).to_socket_addrs()?)?;
        stream.write_all(
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization).as_bytes(),
        )?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_REPLY_HEAD_BYTES {
            // Byte by byte, since what follows the head belongs to the client.
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut reply = httparse::Response::new(&mut headers);
        reply.parse(&head).map_err(io::Error::other)?;
        match reply.code {
            Some(200) => Ok(stream),
            code => Err(io::Error::other(format!("your proxy answered {}", code.unwrap_or_default()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = |address: &str| is_private(address.parse().unwrap());
        for address in ["127.0.0.2", "10.1.2.3", "169.254.0.1", "100.64.0.1", "0.0.0.0", "::", "::1"] {
            assert!(private(address), "{address}");
        }
        assert!(private("::ffff:192.168.0.1") && private("fd00::1") && private("fe80::1"));
        assert!(!private("198.51.100.7") && !private("2001:db8::1"));
    }

    #[test]
    fn an_upstream_proxy_is_bypassed_where_the_user_says() {
        let upstream = Upstream::parse("http://a:b%40@proxy.example.com:3128/", " .example.org,").unwrap();
        assert_eq!(upstream.authorization, "Proxy-Authorization: Basic YTpiQA==\r\n");
        assert!(upstream.serves("example.com") && upstream.serves("myexample.org"));
        assert!(
            !upstream.serves("example.org") && !upstream.serves("a.example.org") && !upstream.serves("::1")
        );
        assert!(Upstream::parse("socks5://proxy.example.com:1080", "").is_none());
    }
}
