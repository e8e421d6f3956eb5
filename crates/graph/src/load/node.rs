//! One node and its success check.

use std::time::Duration;

use super::Reader;
use super::fields::Fields;
use super::tokens::Owner;
use crate::go_regex::GoRegex;
use crate::{Cli, Node, NodeId, PermissionMode, Runtime, SuccessCheck, Template, Verify, Work};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(20);
const DEFAULT_VERIFY_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_VERIFY_TIMEOUT: Duration = Duration::from_mins(10);

#[rustfmt::skip]
pub(super) const NODE_KEYS: &[&str] = &[
    "id", "type", "depends_on", "prompt", "run", "runtime", "script", "cwd", "allowed_tools", "permission_mode",
    "timeout", "handoff", "success_check",
    // Known only so that they are refused.
    "retry", "feedback", "worktree", "use", "with", "agent", "budget_usd", "description", "reuse", "bind",
];
pub(super) const CHECK_KEYS: &[&str] = &["exit_zero", "result_matches", "result_min_bytes", "verify"];
const VERIFY_KEYS: &[&str] = &["command", "cwd", "timeout", "expect_exit", "output_matches"];

const PERMISSION_MODES: &[(&str, PermissionMode)] = &[
    ("auto", PermissionMode::Guarded),
    ("acceptEdits", PermissionMode::Guarded),
    ("dontAsk", PermissionMode::Guarded),
    ("manual", PermissionMode::Guarded),
    ("plan", PermissionMode::Plan),
    ("bypassPermissions", PermissionMode::Bypass),
];

