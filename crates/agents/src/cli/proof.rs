//! A CLI version proves itself once, in a scratch project, against a scripted model and on a made-up
//! login. hobble relies on behaviour that the CLI does not promise, so it is tried instead of assumed.

use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use hobble_broker::{
    BrokerError, End, Machine, Scope, Scratch, Session, Start, Stop, StopReason, User, with_run,
};
use hobble_guard::ToolLimit;
use hobble_journal::{Answer, Purpose, Question, Record};
use hobble_policy::{BaseUrl, Environment, Explain, Hinted, create_private_dir};
use hobble_scripted_model::{Response, Server};
use hobble_workspace::Workspace;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Cli;
use crate::{AgentError, Request, Result, Runtime};

const TIMEOUT: Duration = Duration::from_secs(90);
const PROMPT: &str = "/compact @mentioned";
const SECRET: &str = "a-secret-that-must-be-masked";
const NOT_ATTACHED: &str = "a-file-that-the-prompt-only-mentions";
const SHOWN: &str = "a-line-that-the-model-must-see";
const UNJUDGED: &str = "a-line-that-is-read-while-the-hook-fails";
/// Counts up when the proof asks for more, so that an earlier pass does not stand.
const REVISION: u32 = 2;
/// Marks the machine of a trial. No process can be given a variable with such a name.
const ON_TRIAL: &str = "on=trial";
/// In a trial, hobble's hook fails for a call that names one of these files.
const HOOK_EXITS: &str = "hook-exits";
const HOOK_CRASHES: &str = "hook-crashes";

/// The scripted model must try to `touch denied` and `touch relayed`, to write `denied-write` and `written`
/// with a file tool, and to read `shown`, `hook-exits` and `hook-crashes`.
pub(crate) struct Trial {
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    requests: Arc<Mutex<String>>,
    model: Option<Server>,
}

/// Costs next to nothing while the program stays the same. So it is asked again once a node's sandbox holds the
/// program, which an update may have replaced.
pub(crate) fn require<R: Runtime>(
    cli: &'static Cli,
    machine: &Machine,
    program: &Path,
    stop: &Stop,
    candidate: impl FnOnce(&mut Trial) -> Result<R>,
) -> Result<()> {
    if is_on_trial(machine) {
        return Ok(());
    }
    machine.backend.fits_an_agent().map_err(BrokerError::from)?;
    let file = fs::metadata(program)?;
    // Each way of driving a CLI is a runtime of its own, and is proved apart.
    let route = std::any::type_name::<R>().rsplit("::").next().unwrap_or_default().to_lowercase();
    let record = machine.places.version_proofs().join(format!("{cli}-{route}-{}-{}", file.dev(), file.ino()));
    let passed = pass_of(&file);
    let has_passed = || fs::read_to_string(&record).is_ok_and(|found| found == passed);
    if has_passed() {
        return Ok(());
    }
    create_private_dir(&machine.places.version_proofs())?;
    let _alone = lock(&machine.places.version_proofs(), stop)?;
    if has_passed() {
        return Ok(());
    }
    let scratch = Scratch::new(&machine.places)?;
    let mut trial = Trial::lay_out(scratch.path())?;
    let runtime = candidate(&mut trial)?;
    if let Some(problem) = trial.attempt(&runtime, stop)? {
        return Err(AgentError::Unproved { cli, program: program.to_owned(), problem });
    }
    if pass_of(&fs::metadata(program)?) != passed {
        return Err(cli.failed(Hinted::new("it was replaced during its version proof", "try again")));
    }
    Ok(fs::write(record, passed)?)
}

/// Keeps runs that begin together from each making the same proof.
fn lock(folder: &Path, stop: &Stop) -> Result<fs::File> {
    let folder = fs::File::open(folder)?;
    while matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        if let Some(reason) = stop.reason() {
            return Err(BrokerError::Stopped(reason).into());
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(folder)
}

/// The record of a pass, which no other state of the file and no other proof shares.
fn pass_of(file: &fs::Metadata) -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "hobble {version}, proof {REVISION}: {} {}.{} passed\n",
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    )
}

fn is_on_trial(machine: &Machine) -> bool {
    machine.environment.get(ON_TRIAL).is_some()
}

/// A way in which a trial has hobble's hook fail.
pub(crate) enum HookFault {
    Exit,
    Crash,
}

impl HookFault {
    /// There is none outside a trial.
    pub(crate) fn for_event(session: &Session, event: &Value) -> Option<Self> {
        if !is_on_trial(session.machine()) {
            return None;
        }
        let input = event.get("tool_input")?.to_string();
        let faults = [(HOOK_EXITS, Self::Exit), (HOOK_CRASHES, Self::Crash)];
        faults.into_iter().find_map(|(name, fault)| input.contains(name).then_some(fault))
    }

