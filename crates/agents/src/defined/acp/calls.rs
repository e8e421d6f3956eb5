//! The tool calls that an agent announces, and the broker's word on those that it asks about.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use hobble_broker::{BrokerError, MAX_REPLY_BYTES, Permit, Session, ToolCall};
use hobble_guard::Action;
use hobble_journal::Origin;
use serde_json::Value;

use crate::cli::{items, text_at};

const MAX_PATHS: usize = 1000;

pub(super) struct Calls<'a> {
    session: &'a Session<'a>,
    cwd: &'a Path,
    /// The calls that have not ended, by id.
    open: HashMap<String, OpenCall<'a>>,
}

/// What is known of an open call. Each message about it gives only a part.
#[derive(Default)]
struct OpenCall<'a> {
    kind: String,
    title: String,
    input: String,
    /// Every path that it has ever named, in case two calls share an id.
    paths: BTreeSet<PathBuf>,
    /// Programs differ on where `~` and `..` lead, so the path that is judged might not be the one that is used.
    is_winding: bool,
    /// Whether two calls have had its id, or it has grown past any real one.
    is_muddled: bool,
    is_announced: bool,
    new_text: String,
    permits: Vec<Permit<'a>>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(session: &'a Session<'a>, cwd: &'a Path) -> Self {
        Self { session, cwd, open: HashMap::new() }
    }

    pub(super) fn describe(&mut self, news: &Value) -> Result<(), BrokerError> {
        let id = text_at(news, "/toolCallId");
        match text_at(news, "/status") {
            "completed" => self.finish(id, Ok(())),
            "failed" => self.finish(id, Err("the agent says that it failed")),
            _ => {
                self.open.entry(id.to_owned()).or_default().take_in(news, self.cwd);
                Ok(())
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn lacks_a_path(&self, id: &str) -> bool {
        self.open.get(id).is_some_and(|call| call.paths.is_empty() && call.is_for_files())
    }

    pub(super) fn admit(&mut self, id: &str) -> Result<bool, BrokerError> {
        let (session, cwd) = (self.session, self.cwd);
        let Some(call) = self.open.get_mut(id) else { return Ok(false) };
        let paths = &call.paths;
        if call.is_for_files() && paths.is_empty() || call.is_winding && call.kind != "execute" {
            let why =
                format!("the call `{}` was refused, since it does not plainly name its file", call.title);
            return session.note_refusal(&why).map(|()| false);
        }
        if call.is_muddled || call.kind == "execute" && !session.tools().offers("Bash") {
            return session.note_refusal(&format!("the call `{}` was refused", call.title)).map(|()| false);
        }
        let editor = if session.tools().offers("Edit") { "Edit" } else { "Write" };
        let actions = match call.kind.as_str() {
            // It is judged when it reaches the relay, by the text that would run.
            "execute" => Vec::new(),
            "think" => vec![Action::Inert { tool: "Think" }],
            "search" if paths.is_empty() => vec![Action::Read { tool: "Grep", path: cwd }],
            "read" | "search" => paths.iter().map(|path| Action::Read { tool: "Read", path }).collect(),
            "edit" | "delete" | "move" => paths
                .iter()
                .map(|path| Action::Write { tool: editor, path, content: &call.new_text })
                .collect(),
            _ => vec![Action::Unknown { tool: &call.title, input: &call.input, starts_processes: false }],
        };
        for action in actions {
            match session.admit_tool(ToolCall { origin: Origin::Agent, action, cwd }) {
                Ok(permit) => call.permits.push(permit),
                Err(BrokerError::Refused(_)) => {
                    return self.finish(id, Err("another part of the call was refused")).map(|()| false);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn finish(&mut self, id: &str, result: Result<(), &str>) -> Result<(), BrokerError> {
        let mut permits = self.open.remove(id).into_iter().flat_map(|call| call.permits);
        permits.try_for_each(|permit| permit.finish(result))
    }
}

impl OpenCall<'_> {
    fn take_in(&mut self, news: &Value, cwd: &Path) {
        let (kind, announces) = (text_at(news, "/kind"), text_at(news, "/sessionUpdate") == "tool_call");
        self.is_muddled |= announces && self.is_announced
            || self.is_for_files() && !kind.is_empty() && kind != self.kind
            || self.new_text.len() > MAX_REPLY_BYTES
            || self.paths.len() > MAX_PATHS;
        self.is_announced |= announces;
        if self.is_muddled {
            return;
        }
        for (known, pointer) in [(&mut self.kind, "/kind"), (&mut self.title, "/title")] {
            if !text_at(news, pointer).is_empty() {
                text_at(news, pointer).clone_into(known);
            }
        }
        if let Some(input) = news.get("rawInput") {
            self.input = input.to_string();
        }
        let diffs = || items(news.get("content")).filter(|part| text_at(part, "/type") == "diff");
        let named = items(news.get("locations")).chain(diffs()).map(|place| text_at(place, "/path"));
        for path in named.filter(|path| !path.is_empty()).map(Path::new) {
            self.is_winding |=
                path.starts_with("~") || path.components().any(|part| part == Component::ParentDir);
            self.paths.insert(cwd.join(path));
        }
        self.new_text.extend(diffs().map(|diff| text_at(diff, "/newText")));
    }

    fn is_for_files(&self) -> bool {
        ["read", "edit", "delete", "move"].contains(&self.kind.as_str())
    }
}
