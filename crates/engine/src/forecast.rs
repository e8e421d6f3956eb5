//! What can be told of a graph's commands before anything is spent: that the guard will stop one, or that an input
//! which holds a command will go in as one word.
//!
//! These are warnings, since the user may say yes and a command may be meant to fail. Each command is judged against
//! the project as it stands. A verdict that turns on a value which only the run will know is passed over.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_broker::{Checker, Conditions, Machine};
use hobble_graph::{
    CommandKey, CommandTemplate, Commands, Diagnostics, Graph, PermissionMode, Template, Worktree,
};
use hobble_guard::Verdict;
use hobble_policy::{Explain, Hinted, Outcome};

use crate::Prepared;
use crate::graph_file::tool_limit;

/// Stands for each value that is not known yet.
const UNKNOWN: &str = "hobble-unknown-value";
const SHOWN_CHARS: usize = 100;

struct Forecast<'a> {
    /// With the graph's terms. `None` if the settings do not load, and then no command is judged.
    machine: Option<&'a Machine>,
    directory: &'a Path,
    graph: &'a Graph,
    inputs: &'a BTreeMap<String, String>,
    /// Whether `inputs` are those of a run, and not only the defaults.
    is_bound: bool,
    /// By the folder that each was made for, with `None` where that failed.
    checkers: BTreeMap<PathBuf, Option<Checker<'a>>>,
}

/// The warnings for a graph that would be run in `directory`, with only its defaults for inputs.
pub fn forecast(
    machine: Option<&Machine>,
    directory: &Path,
    graph: &Graph,
    commands: &Commands,
) -> Diagnostics {
    let defaults =
        graph.inputs.iter().filter_map(|(name, input)| Some((name.clone(), input.default.clone()?)));
    warnings(machine, directory, graph, commands, &defaults.collect(), false)
}

impl Prepared {
    /// The warnings for this run, with its inputs and options.
    pub fn forecast(&self, machine: &Machine) -> Diagnostics {
        warnings(Some(machine), &self.directory, &self.file.graph, &self.file.commands, &self.inputs, true)
    }
}

fn warnings(
    machine: Option<&Machine>,
    directory: &Path,
    graph: &Graph,
    commands: &Commands,
    inputs: &BTreeMap<String, String>,
    is_bound: bool,
) -> Diagnostics {
    let mut machine = machine.cloned();
    if let Some(machine) = &mut machine {
        machine.graph_terms = graph.terms.clone().unwrap_or_default();
    }
    let (machine, checkers) = (machine.as_ref(), BTreeMap::new());
    let mut forecast = Forecast { machine, directory, graph, inputs, is_bound, checkers };
    commands.warnings(|key, command| {
        let conditions = forecast.conditions(key);
        let mut doubts = forecast.quoted_commands(command, &conditions.cwd);
        doubts.extend(forecast.stopped(key, command, conditions));
        doubts
    })
}

impl<'a> Forecast<'a> {
    /// The inputs that stand as a program's name, and that hold more or are likely to.
    fn quoted_commands(&self, command: &CommandTemplate, cwd: &Path) -> Vec<Hinted> {
        let holds_words = |value: &String| value.contains(char::is_whitespace) && !cwd.join(value).is_file();
        let doubtful = command.inputs_as_programs().filter(|(name, is_alone)| {
            *is_alone && !self.is_bound || self.inputs.get(*name).is_some_and(holds_words)
        });
        let doubt = |(name, _)| {
            let message =
                format!("input `{name}` goes in as one word, so all of it is taken for a program's name");
            Hinted::new(message, format!("if it holds a command, write `{{{{ inputs.{name} | raw }}}}`"))
        };
        doubtful.map(doubt).collect()
    }

