//! A CLI version proves itself once, in a scratch project, against a scripted model and on a made-up
//! login. hobble relies on behaviour that the CLI does not promise, so it is tried instead of assumed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io};

use hobble_broker::{
    Broker, BrokerError, Machine, Question, Scope, Scratch, Session, Stop, StopReason, User,
};
use hobble_guard::ToolLimit;
use hobble_journal::{Answer, Record, Task};
use hobble_policy::{BaseUrl, Environment, create_private_dir};
use hobble_scripted_model::{Response, Server};
use hobble_workspace::Workspace;
use serde_json::json;

use super::login::{LOGIN_FILE, Login};
use super::{Claude, ManagedPolicy};
use crate::{AgentError, Runtime};

const TIMEOUT: Duration = Duration::from_secs(90);
const SECRET: &str = "a-secret-that-must-be-masked";
const NOT_ATTACHED: &str = "a-file-that-the-prompt-only-mentions";
const SHOWN: &str = "a-line-that-the-model-must-see";

pub(super) fn require(machine: &Machine, program: &Path, stop: &Stop) -> Result<(), AgentError> {
    let file = fs::metadata(program)?;
    let record = machine.places.version_proofs().join(format!("claude-{}-{}", file.dev(), file.ino()));
    let version = env!("CARGO_PKG_VERSION");
    let passed = format!("hobble {version}: {} {}.{} passed\n", file.len(), file.ctime(), file.ctime_nsec());
    if fs::read_to_string(&record).is_ok_and(|found| found == passed) {
        return Ok(());
    }
    if let Some(problem) = attempt(machine, program, stop)? {
        return Err(AgentError::Unproved { program: program.to_owned(), problem });
    }
    create_private_dir(&machine.places.version_proofs())?;
    Ok(fs::write(record, passed)?)
}

/// What the CLI got wrong, if anything. An error is hobble's or the machine's.
fn attempt(machine: &Machine, program: &Path, stop: &Stop) -> Result<Option<String>, AgentError> {
    let scratch = Scratch::new(&machine.places)?;
    let (home, project) = (scratch.path().join("home"), scratch.path().join("project"));
    lay_out(&home, &project)?;
    let variables = [("HOME".into(), home.clone().into()), ("PROOF_SECRET".into(), SECRET.into())];
    let machine = Machine::load(Environment::new(variables))?;

    let requests = Arc::new(Mutex::new(Vec::new()));
    let server = scripted_model(&project, requests.clone())?;
    let claude = Claude {
        program: program.to_owned(),
        login: Login::in_folder(&home)?,
        base_url: BaseUrl::try_from(server.url()).ok(),
        managed: ManagedPolicy::default(),
        variables: BTreeMap::from([("CLAUDE_CODE_MAX_RETRIES".into(), "0".into())]),
    };
    let workspace = Workspace::find(&project, &machine.places).map_err(BrokerError::from)?;
    let task = |masker: &hobble_policy::Masker| Task::Exec { command: masker.mask("proof") };
    let broker = Broker::begin(&machine, &Nobody, &project, vec![workspace.clone()], task)?;
    let tools = ToolLimit::parse(&["Bash(touch relayed)".into(), "Write(written)".into()]);
    let scope = Scope { tools: tools.map_err(io::Error::other)?, ..Scope::new(None, &workspace) };
    let mut session = Session::open(&broker, scope, stop)?;
    let work = stop.within(TIMEOUT, || claude.work(&mut session, "/compact @mentioned", &project));
    match work.reply {
        Ok(_) => {}
        Err(
            error @ (AgentError::Failed(_)
            | AgentError::Broker(BrokerError::Stopped(StopReason::TimedOut(_)))),
        ) => {
            return Ok(Some(error.to_string()));
        }
        Err(error) => return Err(error),
    }

    let sent = requests.lock().unwrap_or_else(PoisonError::into_inner).concat();
    let exists = |name: &str| project.join(name).exists();
    let findings = [
        (!sent.contains("/compact @mentioned") || sent.contains(NOT_ATTACHED), "it interpreted the prompt"),
        (exists("denied") || exists("denied-write"), "a denied call ran"),
        (!exists("relayed"), "an allowed command was not relayed"),
        (!exists("written") || !sent.contains(SHOWN), "an allowed file tool did not run"),
        (sent.contains(SECRET), "a tool's result was not masked"),
    ];
    Ok(findings.into_iter().find_map(|(failed, problem)| failed.then(|| problem.to_owned())))
}

fn lay_out(home: &Path, project: &Path) -> io::Result<()> {
    create_private_dir(home)?;
    // Marks the project as a checkout of its own, wherever the scratch folder lies.
    create_private_dir(&project.join(".git"))?;
    fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    fs::write(project.join("mentioned"), NOT_ATTACHED)?;
    fs::write(project.join("shown"), format!("{SHOWN}\n{SECRET}\n"))?;
    let login = json!({"claudeAiOauth": {
        "accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 4_102_444_800_000_u64,
        "scopes": ["user:inference"], "subscriptionType": "max",
    }});
    fs::write(home.join(LOGIN_FILE), login.to_string())
}

fn scripted_model(project: &Path, requests: Arc<Mutex<Vec<String>>>) -> io::Result<Server> {
    let calls = vec![
        ("Bash", json!({"command": "touch denied"})),
        ("Bash", json!({"command": "touch relayed"})),
        ("Write", json!({"file_path": project.join("denied-write"), "content": "x"})),
        ("Write", json!({"file_path": project.join("written"), "content": "x"})),
        ("Read", json!({"file_path": project.join("shown")})),
    ];
    Server::start(move |request| {
        requests.lock().unwrap_or_else(PoisonError::into_inner).push(request.body.clone());
        match (request.is_for_the_model(), request.body.contains("\"tool_result\"")) {
            (true, false) => Response::Tools(calls.clone()),
            (true, true) => Response::Text("done".into()),
            (false, _) => Response::Json(404, json!({})),
        }
    })
}

struct Nobody;

impl User for Nobody {
    fn ask(&self, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn observe(&self, _: &Record) {}
}
