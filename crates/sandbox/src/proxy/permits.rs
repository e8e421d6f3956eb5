//! Which hosts a sandbox may reach: by a rule, or by an answer that lasts for one command.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem;
use std::net::{IpAddr, Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use hobble_policy::HostRule;

use super::Traffic;
use super::request::Target;

/// Past this a command is refused unasked, so that it cannot wear the user down.
const MAX_QUESTIONS: usize = 16;

/// What a connection is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub(super) target: Target,
    /// Where it leads, if that is known to be this machine or its network.
    pub private: Option<IpAddr>,
}

impl Wanted {
    pub fn is_met_by(&self, rule: &HostRule) -> bool {
        rule.allows(&self.target.host, self.target.port) && (self.private.is_none() || rule.may_be_private())
    }

    /// `host:port`.
    pub fn authority(&self) -> String {
        self.target.to_string()
    }

    /// The usual way to write a rule that meets it.
    pub fn rule(&self) -> String {
        let is_plain = matches!(self.target.port, 80 | 443) && self.target.address().is_none();
        if is_plain && self.private.is_none() { self.target.host.clone() } else { self.authority() }
    }
}

/// One of the proxy's ports. Commands that run at once each have their own, which tells whose a connection
/// is. It is no barrier between them: a process can use any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entrance(pub(super) usize);

pub(super) struct Permits {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    rules: Vec<HostRule>,
    /// One for each command that is running, the newest last.
    desks: BTreeMap<DeskId, Desk>,
    opened: u64,
    /// What no running command answers for.
    unclaimed: Traffic,
}

impl State {
    fn holder(&self, entrance: Entrance) -> Option<DeskId> {
        self.desks.iter().find(|(_, desk)| desk.entrance == Some(entrance)).map(|(id, _)| *id)
    }

