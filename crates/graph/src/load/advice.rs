//! What runs, but is likely not what its author meant. Only `lint` looks for it.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::Reader;
use super::fields::Fields;
use crate::template::Token;
use crate::{Graph, Node, NodeId, PermissionMode, Runtime, Template, Work};

#[expect(clippy::unwrap_used, reason = "a fixed pattern, which every test of `lint` compiles")]
static DEMANDS_VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "DONE|PASS|FAIL|OK|CLEAN|FINDINGS|APPROVED?|LGTM|GOOD|BAD|YES|NO";
    Regex::new(&format!(r"(?-u:\b(?i:reply|answer|respond))[^.\n]*(?-u:\b(?:{words})\b)")).unwrap()
});
const READING_TOOLS: [&str; 6] = ["Read", "Glob", "Grep", "LS", "WebFetch", "WebSearch"];

/// A warning that is due unless `earlier` is an ancestor of `later`.
struct Expectation {
    earlier: NodeId,
    later: NodeId,
    doubt: Doubt,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Doubt {
    /// Advice on a shared folder, known by the folder's first writer.
    SharedFolder(NodeId),
    /// The loop of this node leaves out a parent that the node judges.
    MissedParent(NodeId),
    EarlyMerge,
}

impl Reader<'_> {
    pub(super) fn advise(&mut self, graph: &Graph, written: &[Fields]) {
        let Some(order) = self.links.order() else { return };
        let mut expected = shared_folders(graph, written, &order);
        let mut first_workers = BTreeMap::new();
        for &id in order.iter().rev() {
            first_workers.extend(graph.node(id).worktree.as_ref().map(|name| (name, id)));
        }
        let fed: HashSet<_> =
            self.feedback_uses.iter().filter(|(user, end, _)| user != end).map(|used| used.1).collect();
        for (id, fields) in graph.ids().zip(written) {
            let node = graph.node(id);
            self.advise_on_checks(graph, node, fields);
            self.advise_on_links(graph, node, fields, written);
            if let Work::Merge { sources, .. } = &node.work {
                for &earlier in sources.iter().filter_map(|source| first_workers.get(source)) {
                    expected.push(Expectation { earlier, later: id, doubt: Doubt::EarlyMerge });
                }
            }
            let Some(feedback) = node.feedback.as_ref().filter(|feedback| !feedback.body.is_empty()) else {
                continue;
            };
            if !fed.contains(&id) {
                let hint =
                    format!("add `{{{{ feedback.{} }}}}` to `{}`", node.id, graph.node(feedback.rerun).id);
                let message = "the loop never tells the work what failed";
                self.report.warning(fields.key_span("feedback"), message, hint);
            }
            let outside =
                node.depends_on.iter().filter(|parent| feedback.body.binary_search(parent).is_err());
            for &earlier in outside.filter(|parent| !graph.node(**parent).is_gate()) {
                expected.push(Expectation { earlier, later: feedback.rerun, doubt: Doubt::MissedParent(id) });
            }
        }
        let unordered = self.links.unordered(&order, expected.iter().map(|one| (one.earlier, one.later)));
        let mut named_folders = HashSet::new();
        for Expectation { earlier, later, doubt } in expected {
            let (node, key) = match doubt {
                Doubt::SharedFolder(_) => (later, "id"),
                Doubt::MissedParent(end) => (end, "feedback"),
                Doubt::EarlyMerge => (later, "merge"),
            };
            let Some(fields) = written.get(node.0).filter(|_| unordered.contains(&(earlier, later))) else {
                continue;
            };
            let (earlier, later) = (&graph.node(earlier).id, &graph.node(later).id);
            let (message, hint) = match doubt {
                Doubt::SharedFolder(_) if !named_folders.insert(doubt) => continue,
                Doubt::SharedFolder(_) => (
                    format!("`{earlier}` and `{later}` can both write, and may run at once in one folder"),
                    "order them with `depends_on`, give each a `worktree`, or use `permission_mode: plan`"
                        .into(),
                ),
                Doubt::MissedParent(_) => (
                    format!("this node judges `{earlier}` too, but its loop never runs that again"),
                    format!("rerun a node that comes before both `{earlier}` and `{later}`"),
                ),
                Doubt::EarlyMerge => (
                    format!("this may merge before `{earlier}` has run"),
                    format!("add `{earlier}` to `depends_on`"),
                ),
            };
            self.report.warning(fields.key_span(key), message, hint);
        }
    }

