//! A node's `allowed_tools`: the tools listed, plus reading inside the workspace.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use hobble_policy::printable_line;

use crate::Policy;
use crate::effect::{Call, Effect, Touch, Traced};
use crate::wildcard::matches_stars;

const SHELL: &str = "Bash";
const READING_TOOLS: &[&str] = &["Read", "Grep", "Glob"];
const EDITING_TOOLS: &[&str] = &["apply_patch", "Edit", "MultiEdit", "NotebookEdit", "Write"];

/// The default is every tool.
#[derive(Clone, Debug, Default)]
pub struct ToolLimit(Vec<Entry>);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{entry}` in allowed_tools {problem}", entry = printable_line(.entry))]
#[diagnostic(help("entries look like `Read`, `Bash(git *)` or `Edit(src/**)`"))]
pub struct InvalidTool {
    entry: String,
    problem: &'static str,
}

#[derive(Clone, Debug)]
struct Entry {
    text: String,
    tool: String,
    scope: Scope,
}

#[derive(Clone, Debug)]
enum Scope {
    Everything,
    /// Command lines that match one of these, where `*` is any text.
    Commands(Vec<String>),
    Paths(Base, GlobMatcher),
}

#[derive(Clone, Copy, Debug)]
enum Base {
    Root,
    Home,
    Workspace,
}

impl ToolLimit {
    /// An empty list means every tool. One string may hold several entries, separated by commas.
    pub fn parse(list: &[String]) -> Result<Self, InvalidTool> {
        let mut entries = Vec::new();
        for item in list {
            let mut texts = split_entries(item).peekable();
            // A blank item must not turn a limit into "every tool".
            texts.peek().ok_or(InvalidTool { entry: item.clone(), problem: "names no tool" })?;
            for text in texts {
                entries
                    .push(Entry::parse(text).map_err(|problem| InvalidTool { entry: text.into(), problem })?);
            }
        }
        Ok(Self(entries))
    }

    /// Whether the CLI should be given this tool at all.
    pub fn offers(&self, tool: &str) -> bool {
        self.0.is_empty() || READING_TOOLS.contains(&tool) || self.0.iter().any(|entry| entry.names(tool))
    }

    /// Whether some listed tool could change any file.
    pub fn permits_any_change(&self) -> bool {
        let changes = |entry: &Entry| entry.tool == SHELL || EDITING_TOOLS.contains(&&*entry.tool);
        self.0.is_empty()
            || self.0.iter().any(|entry| changes(entry) && matches!(entry.scope, Scope::Everything))
    }

    pub(crate) fn permits_file(&self, tool: &str, real: &Path, policy: &Policy) -> bool {
        let is_at_hand = |root: &PathBuf| real.starts_with(root);
        self.0.is_empty()
            || (READING_TOOLS.contains(&tool) && policy.workspaces().chain(&policy.readable).any(is_at_hand))
            || self.0.iter().any(|entry| entry.names(tool) && entry.covers_path(real, policy))
    }

    /// Anything may read. Every other effect needs a listed program or, for a redirection, an editing tool.
    pub(crate) fn permits_effect(&self, traced: &Traced, policy: &Policy) -> bool {
        let only_reads = match &traced.effect {
            Effect::Path { touch, .. } | Effect::Unresolved { touch, .. } => !touch.changes(),
            Effect::Start { .. } | Effect::Port(_) => true,
            Effect::Deed { .. } => false,
        };
        let is_edit = || match &traced.effect {
            Effect::Path { touch: Touch::Write, real, .. } if traced.by_redirection => {
                EDITING_TOOLS.iter().any(|tool| self.permits_file(tool, real, policy))
            }
            Effect::Path { .. }
            | Effect::Unresolved { .. }
            | Effect::Start { .. }
            | Effect::Port(_)
            | Effect::Deed { .. } => false,
        };
        self.0.is_empty() || only_reads || self.lists(traced.call.as_deref()) || is_edit()
    }

    /// Listing `uv run` covers what it starts, since it may run anything. Listing `xargs` does not.
    fn lists(&self, call: Option<&Call>) -> bool {
        let parents = std::iter::successors(call, |call| call.parent.as_deref()).skip(1);
        let candidates = call.into_iter().chain(parents.filter(|parent| parent.is_runner));
        self.0.iter().filter(|entry| entry.tool == SHELL).any(|entry| match &entry.scope {
            Scope::Everything => true,
            Scope::Commands(patterns) => candidates
                .clone()
                .any(|call| patterns.iter().any(|pattern| matches_stars(pattern, &call.line))),
            Scope::Paths(..) => false,
        })
    }

    pub(crate) fn advice(&self) -> String {
        let listed: Vec<_> = self.0.iter().map(|entry| entry.text.as_str()).collect();
        let commands = if self.offers(SHELL) { ", commands that only read" } else { "" };
        format!("Allowed here: {}{commands}, and Read, Grep and Glob inside the project.", listed.join(", "))
    }
}

/// Splits at commas and spaces outside brackets.
fn split_entries(item: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let is_separator = move |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    item.split(is_separator).filter(|text| !text.is_empty())
}

impl Entry {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (tool, pattern) = match text.split_once('(') {
            Some((tool, rest)) => {
                (tool, rest.strip_suffix(')').ok_or("does not end with its bracket")?.trim())
            }
            None => (text, "*"),
        };
        let name = if tool.starts_with("mcp__") { tool.trim_end_matches("__*") } else { tool };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            return Err("is not the name of a tool");
        }
        let scope = match pattern {
            "*" => Scope::Everything,
            "" => return Err("has nothing in its brackets"),
            _ if name == SHELL => Scope::commands(pattern)?,
            _ if READING_TOOLS.contains(&name) || EDITING_TOOLS.contains(&name) => Scope::paths(pattern)?,
            _ => return Err("has a pattern, which only Bash and the file tools take"),
        };
        Ok(Self { text: text.into(), tool: name.into(), scope })
    }

    fn names(&self, tool: &str) -> bool {
        let is_of_server = self.tool.starts_with("mcp__")
            && self.tool.matches("__").count() == 1
            && tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"));
        let is_patch = tool == "apply_patch" && EDITING_TOOLS.contains(&&*self.tool);
        self.tool == tool
            || is_of_server
            || is_patch
            || (self.tool == "Read" && READING_TOOLS.contains(&tool))
    }

    fn covers_path(&self, real: &Path, policy: &Policy) -> bool {
        match &self.scope {
            Scope::Everything => true,
            Scope::Commands(_) => false,
            Scope::Paths(base, glob) => {
                let base = match base {
                    Base::Root => Path::new("/"),
                    Base::Home => &policy.home,
                    Base::Workspace => &policy.workspace,
                };
                real.strip_prefix(base).is_ok_and(|rest| glob.is_match(rest))
            }
        }
    }
}

impl Scope {
    fn commands(pattern: &str) -> Result<Self, &'static str> {
        let line = shlex::split(pattern).ok_or("has a quote that is not closed")?.join(" ");
        let mut patterns = Vec::new();
        if let Some(start) = line.strip_suffix(" *").or(line.strip_suffix(":*")) {
            patterns.extend([start.to_owned(), format!("{start} *")]);
        }
        patterns.push(line);
        Ok(Self::Commands(patterns))
    }

    /// As in the CLI's settings: `//` starts at the root, `~/` at home, and a bare name matches at any depth.
    fn paths(pattern: &str) -> Result<Self, &'static str> {
        let starts =
            [("//", Base::Root), ("~/", Base::Home), ("./", Base::Workspace), ("/", Base::Workspace)];
        let anchored =
            starts.iter().find_map(|(start, base)| Some((*base, pattern.strip_prefix(start)?.to_owned())));
        let any_depth = if pattern.contains('/') { "" } else { "**/" };
        let (base, mut glob) = anchored.unwrap_or((Base::Workspace, format!("{any_depth}{pattern}")));
        if glob.is_empty() || glob.ends_with('/') {
            glob.push_str("**");
        }
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        Ok(Self::Paths(base, glob.map_err(|_| "is not a valid pattern of paths")?.compile_matcher()))
    }
}
