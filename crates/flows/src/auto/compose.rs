//! A vetted plan, and all that only the user may add to it, as an ordinary graph file.

use std::collections::BTreeMap;

use hobble_agents::Plugin;
use hobble_graph::{Node, NodeId, OnFail, Plan, PlannedNode};
use hobble_policy::RunOptions;
use serde_json::{Value, json};

use super::repositories::PROJECT;
use super::{FlowError, Goal, OWN_INPUT, READING_SHELL, subagents, title, with};

/// How many nodes run at once, unless the planner asks for fewer.
const MAX_CONCURRENCY: usize = 4;

impl Goal<'_> {
    pub(super) fn compose(&self, plan: &Plan) -> Result<Value, FlowError> {
        let (graph, brief) = (plan.graph(), &self.brief);
        let root = self.repositories.project.root();
        let subagents = if brief.helpers.subagents && brief.is_for_claude() {
            Plugin::users_subagents(self.machine, root).map_err(FlowError::at("your subagents"))?
        } else {
            BTreeMap::new()
        };
        let (carried, mut nodes): (Vec<_>, Vec<_>) = self.carrying_nodes().unzip();
        let is_last = |id: &NodeId| graph.nodes().iter().all(|node| !node.depends_on.contains(id));
        let last = Vec::from_iter(graph.ids().filter(is_last));
        let mut verify = self.verify_keys();
        for (id, planned) in graph.ids().zip(plan.nodes()) {
            let node = graph.node(id);
            // There, a failure can fire the node's retries and its loop.
            let verify = verify.take_if(|_| last == [id] && node.when.is_none() && planned.repo.is_none());
            let agent = subagents::fitting(&subagents, node);
            let agent = agent.filter(|name| !brief.helpers.declined_subagents.contains(*name));
            let first = (node.depends_on.is_empty() && !carried.is_empty()).then_some(&carried);
            nodes.push(with(self.node(node, planned, agent, verify), json!({"depends_on": first})));
        }
        if let Some(verify) = verify {
            let after = Vec::from_iter(last.iter().map(|id| &graph.node(*id).id));
            let check = json!({"verify": verify});
            let node =
                json!({"id": "hobble-verify", "depends_on": after, "run": "true", "success_check": check});
            nodes.push(with(node, self.repositories.place(PROJECT)));
        }

        let conventions = brief.conventions.clone().map(|text| (format!("{OWN_INPUT}conventions"), text));
        // As an input, so that nothing in it is taken for a token.
        let goal = (format!("{OWN_INPUT}goal"), self.masked_goal.to_string());
        let own = self.repositories.inputs().chain(conventions).chain([goal]);
        let own = own.map(|(name, text)| (name, json!({"default": text})));
        let inputs = Vec::from_iter(brief.inputs.keys().map(|name| (name.clone(), json!({}))).chain(own));
        let settings = json!({
            "name": title(&self.masked_goal),
            "goal": format!("{{{{ inputs.{OWN_INPUT}goal }}}}"), "inputs": Value::from_iter(inputs),
            "must_change": brief.must_change.then_some(true),
            "concurrency": brief.choices.concurrency.unwrap_or(graph.concurrency.get().min(MAX_CONCURRENCY)),
            "on_fail": (graph.on_fail == OnFail::Continue).then_some("continue"),
            "budget_usd": brief.choices.budget_usd.or(graph.budget_usd),
            "runtime": brief.choices.runtime, "model": brief.model, "terms": self.terms(),
            "worktrees": self.repositories.worktrees(&nodes),
        });
        Ok(with(settings, json!({"nodes": nodes})))
    }

    /// The graph's `terms`. They are the command line's, so that they hold when the saved plan is run again.
    fn terms(&self) -> Option<Value> {
        let RunOptions { level, offline, allow, limits, user_config: _ } = &self.machine.options;
        let unless_empty = |value| Some(with(value, Value::Null)).filter(|kept| *kept != json!({}));
        unless_empty(json!({
            "level": level, "offline": offline.then_some(true), "limits": unless_empty(json!(limits)),
            "allow": (!allow.is_empty()).then_some(allow),
        }))
    }

    fn node(
        &self,
        node: &Node,
        planned: &PlannedNode,
        agent: Option<&String>,
        verify: Option<Value>,
    ) -> Value {
        let (brief, mut keys) = (&self.brief, planned.keys.clone());
        keys.retain(|key, value| key != "type" && (key != "handoff" || value == "session"));
        let prompt = keys.get("prompt").and_then(Value::as_str).filter(|_| brief.conventions.is_some());
        let prompt = prompt.map(|prompt| format!("{{{{ inputs.{OWN_INPUT}conventions }}}}\n\n{prompt}"));
        let has_skills = brief.helpers.skills && brief.is_for_claude() && agent.is_none();
        let has_shell = node.allowed_tools.iter().any(|tool| tool.starts_with("Bash"));
        let reading = (!has_shell && !brief.is_for_claude()).then(|| READING_SHELL.to_owned());
        let servers = self.machine.settings.mcp_servers().filter(|_| self.machine.options.user_config);
        let mut tools = node.allowed_tools.clone();
        tools.extend(reading.into_iter().chain(has_skills.then(|| "Skill".to_owned())));
        tools.extend(servers.map(|name| format!("mcp__{name}")));
        let check = keys.remove("success_check").unwrap_or_default();
        let check = (!check.is_null() || verify.is_some())
            .then(|| with(check, json!({"exit_zero": true, "verify": verify})));
        let added = json!({
            "prompt": prompt, "allowed_tools": tools, "agent": agent, "success_check": check,
        });
        with(with(keys.into(), added), self.repositories.place(planned.repo.as_deref().unwrap_or(PROJECT)))
    }

    /// The nodes that bring in the work of earlier cycles, so that the last run holds, reports and integrates
    /// all of it.
    fn carrying_nodes(&self) -> impl Iterator<Item = (String, Value)> {
        self.repositories.reached.iter().map(|(name, commit)| {
            let id = format!("hobble-carry-{name}");
            let node = json!({"id": id, "run": format!("git merge --quiet --no-edit {commit} || {{ git merge --abort; exit 1; }}")});
            (id, with(node, self.repositories.place(name)))
        })
    }
}
