//! A command's way out: standing hosts and ports, and a question for any other host or port.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use hobble_journal::Origin;
use hobble_policy::{Explain, Extent, Given, Grant, Masked, Outcome};
use hobble_sandbox::{Gap, HostQuestions, Sandbox, Traffic, Wanted};

use crate::call::Running;
use crate::{BrokerError, Machine, Need, Permit, Session, listening};

const MAX_FAILURES: usize = 3;
/// Each takes two descriptors.
const MAX_INTERCEPTED: usize = 48;
/// Those of MySQL, PostgreSQL, RabbitMQ, Redis, Elasticsearch, memcached and MongoDB.
const DATABASE_PORTS: [u16; 7] = [3306, 5432, 5672, 6379, 9200, 11211, 27017];

impl Permit<'_> {
    /// Lets the user's browser reach a server in the work sandbox, if a standing grant or the user says so.
    pub fn publish(&self, port: u16, command: &str) -> Result<bool, BrokerError> {
        let (session, grant) = (self.running.session(), Grant::Publish(port));
        let is_given = session.granted().terms.grants().any(|given| *given == grant);
        if !is_given && !self.running.ask_about(command, Need::Port(port))? {
            return Ok(false);
        }
        let published = session.work_sandbox()?.sandbox.proxy().publish(port, session.broker().published());
        published.map(|()| true).map_err(|cause| BrokerError::Port { grant, cause })
    }
}

/// For clients that ignore the proxy variables.
pub(crate) fn serve_names(machine: &Machine, sandbox: &Sandbox) {
    if !machine.has_gap(Gap::OwnRoot) {
        sandbox.proxy().serve_names(sandbox.inner_network());
    }
}

/// What to tell a command's reader about the hosts that it did not get.
pub(crate) fn describe_refusals(session: &Session, traffic: &Traffic) -> Option<Masked> {
    let hosts = Vec::from_iter(traffic.refused.iter().map(String::as_str)).join(", ");
    let grants = traffic.missing_rules.iter().filter_map(|rule| grant_for(rule));
    let commands = Vec::from_iter(grants.map(|grant| format!("`hobble allow {grant}`"))).join(" and ");
    let way = if session.scope().only_hosts.is_some() {
        " This node is limited by `only_hosts`.".to_owned()
    } else if session.is_offline() {
        " This run is offline.".to_owned()
    } else if commands.is_empty() {
        String::new()
    } else {
        format!(" The user can allow it with {commands}.")
    };
    let refused = (!hosts.is_empty()).then(|| format!("the sandbox refused {hosts}.{way}"));
    // A client shows only the proxy's status, and seldom its reason.
    let failed = traffic.failures.iter().take(MAX_FAILURES).map(|why| format!("could not reach {why}."));
    let text = Vec::from_iter(refused.into_iter().chain(failed)).join(" ");
    (!text.is_empty()).then(|| session.masker().mask(&text))
}

/// The grant that opens what a `host` rule names. `None` if none may.
pub(crate) fn grant_for(rule: &str) -> Option<Grant> {
    match rule.strip_prefix("localhost:") {
        Some(port) => format!("connect {port}").parse().ok(),
        None => Grant::host(rule.parse().ok()?).ok(),
    }
}

/// The machine's ports at which a connection from `running` is to be a question. With nobody to ask there are none,
/// and the sandbox learns nothing of what listens outside.
fn closed_ports(running: &Running) -> BTreeSet<u16> {
    let (session, named) = (running.session(), running.call().verdict.ports());
    if session.is_offline() || !session.can_ask() {
        return BTreeSet::new();
    }
    let (terms, placement) = (session.granted().terms, session.open_workspace().placement());
    let is_closed = |port: &u16| {
        let is_given =
            |grant: &Grant| matches!(grant, Grant::Connect(given) | Grant::Publish(given) if given == port);
        grant_for(&format!("localhost:{port}")).is_some()
            && !terms.grants().any(is_given)
            && !session.broker().published().has(*port)
    };
    // A private checkout must be able to start its own copy of a server that the user has running.
    let is_private = placement.folder() != placement.at();
    let is_wanted = |port: &u16| !is_private || DATABASE_PORTS.contains(port);
    let listening = listening::ports();
    let named = named.iter().copied().filter(|port| listening.contains(port));
    named.chain(listening.iter().copied().filter(is_wanted)).filter(is_closed).take(MAX_INTERCEPTED).collect()
}

