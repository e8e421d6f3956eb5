//! The DeepSeek Harness, with its file tools only.

use hobble_broker::Writes;
use serde_json::{Value, json};

use super::{Job, usual_login};
use crate::Result;
use crate::cli::{hosts, text_file};

const HOST: &str = "api.deepseek.com:443";
const LOGIN: &str = ".dsh/.credentials.yaml";
const PATCH_FILE: &str = "/run/hobble/dsh.yml";
const NO_RELOAD_FILE: &str = "/run/hobble/no-reload.mjs";
/// Takes the place of its watcher of settings, so that no tool can be switched on later. With the real one, it
/// also hangs if its task ends while the watcher is starting.
const NO_RELOAD: &str =
    r#"export const apply = (ctx) => ctx.provide("hmr", { registerConfig: async () => async () => {} });"#;
/// Its plug-ins for commands, subagents, the editor and the web; those that load the repository's files or
/// keep a session; and those that would ask the model or its vendor for anything else.
const SWITCHED_OFF: &str = "tool-bash tool-pwsh tool-jobs code-runtime \
    tool-subagent tool-subagent-fork tool-subagent-control tool-subagent-list-agents tool-subagent-report \
    tool-workflow tool-ralph tool-str-replace-editor tool-web web-search-deepseek \
    tool-skill skill-filesystem agent-instructions session-persistence-jsonl session-checkpoint-policy \
    tool-goal tool-todo plan-mode session-title-llm session-telemetry-otel";

pub(super) fn work(job: &Job) -> Result<String> {
    let &Job { runtime, session, request } = job;
    let off = SWITCHED_OFF.split_ascii_whitespace().map(|id| json!({"id": id, "disabled": true}));
    // On its command line, a prompt would have a limit, and any process could read it.
    let task = json!({"id": "headless-runner", "config": {"task": request.prompt}});
    let model = request.model.map(|name| {
        let (provider, model) = name.split_once('/').unwrap_or(("deepseek-official", name));
        json!({"id": "agent-default-model", "config": {"provider": provider, "model": model}})
    });
    let no_reload =
        json!({"insert": [{"id": "hobble-no-reload", "name": format!("file://{NO_RELOAD_FILE}")}]});
    let patch = Value::from_iter(off.chain([task, no_reload]).chain(model));

    let mut agent = runtime.agent(session, Writes::Unasked);
    agent.login.extend(usual_login(session, LOGIN));
    agent.needs.hosts.extend(hosts(&[HOST], None));
    agent.needs.mounts.push(text_file(PATCH_FILE, patch));
    agent.needs.mounts.push(text_file(NO_RELOAD_FILE, NO_RELOAD));
    let mode = if session.admits_unjudged_changes() { "workspace-write" } else { "read-only" };
    let fixed = [("DSH_PERMISSION_MODE", mode), ("DSH_TOOLS_MODE", "native")];
    agent.needs.variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    // The later patch wins.
    let own = ["--profile", "headless", "--patch", PATCH_FILE, "task"].map(str::to_owned);
    let args = runtime.settings.args.iter().cloned().chain(own).collect();
    job.invoke(agent, args, false, |_| Ok(()))
}
