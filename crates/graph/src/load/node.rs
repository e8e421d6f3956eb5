//! Reading one node's keys. A mistake is reported and the rest is still read, so that one load finds every
//! problem.

use std::time::Duration;

use hobble_guard::ToolLimit;
use hobble_policy::{Explain, Hinted, HostRule, Limits, RuntimeName};

use super::Reader;
use super::fields::{Fields, Text};
use super::tokens::Owner;
use crate::template::Token;
use crate::{CommandKey, ForEach, Node, NodeId, PermissionMode, Runtime, Template, Work};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(20);
pub(super) const OWN_NODE: &str = "give it a node of its own";

#[rustfmt::skip]
pub(crate) const NODE_KEYS: &[&str] = &[
    "id", "type", "depends_on", "prompt", "run", "merge", "description", "when", "for_each", "runtime", "script",
    "model", "agent", "handoff", "cwd", "worktree", "allowed_tools", "permission_mode", "hosts", "limits",
    "timeout", "budget_usd", "output", "success_check", "retry", "feedback", "use", "with",
    "only_hosts", "review", "proposed", "may_ask",
    // Known only so that they are refused.
    "reuse", "bind",
];
pub(crate) const LIMIT_KEYS: &[&str] = &["memory", "processes", "tmp", "output", "time"];

pub(crate) const PERMISSION_MODES: &[(&str, PermissionMode)] = &[
    ("auto", PermissionMode::Guarded),
    ("acceptEdits", PermissionMode::Guarded),
    ("dontAsk", PermissionMode::Guarded),
    ("manual", PermissionMode::Guarded),
    ("plan", PermissionMode::Plan),
    ("bypassPermissions", PermissionMode::Bypass),
];

