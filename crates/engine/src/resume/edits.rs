//! Which graph a run goes on with, and which of its nodes differ from those that ran.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use hobble_broker::Machine;
use hobble_graph::{Graph, NodeId, load_with};
use hobble_history::{Run, may_have_changed};
use hobble_journal::GraphSource;
use hobble_policy::Masker;

use super::WhichGraph;
use crate::{EngineError, GraphFile, Prepared};

/// The graph to go on with, and what the user should know of the choice.
pub(super) fn choose(
    machine: &Machine,
    run: &Run,
    source: &GraphSource,
    which: WhichGraph,
) -> Result<(GraphFile, Vec<String>), EngineError> {
    let is_there = source.is_on_disk && source.file.is_file();
    let wants_file = match which {
        WhichGraph::File(path) => return Ok((GraphFile::load(&path)?, Vec::new())),
        WhichGraph::Rewritten(text) => {
            let file = GraphFile::from_text(&source.file, text, &fragments(source))?;
            return Ok((GraphFile { is_on_disk: source.is_on_disk, ..file }, Vec::new()));
        }
        WhichGraph::Edited => is_there,
        WhichGraph::Stored => is_there && source.is_masked,
    };
    if wants_file && !has_changed_its_graph(machine, run, &source.file)? {
        return Ok((GraphFile::load(&source.file)?, Vec::new()));
    }
    if source.is_masked {
        return Err(EngineError::MaskedGraph(source.file.clone()));
    }
    let mut stored = GraphFile::from_text(&source.file, source.text.to_string(), &fragments(source))?;
    stored.is_on_disk = source.is_on_disk;
    let is_same = |file: GraphFile| file.text == stored.text && file.fragments == stored.fragments;
    let note = (is_there && !GraphFile::load(&source.file).is_ok_and(is_same)).then(|| {
        let by = if wants_file { "may have been changed by the run's own commands" } else { "has changed" };
        let file = source.file.display();
        format!("{file} {by}, so the stored graph is used; `hobble resume --graph {file}` uses the file")
    });
    Ok((stored, Vec::from_iter(note)))
}

/// An agent whose place the user has taken goes on with their CLI, which has that conversation.
pub(super) fn follow_the_user(graph: &mut Graph, run: &Run, source: &GraphSource) -> Result<(), EngineError> {
    let default = source.choices.runtime.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    for (node, runtime) in run.tasks.iter().flat_map(|task| &task.runtimes) {
        graph.change_runtime(node, runtime.parse()?, &default);
    }
    Ok(())
}

/// The runtimes that the run began with were chosen or trusted then.
pub(super) fn chosen_runtimes(source: &GraphSource) -> Vec<String> {
    let stored = GraphFile::from_text(&source.file, source.text.to_string(), &fragments(source));
    let earlier = stored.iter().flat_map(GraphFile::defined_runtimes).map(str::to_owned);
    earlier.chain(source.choices.runtime.clone()).collect()
}

/// Whether the run could have written its graph, its fragments, or what a link among them leads to. An agent that
/// could edit those could take out its own gates and checks.
fn has_changed_its_graph(machine: &Machine, run: &Run, file: &Path) -> Result<bool, EngineError> {
    let fragments = file.with_file_name("fragments");
    let mut written = vec![file.to_owned(), fragments.clone()];
    written.extend(fs::read_dir(fragments).into_iter().flatten().flatten().map(|entry| entry.path()));
    let mut paths = Vec::new();
    for path in written {
        if let (Ok(folder), Some(name)) = (path.with_file_name("").canonicalize(), path.file_name()) {
            paths.push(folder.join(name));
        }
        paths.extend(path.canonicalize());
        paths.push(path);
    }
    Ok(may_have_changed(&machine.places, run, &paths)?)
}

/// Masks what is known to be secret before the run has opened.
pub(super) fn masker(machine: &Machine, prepared: &Prepared) -> Result<Masker, EngineError> {
    let mut secrets = machine.secret_values();
    for workspace in prepared.distinct_workspaces() {
        secrets.extend(workspace.secrets()?.values.into_values().flatten());
    }
    Ok(Masker::new(secrets))
}

fn fragments(source: &GraphSource) -> BTreeMap<String, String> {
    source.fragments.iter().map(|(name, text)| (name.clone(), text.to_string())).collect()
}

/// A note for each edited worktree that has been set up already, since it is not made again.
pub(super) fn unused_edits(run: &Run, source: &GraphSource, file: &GraphFile) -> Vec<String> {
    let mut set_up = run.worktrees.values().filter(|worktree| worktree.is_set_up).peekable();
    if set_up.peek().is_none() || source.is_masked || file.text == *source.text {
        return Vec::new();
    }
    let Ok(old) = load_with("", &source.text, &fragments(source)) else { return Vec::new() };
    // By its debug form, so that no field can be forgotten.
    let written = |graph: &Graph, name: &str| format!("{:?}", graph.worktrees.get(name));
    let edited =
        set_up.map(|one| &one.name).filter(|name| written(&old.graph, name) != written(&file.graph, name));
    let note = |name| format!("worktree `{name}` has been made already, so your edit to it takes a new run");
    edited.map(note).collect()
}

/// The nodes that are new, are written differently, have an edited script, or use an input whose value is new.
pub(super) fn edited_nodes(
    machine: &Machine,
    source: &GraphSource,
    prepared: &Prepared,
) -> Result<BTreeSet<NodeId>, EngineError> {
    let (file, graph) = (&prepared.file, &prepared.file.graph);
    let (mut text, mut parts) = (file.text.clone(), file.fragments.clone());
    if source.is_masked {
        // The record has only the masked text, so like is compared with like.
        let masker = masker(machine, prepared)?;
        parts.values_mut().chain([&mut text]).for_each(|text| *text = masker.mask(text).to_string());
    }
    // The graph as it was and as it is, if they are written differently.
    let mut versions = None;
    if text != *source.text || parts != fragments(source) {
        match (load_with("", &source.text, &fragments(source)), load_with("", &text, &parts)) {
            (Ok(old), Ok(new)) => versions = Some((old.graph, new.graph)),
            _ => return Ok(graph.ids().collect()),
        }
    }

    let is_new_value = |name: &str| {
        let default = || versions.as_ref().map_or(graph, |(old, _)| old).inputs.get(name)?.default.as_deref();
        let before = source.inputs.get(name).map(|value| &**value).or_else(default);
        !source.masked_inputs.contains(name) && before != prepared.inputs.get(name).map(String::as_str)
    };
    let scripts = file.script_hashes();
    let is_edited = |id: &NodeId| {
        let node = graph.node(*id);
        let task = |graph: &Graph| graph.find(&node.id).map(|id| graph.task(id));
        versions.iter().any(|(old, new)| task(old) != task(new))
            || source.scripts.get(&node.id).is_some_and(|hash| Some(hash) != scripts.get(&node.id))
            || node.used_inputs().into_iter().any(is_new_value)
    };
    Ok(graph.ids().filter(is_edited).collect())
}
