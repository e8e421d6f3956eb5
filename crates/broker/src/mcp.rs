//! MCP servers. Each runs in a sandbox of its own, which ends when the agent lets go of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;

use hobble_guard::Action;
use hobble_journal::{Event, Origin};
use hobble_policy::Masked;
use hobble_policy::os;
use hobble_sandbox::Command;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::attended::carry;
use crate::plans;
use crate::session::start_covered;
use crate::shell::BASH;
use crate::{BrokerError, OwnVariables, Reach, RelayCall, RelayReply, Scope, Scratch, Session, ShellCall};

const MARK: &str = "hobble-mcp-server";

/// A server that speaks on its standard input and output, as a CLI's settings describe it.
pub struct McpServer {
    pub name: String,
    /// A line of bash.
    pub command: String,
    pub variables: BTreeMap<String, String>,
    /// A repository's server is judged as a command and reaches what commands do. Only one of the user's
    /// own gets what hobble's settings hold under its name.
    pub is_the_users: bool,
}

impl McpServer {
    /// What the CLI is told to start instead.
    pub fn stand_in(&self) -> (&'static str, [&str; 2]) {
        ("/bin/sh", [MARK, &self.name])
    }

    pub fn is_started_by(&self, call: &RelayCall) -> bool {
        call.args == self.stand_in().1
    }
}

impl Session<'_> {
    /// Returns when the server ends, or `caller` closes.
    pub fn serve_mcp(
        &self,
        server: &McpServer,
        call: RelayCall,
        own: &OwnVariables,
        caller: BorrowedFd,
    ) -> RelayReply {
        let shell = self.carry(&call, own, Origin::Runtime, &server.command);
        let exit = shell
            .and_then(|shell| self.run_server(server, shell, &call.stdio, caller))
            .unwrap_or_else(|error| {
                let text = format!("the MCP server `{}` did not start: {error}", server.name);
                let [_, _, mut stderr] = call.stdio;
                let _ = (self.notice(&text), writeln!(stderr, "{text}"));
                1
            });
        RelayReply { exit: exit as u8, leave: None }
    }

    /// The same on any three streams. Gives the server's exit code.
    pub fn run_mcp(
        &self,
        server: &McpServer,
        stdio: &[File; 3],
        caller: BorrowedFd,
    ) -> Result<i32, BrokerError> {
        self.run_server(
            server,
            ShellCall::new(Origin::Runtime, &server.command, self.workspace()),
            stdio,
            caller,
        )
    }

    fn run_server(
        &self,
        server: &McpServer,
        ShellCall { text, cwd, variables: mut env, .. }: ShellCall,
        [requests, replies, log]: &[File; 3],
        caller: BorrowedFd,
    ) -> Result<i32, BrokerError> {
        let (machine, root, tool) = (self.machine(), self.workspace(), format!("MCP server {}", server.name));
        let mut terms = self.site.terms();
        env.extend(server.variables.clone());
        let (action, reach) = if server.is_the_users {
            let own = machine.settings.mcp(&server.name);
            let read = own.read.iter().map(|folder| folder.absolute(&machine.places)).collect();
            env.extend(own.variables);
            terms.given.clear();
            (Action::Inert { tool: &tool }, Reach { hosts: own.hosts, read, ..Reach::default() })
        } else {
            (Action::Shell { text: &text, cwd: &cwd }, Reach::default())
        };
        let scope = Scope {
            reach: reach.checked(machine, root, &terms)?,
            read_only: self.scope.read_only,
            ..Scope::new(None, &self.scope.workspace)
        };
        let begun = self.begin(self.admit(self.judge(Origin::Runtime, &action, &cwd)?)?)?;
        self.leave_running(&begun)?;
        let scratch = Scratch::new(&machine.places)?;
        let (sandbox, _) = start_covered(self.broker, &scope, terms.limits, self.stop, |layout| {
            Ok(plans::work(&layout, scratch.tmp()))
        })?;
        self.serve_names(&sandbox);
        let command = Command {
            program: BASH.to_owned(),
            args: ["--norc", "-c", &text].map(str::to_owned).to_vec(),
            cwd,
            env: plans::work_variables(machine, root, &terms).into_iter().chain(env).collect(),
        };

        let ((stdin, mut feed), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut requests = requests.try_clone()?;
        thread::Builder::new().spawn(move || carry(&mut requests, &mut feed))?;
        for (mut from, mut to) in [(output, replies.try_clone()?), (errors, log.try_clone()?)] {
            thread::Builder::new().spawn(move || carry(&mut from, &mut to))?;
        }
        let working = self.site.triggers.begin(None, &self.has_company);
        let process = sandbox.spawn(command, &[stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
        drop((stdin, stdout, stderr));
        let mut watched =
            [PollFd::new(&process, PollFlags::IN), PollFd::from_borrowed_fd(caller, os::HANG_UP)];
        retry_on_intr(|| poll(&mut watched, None)).map_err(io::Error::from)?;
        process.kill();
        let (exit, traffic) = (process.wait().ok().map(|ended| ended.code), sandbox.take_traffic());
        drop(sandbox);
        working.finish(false)?.iter().try_for_each(|remark| self.notice(remark))?;

        if !traffic.refused.is_empty() {
            let (name, hosts) = (&server.name, Vec::from_iter(traffic.refused.iter().cloned()).join(", "));
            let way = match server.is_the_users {
                true => format!("`hosts` under [mcp.{name}] in hobble's settings"),
                false => "`hobble allow host`".to_owned(),
            };
            self.notice(&format!("the MCP server `{name}` was refused {hosts}; {way} allows a host"))?;
        }
        self.save_after(&begun)?;
        let mask = |host: &String| self.masker().mask(host);
        self.broker.record(Event::CallFinished {
            call: begun.call(),
            exit,
            hosts: traffic.reached.iter().map(mask).collect(),
            refused_hosts: traffic.refused.iter().map(mask).collect(),
            output: Masked::default(),
        })?;
        Ok(exit.unwrap_or(1))
    }
}
