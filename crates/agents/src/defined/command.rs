//! A plain command: one process for each prompt.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use hobble_broker::{AgentSandbox, ExternalAgent, MAX_REPLY_BYTES, Scratch, Writes};
use hobble_policy::{Hinted, create_private_dir};
use rustix::fs::{Mode, OFlags};

use super::Job;
use crate::cli::conversation::talk;
use crate::cli::{text_file, writable};
use crate::{NoReplyCause, Request, Result};

pub(super) const PROMPT_FILE: &str = "/run/hobble/prompt.md";
pub(super) const REPLY_FILE: &str = "/run/hobble/out/reply";
/// The longest argument that Linux takes.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

pub(super) fn work(job: &Job) -> Result<String> {
    let &Job { runtime, session, request } = job;
    let written = &runtime.settings.args;
    let takes = |gap: &str| written.iter().any(|arg| arg.contains(gap));
    match (takes("{model}"), request.model) {
        (true, None) => {
            return Err(runtime.failed(Hinted::new("its `args` hold `{model}`", "give the node a `model`")));
        }
        (false, Some(_)) => {
            return Err(runtime.failed("its `args` have no `{model}` to take the node's model"));
        }
        _ => {}
    }
    let workspace = session.workspace().to_string_lossy();
    let values = [
        ("{prompt}", request.prompt),
        ("{prompt_file}", PROMPT_FILE),
        ("{reply_file}", REPLY_FILE),
        ("{workspace}", &workspace),
        ("{model}", request.model.unwrap_or_default()),
    ];
    let args = Vec::from_iter(written.iter().map(|arg| fill(arg, &values)));
    if args.iter().any(|arg| arg.len() > MAX_ARGUMENT_BYTES) {
        let why = "the prompt is too long for an argument";
        return Err(runtime.failed(Hinted::new(why, "use `{prompt_file}` in its `args`")));
    }
    job.invoke(runtime.agent(session, Writes::Unasked), args, takes("{reply_file}"), |_| Ok(()))
}

/// Fills the gaps in `text` in one pass, so that nothing in a value is taken for a gap.
fn fill(mut text: &str, values: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    let first_gap = |text| {
        let found = values.iter().filter_map(|&(gap, value)| Some((str::split_once(text, gap)?, value)));
        found.min_by_key(|((before, _), _)| before.len())
    };
    while let Some(((before, after), value)) = first_gap(text) {
        filled.extend([before, value]);
        text = after;
    }
    filled + text
}

impl Job<'_> {
    /// Runs the program. Its reply is its output, unless it `replies_in_file`. `prepare` runs first, in the same
    /// sandbox.
    pub(super) fn invoke(
        &self,
        mut agent: ExternalAgent,
        args: Vec<String>,
        replies_in_file: bool,
        prepare: impl FnOnce(&AgentSandbox) -> Result<()>,
    ) -> Result<String> {
        let &Self { runtime, session, request: Request { prompt, .. } } = self;
        let scratch = Scratch::new(&session.machine().places)?;
        let out = scratch.path().canonicalize()?.join("out");
        create_private_dir(&out)?;
        agent.needs.mounts.push(text_file(PROMPT_FILE, prompt));
        agent.needs.mounts.push(writable(Path::new(REPLY_FILE).with_file_name(""), out.clone()));
        let output = session.run_external_agent(agent, |sandbox| {
            prepare(sandbox)?;
            self.run(sandbox, args, Some(prompt))
        })?;
        let reply = match replies_in_file {
            true => read_left(&out.join("reply")).map_err(|error| {
                runtime.no_reply(NoReplyCause::NoResult, format!("it left no reply file: {error}"))
            })?,
            false => output,
        };
        match reply.trim() {
            "" => Err(runtime.no_reply(NoReplyCause::NoResult, "it ended with no reply")),
            reply => Ok(reply.to_owned()),
        }
    }

    /// Gives its output. With a `prompt` it is the last to run: its exit ends what it left running, which would hold
    /// its pipes open.
    pub(super) fn run(
        &self,
        sandbox: &AgentSandbox,
        args: Vec<String>,
        prompt: Option<&str>,
    ) -> Result<String> {
        let &Self { runtime, request: Request { cwd, .. }, .. } = self;
        let args = [runtime.program.args.clone(), args].concat();
        let ((ended, output), complaint) = talk(sandbox, args, cwd, |scope, process, mut feed, output| {
            scope.spawn(move || feed.write_all(prompt.unwrap_or_default().as_bytes()));
            let output = scope.spawn(|| read_capped(output));
            let ended = process.wait();
            if prompt.is_some() {
                sandbox.end();
            }
            (ended, output.join())
        })?;
        let output = output.map_err(|_| io::Error::other("its output was lost"))?;
        let output = output.map_err(|error| runtime.no_reply(NoReplyCause::NoResult, error))?;
        let hint = format!("add the folders that it needs to `read` under [runtimes.{}]", runtime.name);
        match ended.map_err(|error| runtime.failed(Hinted::new(error.to_string(), &hint)))?.code {
            0 => Ok(output),
            code => Err(runtime.explain(format!("it exited with {code}. {complaint}").trim_end(), sandbox)),
        }
    }
}

/// The command chose what lies there, so a link is not followed and a pipe is not waited for.
fn read_left(file: &Path) -> io::Result<String> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    read_capped(File::from(rustix::fs::open(file, flags, Mode::empty())?))
}

fn read_capped(stream: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    match stream.take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        ..=MAX_REPLY_BYTES => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        _ => Err(io::Error::other("its output is over the limit of 16 MiB")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text() {
        let values = [("{a}", "{b}"), ("{b}", "{a}")];
        assert_eq!(fill("é{b}={a}{c}{a", &values), "é{a}={b}{c}{a");
    }
}