/// One command's use of the network, for as long as it runs.
pub(crate) struct Online<'a> {
    running: &'a Running<'a>,
    sandbox: &'a Sandbox,
    questions: HostQuestions,
    /// The command needs them where others may run beside it.
    pub(crate) variables: BTreeMap<String, String>,
    asked: RefCell<BTreeSet<Wanted>>,
}

impl<'a> Online<'a> {
    /// Brings `sandbox` up to date with the standing grants, and takes its questions for one command.
    pub(crate) fn new(running: &'a Running<'a>, sandbox: &'a Sandbox) -> Result<Self, BrokerError> {
        let (session, proxy) = (running.session(), sandbox.proxy());
        let (terms, is_offline) = (session.granted().terms, session.is_offline());
        serve_names(session.machine(), sandbox);
        if running.call().origin != Origin::Runtime {
            proxy.intercept(&closed_ports(running))?;
        }
        for Given { grant, extent, .. } in &terms.given {
            let opened = match grant {
                Grant::Host(rule) if !is_offline && !rule.is_dockers() => {
                    proxy.allow(rule);
                    continue;
                }
                Grant::Connect(port) if !is_offline => {
                    proxy.release(Some(*port)).and_then(|_| proxy.connect(*port))
                }
                Grant::Publish(port) if terms.grants().any(|other| *other == Grant::Connect(*port)) => {
                    Err(std::io::Error::other("a port leads either in or out"))
                }
                Grant::Publish(port) => proxy.publish(*port, session.broker().published()),
                _ => continue,
            };
            match opened.map_err(|cause| BrokerError::Port { grant: grant.clone(), cause }) {
                Err(error) if *extent == Extent::Run => return Err(error),
                // Another run in this project may hold the port, and that must not stop this one.
                Err(error) => session.notice(&error.explain())?,
                Ok(()) => {}
            }
        }
        let (questions, variables) = proxy.questions()?;
        Ok(Self { running, sandbox, questions, variables, asked: RefCell::default() })
    }

    /// Readable while a connection waits for [`Self::answer`].
    pub(crate) fn waiting(&self) -> BorrowedFd<'_> {
        self.questions.as_fd()
    }

    /// Takes back every yes, and gives what the command has asked for.
    pub(crate) fn close(self) -> Traffic {
        self.questions.close()
    }

    pub(crate) fn wait_for_questions(&self) {
        self.running.session().wait_for_questions();
    }

    /// Returns once no question of the session is open.
    pub(crate) fn time_in_questions(&self) -> Duration {
        self.running.session().time_in_questions()
    }

    pub(crate) fn answer(&self) -> Result<(), BrokerError> {
        self.questions.answer_next(|wanted| {
            if self.running.session().is_offline() {
                return Ok(false);
            }
            let verdict = &self.running.call().verdict;
            let is_named = wanted.local_port().is_some_and(|port| verdict.ports().contains(&port));
            if self.apply_standing_grant(wanted) || is_named && verdict.outcome() == Outcome::Confirm {
                return Ok(true);
            }
            if !self.asked.borrow_mut().insert(wanted.clone()) {
                return Ok(false);
            }
            let is_allowed = self.running.ask(Need::Host(wanted))?;
            Ok(self.apply_standing_grant(wanted) || is_allowed)
        })
    }

    /// Whether there is one by now, from an answer here, another node or another terminal.
    fn apply_standing_grant(&self, wanted: &Wanted) -> bool {
        let terms = self.running.session().granted().terms;
        let standing = terms.hosts().find(|rule| wanted.is_met_by(rule));
        standing.inspect(|rule| self.sandbox.proxy().allow(rule)).is_some()
            || wanted
                .local_port()
                .is_some_and(|port| terms.grants().any(|given| *given == Grant::Connect(port)))
    }
}
