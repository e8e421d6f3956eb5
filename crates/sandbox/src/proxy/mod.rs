//! The only way out of a sandbox. Its listeners live in the sandbox's network namespace, which has no
//! other route, and hobble accepts on them from outside.

mod acceptor;
mod carry;
mod names;
mod permits;
mod ports;
mod request;
mod route;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use hobble_policy::HostRule;

use crate::InnerNetwork;
use acceptor::Acceptor;
pub use names::RESOLV_CONF;
use permits::Permits;
pub use permits::{HostQuestions, Wanted};
pub use ports::Published;
use request::{Form, Request};
pub use route::Upstream;

const MAX_HOSTS_NOTED: usize = 100;
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// What was asked for, as `host:port`.
#[derive(Default)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// The rules that would have allowed what was refused.
    pub missing_rules: BTreeSet<String>,
    /// What was allowed and did not answer, each with the cause.
    pub failures: BTreeSet<String>,
}

impl Traffic {
    pub fn add(&mut self, Self { reached, refused, missing_rules, failures }: Self) {
        self.reached.extend(reached);
        self.refused.extend(refused);
        self.missing_rules.extend(missing_rules);
        self.failures.extend(failures);
    }
}

pub struct Proxy {
    /// None where there is no network, or no sandbox.
    url: Option<String>,
    gate: Arc<Gate>,
    inner: OnceLock<Arc<InnerNetwork>>,
    /// Those that lead in or out, or that could not be made to.
    ports: Mutex<BTreeSet<u16>>,
}

struct Gate {
    acceptor: Acceptor,
    permits: Arc<Permits>,
    upstream: Option<Upstream>,
    traffic: Mutex<Traffic>,
}

impl Proxy {
    pub(crate) fn start(rules: Vec<HostRule>, upstream: Option<Upstream>) -> io::Result<Self> {
        let permits = Arc::new(Permits::new(rules));
        let gate =
            Arc::new(Gate { acceptor: Acceptor::start()?, permits, upstream, traffic: Mutex::default() });
        Ok(Self { url: None, gate, inner: OnceLock::new(), ports: Mutex::default() })
    }

    pub(crate) fn accept_on(&mut self, listener: TcpListener) -> io::Result<()> {
        self.url = Some(format!("http://{}", listener.local_addr()?));
        let gate = self.gate.clone();
        self.gate.acceptor.add(listener, move |mut client| match Request::read(&mut client) {
            Ok(request) => gate.carry(client, &request),
            Err(error) => turn_away(&client, "400 Bad Request", &error.to_string()),
        })
    }

    /// For as long as the sandbox lasts.
    pub fn allow(&self, rule: &HostRule) {
        self.gate.permits.allow(rule);
    }

    /// While these are held, a connection to an unknown host waits for an answer. Otherwise it is refused.
    pub fn questions(&self) -> io::Result<HostQuestions> {
        HostQuestions::open(self.gate.permits.clone())
    }

    /// Starts the name server of [`RESOLV_CONF`], the first time. Without it, names only fail to resolve.
    pub fn serve_names(&self, inner: InnerNetwork) {
        self.inner.get_or_init(|| {
            let _ = names::serve(&self.gate, inner.clone());
            inner.into()
        });
    }

    /// Makes `port` inside lead to the machine's own. Each port is tried once, after [`Self::serve_names`].
    pub fn connect(&self, port: u16) -> io::Result<()> {
        self.with_new_port(port, |inner| ports::connect(&self.gate, inner, port))
    }

    /// The same, the other way round.
    pub fn publish(&self, port: u16, published: &Published) -> io::Result<()> {
        self.with_new_port(port, |inner| published.add(port, inner))
    }

    fn with_new_port(
        &self,
        port: u16,
        open: impl FnOnce(&Arc<InnerNetwork>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut ports = self.ports.lock().unwrap_or_else(PoisonError::into_inner);
        if ports.insert(port) { open(self.inner.get().ok_or(io::ErrorKind::Unsupported)?) } else { Ok(()) }
    }

    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let Some(url) = &self.url else { return Vec::new() };
        // Loopback means the sandbox's own, unless the user has allowed a service on the machine's.
        let rules = self.gate.permits.rules();
        let is_own = |name: &&str| !rules.iter().any(|rule| rule.name() == *name);
        let direct = LOOPBACK_NAMES.into_iter().filter(is_own).collect::<Vec<_>>().join(",");
        [("http_proxy", url), ("https_proxy", url), ("no_proxy", &direct)]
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
        self.gate.acceptor.close();
    }
}

impl Gate {
    fn carry(&self, client: TcpStream, request: &Request) -> io::Result<()> {
        let (client, target) = (Arc::new(client), &request.target);
        let connected =
            route::connect(target, self.upstream.as_ref(), |wanted| self.permits.admit(wanted, &client));
        let status = if let Err(route::Error::Refused(wanted)) = &connected {
            self.note(|traffic| &mut traffic.refused, target.to_string());
            self.note(|traffic| &mut traffic.missing_rules, wanted.rule());
            "403 Forbidden"
        } else {
            self.note(|traffic| &mut traffic.reached, target.to_string());
            if let Err(error) = &connected {
                self.note(|traffic| &mut traffic.failures, format!("{target}: {error}"));
            }
            "502 Bad Gateway"
        };
        let mut server = match connected {
            Ok(server) => server,
            // Such a client may speak anything.
            Err(_) if request.form == Form::Unannounced => return Ok(()),
            Err(error) => return turn_away(&client, status, &format!("{target}: {error}")),
        };
        match &request.form {
            Form::Plain { head } => server.write_all(head)?,
            Form::Tunnel => (&*client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
            Form::Unannounced => {}
        }
        server.write_all(&request.rest)?;
        carry::both_ways(&client, &server)
    }

    fn note(&self, list: impl FnOnce(&mut Traffic) -> &mut BTreeSet<String>, entry: String) {
        let mut traffic = self.traffic();
        let list = list(&mut traffic);
        if list.len() < MAX_HOSTS_NOTED {
            list.insert(entry);
        }
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn turn_away(mut client: &TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("hobble: {reason}\n");
    let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}", body.len());
    client.write_all(format!("{head}\r\nconnection: close\r\n\r\n{body}").as_bytes())
}
