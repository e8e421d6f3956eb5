//! `status`, and a task's name in the place of a run's id.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{open_tasks, states};
use crate::kit::{HOBBLE, Model, World, as_normal_user, reply, write};

const FOUR_TASKS: &str = "
on_fail: continue
worktrees: {good: {from: first}}
nodes:
  - {id: first, worktree: first, run: seq 3 > first}
  - {id: good, worktree: good, depends_on: [first], run: echo 1 > add.sh, success_check: {verify: {command: 'true'}}}
  - {id: bad, worktree: bad, run: touch bad, success_check: {verify: {command: 'echo 2 is not 3; false'}}}
  - {id: idle, worktree: idle, run: 'true'}
  - {id: gated, worktree: gated, run: touch gated}
  - {id: gate, type: gate, prompt: Ship it today, depends_on: [gated]}
";

fn task(world: &World, name: &str) -> Value {
    open_tasks(world).into_iter().find(|task| task["task"] == name).unwrap()
}

/// Starts the task `slow`, which does `work` and then never ends.
pub(super) fn held(world: &World, work: &str) -> Child {
    let nodes = format!(
        "[{{id: a, worktree: slow, run: '{work}'}}, {{id: b, worktree: slow, depends_on: [a], run: sleep 1000}}]"
    );
    write("/home/graph.yaml", format!("nodes: {nodes}"));
    let mut run = world.command(HOBBLE, &["run", "/home/graph.yaml"]);
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("b started")));
    run
}

#[test]
fn status_gives_each_tasks_facts_with_what_needs_the_user_first() {
    as_normal_user(|world| {
        world.run(FOUR_TASKS, &[]).exits(2).says("hobble integrate good");
        let facts =
            |task: &Value| json!([task["task"], task["files"], task["added"], task["check"], task["next"]]);
        let expected = json!([
            ["gated", 1, 0, "none", "hobble answer gated"],
            ["good", 2, 4, "passed", "hobble integrate good"],
            ["bad", 1, 0, "failed", "hobble show bad"],
            ["idle", 0, 0, "none", "hobble discard idle"],
        ]);
        assert_eq!(Value::from_iter(open_tasks(world).iter().map(facts)), expected);
        world.hobble(&[]).succeeds().says("Ship it today").says("the check failed: 2 is not 3");
        world.hobble(&["answer", "gated"]).succeeds().says("Ship it today");
    });
}

#[test]
fn a_tasks_diff_has_all_its_work_and_no_others() {
    as_normal_user(|world| {
        world.run(FOUR_TASKS, &[]).exits(2);
        world.hobble(&["diff", "good"]).succeeds().says("b/first").says("b/add.sh").never_says("b/bad");
        // A restore point's name means what it always has.
        world.hobble(&["save", "bad"]).succeeds();
        world.hobble(&["diff", "bad"]).succeeds().says("Changed since restore point").never_says("b/bad");
    });
}

#[test]
fn a_task_has_a_diff_while_it_works_and_once_it_is_killed() {
    as_normal_user(|world| {
        write(".git/info/exclude", "*.log");
        let mut run = held(world, "echo half > done; touch noise.log");
        world.hobble(&["diff", "slow"]).succeeds().says("+half").never_says("noise.log");
        run.kill().and_then(|()| run.wait()).unwrap();
        world.hobble(&["diff", "slow"]).succeeds().says("+half");
        world.hobble(&["status"]).says("hobble was killed").says("hobble resume slow");
    });
}

#[test]
fn a_commit_on_a_tasks_branch_outdates_its_check() {
    as_normal_user(|world| {
        world.run(FOUR_TASKS, &[]).exits(2);
        let branch = format!("hobble/{}/good", task(world, "good")["run"].as_str().unwrap());
        world.outside(&format!("git switch -q {branch} && git commit -q --allow-empty -m mine")).succeeds();
        assert_eq!(task(world, "good")["check"], "changed-since");
    });
}

#[test]
fn a_task_that_changed_nothing_shows_the_agents_reply() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![reply("It is right already.")]);
        world.hobble(&["do", "Fix the sum"]).exits(1);
        for command in [&["status"][..], &["diff", "fix-sum"], &["show", "fix-sum"]] {
            world.hobble(command).succeeds().says("It is right already.");
        }
    });
}

#[test]
fn a_broken_repository_hides_no_task() {
    as_normal_user(|world| {
        world.run("nodes: [{id: a, worktree: a, run: touch a}]", &[]).succeeds();
        world.outside("echo broken > .git/HEAD").succeeds();
        assert_eq!(states(world), ["a ready"]);
        world.hobble(&["status"]).succeeds().says("cannot read the repository");
    });
}

#[test]
fn status_names_a_waiting_run_that_is_no_task() {
    as_normal_user(|world| {
        world.hobble(&[]).succeeds().says("hobble do");
        world.run("nodes: [{id: gate, type: gate, prompt: Ship it today}]", &[]).exits(2);
        world.hobble(&["status"]).succeeds().says("Ship it today").says("hobble answer 2");
        assert_eq!(open_tasks(world), [] as [Value; 0]);
    });
}
