//! The graph's `worktrees`, and the nodes that name them.

use std::collections::{BTreeMap, HashSet};

use super::Reader;
use super::fields::{Fields, Text, suggest};
use super::tokens::Owner;
use crate::{CommandKey, Start, TARGET, Worktree};

pub(crate) const WORKTREE_KEYS: &[&str] = &["repo", "from", "setup", "copy", "export", "throwaway"];

impl Reader<'_> {
    pub(super) fn worktrees(&mut self, graph: &Fields, nodes: &[Fields]) {
        let declared = graph.get("worktrees").and_then(|value| self.entries(value, "`worktrees`"));
        let declared: Vec<_> = declared.iter().flat_map(Fields::iter).collect();
        let used: Vec<_> = nodes.iter().filter_map(|node| self.filled_text(node, "worktree")).collect();
        for name in declared.iter().map(|(name, _)| name).chain(&used) {
            let is_no_ref =
                name.text.contains("..") || name.text.ends_with('.') || name.text.ends_with(".lock");
            if self.require_name(*name, "a worktree's name") && is_no_ref {
                let message = format!("`{}` cannot give its name to a git branch", name.text);
                self.report.error(name.span, message, "rename it, without dots");
            }
            self.worktrees.entry(name.text.to_owned()).or_default();
        }
        for (name, value) in &declared {
            if let Some(fields) = self.fields(value, "a worktree", WORKTREE_KEYS) {
                let worktree = self.worktree(name.text, &fields);
                self.worktrees.insert(name.text.to_owned(), worktree);
            }
        }
        let names: Vec<_> = declared.iter().map(|(name, _)| *name).collect();
        self.refuse_circular_starts(&names);
        let mut needed: HashSet<&str> = used.iter().map(|name| name.text).collect();
        needed.extend(self.worktrees.values().filter_map(Worktree::parent));
        for name in names.iter().filter(|name| !needed.contains(name.text)) {
            let hint = format!("add `worktree: {}` to a node, or remove it", name.text);
            self.report.warning(name.span, format!("no node works in `{}`", name.text), hint);
        }
    }

    fn worktree(&mut self, own_name: &str, fields: &Fields) -> Worktree {
        let from = match self.filled_text(fields, "from") {
            None => Start::Head,
            Some(name) if self.worktrees.contains_key(name.text) => {
                let why = "cannot stand beside a `from` that names a worktree";
                self.forbid(fields, &["repo"], why, "remove it");
                Start::Worktree(name.text.to_owned())
            }
            Some(name) => Start::Ref(self.template(Owner::GRAPH, name).0),
        };
        let export = self.boolean(fields, "export").unwrap_or(false);
        if export {
            let keys = ["setup", "copy", "throwaway"];
            self.forbid(fields, &keys, "cannot change an exported tree", "remove it, or `export`");
        }
        Worktree {
            repo: self.filled_text(fields, "repo").map(|repo| self.template(Owner::GRAPH, repo).0),
            from,
            setup: self.command(Owner::GRAPH, fields, CommandKey::Setup(own_name.to_owned())),
            copy: fields.get("copy").map(|_| self.strings(fields, "copy")),
            export,
            throwaway: self.boolean(fields, "throwaway").unwrap_or(false),
        }
    }

    fn refuse_circular_starts(&mut self, declared: &[Text]) {
        let mut reached_from = BTreeMap::new();
        for first in declared {
            let mut next = Some(first.text);
            while let Some(name) = next {
                if let Some(walk) = reached_from.insert(name, first.text) {
                    if walk == first.text {
                        let message = format!("the worktree `{name}` starts from itself");
                        self.report.error(first.span, message, "for the branch, write `refs/heads/NAME`");
                    }
                    break;
                }
                next = self.worktrees.get(name).and_then(Worktree::parent);
            }
        }
    }

    pub(super) fn sources(&mut self, node: &Fields) -> Vec<String> {
        let (span, into) = (node.key_span("merge"), self.filled_text(node, "worktree").map(|name| name.text));
        let sources = self.texts(node, "merge");
        if sources.is_empty() || into.is_none() {
            let hint = "write `merge: [a, b]` and, for the result, `worktree: c`";
            self.report.error(span, "`merge` needs worktrees to take from and one to merge into", hint);
        }
        for name in sources.iter().map(|source| source.text).chain(into) {
            if self.worktrees.get(name).is_some_and(|worktree| !worktree.keeps_work()) {
                let message = format!("`{name}` keeps no work, so it cannot be merged");
                self.report.error(span, message, "remove `export` or `throwaway`");
            }
        }
        for source in &sources {
            if Some(source.text) == into {
                self.report.error(source.span, "a worktree cannot be merged into itself", "remove it here");
            } else if source.text != TARGET && !self.worktrees.contains_key(source.text) {
                let names = self.worktrees.keys().take(1000).map(String::as_str);
                let hint = suggest(source.text, names, "name a node's `worktree`");
                self.report.error(source.span, format!("there is no worktree `{}`", source.text), hint);
            }
        }
        sources.iter().map(|source| source.text.to_owned()).collect()
    }
}
