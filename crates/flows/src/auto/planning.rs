//! Asking an agent for a plan, and saving it. Only a plan that has been vetted is saved as a graph, and only
//! a saved graph is run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hobble_engine::GraphFile;
use hobble_graph::{Graph, Offer, Plan, PlannedNode, Reusable, as_yaml};
use hobble_journal::RunId;
use hobble_policy::{Places, create_private_dir};
use serde_json::{Value, json};

use super::{AutoEvent, FlowError, Goal, PLANNER, cut};

const RULES: &str = include_str!("planner.md");
const SAVED_PLAN: &str = "graph.yaml";
const MAX_QUESTIONS: usize = 5;
const MAX_REASON_BYTES: usize = 3000;
const MAX_SAID_BYTES: usize = 300;
const MAX_FRAGMENTS: usize = 100;
const MAX_FRAGMENT_BYTES: u64 = 64 << 10;

pub struct SavedPlan {
    /// The graph in YAML. The same graph lies beside it in JSON.
    pub file: PathBuf,
    pub graph: Graph,
    /// The planner's prompts, by node.
    pub tasks: BTreeMap<String, String>,
    /// Git checkouts that its prompts name, and that its nodes cannot change.
    pub out_of_reach: BTreeSet<PathBuf>,
}

/// Whether the plan that a planner's run wrote was accepted.
pub(crate) fn has_saved_plan(places: &Places, planner: &RunId) -> bool {
    places.planned_graphs().join(planner.as_str()).join(SAVED_PLAN).exists()
}

