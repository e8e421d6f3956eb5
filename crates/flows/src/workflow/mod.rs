//! The graphs of `hobble plan` and `hobble build`. They are ordinary graphs, written out from the files beside
//! this one, in which `%name%` marks a gap. What an agent or a plan says goes in only as an input.

mod batches;
mod checks;
mod goal;
mod team;

use hobble_history::{NodeRun, Run};
use hobble_journal::Task;
use hobble_policy::{HostRule, printable};
use serde_json::json;

pub use batches::Batches;
pub use checks::Checks;
pub use goal::goal_of_plan;
pub use team::Team;

/// The node of a build that merges the target branch.
pub const CATCH_UP: &str = "catch-up";

pub struct Workflow {
    pub team: Team,
    /// How often rejected work is mended, in each loop.
    pub repairs: u32,
}

impl Workflow {
    /// Only its investigations reach `web`.
    pub fn plan(&self, web: &[HostRule]) -> String {
        let slot = |own, other, agent| {
            fill(include_str!("plan-slot.yaml"), &[("own", own), ("other", other), ("agent", agent)])
        };
        let drafts = slot("a", "b", "first") + &slot("b", "a", "second");
        let web = json!(Vec::from_iter(web.iter().map(HostRule::to_string))).to_string();
        self.finish(&fill(include_str!("plan.yaml"), &[("drafts", &drafts), ("web", &web)]))
    }

    pub fn build(&self, goal: &str, batches: &Batches, checks: &Checks) -> String {
        let last = batches.headings().len();
        let each = |from, to, text: &dyn Fn(usize) -> String| String::from_iter((from..=to).map(text));
        let criteria =
            |from, to, kind| each(from, to, &|n| format!("{{{{ outputs.contract.batch-{n}.{kind} }}}}"));
        let check = checks.node(&checks.unchanged);
        let diff_since = |batch, patches| {
            let accepted = format!("{{{{ outputs.review-{batch}.commit }}}}");
            let since = if batch == 0 { "{{ artifacts.start | inline }}" } else { &accepted };
            fill(include_str!("build-diff.yaml"), &[("since", since), ("patches", patches)])
        };
        let batch = |n: usize| {
            const BUILDER: &str = "&builder { runtime: %first%, model: %first_model%, worktree: work, timeout: 1h, retry: *infrastructure }";
            // The last review is of all the work.
            let first_reviewed = if n == last { 1 } else { n };
            let after = if n == 1 { "start".to_owned() } else { format!("review-{}", n - 1) };
            let gaps: [(&str, &str); _] = [
                ("n", &n.to_string()),
                ("after", &after),
                ("builder", if n == 1 { BUILDER } else { "*builder" }),
                ("commands", &criteria(1, n, "commands")),
                ("assertions", &criteria(first_reviewed, n, "assertions")),
                ("diff", &diff_since(first_reviewed - 1, "")),
            ];
            fill(include_str!("build-batch.yaml"), &gaps)
        };
        let gaps: [(&str, &str); _] = [
            ("batches", &each(1, last, &batch)),
            ("last", &last.to_string()),
            ("batch_names", &each(1, last, &|n| format!(", batch-{n}"))),
            ("more_criteria", &each(2, last, &|n| format!("\n        batch-{n}: *criteria"))),
            ("batch_list", &each(1, last, &|n| format!("\n      - batch-{n}: {{{{ inputs.batch-{n} }}}}"))),
            ("commands", &criteria(1, last, "commands")),
            ("assertions", &criteria(1, last, "assertions")),
            // With each commit's own patch, so that a merge which dropped one side shows.
            ("diff", &diff_since(last, " -p --no-ext-diff")),
            ("check", &check),
        ];
        let graph = self.finish(&fill(include_str!("build.yaml"), &gaps));
        // Last, so that nothing in a heading or the goal is taken for a gap.
        let input = |name: &str, text: &str| format!("\n  {name}: {{ default: {} }}", json!(text));
        let headings = (1..).zip(batches.headings()).map(|(n, text)| input(&format!("batch-{n}"), text));
        let from_the_plan = input("goal", &printable(goal)) + &String::from_iter(headings);
        fill(&graph, &[("checks", &checks.list()), ("from_the_plan", &from_the_plan)])
    }

    fn finish(&self, graph: &str) -> String {
        let Team { first, second, .. } = &self.team;
        let gaps: [(&str, &str); _] = [
            ("repairs", &self.repairs.to_string()),
            ("first", &json!(first.runtime.as_str()).to_string()),
            ("second", &json!(second.runtime.as_str()).to_string()),
            ("first_model", &json!(first.model).to_string()),
            ("second_model", &json!(second.model).to_string()),
        ];
        fill(graph, &gaps)
    }
}

fn fill(text: &str, gaps: &[(&str, &str)]) -> String {
    gaps.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("%{name}%"), value))
}

/// The node whose reply is the plan.
pub fn plan_node(run: &Run) -> Option<&NodeRun> {
    run.nodes.named("synthesise").filter(|_| is_graph_named(run, "plan"))
}

pub fn is_build(run: &Run) -> bool {
    is_graph_named(run, "build") && run.nodes.named(CATCH_UP).is_some()
}

/// The commit that it started from.
pub fn pinned_commit(run: &Run) -> Option<&str> {
    run.worktrees.get("pinned").map(|worktree| worktree.base.as_str())
}

/// Edited copies of the two graphs count too, while they keep these names.
fn is_graph_named(run: &Run, name: &str) -> bool {
    matches!(&run.task, Task::Graph(source) if &*source.name == name)
}

#[cfg(test)]
mod tests {
    use super::team::Member;
    use super::*;

    #[test]
    fn the_graphs_load_with_no_warning_whatever_a_heading_holds() {
        let member = |name: &str| Member { runtime: name.parse().unwrap(), model: Some("some-model".into()) };
        let team = Team { first: member("claude"), second: member("null"), notes: Vec::new() };
        let workflow = Workflow { team, repairs: 1 };
        let timeout = std::time::Duration::from_hours(2);
        let checks = Checks { commands: vec!["make \"a\"".into()], unchanged: vec![".venv".into()], timeout };
        let build = |plan| workflow.build(plan, &Batches::of(plan).unwrap(), &checks);
        let three = "## Batch 1: \"{{ inputs.x }} %check% é\n## Batch 2: }\n## Batch 3";
        let plan = workflow.plan(&["example.com".parse().unwrap()]);
        for graph in [plan, checks.baseline().unwrap(), build("no batch"), build(three)] {
            let loaded = hobble_graph::load("graph", &graph).unwrap_or_else(|errors| panic!("{errors}"));
            assert!(loaded.warnings.is_empty(), "{}", loaded.warnings);
        }
    }
}
