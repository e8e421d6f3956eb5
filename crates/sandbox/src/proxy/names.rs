//! A name server for clients that ignore the proxy variables. It looks nothing up: each name gets a
//! loopback address of its own, and a connection to that address counts as a request for the name.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::ports::listen_inside;
use super::request::{Target, host_and_port};
use super::{Forwarder, ProxyRequest};
use crate::InnerNetwork;

/// What a sandbox needs as its `/etc/resolv.conf`. `use-vc` means TCP.
pub const RESOLV_CONF: &str = "nameserver 127.77.1.53\noptions use-vc\n";
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 1, 53);
const MAX_NAMES: u8 = 128;
/// Top-level names that never resolve, which projects' tests count on.
const RESERVED: [&str; 4] = ["example", "invalid", "local", "test"];
const HEADER_BYTES: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];

struct Names {
    forwarder: Arc<Forwarder>,
    inner: InnerNetwork,
    /// Each name, with the ports that are listened on. Its place in the list gives its address.
    known: Mutex<Vec<(String, Vec<u16>)>>,
}

pub(super) fn serve(forwarder: &Arc<Forwarder>, inner: InnerNetwork) -> io::Result<()> {
    let listener = listen_inside(&inner, (ADDRESS, 53).into())?;
    let names = Names { forwarder: forwarder.clone(), inner, known: Mutex::default() };
    forwarder.acceptor.add(listener, move |client| names.answer(client))
}

impl Names {
    fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        loop {
            let mut length = [0; 2];
            client.read_exact(&mut length)?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            client.read_exact(&mut query)?;
            let reply = reply(&query, |name| self.address_for(name)).ok_or(io::ErrorKind::InvalidData)?;
            client.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat())?;
        }
    }

    fn address_for(&self, name: &str) -> Option<Ipv4Addr> {
        let rules = self.forwarder.permits.rules();
        let named: Vec<u16> = rules.iter().flat_map(|rule| rule.ports_of(name)).collect();
        match name.rsplit_once('.') {
            _ if !named.is_empty() => {}
            Some((_, "localhost")) => return Some(Ipv4Addr::LOCALHOST),
            Some((_, top)) if !RESERVED.contains(&top) => {}
            _ => return None,
        }
        let mut known = self.known.lock();
        if known.len() < MAX_NAMES.into() && known.iter().all(|(known, _)| known != name) {
            known.push((name.to_owned(), Vec::new()));
        }
        let (number, (_, open)) = (1..=MAX_NAMES).zip(known.iter_mut()).find(|(_, entry)| entry.0 == name)?;
        let address = Ipv4Addr::new(127, 77, 0, number);
        for port in named.into_iter().chain([80, 443]) {
            // A server in the sandbox may hold the port, and then keeps it.
            if !open.contains(&port) && self.listen(name, (address, port).into()).is_ok() {
                open.push(port);
            }
        }
        Some(address)
    }

    fn listen(&self, name: &str, at: SocketAddr) -> io::Result<()> {
        let (forwarder, target) = (self.forwarder.clone(), Target { host: name.to_owned(), port: at.port() });
        let serve = move |client| forwarder.carry(client, &ProxyRequest::unannounced(target.clone()), None);
        self.forwarder.acceptor.add(listen_inside(&self.inner, at)?, serve)
    }
}

/// The reply to a DNS query, or `None` if that is malformed.
fn reply(query: &[u8], address_for: impl FnOnce(&str) -> Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let (mut labels, mut rest) = (Vec::new(), query.get(HEADER_BYTES..)?);
    while let (&length @ 1..64, after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(String::from_utf8_lossy(label));
        rest = after;
    }
    let (kind, rest) = rest.strip_prefix(&[0])?.split_first_chunk::<2>()?;
    let question = query.get(HEADER_BYTES..query.len() - rest.get(2..)?.len())?;
    let name = host_and_port(&labels.join(".")).filter(|(_, port)| port.is_none());
    let address = name.and_then(|(name, _)| address_for(&name));
    let record = address.filter(|_| *kind == TYPE_A).map(|address| {
        // The question's name, type A, class IN, not to be kept, and four bytes.
        [&[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4][..], &address.octets()].concat()
    });
    let no_such_name = if address.is_some() { 0 } else { 3 };
    let header = [0x81, 0x80 | no_such_name, 0, 1, 0, record.is_some().into(), 0, 0, 0, 0];
    Some([query.get(..2)?, &header, question, &record.unwrap_or_default()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_is_cut_short_gets_no_reply() {
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x07Example\x03com\0\0\x01\0\x01";
        let known = |name: &str| (name == "example.com").then_some(Ipv4Addr::new(127, 77, 0, 1));
        assert!(reply(query, known).unwrap().ends_with(&[0, 4, 127, 77, 0, 1]));
        assert!((0..query.len()).all(|length| reply(&query[..length], known).is_none()));
    }
}
