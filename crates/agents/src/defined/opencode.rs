//! opencode, set up to ask before each use of a file and to load nothing from the repository.

use std::path::Path;

use hobble_broker::{ExternalAgent, Session, Writes};
use serde_json::{Value, json};

use super::{Defined, usual_login};

const LOGIN: &str = ".local/share/opencode/auth.json";
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const SWITCHES: [&str; 7] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_PURE",
];

/// Of two rules that fit, the later wins. Commands are judged at the relay, and paths as reads and edits. Its
/// search tools need a program that its sandbox lacks. An edit opens its file before it asks, and would tell
/// whether a guess at the login was right.
fn permissions(agent: &ExternalAgent) -> Value {
    let own = agent.login.iter().chain(&agent.read);
    let folders = own.filter_map(|path| if path.is_dir() { Some(path.as_path()) } else { path.parent() });
    let closed = folders
        .chain(["/proc", "/dev"].map(Path::new))
        .map(|folder| (format!("{}/*", folder.display()), "deny"));
    let outside = Value::from_iter([("*".to_owned(), "allow")].into_iter().chain(closed));
    json!({"*": "deny", "read": "ask", "edit": "ask", "bash": "allow", "todowrite": "allow", "external_directory": outside})
}

pub(super) fn agent<'a>(runtime: &'a Defined, session: &Session) -> ExternalAgent<'a> {
    let mut agent = runtime.agent(session, Writes::Asked);
    agent.login.extend(usual_login(session, LOGIN));
    let permissions = permissions(&agent);
    let variables = &mut agent.needs.variables;
    variables.extend(SWITCHES.map(|name| (name.to_owned(), "1".to_owned())));
    // It would fetch a package for plug-ins at each start.
    variables.insert("npm_config_offline".to_owned(), "true".to_owned());
    variables.insert("OPENCODE_PERMISSION".to_owned(), permissions.to_string());
    // What is no JSON object is left for opencode to read, or to complain of.
    if let Ok(Value::Object(mut config)) = variables.get(CONFIG).map_or("{}", String::as_str).parse() {
        let own = json!({
            // An agent's own rules come last, so it is one that the user's settings do not know.
            "agent": {"title": {"disable": true}, "hobble": {"mode": "primary", "permission": permissions}},
            "default_agent": "hobble",
            // Otherwise one refusal ends its turn.
            "experimental": {"continue_loop_on_deny": true},
            "formatter": false, "lsp": false, "share": "disabled", "snapshot": false,
        });
        config.extend(own.as_object().cloned().unwrap_or_default());
        variables.insert(CONFIG.to_owned(), Value::from(config).to_string());
    }
    agent
}
