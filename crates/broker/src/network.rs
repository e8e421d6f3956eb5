//! A command's way out: standing hosts and ports, and a question for any other host.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use hobble_journal::{Answer, CallId, Event};
use hobble_policy::{Extent, Given, Grant, Masked};
use hobble_sandbox::{Gap, HostQuestions, Sandbox, Traffic, Wanted};

use crate::{BrokerError, FilePermit, Question, Session};

const MAX_FAILURES: usize = 3;

/// Held while one command runs.
pub(crate) struct Online<'a> {
    session: &'a Session<'a>,
    sandbox: &'a Sandbox,
    call: CallId,
    action: Masked,
    questions: HostQuestions,
    /// The command needs them where others may run beside it.
    pub(crate) variables: BTreeMap<String, String>,
    asked: RefCell<BTreeSet<Wanted>>,
}

impl Session<'_> {
    /// Brings `sandbox` up to date with the standing grants, and takes its questions for one command.
    pub(crate) fn go_online<'s>(
        &'s self,
        sandbox: &'s Sandbox,
        call: CallId,
        text: &str,
    ) -> Result<Online<'s>, BrokerError> {
        let (terms, proxy) = (self.site.terms(), sandbox.proxy());
        let is_offline = terms.offline || self.is_offline();
        self.serve_names(sandbox);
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
                Grant::Publish(port) => proxy.publish(*port, &self.broker.published),
                _ => continue,
            };
            match opened.map_err(|cause| BrokerError::Port { grant: grant.clone(), cause }) {
                Err(error) if *extent == Extent::Run => return Err(error),
                // Another run in this project may hold the port, and that must not stop this one.
                Err(error) => self.notice(&error.to_string())?,
                Ok(()) => {}
            }
        }
        let (action, (questions, variables)) = (self.masker().mask(text), proxy.questions()?);
        Ok(Online { session: self, sandbox, call, action, questions, variables, asked: RefCell::default() })
    }

    /// Lets the user's browser reach a server in the work sandbox, if a standing grant or the user says so.
    pub fn publish(&self, permit: &FilePermit, port: u16, command: &str) -> Result<bool, BrokerError> {
        let grant = Grant::Publish(port);
        let (what, undo) = (
            "Let your browser, and other programs on this machine, reach the agent's server",
            "It closes when the conversation ends",
        );
        let [what, target, undo, action] =
            [what, &format!("localhost:{port}"), undo, command].map(|text| self.masker().mask(text));
        let (node, offer) = (self.scope.node.as_deref(), std::slice::from_ref(&grant));
        let question = Question { node, what, target, undo, action: &action, offer, is_for_once: true };
        let is_given = self.site.latest_terms(self.machine()).grants().any(|given| *given == grant);
        if !is_given && !self.ask_during(permit.begun.call(), &question)? {
            return Ok(false);
        }
        let published = self.work.sandbox().proxy().publish(port, &self.broker.published);
        published.map(|()| true).map_err(|cause| BrokerError::Port { grant, cause })
    }

    /// For clients that ignore the proxy variables.
    pub(crate) fn serve_names(&self, sandbox: &Sandbox) {
        if !self.machine().has_gap(Gap::OwnRoot) {
            sandbox.proxy().serve_names(sandbox.inner_network());
        }
    }

    /// Asks what has come up since `call` started, records the answer, and remembers it if it is to last.
    pub(crate) fn ask_during(&self, call: CallId, question: &Question) -> Result<bool, BrokerError> {
        let (mut total, asked) =
            (self.time_in_questions.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let answer = self.stop.with_clock_paused(|| self.broker.ask(question, self.stop))?;
        *total += asked.elapsed();
        drop(total);
        self.broker.record(Event::CallAsked { call, about: question.target.clone(), answer })?;
        match answer {
            Answer::No | Answer::NobodyToAsk => return Ok(false),
            Answer::Yes | Answer::Ahead if question.is_for_once => {}
            _ => self.site.remember(self.machine(), question.offer, answer)?,
        }
        Ok(true)
    }

    /// What to tell a command's reader about the hosts that it did not get.
    pub(crate) fn refusals(&self, traffic: &Traffic) -> Option<Masked> {
        let hosts = Vec::from_iter(traffic.refused.iter().map(String::as_str)).join(", ");
        let grants = traffic.missing_rules.iter().filter_map(|rule| host_grant(rule));
        let commands = Vec::from_iter(grants.map(|grant| format!("`hobble allow {grant}`"))).join(" and ");
        let way = match (self.policy.terms.offline, commands.as_str()) {
            _ if self.scope.only_hosts.is_some() => " This node is limited by `only_hosts`.".to_owned(),
            (true, _) => " This run is offline.".to_owned(),
            (_, "") => String::new(),
            _ => format!(" The user can allow it with {commands}."),
        };
        let refused = (!hosts.is_empty()).then(|| format!("the sandbox refused {hosts}.{way}"));
        // A client shows only the proxy's status, and seldom its reason.
        let failed = traffic.failures.iter().take(MAX_FAILURES).map(|why| format!("could not reach {why}."));
        let text = Vec::from_iter(refused.into_iter().chain(failed)).join(" ");
        (!text.is_empty()).then(|| self.masker().mask(&text))
    }
}

fn host_grant(rule: &str) -> Option<Grant> {
    format!("host {rule}").parse().ok()
}

impl Online<'_> {
    /// Readable while a connection waits for [`Self::answer`].
    pub(crate) fn waiting(&self) -> BorrowedFd<'_> {
        self.questions.as_fd()
    }

    /// Takes back every yes, and gives what the command has asked for.
    pub(crate) fn close(self) -> Traffic {
        self.questions.close()
    }

    /// Waits while a question is open, on whichever thread.
    pub(crate) fn time_in_questions(&self) -> Duration {
        *self.session.time_in_questions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn answer(&self) -> Result<(), BrokerError> {
        self.questions.answer_next(|wanted| {
            let Self { session, call, action, .. } = self;
            if session.policy.terms.offline {
                return Ok(false);
            }
            if self.apply_standing_grant(wanted) {
                return Ok(true);
            }
            if !self.asked.borrow_mut().insert(wanted.clone()) {
                return Ok(false);
            }
            let offer = Vec::from_iter(host_grant(&wanted.rule()));
            let what = match wanted.private {
                Some(address) => {
                    format!("A running command connects to {address}, on this machine or its network")
                }
                None if offer.iter().any(|grant| matches!(grant, Grant::Host(rule) if rule.may_be_private())) => {
                    "A running command connects to a service that you have not allowed. If that is remembered, \
                     it holds also where the name leads to this machine or its network".to_owned()
                }
                None => "A running command connects to a host that you have not allowed".to_owned(),
            };
            let undo = "What it sends there cannot be taken back";
            let [what, target, undo] = [&what, &wanted.authority(), undo].map(|t| session.masker().mask(t));
            let node = session.scope.node.as_deref();
            let question = Question { node, what, target, undo, action, offer: &offer, is_for_once: true };
            let is_allowed = session.ask_during(*call, &question)?;
            Ok(self.apply_standing_grant(wanted) || is_allowed)
        })
    }

    /// Whether there is one by now, from an answer here, another node or another terminal.
    fn apply_standing_grant(&self, wanted: &Wanted) -> bool {
        let terms = self.session.site.latest_terms(self.session.machine());
        let standing = terms.grants().find_map(|grant| match grant {
            Grant::Host(rule) if wanted.is_met_by(rule) && !rule.is_dockers() => Some(rule),
            _ => None,
        });
        standing.inspect(|rule| self.sandbox.proxy().allow(rule)).is_some()
    }
}
