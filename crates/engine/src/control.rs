//! The socket by which another process asks a live run to take an answer, or to stop.
//!
//! It lies in the run's private folder, which no sandbox sees. A request must also carry a token from that
//! folder, for the back ends that can refuse to read a path but not to connect to it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use hobble_broker::{Broker, Machine, NotTaken, Stop, StopReason};
use hobble_graph::{NodeId, Scheduler};
use hobble_history::Question;
use hobble_journal::{Answer, Asked, QuestionId, Runs};
use hobble_policy::{printable_line, random_name};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};

use crate::resume::tidy;

const VERSION: u32 = 1;
const SOCKET: &str = "control";
const TOKEN: &str = "control.token";
const MAX_REQUEST_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub question: QuestionId,
    pub answer: Answer,
    /// The user's comment. With a no at a gate, it sends the work back. For an agent's question it is the answer.
    pub comment: String,
}

impl Decision {
    /// A comment that `gate` cannot send anywhere would reject it for good, which is not what the user asked for.
    pub(crate) fn require_way_back(&self, gate: NodeId, scheduler: &Scheduler) -> Result<(), DecisionError> {
        let sends_back = self.answer == Answer::No && !self.comment.trim().is_empty();
        if !sends_back || scheduler.send_back(gate).is_some() {
            return Ok(());
        }
        Err(DecisionError::NoWayBack)
    }

    /// What the agent that asked `question` is told. An option's number stands for that option.
    pub(crate) fn in_words(&self, question: &Question) -> Result<String, DecisionError> {
        let options = if let Asked::Agent { options, .. } = &question.asked { &options[..] } else { &[] };
        let text = tidy(&self.comment);
        // Among the options 4, 2 and 1, the answer 1 means the last.
        let named = options.iter().find(|option| option.split(':').next() == Some(&text));
        let numbered = text.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
        let bare = match (self.answer, text.trim_end_matches('.').to_lowercase().as_str()) {
            (Answer::Yes, "" | "yes") => Some("yes"),
            (Answer::Yes, "no") | (Answer::No, "") => Some("no"),
            _ => None,
        };
        let is_offered = |word: &str| {
            let mut first_words =
                options.iter().filter_map(|one| one.split(|c: char| !c.is_alphanumeric()).next());
            options.is_empty() || first_words.any(|first| first.eq_ignore_ascii_case(word))
        };
        if bare.is_some_and(|word| !is_offered(word)) {
            let listed =
                (1..).zip(options).map(|(number, one)| format!("\n  {number}. {}", printable_line(one)));
            return Err(DecisionError::NoOption(listed.collect()));
        }
        match (self.answer, named.or(numbered)) {
            (Answer::Yes, _) if text.is_empty() => Ok("Yes.".to_owned()),
            (Answer::Yes, Some(option)) => Ok(option.to_string()),
            (Answer::Yes, None) => Ok(text),
            (Answer::No, _) => Ok(format!("No. {text}").trim_end().to_owned()),
            _ => Err(DecisionError::NotOffered),
        }
    }
}

/// Why a decision was not taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, miette::Diagnostic)]
pub enum DecisionError {
    #[error("the run has asked no such question")]
    #[diagnostic(help("`hobble answer` lists the open ones"))]
    NotOpen,
    #[error("that question has been answered already")]
    Answered,
    #[error("that question was withdrawn")]
    #[diagnostic(help(
        "`hobble answer` lists the open ones, and `hobble resume` lets a stopped run ask again"
    ))]
    Withdrawn,
    #[error("not approved, as this has changed since the gate asked: {0}")]
    #[diagnostic(help("it asks again; `hobble answer` shows the work as it is now"))]
    Changed(String),
    #[error("that question does not offer that answer")]
    #[diagnostic(help("answer yes or no"))]
    NotOffered,
    #[error("a yes or a no does not say which of the agent's options you mean:{0}")]
    #[diagnostic(help("answer with an option's number, or in your own words"))]
    NoOption(String),
    #[error("this gate cannot send work back: none comes just before it, or its loop has no round left")]
    #[diagnostic(help("it still waits. Approve it, or reject it for good with no comment"))]
    NoWayBack,
    #[error("the run cannot take a request just now")]
    #[diagnostic(help("try again"))]
    Ending,
    #[error("the run did not understand the request")]
    #[diagnostic(help("use the hobble that started it, and a shorter comment"))]
    Unreadable,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Decide(Decision),
    Cancel,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    token: String,
    request: Request,
}

type ToGates<'a> = &'a (dyn Fn(Decision) -> Result<(), DecisionError> + Sync);

pub fn no_gates(_: Decision) -> Result<(), DecisionError> {
    Err(DecisionError::NotOpen)
}

/// Takes requests for as long as `work` lasts.
pub fn serve<T>(
    machine: &Machine,
    broker: &Broker,
    stop: &Stop,
    gates: ToGates,
    work: impl FnOnce() -> T,
) -> T {
    let path = Runs::new(&machine.places).folder(broker.journal().id());
    let (listener, token, (over, hang_up)) = match listen(&path) {
        Ok(listening) => listening,
        Err(error) => {
            let text = format!("`hobble answer` and `hobble cancel` cannot reach this run: {error}");
            let _ = broker.notice(None, &text);
            return work();
        }
    };
    let handle = |request: Request| match request {
        Request::Cancel => {
            stop.trigger(StopReason::Cancelled);
            Ok(())
        }
        Request::Decide(decision) => match broker.answer(decision.question, decision.answer) {
            Ok(()) => Ok(()),
            Err(NotTaken::NotOffered) => Err(DecisionError::NotOffered),
            Err(NotTaken::NotOpen) => gates(decision),
        },
    };
    let result = thread::scope(|scope| {
        scope.spawn(|| {
            while let Some(stream) = accept(&listener, &over) {
                let _ = reply(stream, &token, &handle);
            }
        });
        let _hang_up_at_the_end = hang_up;
        work()
    });
    for name in [SOCKET, TOKEN] {
        let _ = fs::remove_file(path.join(name));
    }
    result
}

