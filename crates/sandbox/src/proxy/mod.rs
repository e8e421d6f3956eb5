//! The only way out of a sandbox. Its listener lives in the sandbox's network namespace, which has no
//! other route, and hobble accepts on it from outside.

mod request;
mod route;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hobble_policy::HostRule;

use request::Request;
pub use route::Upstream;

const MAX_CONNECTIONS: usize = 256;
const MAX_HOSTS_NOTED: usize = 100;
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// What was asked for, as `host:port`.
#[derive(Default)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
}

pub(crate) struct Proxy {
    listener: Arc<TcpListener>,
    url: String,
    gate: Arc<Gate>,
}

struct Gate {
    rules: Vec<HostRule>,
    upstream: Option<Upstream>,
    traffic: Mutex<Traffic>,
}

impl Proxy {
    pub(crate) fn start(
        listener: TcpListener,
        rules: Vec<HostRule>,
        upstream: Option<Upstream>,
    ) -> io::Result<Self> {
        let url = format!("http://{}", listener.local_addr()?);
        let gate = Arc::new(Gate { rules, upstream, traffic: Mutex::default() });
        let proxy = Self { listener: Arc::new(listener), url, gate: gate.clone() };
        let listener = proxy.listener.clone();
        thread::Builder::new().spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                // Each connection holds the gate, so its count is theirs.
                if Arc::strong_count(&gate) < MAX_CONNECTIONS {
                    let gate = gate.clone();
                    let _ = thread::Builder::new().spawn(move || gate.serve(client));
                }
            }
        })?;
        Ok(proxy)
    }

    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        // Loopback means the sandbox's own, unless the user has allowed a service on the machine's.
        let is_own = |name: &&str| !self.gate.rules.iter().any(|rule| rule.name() == *name);
        let direct = LOOPBACK_NAMES.into_iter().filter(is_own).collect::<Vec<_>>().join(",");
        [("http_proxy", &self.url), ("https_proxy", &self.url), ("no_proxy", &direct)]
            .into_iter()
            .flat_map(|(name, value)| {
                [(name.to_owned(), value.clone()), (name.to_uppercase(), value.clone())]
            })
            .chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())])
            .collect()
    }

    pub(crate) fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.gate.traffic())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Fails the pending `accept`, which ends its thread.
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

impl Gate {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let request = match Request::read(&mut client) {
            Ok(request) => request,
            Err(error) => return turn_away(client, "400 Bad Request", &error.to_string()),
        };
        let target = request.authority();
        let connected = route::connect(&request, &self.rules, self.upstream.as_ref());
        let refused = connected.as_ref().is_err_and(route::Error::is_refusal);
        let mut traffic = self.traffic();
        let noted = if refused { &mut traffic.refused } else { &mut traffic.reached };
        if noted.len() < MAX_HOSTS_NOTED {
            noted.insert(target.clone());
        }
        drop(traffic);
        match connected {
            Ok(server) => splice(client, server, &request),
            Err(error) => turn_away(
                client,
                if refused { "403 Forbidden" } else { "502 Bad Gateway" },
                &format!("{target}: {error}"),
            ),
        }
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn turn_away(mut client: TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("hobble: {reason}\n");
    let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}", body.len());
    client.write_all(format!("{head}\r\nconnection: close\r\n\r\n{body}").as_bytes())
}

fn splice(mut client: TcpStream, mut server: TcpStream, request: &Request) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    match request.head_for_server() {
        Some(head) => server.write_all(&head)?,
        None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
    }
    server.write_all(&request.rest)?;
    let one_way = |mut from: &TcpStream, mut to: &TcpStream| {
        let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
        let _ = to.shutdown(how);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || one_way(&client, &server))?;
        one_way(&server, &client);
        Ok(())
    })
}
