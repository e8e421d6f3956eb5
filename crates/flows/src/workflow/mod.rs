//! The graphs of `hobble plan` and `hobble build`. They are ordinary graphs, rendered from the Jinja templates
//! beside this file, which use `<% %>` and `<%= %>` since a graph has its own use for braces. What an agent or
//! a plan says goes in only as an input.

mod batches;
mod goal;
mod team;
mod written_plan;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use hobble_broker::Machine;
use hobble_engine::{GraphFile, GraphRun, Prepared};
use hobble_policy::{HostRule, printable};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::FlowError;
pub use batches::Batches;
pub use goal::goal_of_plan;
pub use team::{Team, require_writer};
pub use written_plan::{WrittenPlan, pinned_commit, plan_node};

pub struct Workflow {
    pub team: Team,
    /// The branch or commit to start from.
    pub base: String,
    /// How often rejected work is mended, in each loop.
    pub repairs: u32,
}

/// How a build runs its commands.
pub struct Checks {
    /// The user's commands, which run beside the reviewer's.
    pub commands: Vec<String>,
    /// Folders that no command may change.
    pub unchanged: Vec<String>,
    /// How long each command may take.
    pub timeout: Duration,
}

impl Workflow {
    /// The graph of `hobble plan`. Only its investigations reach the hosts in `web`.
    pub fn plan(&self, web: &[HostRule]) -> Result<String, FlowError> {
        let web = Vec::from_iter(web.iter().map(HostRule::to_string));
        let Team { first, second, .. } = &self.team;
        let values = json!({"first": first.as_json(), "second": second.as_json(), "repairs": self.repairs, "web": web});
        render(include_str!("plan.yaml"), &values)
    }

    /// The graph of `hobble build`.
    pub fn build(&self, goal: &str, batches: &Batches, checks: &Checks) -> Result<String, FlowError> {
        let values = json!({
            "first": self.team.first.as_json(), "second": self.team.second.as_json(), "repairs": self.repairs,
            "goal": printable(goal), "batches": batches.headings(), "last": batches.headings().len(),
            "commands": checks.commands, "unchanged": checks.unchanged, "timeout": format!("{:?}", checks.timeout),
        });
        render(include_str!("build.yaml"), &values)
    }

    /// A run of the user's commands on the untouched tree. `None` if there are no commands.
    pub fn baseline(
        &self,
        machine: &Machine,
        directory: &Path,
        checks: &Checks,
    ) -> Result<Option<GraphRun>, FlowError> {
        if checks.commands.is_empty() {
            return Ok(None);
        }
        let file = GraphFile::from_memory("baseline", baseline_graph(checks)?)?;
        let inputs = BTreeMap::from([("base".to_owned(), self.base.clone())]);
        Ok(Some(GraphRun {
            is_step: true,
            ..GraphRun::new(Prepared::new(machine, file, inputs, directory, &[])?)
        }))
    }

    /// Prepares one of the two graphs, with the request or the plan as the input of that `name`.
    pub fn prepare(
        &self,
        machine: &Machine,
        directory: &Path,
        graph: String,
        (name, text): (&str, String),
    ) -> Result<Prepared, FlowError> {
        let file = GraphFile::from_memory("the built-in graph", graph)?;
        let inputs = BTreeMap::from([(name.to_owned(), text), ("base".to_owned(), self.base.clone())]);
        let runtimes = [self.team.first.runtime.to_string(), self.team.second.runtime.to_string()];
        Ok(Prepared::new(machine, file, inputs, directory, &runtimes)?)
    }
}

fn baseline_graph(checks: &Checks) -> Result<String, FlowError> {
    let values =
        json!({"commands": checks.commands, "unchanged": [], "timeout": format!("{:?}", checks.timeout)});
    render(include_str!("baseline.yaml"), &values)
}

fn render(template: &str, values: &Value) -> Result<String, FlowError> {
    let mut jinja = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    syntax.block_delimiters("<%", "%>").variable_delimiters("<%=", "%>").comment_delimiters("<%#", "%>");
    jinja.set_syntax(syntax.build()?);
    jinja.set_keep_trailing_newline(true);
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.add_filter("json", |value: minijinja::Value| json!(value).to_string());
    jinja.add_template("check.yaml", include_str!("check.yaml"))?;
    Ok(jinja.render_str(template, values)?)
}

#[cfg(test)]
mod tests {
    use super::team::Member;
    use super::*;

    #[test]
    fn the_graphs_load_with_no_warning_whatever_a_heading_holds() {
        let member = |name: &str| Member { runtime: name.parse().unwrap(), model: Some("some-model".into()) };
        let team = Team { first: member("claude"), second: member("null"), notes: Vec::new() };
        let workflow = Workflow { team, base: "HEAD".into(), repairs: 1 };
        let timeout = Duration::from_hours(2);
        let checks = Checks { commands: vec!["make \"a\"".into()], unchanged: vec![".venv".into()], timeout };
        let build = |plan| workflow.build(plan, &Batches::of(plan).unwrap(), &checks);
        let three = "## Batch 1: \"{{ inputs.x }} <%= last %> é\n## Batch 2: }\n## Batch 3";
        let plan = workflow.plan(&["example.com".parse().unwrap()]);
        for graph in [plan, baseline_graph(&checks), build("no batch"), build(three)] {
            let loaded =
                hobble_graph::load("graph", &graph.unwrap()).unwrap_or_else(|errors| panic!("{errors}"));
            assert!(loaded.warnings.is_empty(), "{}", loaded.warnings);
        }
    }
}