impl Reader<'_> {
    /// Reads a node. After an error it is a stand-in, so that the checks of the whole graph can still be
    /// made.
    pub(super) fn node(&mut self, node: NodeId, name: &str, fields: &Fields) -> Node {
        self.forbid(fields, &["reuse", "bind"], "is reserved for planners", "remove it");

        self.forbid(fields, &["with"], "is only for a node with `use`", "remove it");
        let timeout = self.duration(fields, "timeout").unwrap_or(DEFAULT_TIMEOUT);
        let whole = Owner { node: Some(node), timeout, item_from_agent: None };
        let for_each = self.for_each(whole, fields);
        let source = for_each.as_ref().and_then(ForEach::template);
        let from_agent = source.is_some_and(|source| source.tokens().any(Token::is_agent_text));
        let owner = Owner { item_from_agent: fields.get("for_each").map(|_| from_agent), ..whole };

        let parents = self.texts(fields, "depends_on");
        let parents =
            parents.iter().filter_map(|id| Some((self.find_node(id.text, id.span)?, id.span))).collect();
        let depends_on = self.links.add_node(parents);
        let work = self.work(owner, fields).unwrap_or(Work::Shell(Default::default()));
        Node {
            id: name.to_owned(),
            when: self.when(whole, fields),
            for_each,
            cwd: self.cwd(owner, fields),
            worktree: self.worktree_of(fields),
            allowed_tools: self.tools(fields),
            permission_mode: self.permission_mode(fields),
            hosts: self.hosts(fields, "hosts"),
            only_hosts: fields.get("only_hosts").map(|_| self.hosts(fields, "only_hosts")),
            limits: self.limits(fields),
            timeout,
            budget_usd: self.budget(fields),
            model: self.argument(fields, "model").or_else(|| self.default_model(&work)),
            agent: self.subagent(fields, &work),
            continues: self.continues(fields, &depends_on).filter(|_| work.agent().is_some()),
            may_ask: self.may_ask(fields, &work),
            output: self.output(fields),
            review: self.review(whole, fields),
            check: self.check(owner, fields).unwrap_or_default(),
            retry: self.retry(fields).unwrap_or_default(),
            feedback: self.feedback(fields),
            depends_on,
            work,
        }
    }

    fn work(&mut self, owner: Owner, fields: &Fields) -> Option<Work> {
        if self.choice(fields, "type", &[("claude-run", false), ("gate", true)]) == Some(true) {
            let keys = ["run", "merge", "for_each", "output", "review", "proposed", "script"];
            self.forbid(fields, &keys, "cannot stand on a gate", OWN_NODE);
            self.runtime(fields);
            let mut text = |key| self.filled_text(fields, key).map(|text| self.template(owner, text).0);
            return Some(Work::Gate { question: text("description").or(text("prompt")).unwrap_or_default() });
        }
        self.forbid(fields, &["description"], "is only for gates", "make it a comment");
        if fields.has("run") {
            let keys = ["prompt", "merge", "runtime", "script", "model", "agent"];
            let hint = "a node is either an agent or a command; split it into two nodes";
            self.forbid(fields, &keys, "cannot stand beside `run`", hint);
            if self.boolean(fields, "proposed") == Some(true) {
                return self.proposed(owner, fields).map(Work::Shell);
            }
            return self.command(owner, fields, CommandKey::Run(owner.node?)).map(Work::Shell);
        }
        self.forbid(fields, &["proposed"], "is only for a node with `run`", "remove it");
        let prompt = self.text(fields, "prompt").map(|text| self.template(owner, text).0);
        let runtime = self.runtime(fields)?;
        if fields.has("merge") {
            self.forbid(fields, &["for_each", "output"], "cannot stand beside `merge`", OWN_NODE);
            return Some(Work::Merge { sources: self.sources(fields), prompt, runtime });
        }
        if matches!(runtime, Runtime::Cli(_)) && !fields.has("prompt") {
            self.report.warning(
                fields.key_span("id"),
                "this node has nothing to do",
                "add `prompt` or `run`",
            );
        }
        Some(Work::Agent { prompt: prompt.unwrap_or_default(), runtime })
    }

    fn runtime(&mut self, fields: &Fields) -> Option<Runtime> {
        let written = self.filled_text(fields, "runtime");
        if written.is_none_or(|name| name.text != "replay") {
            self.forbid(
                fields,
                &["script"],
                "is only for `runtime: replay`",
                "for a shell command, use `run`",
            );
            let named = written.and_then(|name| self.spelled(name));
            return Some(Runtime::Cli(named.or_else(|| self.default_cli.clone())));
        }
        let script = self.filled_text(fields, "script");
        if script.is_none() {
            let hint = "add `script: FILE`, relative to the graph file";
            self.report.error(fields.key_span("runtime"), "`runtime: replay` needs a script", hint);
        }
        Some(Runtime::Replay { script: script?.text.into() })
    }

    /// One runtime's model means nothing to another.
    fn default_model(&self, work: &Work) -> Option<String> {
        let (_, Runtime::Cli(cli)) = work.agent()? else { return None };
        let fits = cli.clone().unwrap_or_default() == self.default_cli.clone().unwrap_or_default();
        self.default_model.clone().filter(|_| fits)
    }

    fn subagent(&mut self, fields: &Fields, work: &Work) -> Option<String> {
        let name = self.argument(fields, "agent")?;
        if let Some((_, Runtime::Cli(Some(runtime)))) = work.agent()
            && *runtime != RuntimeName::Claude
        {
            self.forbid(fields, &["agent"], "is only for Claude Code", "remove it, or use `runtime: claude`");
        }
        Some(name)
    }

    /// Text that ends up on a CLI's command line.
    pub(super) fn argument(&mut self, fields: &Fields, key: &str) -> Option<String> {
        let name = self.filled_text(fields, key)?;
        let text = name.text;
        let is_plain = text.trim() == text && !text.contains(char::is_control) && !text.contains("{{");
        if !is_plain || text.starts_with('-') {
            let hint = "write the plain name, with no token, no space around it and no `-` in front";
            self.report.error(name.span, format!("`{key}` cannot be `{text}`"), hint);
        }
        Some(text.to_owned())
    }

    fn continues(&mut self, fields: &Fields, parents: &[NodeId]) -> Option<NodeId> {
        self.choice(fields, "handoff", &[("artifact", false), ("session", true)])
            .filter(|session| *session)?;
        let span = fields.key_span("handoff");
        if ["run", "merge", "for_each"].iter().any(|key| fields.has(key)) {
            let message = "`handoff: session` cannot stand beside `run`, `merge` or `for_each`";
            return self.refuse(span, message, "use `{{ artifacts.ID }}` instead");
        }
        let [parent] = parents else {
            let hint = "list only the node whose conversation this one continues";
            return self.refuse(span, "`handoff: session` needs exactly one node in `depends_on`", hint);
        };
        Some(*parent)
    }

    fn may_ask(&mut self, fields: &Fields, work: &Work) -> bool {
        let has_fixed_replies = ["for_each", "output", "review"].iter().any(|key| fields.has(key));
        if has_fixed_replies || !matches!(work, Work::Agent { .. }) {
            let why = "is only for an agent with no `for_each`, `output` or `review`";
            self.forbid(fields, &["may_ask"], why, "remove it");
        }
        self.boolean(fields, "may_ask") == Some(true)
    }

    fn permission_mode(&mut self, fields: &Fields) -> PermissionMode {
        let mode = self.choice(fields, "permission_mode", PERMISSION_MODES);
        if mode == Some(PermissionMode::Bypass) {
            let message = "`bypassPermissions` lifts `allowed_tools`; the guard and the sandbox stay on";
            let hint = "remove it to keep the tool list";
            self.report.warning(fields.key_span("permission_mode"), message, hint);
        }
        mode.unwrap_or(PermissionMode::Guarded)
    }

    pub(super) fn budget(&mut self, fields: &Fields) -> Option<f64> {
        self.number(fields, "budget_usd").filter(|dollars| *dollars > 0.0)
    }

    fn tools(&mut self, fields: &Fields) -> Vec<String> {
        let tools = self.strings(fields, "allowed_tools");
        if let Err(error) = ToolLimit::parse(&tools) {
            let Hinted { message, hint } = error.hinted();
            self.report.error(fields.key_span("allowed_tools"), message, hint.unwrap_or_default());
        }
        tools
    }

    fn hosts(&mut self, fields: &Fields, key: &str) -> Vec<HostRule> {
        let hosts = self.texts(fields, key);
        let rule = |host: Text| match host.text.parse::<HostRule>() {
            Ok(rule) => Some(rule),
            Err(error) => self.refuse(host.span, error.to_string(), "name only the host"),
        };
        hosts.into_iter().filter_map(rule).collect()
    }

    pub(super) fn limits(&mut self, node: &Fields) -> Option<Limits> {
        let fields = self.strict_fields(node.get("limits")?, "`limits`", LIMIT_KEYS)?;
        let mut limits = Limits::default();
        for key in LIMIT_KEYS {
            let Some(value) = self.text(&fields, key) else { continue };
            match format!("{key}={}", value.text).parse() {
                Ok(limit) => limits = limits.or(limit),
                Err(_) => {
                    let hint = "write a size like `2GiB`, a time like `10m`, or a count";
                    self.report.error(value.span, format!("this is no limit on `{key}`"), hint);
                }
            }
        }
        Some(limits)
    }

    fn worktree_of(&mut self, fields: &Fields) -> Option<String> {
        let name = self.filled_text(fields, "worktree")?;
        if self.filled_text(fields, "cwd").is_some() {
            let hint = "a node runs at its worktree's root";
            self.forbid(fields, &["cwd"], "cannot stand beside `worktree`", hint);
        }
        Some(name.text.to_owned())
    }

    pub(super) fn cwd(&mut self, owner: Owner, fields: &Fields) -> Option<Template> {
        let text = self.filled_text(fields, "cwd")?;
        let (template, spans) = self.template(owner, text);
        for (token, span) in template.tokens().zip(spans) {
            if token.is_agent_text() && template.leading_input().is_some() {
                let hint = "a `cwd` that starts with an input cannot also hold what a node wrote";
                self.report.error(span, "text from an agent never chooses a workspace", hint);
            }
        }
        Some(template)
    }
}
