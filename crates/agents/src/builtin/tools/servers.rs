//! Commands that keep running, in the work sandbox and behind its proxy, until they are stopped or the
//! toolbox is dropped.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use hobble_broker::{ShellCall, Stop, Streams};
use hobble_journal::Origin;
use hobble_policy::Explain;
use parking_lot::{Condvar, Mutex};
use regex::Regex;

use super::commands::HangUp;
use super::{Told, ToolError, Toolbox};

const MAX_SERVERS: usize = 16;
const KEPT_BYTES: usize = 16_000;
const TIME_TO_START: Duration = Duration::from_secs(4);
const ADDRESS: &str = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d{2,5})\b";

/// A program that keeps running until this is dropped.
pub(super) struct Server {
    pub(super) line: Arc<HangUp>,
    pub(super) log: Log,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.line.cut();
    }
}

/// The end of what a program has printed since it was last read.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<(Mutex<Printed>, Condvar)>);

#[derive(Default)]
struct Printed {
    unread: Vec<u8>,
    ending: Option<String>,
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let unread = &mut self.0.0.lock().unread;
        unread.extend(bytes);
        unread.drain(..unread.len().saturating_sub(KEPT_BYTES));
        self.0.1.notify_all();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub(super) fn end(&self, how: String) {
        self.0.0.lock().ending = Some(how);
        self.0.1.notify_all();
    }

    /// Waits a little for its end, or for what is `enough`. Also says how it has ended.
    pub(super) fn take(&self, enough: impl Fn(&str) -> bool) -> (String, Option<String>) {
        let goes_on =
            |now: &mut Printed| now.ending.is_none() && !enough(&String::from_utf8_lossy(&now.unread));
        let mut now = self.0.0.lock();
        self.0.1.wait_while_for(&mut now, goes_on, TIME_TO_START);
        (String::from_utf8_lossy(&std::mem::take(&mut now.unread)).into_owned(), now.ending.clone())
    }
}

impl Toolbox<'_, '_> {
    /// Gives a server's new output, after stopping it if `is_to_stop`.
    pub(super) fn report_on(&self, id: usize, is_to_stop: bool) -> Told {
        self.permitted(self.inert("Server"), |_| {
            let servers = self.servers.lock();
            let server = servers.get(id.wrapping_sub(1)).ok_or("There is no server with that id.")?;
            if is_to_stop {
                server.line.cut();
            }
            let (output, ending) = server.log.take(|output| !is_to_stop && !output.is_empty());
            Ok(format!("Server {id} {}.\n{output}", ending.as_deref().unwrap_or("is running")))
        })
    }

    pub(super) fn running_servers(&self) -> usize {
        self.servers.lock().iter().filter(|server| server.log.0.0.lock().ending.is_none()).count()
    }

    pub(super) fn start_server(&self, command: &str, port: Option<u16>, stop: &Stop) -> Told {
        if self.running_servers() >= MAX_SERVERS {
            return Err(format!("{MAX_SERVERS} servers are running. Stop one first.").into());
        }
        let (session, line, log) = (self.session, Arc::new(HangUp::new()?), Log::default());
        let ticket = session.issue_ticket(ShellCall::new(Origin::Agent, command, self.cwd()))?;
        session.expect_no_wait(&ticket);
        let id = {
            let mut servers = self.servers.lock();
            servers.push(Server { line: line.clone(), log: log.clone() });
            servers.len()
        };
        let mut sink = log.clone();
        self.threads.spawn(move || {
            let ended =
                session.redeem(&ticket, Streams { caller: Some(line.as_fd()), ..Streams::merged(&mut sink) });
            sink.end(ended.map_or_else(
                |error| format!("has ended: {}", error.explain()),
                |ended| format!("has ended with exit code {}", ended.exit),
            ));
        });

        let address = Regex::new(ADDRESS).map_err(|error| error.to_string())?;
        let (output, ending) = log.take(|output| address.is_match(output));
        if let Some(ending) = ending {
            return Err(format!("It {ending}.\n{output}").into());
        }
        let printed = || address.captures_iter(&output).last()?.get(1)?.as_str().parse().ok();
        let place =
            match port.or_else(printed).filter(|_| self.options.ui.is_some() && stop.reason().is_none()) {
                Some(port) => self.open_to_the_user(port, command)?,
                None => "Only commands in the sandbox reach it.".to_owned(),
            };
        Ok(format!("Server {id} is running. {place}\n{output}"))
    }

    fn open_to_the_user(&self, port: u16, command: &str) -> Told {
        let published = self.permitted(self.inert("Server"), |permit| Ok(permit.publish(port, command)?));
        match published {
            Ok(true) => {
                self.session.notice(&format!("the agent's server is at http://localhost:{port}/"))?;
                Ok(format!("The user can open it at http://localhost:{port}/."))
            }
            Ok(false) => Ok("The user has not opened it to their browser.".to_owned()),
            Err(ToolError::Call(why)) => Ok(format!("The user's browser cannot reach it: {why}")),
            Err(error) => Err(error),
        }
    }
}