impl Goal<'_> {
    /// Has an agent put its questions about the goal. `ask` gives the user's answer, which may be blank.
    pub fn interview(&mut self, ask: impl Fn(&str) -> String) -> Result<(), FlowError> {
        let prompt = format!(
            "You interview the user before their goal is planned. Look at the project, then list up to \
             {MAX_QUESTIONS} short questions whose answers would change the plan, and that the files do not \
             answer. None is fine.\n\n# The goal\n{}",
            self.brief.goal
        );
        let list = json!({"type": "array", "items": {"type": "string"}, "maxItems": MAX_QUESTIONS});
        let output = json!({"type": "object", "required": ["questions"], "properties": {"questions": list}});
        let (_, reply) = self.consult("interview", prompt, Some(output))?;
        let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
        let questions = reply.get("questions").and_then(Value::as_array).into_iter().flatten();
        let answered =
            questions.filter_map(Value::as_str).map(|question| (question.to_owned(), ask(question)));
        self.interview = answered.filter(|(_, answer)| !answer.is_empty()).collect();
        Ok(())
    }

    /// Has an agent write a plan, which is vetted and saved. A refused plan earns one more try.
    pub fn plan<E: From<FlowError>>(
        &mut self,
        tell: impl Fn(AutoEvent) -> Result<(), E>,
    ) -> Result<SavedPlan, E> {
        let offer = Offer {
            inputs: self.brief.inputs.keys().cloned().collect(),
            repos: self.repositories.others.keys().cloned().collect(),
            fragments: self.fragments().unwrap_or_default(),
        };
        let mut prompt = self.planners_prompt(&offer);
        let mut is_second_try = false;
        loop {
            let (run, reply) = self.consult(PLANNER, prompt.clone(), None)?;
            let Some(written) = Plan::find_in(&reply) else {
                let said = cut(&reply, MAX_SAID_BYTES).to_owned();
                return Err(FlowError::NoPlan { run: run.id, said }.into());
            };
            let reasons = match Plan::vet(written.clone(), &offer) {
                Ok(plan) => {
                    let saved = self.save(&run.id, &plan)?;
                    tell(AutoEvent::Planned(&saved))?;
                    return Ok(saved);
                }
                Err(reasons) => cut(&reasons.join("\n"), MAX_REASON_BYTES).to_owned(),
            };
            let written = Value::from(written);
            if is_second_try {
                let file = self.keep(&run.id, "rejected.json", &format!("{written:#}\n"))?;
                return Err(FlowError::Refused { reasons, file }.into());
            }
            is_second_try = true;
            tell(AutoEvent::Refused(&reasons))?;
            prompt += &format!(
                "\n# Your first plan was refused\n{written}\n\nThe reasons:\n{reasons}\n\nWrite it again, without them.\n"
            );
        }
    }

    fn planners_prompt(&self, offer: &Offer) -> String {
        let mut prompt = RULES.to_owned();
        let mut section = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                prompt += &format!("\n# {title}\n{}\n", lines.join("\n"));
            }
        };
        section("The goal", vec![self.brief.goal.clone()]);
        section("The user's answers", self.interview.iter().map(|(q, a)| format!("- {q}\n  {a}")).collect());
        let conventions = Vec::from_iter(self.brief.conventions.clone());
        section("The user's conventions, which every node is given too", conventions);
        let remaining = Vec::from_iter(self.remaining.clone());
        section("Earlier work is in the files. An assessor found that this remains", remaining);
        let folder = self.subfolder().map(|at| at.display().to_string());
        section("The user is in this folder of the project", Vec::from_iter(folder));
        let inputs = offer.inputs.iter().map(|name| format!("- {{{{ inputs.{name} }}}}"));
        section("Inputs, whose values you do not see", inputs.collect());
        section(
            "Further repositories, which you cannot see. A node with \"repo\": NAME works there, and only there",
            offer.repos.iter().map(|name| format!("- {name}")).collect(),
        );
        let fragment =
            |it: Reusable| format!("- {}, binding {:?}: {}", it.name, it.substitutions, it.description);
        section(
            "Ready nodes that only read. In place of prompt and tools, write \"reuse\": NAME, \"bind\": {KEY: TEXT}",
            offer.reusable().map(fragment).collect(),
        );
        section(
            "This command checks the finished work, and its scripts must not be edited. If the plan ends in one \
             node, a failure of the command is that node's, so give it a retry or a loop",
            self.brief.verify.iter().map(|verify| verify.command.clone()).collect(),
        );
        prompt
    }

    /// The project's fragments, by name. No link is followed, since the repository could aim one at any of
    /// the user's files.
    fn fragments(&self) -> Option<BTreeMap<String, String>> {
        let folder = self.repositories.project.root().join("graphs/fragments");
        if !self.brief.helpers.fragments || folder.canonicalize().ok()? != folder {
            return None;
        }
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_suffix(".yaml")?.to_owned();
            entry.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FRAGMENT_BYTES)?;
            Some((name, fs::read_to_string(entry.path()).ok()?))
        };
        let entries = fs::read_dir(&folder).ok()?;
        Some(entries.flatten().filter_map(read).take(MAX_FRAGMENTS).collect())
    }

    fn save(&self, planner: &RunId, plan: &Plan) -> Result<SavedPlan, FlowError> {
        let graph = self.compose(plan)?;
        self.keep(planner, "graph.json", &format!("{graph:#}\n"))?;
        let file = self.keep(planner, SAVED_PLAN, &as_yaml(&graph))?;
        let text = |node: &PlannedNode, key| Some(node.keys.get(key)?.as_str()?.to_owned());
        let tasks = BTreeMap::from_iter(
            plan.nodes().iter().filter_map(|node| text(node, "id").zip(text(node, "prompt"))),
        );
        let out_of_reach =
            tasks.values().flat_map(|task| self.repositories.out_of_reach(self.machine, task)).collect();
        Ok(SavedPlan { graph: GraphFile::load(&file)?.graph, file, tasks, out_of_reach })
    }

    fn keep(&self, planner: &RunId, name: &str, text: &str) -> Result<PathBuf, FlowError> {
        let folder = self.machine.places.planned_graphs().join(planner.as_str());
        let write = |file: &Path| {
            create_private_dir(&folder)?;
            File::options().write(true).create_new(true).mode(0o600).open(file)?.write_all(text.as_bytes())
        };
        let file = folder.join(name);
        write(&file).map_err(FlowError::at(&file)).map(|()| file)
    }
}
