//! The cases of `worktree_cases/*.toml`. Each is one run with worktrees in a fresh project, under its claim.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;

use crate::checkouts::{changed, in_kept_checkout, job, printed, shown, with_packages, with_submodule};
use crate::kit::{HOBBLE, World, as_normal_user};

/// Its parts are in the order in which they happen.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    has_packages: bool,
    has_submodule: bool,
    /// The user's script before the run.
    given: String,
    /// What runs: this graph, or else one node that does `work` and is verified by `check`.
    graph: Option<String>,
    work: String,
    check: String,
    run_exit: i32,
    /// The user's script after the run, whose id is in `$RUN`.
    then: String,
    /// A command to run next. If there is one, `says` and `never_says` are of it and not of the run.
    hobble: Option<String>,
    exit: i32,
    says: Vec<String>,
    never_says: Vec<String>,
    /// What `work` printed, the files that it changed, and files of its kept checkout with their content.
    reply: Option<String>,
    changed: Option<Vec<String>>,
    kept: BTreeMap<String, String>,
    /// A last script of the user's, and all that it prints.
    after: String,
    prints: String,
}

fn check(world: &World, case: &Case) {
    world.outside("cd /home; chmod -R u+w user; rm -r user; cp -a fresh user").succeeds();
    if case.has_packages {
        with_packages(world);
    }
    if case.has_submodule {
        with_submodule(world);
    }
    let script = |script: &str| world.outside(&format!("set -e; {script}")).succeeds().stdout;
    script(&case.given);
    let run = case
        .graph
        .as_ref()
        .map_or_else(|| job(world, &case.work, &case.check), |graph| world.run(graph, &[]));
    let (run, id) = (run.exits(case.run_exit), shown(world)["run"].as_str().unwrap().to_owned());
    world.set("RUN", &id);
    script(&case.then);
    let next = case.hobble.as_ref().map(|words| world.outside(&format!("{HOBBLE} {words}")).exits(case.exit));
    let last = case.says.iter().fold(next.unwrap_or(run), |last, part| last.says(&part.replace("$RUN", &id)));
    case.never_says.iter().fold(last, |last, part| last.never_says(part));
    case.reply.iter().for_each(|reply| assert_eq!(printed(world), *reply));
    case.changed.iter().for_each(|files| assert_eq!(changed(world), json!(files)));
    case.kept.iter().for_each(|(file, text)| assert_eq!(in_kept_checkout(world, file).as_ref(), Some(text)));
    assert_eq!(script(&case.after), case.prints);
}

fn check_all(cases: &str) {
    as_normal_user(|world| {
        world.outside("cp -a /home/user /home/fresh").succeeds();
        world.set("HOBBLE", HOBBLE);
        let mut cases: BTreeMap<String, Case> = toml::from_str(cases).unwrap();
        cases.retain(|_, case| catch_unwind(AssertUnwindSafe(|| check(world, case))).is_err());
        assert!(cases.is_empty(), "these do not hold: {:#?}", cases.keys());
    });
}

#[test]
fn a_checkout_stands_in_the_projects_place() {
    check_all(include_str!("worktree_cases/start.toml"));
}

#[test]
fn what_is_checked_is_what_is_merged() {
    check_all(include_str!("worktree_cases/checks.toml"));
}

#[test]
fn work_in_submodules_comes_back() {
    check_all(include_str!("worktree_cases/submodules.toml"));
}

#[test]
fn diff_shows_the_work() {
    check_all(include_str!("worktree_cases/diff.toml"));
}

#[test]
fn integrate_takes_only_the_work_that_it_should() {
    check_all(include_str!("worktree_cases/integrate.toml"));
}