    fn advise_on_checks(&mut self, graph: &Graph, node: &Node, fields: &Fields) {
        let mut doubt = |key, message, hint| self.report.warning(fields.key_span(key), message, hint);
        let check = &node.check;
        if check.verify.iter().any(|verify| verify.command.template.tokens().any(Token::is_agent_text)) {
            let hint = "a check proves most when it looks at the files alone";
            doubt("success_check", "this verify command depends on what an agent wrote", hint);
        }
        if node.for_each.is_some()
            && graph.concurrency.get() > 1
            && can_write(node)
            && !node.cwd.iter().flat_map(Template::tokens).any(Token::is_of_item)
        {
            let hint = "keep each to its own files, or use `permission_mode: plan`";
            doubt("for_each", "these instances can write, and may run at once in one folder", hint);
        }
        if !matches!(node.work, Work::Agent { runtime: Runtime::Cli(_), .. }) {
            return;
        }
        let is_bounded = !node.allowed_tools.is_empty() || node.permission_mode != PermissionMode::Guarded;
        if !is_bounded && check.verify.is_none() {
            let hint = "add `allowed_tools` or `success_check.verify`";
            doubt("id", "this node has every tool, and no command checks its work", hint);
        }
        let prompt = fields.peek("prompt").unwrap_or_default();
        match &check.result_matches {
            None if node.output.is_none() && DEMANDS_VERDICT.is_match(prompt) => {
                let hint = "add `success_check.result_matches`";
                doubt("prompt", "the prompt asks for a verdict that nothing reads", hint);
            }
            Some(_) if !check.needs_exit_zero => {
                let hint = "add `exit_zero: true`";
                doubt("success_check", "`result_matches` turns off the check of the exit code", hint);
            }
            _ => {}
        }
    }

    fn advise_on_links(&mut self, graph: &Graph, node: &Node, fields: &Fields, written: &[Fields]) {
        let mut doubt = |key, message: &str, hint| self.report.warning(fields.key_span(key), message, hint);
        if let Some(parent) = node.continues.and_then(|parent| written.get(parent.0)) {
            if folder(parent) != folder(fields) {
                let message = "this continues a conversation that began in another folder";
                doubt("handoff", message, "give both the same `cwd` or `worktree`");
            }
            if node.retry.max > 0 {
                let message = "a retry starts a new conversation, without the parent's";
                doubt("retry", message, "write the prompt so that it stands alone");
            }
        }
        for token in node.tokens() {
            let Token::Output { name, node: maker, path } = token else { continue };
            let maker = graph.node(*maker);
            match &maker.output {
                _ if maker.for_each.is_some() => {}
                None if maker.work.agent().is_some() => {
                    doubt("id", &format!("`{name}` may not reply in JSON"), "give it an `output`");
                }
                Some(schema) if !schema.describes(path) => {
                    doubt(
                        "id",
                        &format!("the `output` of `{name}` has no field `{path}`"),
                        "check the spelling",
                    );
                }
                _ => {}
            }
        }
    }
}

/// A folder's writers are safe only if each comes before the next.
fn shared_folders(graph: &Graph, written: &[Fields], order: &[NodeId]) -> Vec<Expectation> {
    let (mut writers, mut expected) = (BTreeMap::new(), Vec::new());
    for &later in order.iter().filter(|_| graph.concurrency.get() > 1) {
        let node = graph.node(later);
        let is_exported = graph.worktree_of(node).is_some_and(|worktree| worktree.export);
        let Some(fields) = written.get(later.0).filter(|_| can_write(node) && !is_exported) else { continue };
        let (first, last) = writers.entry(folder(fields)).or_insert((later, later));
        let earlier = std::mem::replace(last, later);
        // Two conditions may well exclude each other.
        if earlier != later && (node.when.is_none() || graph.node(earlier).when.is_none()) {
            expected.push(Expectation { earlier, later, doubt: Doubt::SharedFolder(*first) });
        }
    }
    expected
}

/// The worktree and the `cwd`, as written.
fn folder<'v>(node: &Fields<'v>) -> [&'v str; 2] {
    let text = |key| node.peek(key).unwrap_or_default();
    let cwd = text("cwd").trim_start_matches("./").trim_end_matches('/');
    [text("worktree"), if cwd == "." { "" } else { cwd }]
}

pub(crate) fn can_write(node: &Node) -> bool {
    let only_reads = |tool: &String| READING_TOOLS.contains(&tool.split('(').next().unwrap_or_default());
    match node.permission_mode {
        _ if node.is_gate() => false,
        PermissionMode::Plan => false,
        PermissionMode::Bypass => true,
        PermissionMode::Guarded => {
            node.allowed_tools.is_empty() || !node.allowed_tools.iter().all(only_reads)
        }
    }
}