    /// Why the guard will ask about a command or refuse it, if it will.
    fn stopped(
        &mut self,
        key: &CommandKey,
        command: &CommandTemplate,
        conditions: Conditions,
    ) -> Option<Hinted> {
        let (text, graph) = (command.preview(self.inputs, UNKNOWN)?, self.graph);
        let checker = match self.checker(&conditions.cwd) {
            Ok(checker) => checker?,
            Err(error) => return Some(error.within("commands in this folder cannot be judged ahead")),
        };
        let (owner, is_first) = match key {
            CommandKey::Run(id) => {
                let node = graph.node(*id);
                (format!("`{}`", node.id), node.worktree.is_none() && node.depends_on.is_empty())
            }
            CommandKey::Verify(id) => (format!("the verify command of `{}`", graph.node(*id).id), false),
            CommandKey::Setup(name) => (format!("the setup of `{name}`"), false),
        };
        let mut verdict = checker.check_under(&text, &conditions);
        if !is_first && verdict.is_remote_change() && verdict.outcome() >= Outcome::Confirm {
            verdict = mildest_on_any_branch(checker, &text, verdict, conditions);
        }
        let (part, why) = (part_at_fault(&text, &verdict), verdict.explanation());
        if part.contains(UNKNOWN) || why.target.contains(UNKNOWN) {
            return None;
        }
        let flags = String::from_iter(verdict.offer().iter().map(|grant| format!(" --allow '{grant}'")));
        let (does, hint) = match verdict.outcome() {
            Outcome::Allow | Outcome::Snapshot => return None,
            Outcome::Deny => ("refuse", "change the command, since no answer lets it run".to_owned()),
            Outcome::Confirm if flags.is_empty() => {
                ("ask about", "with nobody to answer, it is refused".to_owned())
            }
            Outcome::Confirm => {
                ("ask about", format!("with nobody to answer, it is refused unless the run has{flags}"))
            }
        };
        // Masked before it is cut, or the cut could leave half a secret.
        let mask = |text: &str| checker.masker().mask(text).to_string();
        let part = mask(part);
        let message = format!("the guard will {does} `{part:.SHOWN_CHARS$}` in {owner}. {}", why.would());
        Some(Hinted::new(mask(&message), mask(&hint)))
    }

    /// The checker for the workspace that holds `cwd`. It fails only the first time that it is asked for a folder.
    fn checker(&mut self, cwd: &Path) -> Result<Option<&Checker<'a>>, Hinted> {
        let Some(machine) = self.machine else { return Ok(None) };
        // A folder of the project may not exist until an earlier node has made it.
        let exists = |folder: &&Path| folder.is_dir();
        let folder = cwd.ancestors().find(exists).filter(|_| cwd.starts_with(self.directory)).unwrap_or(cwd);
        if !self.checkers.contains_key(folder) {
            let slot = self.checkers.entry(folder.to_owned()).or_default();
            *slot = Some(Checker::new(machine, folder).map_err(|error| error.hinted())?);
        }
        Ok(self.checkers.get(folder).and_then(Option::as_ref))
    }

    fn conditions(&self, key: &CommandKey) -> Conditions {
        let graph = self.graph;
        let (worktree, cwd) = match key {
            CommandKey::Run(id) => (graph.worktree_of(graph.node(*id)), graph.node(*id).cwd.as_ref()),
            CommandKey::Verify(id) => {
                let node = graph.node(*id);
                let own = node.check.verify.as_ref().and_then(|verify| verify.cwd.as_ref());
                (graph.worktree_of(node), own.or(node.cwd.as_ref()))
            }
            CommandKey::Setup(name) => (graph.worktrees.get(name), None),
        };
        let cwd = match worktree {
            Some(worktree) if cwd.is_none() => self.root_of(worktree),
            _ => self.folder(cwd),
        };
        let read_only = worktree.is_some_and(|worktree| worktree.export);
        let mut conditions = Conditions { cwd, read_only, ..Conditions::default() };
        if let CommandKey::Run(id) = key {
            conditions.read_only |= graph.node(*id).permission_mode == PermissionMode::Plan;
            conditions.tools = tool_limit(graph.node(*id)).unwrap_or_default();
        }
        conditions
    }

    fn folder(&self, template: Option<&Template>) -> PathBuf {
        let path = self
            .directory
            .join(template.map(|typed| typed.preview(self.inputs, UNKNOWN)).unwrap_or_default());
        path.canonicalize().unwrap_or(path)
    }

    /// Inside its sandboxes, a worktree stands at its repository's own path.
    fn root_of(&self, worktree: &Worktree) -> PathBuf {
        let folder = self.folder(self.graph.repo_of(worktree));
        folder.ancestors().find(|at| at.join(".git").exists()).map_or(folder.clone(), Path::to_owned)
    }
}

/// A worktree or an earlier node may have checked out another branch, and a push is judged by that. Only a branch
/// that the command names, or else any other than the default, can give a milder verdict, so each word is tried.
fn mildest_on_any_branch(
    checker: &Checker,
    text: &str,
    verdict: Verdict,
    mut conditions: Conditions,
) -> Verdict {
    const MAX_WORDS: usize = 12;
    let mut mildest = verdict;
    let weight = |verdict: &Verdict| (verdict.outcome(), verdict.offer().is_empty());
    for word in part_at_fault(text, &mildest).split_whitespace().take(MAX_WORDS) {
        conditions.branch = Some(word.trim_matches(['\'', '"']).to_owned());
        mildest = std::cmp::min_by_key(mildest, checker.check_under(text, &conditions), weight);
    }
    mildest
}

fn part_at_fault<'t>(text: &'t str, verdict: &Verdict) -> &'t str {
    verdict
        .span()
        .and_then(|span| text.get(span))
        .unwrap_or(text)
        .trim_end_matches([' ', '\n', '&', '|', ';'])
}
