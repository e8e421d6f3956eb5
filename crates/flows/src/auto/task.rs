//! `hobble do`: one agent, the check, and retries that see the check's output.

use hobble_broker::User;
use hobble_checkouts::TaskName;
use hobble_engine::GraphFile;
use hobble_journal::RunId;
use serde_json::json;

use super::compose::MAX_NAME_BYTES;
use super::repositories::PROJECT;
use super::{FlowError, Goal, cut, with};

const MAX_RETRIES: usize = 2;

impl Goal<'_> {
    pub fn hand_over(&mut self, name: Option<TaskName>, user: &dyn User) -> Result<RunId, FlowError> {
        let check = self.verify_keys().map(|verify| json!({"exit_zero": true, "verify": verify}));
        let node = json!({
            "id": PROJECT, "worktree": PROJECT, "prompt": "{{ inputs.goal }}", "model": self.brief.model,
            "timeout": "1h", "retry": {"max": MAX_RETRIES},
        });
        let graph = json!({
            "name": cut(self.masked_goal.trim().lines().next().unwrap_or_default(), MAX_NAME_BYTES),
            "goal": "{{ inputs.goal }}", "inputs": ["goal"], "must_change": true,
            "nodes": [with(node, json!({"success_check": check}))],
        });
        let file = GraphFile::from_memory("do", hobble_graph::as_yaml(&graph))?;
        self.task.name = name;
        self.run(
            file,
            [("goal".to_owned(), self.masked_goal.to_string())].into(),
            self.brief.choices.clone(),
            user,
        )
    }
}
