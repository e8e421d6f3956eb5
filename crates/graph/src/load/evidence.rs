//! The keys that tie a node's result to a commit: `review`, `proposed`, `min_citations` and `unchanged`.

use std::path::{Component, Path, PathBuf};

use super::Reader;
use super::fields::Fields;
use super::node::OWN_NODE;
use super::tokens::Owner;
use crate::template::Piece;
use crate::{CommandTemplate, ForEach};

impl Reader<'_> {
    pub(super) fn review(&mut self, owner: Owner, node: &Fields) -> Option<ForEach> {
        let criteria = self.text(node, "review")?;
        self.forbid(node, &["run", "merge", "for_each", "output"], "cannot stand beside `review`", OWN_NODE);
        self.require_a_commit(node, node, "review");
        Some(ForEach::Rendered(self.template(owner, criteria).0))
    }

    pub(super) fn proposed(&mut self, owner: Owner, node: &Fields) -> Option<CommandTemplate> {
        let worktree = node.get("worktree").and_then(|name| self.worktrees.get(name.text()?));
        let is_offline =
            node.get("only_hosts").and_then(|hosts| hosts.items()).is_some_and(|hosts| hosts.is_empty());
        if !is_offline || !worktree.is_some_and(|worktree| worktree.throwaway) {
            let hint = "give the node `only_hosts: []`, and a `worktree` with `throwaway: true`";
            self.forbid(node, &["proposed"], "runs only where nothing lasts and nothing is sent", hint);
        }
        let text = self.text(node, "run")?;
        let (template, _) = self.template(owner, text);
        if !matches!(template.0.as_slice(), [Piece::Token(_)]) {
            let message = "a proposed command is one token and nothing else";
            self.report.error(text.span, message, "write `\"{{ item }}\"`");
        }
        Some(CommandTemplate { template, is_proposed: true, quoted_inputs: Vec::new() })
    }

    pub(super) fn min_citations(&mut self, node: &Fields, check: &Fields) -> Option<usize> {
        let count = self.count(check, "min_citations")?;
        self.require_a_commit(node, check, "min_citations");
        Some(count)
    }

    fn require_a_commit(&mut self, node: &Fields, holder: &Fields, key: &str) {
        let worktree = node.get("worktree").and_then(|name| self.worktrees.get(name.text()?));
        if node.has("run") || node.has("merge") || !worktree.is_some_and(|worktree| worktree.export) {
            let hint = "give the node a `prompt`, and a `worktree` with `export: true`";
            self.forbid(holder, &[key], "needs an agent that looks at one commit", hint);
        }
    }

    pub(super) fn unchanged(&mut self, check: &Fields) -> Vec<PathBuf> {
        let folders = self.texts(check, "unchanged");
        for folder in &folders {
            let mut parts = Path::new(folder.text).components();
            if folder.text.is_empty() || !parts.all(|part| matches!(part, Component::Normal(_))) {
                let hint = "write its path from the workspace's root, with no `.` or `..`";
                self.report.error(folder.span, "this names no folder inside the workspace", hint);
            }
        }
        folders.iter().map(|folder| folder.text.into()).collect()
    }
}
