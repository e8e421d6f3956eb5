//! What a planner may set. Each part of a graph is taken apart without `..`, so a new field does not compile
//! until it has been weighed here.

use super::Offer;
use crate::graph::reach;
use crate::template::Token;
use crate::{Feedback, Graph, Node, NodeId, PermissionMode, Retry, Runtime, SuccessCheck, Work};

const MAX_NODES: usize = 32;
const MAX_REPEATS: u32 = 3;
const TOOLS: [&str; 7] = ["Read", "Glob", "Grep", "Edit", "Write", "NotebookEdit", "Bash"];

pub(super) fn broken_by(graph: &Graph, offer: &Offer) -> Vec<String> {
    let Graph {
        name: _,
        goal: _,
        must_change: _,
        inputs: _,
        concurrency: _,
        on_fail: _,
        budget_usd: _,
        terms,
        worktrees,
        nodes,
        by_name: _,
    } = graph;
    if nodes.len() > MAX_NODES {
        return vec![format!("the plan has more than {MAX_NODES} nodes")];
    }
    let unknown = graph.used_inputs().into_iter().filter(|name| !offer.inputs.contains(*name));
    let mut reasons = Vec::from_iter(unknown.map(|name| format!("there is no input `{name}`")));
    reasons.extend((!worktrees.is_empty()).then(|| "a plan cannot have worktrees".to_owned()));
    reasons.extend(terms.is_some().then(|| "a plan cannot set `terms`".to_owned()));
    for (id, node) in graph.ids().zip(nodes) {
        reasons.extend(faults(graph, id).iter().map(|fault| format!("node `{}` {fault}", node.id)));
    }
    reasons
}

fn faults(graph: &Graph, own: NodeId) -> Vec<String> {
    let Node {
        id,
        depends_on: _,
        work,
        when: _,
        for_each,
        cwd,
        worktree,
        allowed_tools,
        permission_mode,
        hosts,
        only_hosts,
        limits: _,
        timeout: _,
        budget_usd: _,
        model,
        agent,
        continues: _,
        may_ask,
        output: _,
        review,
        check,
        retry: Retry { max: retries, on: _, delay: _ },
        feedback,
    } = graph.node(own);
    let SuccessCheck {
        needs_exit_zero: _,
        no_refusals: _,
        result_min_bytes: _,
        result_matches: _,
        min_citations,
        unchanged,
        verify,
    } = check;
    let reserved = [
        ("for_each", for_each.is_some()),
        ("cwd", cwd.is_some()),
        ("worktree", worktree.is_some()),
        ("hosts", !hosts.is_empty()),
        ("only_hosts", only_hosts.is_some()),
        ("review", review.is_some()),
        ("may_ask", *may_ask),
        ("model", model.is_some()),
        ("agent", agent.is_some()),
        ("success_check.min_citations", min_citations.is_some()),
        ("success_check.unchanged", !unchanged.is_empty()),
        ("success_check.verify", verify.is_some()),
    ];
    let reserved = reserved.into_iter().filter(|(_, is_set)| *is_set);
    let mut faults = Vec::from_iter(reserved.map(|(key, _)| format!("cannot set `{key}`")));
    let of_work = match work {
        Work::Agent { prompt, runtime: Runtime::Cli(None) } => {
            prompt.literal().is_some_and(|text| text.trim().is_empty()).then_some("has a blank prompt")
        }
        Work::Agent { prompt: _, runtime: Runtime::Cli(Some(_)) | Runtime::Replay { .. } } => {
            Some("cannot set `runtime`")
        }
        Work::Shell(_) => Some("cannot set `run`"),
        Work::Gate { .. } => Some("cannot be a gate"),
        Work::Merge { .. } => Some("cannot set `merge`"),
    };
    let of_mode = match permission_mode {
        PermissionMode::Bypass => Some("cannot use `bypassPermissions`"),
        PermissionMode::Plan | PermissionMode::Guarded => None,
    };
    let others = [
        id.contains('/').then_some("comes from a fragment of several nodes"),
        id.starts_with("hobble-").then_some("has an id that starts with `hobble-`"),
        allowed_tools.is_empty().then_some("needs `allowed_tools`"),
    ];
    faults.extend([of_work, of_mode].into_iter().chain(others).flatten().map(str::to_owned));
    let tools = allowed_tools.iter().filter(|entry| !is_plannable(entry));
    faults.extend(tools.map(|entry| format!("cannot have the tool `{entry}`")));
    faults.extend((*retries > MAX_REPEATS).then(|| format!("has a `retry.max` over {MAX_REPEATS}")));
    faults.extend(feedback.iter().flat_map(|feedback| loop_faults(graph, own, feedback)));
    faults
}

/// One entry can hold several tools, so a command's pattern may have no bracket of its own.
fn is_plannable(entry: &str) -> bool {
    let pattern = entry.strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')'));
    TOOLS.contains(&entry) || pattern.is_some_and(|pattern| !pattern.contains(['(', ')']))
}

fn loop_faults(graph: &Graph, end: NodeId, Feedback { rerun, max, body }: &Feedback) -> Vec<String> {
    let mut faults =
        Vec::from_iter((*max > MAX_REPEATS).then(|| format!("has a `feedback.max` over {MAX_REPEATS}")));
    let mut tokens = body.iter().filter(|id| **id != end).flat_map(|id| graph.node(*id).tokens());
    if !tokens.any(|token| matches!(token, Token::Feedback { node, .. } if *node == end)) {
        let (end, start) = (&graph.node(end).id, &graph.node(*rerun).id);
        faults
            .push(format!("has a loop that nothing learns from; put {{{{ feedback.{end} }}}} in `{start}`"));
    }
    let up_to = |last| reach([last], |id| &graph.node(id).depends_on);
    let before = up_to(*rerun);
    for parent in graph.node(end).depends_on.iter().filter(|id| !body.contains(id) && !before.contains(id)) {
        if let Some(shared) = up_to(*parent).intersection(&before).max() {
            let (parent, shared) = (&graph.node(*parent).id, &graph.node(*shared).id);
            faults.push(format!("judges `{parent}`, which its loop never runs again; rerun `{shared}`"));
        }
    }
    faults
}
