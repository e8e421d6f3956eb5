//! A valid graph as JSON in the file's own keys, with its aliases and fragments written out.

use serde_json::{Map, Value as Json};

use super::check::{CHECK_KEYS, VERIFY_KEYS};
use super::fields::Fields;
use super::flow::{FEEDBACK_KEYS, RETRY_KEYS, WHEN_KEYS};
use super::node::NODE_KEYS;
use super::terms::TERMS_KEYS;
use super::worktrees::WORKTREE_KEYS;
use super::yaml::Value;
use super::{GRAPH_KEYS, Reader};

impl Reader<'_> {
    pub(super) fn expanded(&mut self, graph: &Fields, nodes: &[Fields]) -> Json {
        let nodes = nodes.iter().map(|fields| {
            let mut node = self.object(fields, NODE_KEYS);
            if !fields.has("run") && !fields.has("merge") {
                node.entry("type").or_insert("claude-run".into());
                node.entry("handoff").or_insert("artifact".into());
            }
            Json::from(node)
        });
        let nodes = nodes.collect();
        let keys: Vec<&str> = GRAPH_KEYS.iter().copied().filter(|key| *key != "nodes").collect();
        let mut graph = self.object(graph, &keys);
        graph.entry("on_fail").or_insert("halt".into());
        graph.insert("nodes".into(), nodes);
        graph.into()
    }

    fn object(&mut self, fields: &Fields, keys: &[&str]) -> Map<String, Json> {
        keys.iter().filter_map(|&key| Some((key.to_owned(), self.value(fields, key)?))).collect()
    }

    fn nested(&mut self, value: &Value, keys: &[&str]) -> Option<Json> {
        let fields = self.entries(value, "this")?;
        Some(self.object(&fields, keys).into())
    }

    fn value(&mut self, fields: &Fields, key: &str) -> Option<Json> {
        let value = fields.get(key)?;
        match key {
            "success_check" => self.nested(value, CHECK_KEYS),
            "verify" => self.nested(value, VERIFY_KEYS),
            "terms" => self.nested(value, TERMS_KEYS),
            "when" => self.nested(value, WHEN_KEYS),
            "retry" => self.nested(value, RETRY_KEYS),
            "feedback" => self.nested(value, FEEDBACK_KEYS),
            "worktrees" => {
                let worktrees = self.entries(value, "this")?;
                let each =
                    worktrees.iter().map(|(name, one)| Some((name.text, self.nested(one, WORKTREE_KEYS)?)));
                each.collect()
            }
            "exit_zero" | "no_refusals" | "not" | "export" | "throwaway" | "proposed" | "offline"
            | "must_change" => self.boolean(fields, key).map(Json::from),
            "concurrency" | "max" | "expect_exit" | "result_min_bytes" | "min_citations" => {
                self.integer(fields, key, i64::MIN..=i64::MAX).map(Json::from)
            }
            "budget_usd" => serde_json::from_str(&self.number(fields, key)?.to_string()).ok(),
            _ if value.items().is_some() => {
                Some(self.list(fields, key)?.into_iter().map(|item| self.json(item, false)).collect())
            }
            _ => Some(self.json(value, key == "output")),
        }
    }
}