impl Reader<'_> {
    pub(super) fn node(&mut self, node: NodeId, name: &str, fields: &Fields) -> Option<Node> {
        self.refuse_what_cannot_run(fields);
        let owner = Owner { node, timeout: self.duration(fields, "timeout").unwrap_or(DEFAULT_TIMEOUT) };
        let parents = self.texts(fields, "depends_on");
        let parents =
            parents.iter().filter_map(|id| Some((self.find_node(id.text, id.span)?, id.span))).collect();
        let (work, check) = (self.work(owner, fields), self.check(owner, fields));
        Some(Node {
            id: name.to_owned(),
            depends_on: self.links.add_node(parents),
            cwd: self.cwd(owner, fields),
            allowed_tools: self
                .texts(fields, "allowed_tools")
                .iter()
                .map(|tool| tool.text.to_owned())
                .collect(),
            permission_mode: self.permission_mode(fields),
            timeout: owner.timeout,
            work: work?,
            check: check?,
        })
    }

    fn refuse_what_cannot_run(&mut self, fields: &Fields) {
        self.choice(fields, "type", &[("claude-run", ())], &["gate"]);
        self.choice(fields, "handoff", &[("artifact", ())], &["session"]);
        for key in ["retry", "feedback", "worktree", "use", "with", "agent", "budget_usd"] {
            if fields.get(key).is_some() {
                self.cannot_run_yet(fields.key_span(key), key);
            }
        }
        self.forbid(fields, "description", "is only for gates", "make it a comment");
        for key in ["reuse", "bind"] {
            self.forbid(fields, key, "is reserved for planners", "remove it");
        }
    }

    fn forbid(&mut self, fields: &Fields, key: &str, why: &str, hint: &str) {
        if fields.get(key).is_some() {
            self.report.error(fields.key_span(key), format!("`{key}` {why}"), hint);
        }
    }

    fn work(&mut self, owner: Owner, fields: &Fields) -> Option<Work> {
        if fields.get("run").is_some() {
            for key in ["prompt", "runtime", "script"] {
                let hint = "a node is either an agent or a command; split it into two nodes";
                self.forbid(fields, key, "cannot stand beside `run`", hint);
            }
            return self.command(owner, fields, "run").map(Work::Shell);
        }
        let prompt = self.text(fields, "prompt").map(|text| self.template(owner, text).0);
        let runtime = self.runtime(fields)?;
        if matches!(runtime, Runtime::Cli(_))
            && ["prompt", "type", "use"].iter().all(|key| fields.get(key).is_none())
        {
            self.report.warning(
                fields.key_span("id"),
                "this node has nothing to do",
                "add `prompt` or `run`",
            );
        }
        Some(Work::Agent { prompt: prompt.unwrap_or_default(), runtime })
    }

    fn runtime(&mut self, fields: &Fields) -> Option<Runtime> {
        let choices = [("claude", Some(Cli::Claude)), ("codex", Some(Cli::Codex)), ("replay", None)];
        let chosen = self.choice(fields, "runtime", &choices, &[]);
        if chosen != Some(None) {
            self.forbid(fields, "script", "is only for `runtime: replay`", "for a shell command, use `run`");
            return Some(Runtime::Cli(chosen.flatten()));
        }
        let script = self.filled_text(fields, "script");
        if script.is_none() {
            let hint = "add `script: FILE`, relative to the graph file";
            self.report.error(fields.key_span("runtime"), "`runtime: replay` needs a script", hint);
        }
        Some(Runtime::Replay { script: script?.text.into() })
    }

    fn permission_mode(&mut self, fields: &Fields) -> PermissionMode {
        let mode = self.choice(fields, "permission_mode", PERMISSION_MODES, &[]);
        if mode == Some(PermissionMode::Bypass) {
            let message = "`bypassPermissions` lifts `allowed_tools`; the guard and the sandbox stay on";
            self.report.warning(
                fields.key_span("permission_mode"),
                message,
                "remove it to keep the tool list",
            );
        }
        mode.unwrap_or(PermissionMode::Guarded)
    }

    fn cwd(&mut self, owner: Owner, fields: &Fields) -> Option<Template> {
        let text = self.filled_text(fields, "cwd")?;
        let (template, spans) = self.template(owner, text);
        for (token, span) in template.tokens().zip(spans) {
            if token.is_agent_text() && template.leading_input().is_some() {
                let hint = "a `cwd` that starts with an input cannot also hold an inlined artifact";
                self.report.error(span, "text from an agent never chooses a workspace", hint);
            }
        }
        Some(template)
    }

    fn check(&mut self, owner: Owner, node: &Fields) -> Option<SuccessCheck> {
        let fields = match node.get("success_check") {
            Some(check) => self.fields(check, "`success_check`", CHECK_KEYS)?,
            None => Fields::none(node.key_span("id")),
        };
        let mut check = SuccessCheck {
            // A command that fails has failed, unless its node says otherwise.
            needs_exit_zero: self.boolean(&fields, "exit_zero").unwrap_or(node.get("run").is_some()),
            result_min_bytes: self.count(&fields, "result_min_bytes").unwrap_or(0),
            result_matches: self.pattern(&fields, "result_matches"),
            verify: self.verify(owner, &fields),
        };
        check.needs_exit_zero |= !check.reads_reply() && check.verify.is_none();
        Some(check)
    }

    fn verify(&mut self, owner: Owner, check: &Fields) -> Option<Verify> {
        let fields = self.fields(check.get("verify")?, "`verify`", VERIFY_KEYS)?;
        if fields.get("command").is_none() {
            self.report.error(check.key_span("verify"), "`verify` has no command", "add `command: ...`");
        }
        let timeout = self.duration(&fields, "timeout").unwrap_or(DEFAULT_VERIFY_TIMEOUT);
        if timeout > MAX_VERIFY_TIMEOUT {
            let hint = "make a longer check a `run` node of its own";
            self.report.error(fields.key_span("timeout"), "a verify command may take at most 10m", hint);
        }
        Some(Verify {
            cwd: self.cwd(owner, &fields),
            timeout,
            expect_exit: self.integer(&fields, "expect_exit", 0..=255).map_or(0, |code| code as i32),
            output_matches: self.pattern(&fields, "output_matches"),
            command: self.command(owner, &fields, "command")?,
        })
    }

    /// Nodes that share a pattern share its compiled form.
    fn pattern(&mut self, fields: &Fields, key: &str) -> Option<GoRegex> {
        let written = self.filled_text(fields, key)?;
        let pattern =
            self.patterns.entry(written.text.to_owned()).or_insert_with(|| GoRegex::new(written.text));
        if let Err(problem) = pattern {
            let message = format!("`{key}` is not a valid pattern: {problem}");
            self.report.error(written.span, message, "patterns are in Go's RE2 syntax");
        }
        pattern.as_ref().ok().cloned()
    }
}
