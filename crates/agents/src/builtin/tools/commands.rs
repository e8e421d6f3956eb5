//! Shell commands, and fetching a page, which the broker also does with a command.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use hobble_broker::{Capture, ShellCall, Stop, Streams, ToolCall};
use hobble_guard::Action;
use hobble_journal::Origin;
use regex::Regex;

use super::{Told, Toolbox};

const USUAL_SECONDS: u32 = 600;
const UNSEEN: &str = r"(?is)<script\b.*?</script>|<style\b.*?</style>|<svg\b.*?</svg>|<!--.*?-->";

impl Toolbox<'_, '_> {
    pub(super) fn run(&self, command: String, seconds: Option<u32>, stop: &Stop) -> Told {
        let mut call = ShellCall::new(Origin::Agent, command, self.cwd());
        call.time_limit = Some(Duration::from_secs(seconds.unwrap_or(USUAL_SECONDS).into()));
        let ticket = self.session.issue_ticket(call)?;
        let (line, mut output) = (cut_by(stop)?, Capture::new(Vec::new()));
        let streams = Streams { caller: Some(line.as_fd()), ..Streams::merged(&mut output) };
        let finished = self.session.redeem(&ticket, streams);
        let ending = match (&finished, stop.reason()) {
            (_, Some(_)) => "[hobble: the user interrupted this.]".to_owned(),
            (Ok(finished), ..) if finished.has_timed_out => {
                "[hobble: what keeps running is for the Server tool.]".to_owned()
            }
            (Ok(finished), ..) if finished.exit == 0 => String::new(),
            (Ok(finished), ..) => format!("[exit code {}]", finished.exit),
            (Err(_), ..) => String::new(),
        };
        // File tools take paths from here, so it stays where they reach.
        let roots = [vec![self.session.workspace().to_owned()], self.session.added_workspaces()].concat();
        let moved = finished?.directory.filter(|folder| roots.iter().any(|root| folder.starts_with(root)));
        *self.cwd.lock() = moved.unwrap_or_else(|| self.session.workspace().to_owned());
        let dropped = if output.overflowed() { "\n[hobble: all past 16 MiB was dropped.]" } else { "" };
        Ok(format!("{}{dropped}{ending}", String::from_utf8_lossy(&output.kept)))
    }

    pub(super) fn fetch(&self, url: &str, stop: &Stop) -> Told {
        let action = Action::Fetch { tool: "WebFetch", url };
        let permit = self.session.admit_tool(ToolCall { origin: Origin::Agent, action, cwd: &self.cwd() })?;
        let (line, mut page) = (cut_by(stop)?, Capture::new(Vec::new()));
        let streams = Streams { caller: Some(line.as_fd()), ..Streams::merged(&mut page) };
        let has_come = permit.fetch(url, streams)?;
        match String::from_utf8_lossy(&page.kept) {
            _ if page.kept.contains(&0) => Err("This is not a page of text.".into()),
            text if has_come => Ok(as_text(&text).map_err(|error| error.to_string())?),
            why => Err(why.into_owned().into()),
        }
    }
}

/// A socket that hangs up when `stop` is triggered, which makes the broker end the command. Only a weak hold
/// is left with `stop`, since a turn may run more commands than a process has descriptors.
fn cut_by(stop: &Stop) -> io::Result<Arc<HangUp>> {
    let line = Arc::new(HangUp::new()?);
    let theirs = Arc::downgrade(&line);
    stop.on_trigger(move || theirs.upgrade().iter().for_each(|line| line.cut()));
    Ok(line)
}

/// A socket pair whose hang-up ends a command. The broker watches it for as long as a command runs.
pub(super) struct HangUp(UnixStream, UnixStream);

impl HangUp {
    pub(super) fn new() -> io::Result<Self> {
        UnixStream::pair().map(|(ours, watched)| Self(ours, watched))
    }

    pub(super) fn cut(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl AsFd for HangUp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }
}

/// Reduces HTML to text that a model can read, in time linear in its size. What is not HTML stays as it is.
fn as_text(page: &str) -> Result<String, regex::Error> {
    if !Regex::new(r"(?i)^\W*<(!doctype html|html|head|body)")?.is_match(page) {
        return Ok(page.to_owned());
    }
    let mut text = page.to_owned();
    for (pattern, by) in [
        (UNSEEN, ""),
        (r#"(?is)<a\s[^>]*?href="([^"]*)"[^>]*>(.*?)</a>"#, "[$2]($1)"),
        (r"(?i)<(br|p|div|li|tr|h[1-6]|pre)\b[^>]*>", "\n"),
        (r"<[^>]*>", ""),
        (r"\n\s*\n", "\n\n"),
    ] {
        text = Regex::new(pattern)?.replace_all(&text, by).into_owned();
    }
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&nbsp;", " "), ("&amp;", "&")];
    Ok(entities.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain)))
}
