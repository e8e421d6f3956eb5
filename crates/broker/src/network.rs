//! A command's way out: standing hosts and ports, and a question for any other host.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use hobble_policy::{Explain, Extent, Given, Grant, Masked};
use hobble_sandbox::{Gap, HostQuestions, Sandbox, Traffic, Wanted};

use crate::call::Running;
use crate::{BrokerError, Machine, Need, Permit, Session};

const MAX_FAILURES: usize = 3;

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
    let grants = traffic.missing_rules.iter().filter_map(|rule| Grant::host(rule.parse().ok()?).ok());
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
        for Given { grant, extent, .. } in &terms.given {
            let opened = match grant {
                Grant::Host(rule) if !is_offline && !rule.is_dockers() => {
                    proxy.allow(rule);
                    continue;
                }
                Grant::Connect(port) if !is_offline => proxy.connect(*port),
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
            if self.apply_standing_grant(wanted) {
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
    }
}