/// Opens the socket. Returns it with its token and a pair of sockets, one of which is closed to end the
/// listening.
fn listen(path: &Path) -> io::Result<(UnixListener, String, (UnixStream, UnixStream))> {
    let token = random_name()?;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path.join(TOKEN))?;
    file.write_all(token.as_bytes())?;
    // A killed invocation leaves its socket behind.
    let _ = fs::remove_file(path.join(SOCKET));
    Ok((UnixListener::bind(address(path, &File::open(path)?))?, token, UnixStream::pair()?))
}

/// A socket's path may have about 100 bytes, so the folder goes by its descriptor where that is possible.
fn address(path: &Path, folder: &File) -> PathBuf {
    if cfg!(target_os = "linux") {
        format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
    } else {
        path.join(SOCKET)
    }
}

fn accept(listener: &UnixListener, over: &UnixStream) -> Option<UnixStream> {
    let mut both = [PollFd::new(listener, PollFlags::IN), PollFd::new(over, PollFlags::IN)];
    retry_on_intr(|| poll(&mut both, None)).ok()?;
    let [_, over] = both;
    over.revents().is_empty().then(|| listener.accept().ok())?.map(|(stream, _)| stream)
}

fn reply(
    stream: UnixStream,
    token: &str,
    handle: &dyn Fn(Request) -> Result<(), DecisionError>,
) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let text = io::read_to_string((&stream).take(MAX_REQUEST_BYTES))?;
    let envelope = serde_json::from_str::<Envelope>(&text).ok();
    let envelope = envelope.filter(|envelope| envelope.version == VERSION && envelope.token == token);
    let result = envelope.map_or(Err(DecisionError::Unreadable), |envelope| handle(envelope.request));
    (&stream).write_all(&serde_json::to_vec(&result)?)
}

/// Sends a request to a live run. An error means that nobody listens in `folder`, as at the very start and
/// end of an invocation.
pub(crate) fn send(folder: &Path, request: Request) -> io::Result<Result<(), DecisionError>> {
    let envelope = Envelope { version: VERSION, token: fs::read_to_string(folder.join(TOKEN))?, request };
    let bytes = serde_json::to_vec(&envelope)?;
    if bytes.len() as u64 > MAX_REQUEST_BYTES {
        return Ok(Err(DecisionError::Unreadable));
    }
    let mut stream = UnixStream::connect(address(folder, &File::open(folder)?))?;
    stream.write_all(&bytes)?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_str(&io::read_to_string(stream)?)?)
}

#[cfg(test)]
mod tests {
    use hobble_policy::Masker;

    use super::*;

    #[test]
    fn an_answer_is_the_users_words_or_the_option_that_they_name() {
        let mask = |text| Masker::default().mask(text);
        let asked =
            Asked::Agent { text: mask("How many?"), options: ["4: all", "many", "1"].map(mask).into() };
        let (time, comment) = Default::default();
        let question = Question { id: 1, time, node: None, asked, is_open: true, answer: None, comment };
        for (answer, comment, told) in [
            (Answer::Yes, "\u{feff}a\r\nb\r\n", Ok("a\nb")),
            (Answer::Yes, "2", Ok("many")),
            (Answer::Yes, "1", Ok("1")),
            (Answer::Yes, "4", Ok("4: all")),
            (Answer::Yes, "0", Ok("0")),
            (Answer::No, "none", Ok("No. none")),
            (Answer::Always, "", Err(DecisionError::NotOffered)),
        ] {
            let decision = Decision { question: 1, answer, comment: comment.to_owned() };
            assert_eq!(decision.in_words(&question), told.map(str::to_owned));
        }
    }

    #[test]
    fn a_bare_yes_or_no_is_refused_among_other_options() {
        let mask = |text: &str| Masker::default().mask(text);
        let refused = Err(DecisionError::NoOption("\n  1. 18\n  2. Node 20".to_owned()));
        for (options, answer, comment, told) in [
            (&[][..], Answer::Yes, "", Ok("Yes.")),
            (&["Yes, keep it", "No"], Answer::Yes, "", Ok("Yes.")),
            (&["Yes, keep it", "No"], Answer::No, "", Ok("No.")),
            (&["18", "Node 20"], Answer::Yes, "", refused.clone()),
            (&["18", "Node 20"], Answer::Yes, "Yes", refused.clone()),
            (&["18", "Node 20"], Answer::No, "", refused.clone()),
        ] {
            let asked =
                Asked::Agent { text: mask("?"), options: options.iter().copied().map(mask).collect() };
            let decision = Decision { question: 1, answer, comment: comment.to_owned() };
            let (time, comment) = Default::default();
            let question = Question { id: 1, time, node: None, asked, is_open: true, answer: None, comment };
            assert_eq!(decision.in_words(&question), told.map(str::to_owned));
        }
    }
}
