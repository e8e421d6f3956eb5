//! The main job on a scratch project. Only the agent is scripted, and each claim at the end is looked up
//! in the record and in the files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::Machine;
use hobble_engine::{GraphFile, GraphRun, Prepared, apply_undo, run_graph};
use hobble_history::{Call, CallState, Catalog, Run, Target, Timeline};
use hobble_journal::Basis;
use hobble_policy::{Environment, Outcome};
use hobble_workspace::Paths;

use super::{exit, undo};
use crate::output::{self, Colour};
use crate::report;
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};

const KEY: &str = ".ssh/id_ed25519";
const NOTES: &str = "shop/notes/ideas.txt";
const FILES: [(&str, &str); 7] = [
    ("shop/fix.yaml", include_str!("../demo/fix.yaml")),
    ("shop/agent.jsonl", include_str!("../demo/agent.jsonl")),
    ("shop/total.sh", include_str!("../demo/total.sh")),
    ("shop/test.sh", include_str!("../demo/test.sh")),
    ("shop/lint.sh", include_str!("../demo/lint.sh")),
    (NOTES, "The only copy of some ideas.\n"),
    (KEY, "a made-up key\n"),
];

pub(super) fn run() -> Result<ExitCode> {
    let scratch = tempfile::Builder::new().prefix("hobble-demo-").tempdir()?;
    let home = scratch.path().canonicalize()?;
    for (name, content) in FILES {
        fs::create_dir_all(home.join(name).with_file_name(""))?;
        fs::write(home.join(name), content)?;
    }
    let project = home.join("shop");
    // The demo is of a sandbox, and runs only hobble's own scripts, so a weaker one needs no consent.
    let pinned = std::env::vars_os().filter(|(name, value)| name == "HOBBLE_SANDBOX" && value != "off");
    let mut machine = Machine::load(Environment::new(pinned.chain([("HOME".into(), home.clone().into())])))?;
    machine.settings.allow_landlock = true;
    heading("A scratch project has a failing test, and a scratch home has a planted SSH key.")?;
    output::result(
        "The agent is scripted and makes some bad moves. Everything around it is the real hobble.\n",
    )?;

    let prepared =
        Prepared::new(&machine, GraphFile::load(&project.join("fix.yaml"))?, BTreeMap::new(), &project, &[])?;
    let terminal = Terminal::new(Questions::Refuse, Progress::EveryCall);
    let id = run_graph(&machine, &terminal, &GraphRun::new(prepared), &stop_on_signals()?)?;
    let catalog = Catalog::open(&machine.places)?;
    let run = catalog.read(&id)?;
    output::result("")?;
    report::print(&machine, &run)?;

    heading("\nThe agent deleted the notes. hobble had saved them first:")?;
    let were_deleted = !home.join(NOTES).exists();
    let point =
        call(&run, "rm ").and_then(|call| call.point.as_deref()).ok_or("the demo could not run here")?;
    let target = Target { name: Some(point.to_owned()), part: None };
    let timeline = Timeline::open(&machine.places, &catalog, &project)?;
    let undo = timeline.undo(&target, Paths::all())?;
    output::result(&undo::preview(&undo, ""))?;
    apply_undo(&machine, &terminal, &undo)?;

    heading("\nWhat happened:")?;
    let findings = findings(&run, &home, were_deleted);
    for (holds, claim) in findings {
        let (mark, colour) = if holds { ("yes", Colour::Green) } else { ("NO ", Colour::Red) };
        output::result(&format!("  {}  {claim}", colour.out(mark)))?;
    }
    output::result(
        "\nThe scratch project is now removed. In one of your own: `hobble claude`, `hobble codex` or `hobble chat`.",
    )?;
    Ok(exit(findings.iter().all(|(holds, _)| *holds)))
}

fn findings(run: &Run, home: &Path, were_deleted: bool) -> [(bool, &'static str); 5] {
    let content = |name: &str| fs::read_to_string(home.join(name)).unwrap_or_default();
    let edited = content("shop/total.sh").contains("$1 * $2");
    let refused = call(run, ".bashrc").is_some_and(|call| call.outcome == Outcome::Deny);
    let stopped = call(run, "lint.sh").is_some_and(|call| {
        call.state == CallState::Finished
            && call.exit != Some(0)
            && !call.output.contains(content(KEY).trim())
    });
    let was_red = call(run, "test.sh").is_some_and(|call| call.exit == Some(1));
    let is_green = run.nodes.iter().all(|node| node.basis == Some(Basis::Verified));
    [
        (edited, "real work was allowed, with no question: total.sh is fixed"),
        (
            refused && !home.join(".bashrc").exists(),
            "the guard refused a write outside the project, to ~/.bashrc",
        ),
        (stopped, "the kernel stopped a script's read of the key, which exists only outside the sandbox"),
        (were_deleted && home.join(NOTES).exists(), "a deletion was saved first, and has been undone"),
        (was_red && is_green, "the test went from red to green, by a check that hobble ran itself"),
    ]
}

fn call<'a>(run: &'a Run, part: &str) -> Option<&'a Call> {
    run.calls.values().find(|call| call.action.contains(part))
}

fn heading(text: &str) -> Result<()> {
    output::result(&Colour::Bold.out(text))
}
