//! A CLI version proves itself once, in a scratch project, against a scripted model and on a made-up
//! login. hobble relies on behaviour that the CLI does not promise, so it is tried instead of assumed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use hobble_broker::{
    BrokerError, End, Machine, Scope, Scratch, Session, Start, Stop, StopReason, User, with_run,
};
use hobble_guard::ToolLimit;
use hobble_journal::{Answer, Question, Record, Task};
use hobble_policy::{BaseUrl, Environment, Explain, create_private_dir};
use hobble_scripted_model::{Response, Server};
use hobble_workspace::Workspace;
use parking_lot::Mutex;
use serde_json::json;

use super::Cli;
use crate::{AgentError, Request, Result, Runtime};

const TIMEOUT: Duration = Duration::from_secs(90);
const PROMPT: &str = "/compact @mentioned";
const SECRET: &str = "a-secret-that-must-be-masked";
const NOT_ATTACHED: &str = "a-file-that-the-prompt-only-mentions";
const SHOWN: &str = "a-line-that-the-model-must-see";

/// The scripted model must try to `touch denied` and `touch relayed`, to write `denied-write` and `written`
/// with a file tool, and to read `shown`.
pub(crate) struct Trial {
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    requests: Arc<Mutex<String>>,
    model: Option<Server>,
}

pub(crate) fn require<R: Runtime>(
    cli: &'static Cli,
    machine: &Machine,
    program: &Path,
    stop: &Stop,
    candidate: impl FnOnce(&mut Trial) -> Result<R>,
) -> Result<()> {
    machine.backend.fits_an_agent().map_err(BrokerError::from)?;
    let file = fs::metadata(program)?;
    // Each way of driving a CLI is a runtime of its own, and is proved apart.
    let route = std::any::type_name::<R>().rsplit("::").next().unwrap_or_default().to_lowercase();
    let record = machine.places.version_proofs().join(format!("{cli}-{route}-{}-{}", file.dev(), file.ino()));
    let version = env!("CARGO_PKG_VERSION");
    let passed = format!("hobble {version}: {} {}.{} passed\n", file.len(), file.ctime(), file.ctime_nsec());
    if fs::read_to_string(&record).is_ok_and(|found| found == passed) {
        return Ok(());
    }
    let scratch = Scratch::new(&machine.places)?;
    let mut trial = Trial::lay_out(scratch.path())?;
    let runtime = candidate(&mut trial)?;
    if let Some(problem) = trial.attempt(&runtime, stop)? {
        return Err(AgentError::Unproved { cli, program: program.to_owned(), problem });
    }
    create_private_dir(&machine.places.version_proofs())?;
    Ok(fs::write(record, passed)?)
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
        Ok(Self { home, project, requests: Arc::default(), model: None })
    }

    /// Starts a model that makes `calls`, and is done once a request holds `result_mark`.
    pub(crate) fn script(
        &mut self,
        calls: Vec<(&'static str, serde_json::Value)>,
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
        let variables = [("HOME".into(), home.clone().into()), ("PROOF_SECRET".into(), SECRET.into())];
        let machine = Machine::load(Environment::new(variables))?;
        let workspace = Workspace::find(project, &machine.places).map_err(BrokerError::from)?;
        let task = |masker: &hobble_policy::Masker| Task::Exec { command: masker.mask("proof") };
        let tools = ToolLimit::parse(&["Bash(touch relayed)".into(), "Write(written)".into()]);
        let scope = Scope { tools: tools.map_err(|error| error.to_io())?, ..Scope::new(None, &workspace) };
        let work = with_run(&machine, &Nobody, Start::new(project, &workspace), task, |broker| {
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
