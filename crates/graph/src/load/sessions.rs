//! Which conversations can be continued.

use std::collections::HashMap;

use hobble_policy::RuntimeName;

use super::Reader;
use super::fields::Fields;
use crate::{Node, Runtime, Work};

impl Reader<'_> {
    pub(super) fn sessions(&mut self, nodes: &[Node], written: &[Fields]) {
        let mut continued_by = HashMap::new();
        for (node, fields) in nodes.iter().zip(written) {
            let Some(parent) = node.continues.and_then(|parent| nodes.get(parent.0)) else { continue };
            let (span, name) = (fields.key_span("handoff"), &parent.id);
            let hint = format!("remove `handoff`, and use `{{{{ artifacts.{name} }}}}`");
            let problem = match (continued_by.insert(name, &node.id), cli(parent)) {
                (Some(other), _) => format!("`{other}` already continues the conversation of `{name}`"),
                (_, None) => format!("`{name}` has no single conversation to continue"),
                (_, theirs) if theirs != cli(node) => format!("`{name}` has another runtime"),
                _ => continue,
            };
            self.report.error(span, problem, hint);
        }
    }
}

fn cli(node: &Node) -> Option<Option<&RuntimeName>> {
    match &node.work {
        Work::Agent { runtime: Runtime::Cli(cli), .. } if node.for_each.is_none() => Some(cli.as_ref()),
        _ => None,
    }
}