    /// Those of the running commands that a connection may come from, the newest first.
    fn desks_of(&mut self, owner: Option<DeskId>) -> impl Iterator<Item = &mut Desk> {
        let desks = self.desks.iter_mut().rev();
        desks.filter(move |(id, _)| owner.is_none_or(|owner| owner == **id)).map(|(_, desk)| desk)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeskId(u64);

struct Desk {
    entrance: Option<Entrance>,
    bell: PipeWriter,
    /// `None` while the question is open.
    answers: BTreeMap<Wanted, Option<bool>>,
    /// Those that rest on a yes, and end with it.
    connections: Vec<Weak<TcpStream>>,
    traffic: Traffic,
}

impl Desk {
    fn ring(&mut self, wanted: &Wanted) {
        self.answers.insert(wanted.clone(), None);
        // This fails only once the desk is closing, which wakes all that wait.
        let _ = self.bell.write_all(&[0]);
    }
}

impl Permits {
    pub(super) fn new(rules: Vec<HostRule>) -> Self {
        Self {
            state: Mutex::new(State {
                rules,
                desks: BTreeMap::new(),
                opened: 0,
                unclaimed: Traffic::default(),
            }),
            changed: Condvar::new(),
        }
    }

    pub(super) fn rules(&self) -> Vec<HostRule> {
        self.state().rules.clone()
    }

    pub(super) fn allow(&self, rule: &HostRule) {
        let mut state = self.state();
        if !state.rules.contains(rule) {
            state.rules.push(rule.clone());
            self.changed.notify_all();
        }
    }

    pub(super) fn free_entrance(&self) -> Entrance {
        let state = self.state();
        let taken = (0..).take_while(|&number| state.holder(Entrance(number)).is_some());
        Entrance(taken.count())
    }

    pub(super) fn holder(&self, entrance: Entrance) -> Option<DeskId> {
        self.state().holder(entrance)
    }

    /// With that of the `owner`, or of the newest command if none is known.
    pub(super) fn with_traffic<T>(&self, owner: Option<DeskId>, note: impl FnOnce(&mut Traffic) -> T) -> T {
        let mut state = self.state();
        if let Some(desk) = state.desks_of(owner).next() {
            return note(&mut desk.traffic);
        }
        note(&mut state.unclaimed)
    }

    pub(super) fn take_unclaimed(&self) -> Traffic {
        mem::take(&mut self.state().unclaimed)
    }

    /// Waits for an answer if need be. With no command running, there is nobody to ask.
    pub(super) fn admit(&self, wanted: &Wanted, client: &Arc<TcpStream>, owner: Option<DeskId>) -> bool {
        let (mut state, mut has_waited) = (self.state(), false);
        while !state.rules.iter().any(|rule| wanted.is_met_by(rule)) {
            let asked = state.desks_of(owner).find_map(|desk| Some((*desk.answers.get(wanted)?, desk)));
            match asked {
                Some((Some(true), desk)) => {
                    desk.connections.retain(|connection| connection.strong_count() > 0);
                    desk.connections.push(Arc::downgrade(client));
                    return true;
                }
                Some((Some(false), _)) if has_waited => return false,
                // The user may have allowed it since.
                Some((Some(false), desk)) => desk.ring(wanted),
                Some((None, _)) => {}
                None => {
                    let may_ask = !has_waited && !wanted.private.is_some_and(is_link_local);
                    let newest = state.desks_of(owner).next();
                    let Some(desk) = newest.filter(|desk| may_ask && desk.answers.len() < MAX_QUESTIONS)
                    else {
                        return false;
                    };
                    desk.ring(wanted);
                }
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            has_waited = true;
        }
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Clouds hand out their credentials there, so it takes a rule and is never a question.
fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

/// One command's questions about hosts. Its descriptor is readable while one waits. Dropping it takes back
/// every yes, and cuts the connections that rest on one.
pub struct HostQuestions {
    permits: Arc<Permits>,
    desk: DeskId,
    rung: PipeReader,
}

impl HostQuestions {
    pub(super) fn open(permits: Arc<Permits>, entrance: Option<Entrance>) -> io::Result<Self> {
        let (rung, bell) = io::pipe()?;
        let mut state = permits.state();
        state.opened += 1;
        let desk = DeskId(state.opened);
        state.desks.insert(
            desk,
            Desk {
                entrance,
                bell,
                answers: BTreeMap::new(),
                connections: Vec::new(),
                traffic: Traffic::default(),
            },
        );
        drop(state);
        Ok(Self { permits, desk, rung })
    }

    /// Waits for a question, and gives the answer to every connection that shares it.
    pub fn answer_next<E: From<io::Error>>(
        &self,
        decide: impl FnOnce(&Wanted) -> Result<bool, E>,
    ) -> Result<(), E> {
        (&self.rung).read_exact(&mut [0])?;
        let open = self.permits.state().desks.get(&self.desk).and_then(|desk| {
            desk.answers.iter().find(|(_, answer)| answer.is_none()).map(|(wanted, _)| wanted.clone())
        });
        let Some(wanted) = open else { return Ok(()) };
        let answer = decide(&wanted)?;
        if let Some(desk) = self.permits.state().desks.get_mut(&self.desk) {
            desk.answers.insert(wanted, Some(answer));
        }
        self.permits.changed.notify_all();
        Ok(())
    }

    /// Gives what the command has asked for. If this is only dropped, that becomes unclaimed.
    pub fn close(self) -> Traffic {
        let mut state = self.permits.state();
        state.desks.get_mut(&self.desk).map(|desk| mem::take(&mut desk.traffic)).unwrap_or_default()
    }
}

impl AsFd for HostQuestions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.rung.as_fd()
    }
}

impl Drop for HostQuestions {
    fn drop(&mut self) {
        let mut state = self.permits.state();
        let Some(desk) = state.desks.remove(&self.desk) else { return };
        state.unclaimed.add(desk.traffic);
        for connection in desk.connections.iter().filter_map(Weak::upgrade) {
            let _ = connection.shutdown(Shutdown::Both);
        }
        self.permits.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_answer_needs_a_rule_that_names_the_service() {
        let is_met = |rule: &str, private: Option<&str>| {
            let target = Target { host: "a.example.com".into(), port: 443 };
            Wanted { target, private: private.map(|a| a.parse().unwrap()) }.is_met_by(&rule.parse().unwrap())
        };
        for rule in ["a.example.com", "*.example.com", "*.example.com:443"] {
            assert!(is_met(rule, None) && !is_met(rule, Some("10.0.0.1")), "{rule}");
        }
        assert!(is_met("a.example.com:443", Some("10.0.0.1")) && !is_met("a.example.com:444", None));
        assert!(is_link_local("::ffff:169.254.0.1".parse().unwrap()));
    }
}