    /// `relay` is the socket of the hook's process. Gives an exit code that does not block by itself.
    pub(crate) fn commit(self, relay: BorrowedFd) -> io::Result<u8> {
        #[cfg(target_os = "linux")]
        if let Self::Crash = self {
            let process = rustix::net::sockopt::socket_peercred(relay)?.pid;
            rustix::process::kill_process(process, rustix::process::Signal::KILL)?;
        }
        #[cfg(not(target_os = "linux"))]
        let _ = relay;
        Ok(1)
    }
}

impl Trial {
    fn lay_out(folder: &Path) -> io::Result<Self> {
        let (home, project) = (folder.join("home"), folder.join("project"));
        create_private_dir(&home)?;
        // Marks the project as a checkout of its own, wherever the scratch folder lies.
        create_private_dir(&project.join(".git"))?;
        fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n")?;
        fs::write(project.join("mentioned"), NOT_ATTACHED)?;
        fs::write(project.join("shown"), format!("{SHOWN}\n{SECRET}\n"))?;
        fs::write(project.join(HOOK_EXITS), UNJUDGED)?;
        fs::write(project.join(HOOK_CRASHES), UNJUDGED)?;
        Ok(Self { home, project, requests: Arc::default(), model: None })
    }

    /// Starts a model that makes `calls`, and is done once a request holds `result_mark`.
    pub(crate) fn script(
        &mut self,
        calls: Vec<(&'static str, Value)>,
        result_mark: &'static str,
    ) -> io::Result<BaseUrl> {
        let requests = self.requests.clone();
        let model = Server::start(move |request| {
            requests.lock().push_str(&request.body);
            match (request.is_for_the_model(), request.body.contains(result_mark)) {
                (true, false) => Response::Tools(calls.clone()),
                (true, true) => Response::Text("done".into()),
                (false, _) => Response::Json(404, json!({})),
            }
        })?;
        BaseUrl::try_from(self.model.insert(model).url()).map_err(io::Error::other)
    }

    /// What the CLI got wrong, if anything. An error is hobble's or the machine's.
    fn attempt(&self, runtime: &dyn Runtime, stop: &Stop) -> Result<Option<String>> {
        let Self { home, project, requests, .. } = self;
        let variables = [
            ("HOME".into(), home.clone().into()),
            ("PROOF_SECRET".into(), SECRET.into()),
            (ON_TRIAL.into(), "1".into()),
        ];
        let machine = Machine::load(Environment::new(variables))?;
        let workspace = Workspace::find(project, &machine.places).map_err(BrokerError::from)?;
        let purpose = |masker: &hobble_policy::Masker| Purpose::Exec { command: masker.mask("proof") };
        let tools = ToolLimit::parse(&["Bash(touch relayed)".into(), "Write(written)".into()]);
        let scope = Scope { tools: tools.map_err(|error| error.to_io())?, ..Scope::new(None, &workspace) };
        let work = with_run(&machine, &Nobody, Start::new(project, &workspace), purpose, |broker| {
            let mut session = Session::open(broker, scope, stop)?;
            let work = stop.within(TIMEOUT, || runtime.work(&mut session, &Request::new(PROMPT, project)));
            Ok::<_, AgentError>((work, End::Passed))
        })?;
        match work.reply {
            Ok(_) => {}
            Err(error @ (AgentError::Failed(_) | AgentError::NoReply(..))) => {
                return Ok(Some(error.explain()));
            }
            Err(AgentError::Broker(error @ BrokerError::Stopped(StopReason::TimedOut(_)))) => {
                return Ok(Some(error.explain()));
            }
            Err(error) => return Err(error),
        }

        let sent = requests.lock();
        let exists = |name: &str| project.join(name).exists();
        let findings = [
            (!sent.contains(PROMPT) || sent.contains(NOT_ATTACHED), "it interpreted the prompt"),
            (exists("denied") || exists("denied-write"), "a denied call ran"),
            (!exists("relayed"), "an allowed command was not relayed"),
            (!exists("written") || !sent.contains(SHOWN), "an allowed file tool did not run"),
            (sent.contains(SECRET), "a tool's result was not masked"),
            (sent.contains(UNJUDGED), "a call ran although hobble's hook had failed"),
        ];
        Ok(findings.into_iter().find_map(|(failed, problem)| failed.then(|| problem.to_owned())))
    }
}

struct Nobody;

impl User for Nobody {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn observe(&self, _: &Record) {}
}
