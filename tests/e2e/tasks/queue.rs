//! The machine's one limit on tasks, and a second runtime at a usage limit.

use std::process::{Child, Stdio};

use hobble_scripted_model::Response;
use serde_json::{Value, json};

use super::{open_tasks, states};
use crate::kit::codex::{Vendor, command};
use crate::kit::{CLAUDE, HOBBLE, Model, World, as_normal_user, bash, present, reply, write};

const HOLD: &str = "mkfifo go; cat go; rm go";
const IN_2100: i64 = 4_102_444_800;

/// Starts a task whose agent runs `work`, in a process of its own.
fn start(world: &World, name: &str, work: &str) -> Child {
    let call = json!({"tool": "Bash", "input": {"command": work}});
    write(format!("/home/{name}.jsonl"), format!("{call}\n{{\"reply\": \"done\"}}"));
    let (file, script) = (format!("/home/{name}.yaml"), format!("runtime: replay, script: {name}.jsonl"));
    write(&file, format!("nodes: [{{id: a, worktree: {name}, prompt: go, {script}}}]"));
    let mut run = world.command(HOBBLE, &["run", &file, "--questions", "ask"]);
    run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn until(run: &mut Child, holds: impl Fn() -> bool) {
    while !holds() {
        assert!(run.try_wait().unwrap().is_none(), "it has ended");
    }
}

fn task(world: &World, name: &str) -> Value {
    open_tasks(world).into_iter().find(|task| task["task"] == name).unwrap_or_default()
}

fn fifo(name: &str) -> String {
    format!("~/.local/share/hobble/worktrees/*/{name}/go")
}

/// Starts a task that keeps its slot until it is let go.
fn holding(world: &World, name: &str) -> Child {
    let mut run = start(world, name, &format!("touch {name}; {HOLD}"));
    until(&mut run, || {
        !world.outside(&format!("[ -p {} ] && echo yes || sleep 0.05", fifo(name))).stdout.is_empty()
    });
    run
}

fn let_go(world: &World, name: &str, mut run: Child) {
    world.outside(&format!("echo | tee {}", fifo(name))).succeeds();
    assert!(run.wait().unwrap().success());
}

fn until_queued(world: &World, name: &str, run: &mut Child) {
    until(run, || task(world, name)["detail"].as_str().is_some_and(|why| why.contains("max_tasks")));
    assert_eq!(task(world, name)["state"], "queued");
}

fn queued(world: &World, name: &str) -> Child {
    let mut run = start(world, name, &format!("touch {name}"));
    until_queued(world, name, &mut run);
    run
}

#[test]
fn a_queued_task_starts_from_the_branch_that_it_was_handed_over_on() {
    as_normal_user(|world| {
        world.configure("max_tasks = 1");
        let first = holding(world, "first");
        let mut second = queued(world, "second");
        world
            .outside("git switch -qc other && touch later && git add later && git commit -qm later")
            .succeeds();
        let_go(world, "first", first);
        assert!(second.wait().unwrap().success());
        world.outside("git switch -q -").succeeds();
        world.hobble(&["integrate", task(world, "second")["run"].as_str().unwrap()]).succeeds();
        assert_eq!(present(["second", "later"]), [true, false]);
    });
}

#[test]
fn a_queued_task_can_be_cancelled_or_killed_and_a_kill_frees_a_slot() {
    as_normal_user(|world| {
        world.configure("max_tasks = 1");
        let first = holding(world, "first");
        let [mut cancelled, killed] = ["cancelled", "killed"].map(|name| queued(world, name));
        world.hobble(&["cancel", "cancelled"]).succeeds();
        assert_eq!(cancelled.wait().unwrap().code(), Some(1));
        for mut run in [killed, first] {
            run.kill().and_then(|()| run.wait()).unwrap();
        }
        assert_eq!(states(world), ["cancelled failed", "first failed", "killed failed"]);
        world.hobble(&["resume", "killed"]).succeeds();
        assert_eq!(task(world, "killed")["state"], "ready");
    });
}

#[test]
fn a_task_gives_up_its_slot_for_a_question_and_takes_one_again() {
    as_normal_user(|world| {
        world.configure("max_tasks = 1");
        let mut asking = start(world, "asking", "touch .envrc");
        until(&mut asking, || task(world, "asking")["state"] == "needs-you");
        let other = holding(world, "other");
        world.hobble(&["answer", "asking", "--yes"]).succeeds();
        until_queued(world, "asking", &mut asking);
        let_go(world, "other", other);
        assert!(asking.wait().unwrap().success());
    });
}

#[test]
fn the_agents_of_one_graph_take_turns() {
    as_normal_user(|world| {
        world.configure("max_tasks = 1");
        write("/home/agent.jsonl", r#"{"reply": "done"}"#);
        let node = |id, worktree| {
            format!("{{id: {id}, worktree: {worktree}, prompt: go, runtime: replay, script: agent.jsonl}}")
        };
        let graph = format!("nodes: [{}, {}, {}]", node("a", "one"), node("b", "one"), node("c", "two"));
        world.run(&graph, &[]).succeeds();
        let events =
            world.outside("grep -hoE 'node_(started|finished)' ~/.local/state/hobble/runs/*/journal.jsonl");
        assert_eq!(events.stdout, "node_started\nnode_finished\n".repeat(3));
    });
}

#[test]
fn a_list_learns_of_a_usage_limit_once_and_moves_to_no_runtime_that_is_not_named() {
    as_normal_user(|world| {
        let codex = Vendor::scripted(world, vec![reply("done")]);
        let claude = Model::scripted(world, vec![Response::UsageLimit(IN_2100)]);
        world.configure(&format!("max_tasks = 1\n[runtimes.claude]\ncommand = '{CLAUDE}'"));
        write("../list.md", "Early\nLate\n");
        world.hobble(&["do", "--each", "../list.md"]).exits(2).says("usage limit of claude");
        claude.assert_saw(&["Early"], &["Late"]);
        assert!(codex.requests().is_empty());
    });
}

#[test]
fn at_a_usage_limit_a_task_moves_to_its_fallback_and_stays_there() {
    as_normal_user(|world| {
        let codex = Vendor::calling(world, &[command("cp begun ended")]);
        let claude = Model::scripted(world, vec![bash("touch begun"), Response::UsageLimit(IN_2100)]);
        let mut told = world.notifications("$HOBBLE_EVENT");
        let handed_over = world.hobble(&["do", "Move", "--model", "claude-of-mine", "--fallback", "codex"]);
        handed_over.succeeds().says("moves to codex, since claude has reached its usage limit");
        assert_eq!(task(world, "move")["files"], 2);
        assert_eq!(told(), "passed");
        codex.assert_saw(&["Another agent began this work"], &["claude-of-mine"]);

        let asked = claude.requests().len();
        world.hobble(&["revise", "move", "Once more"]);
        let last = codex.last().body;
        assert!(last.contains("Once more") && last.contains("cp begun ended"));
        assert_eq!(claude.requests().len(), asked);
    });
}

#[test]
fn with_both_runtimes_limited_a_task_waits_for_the_one_that_resets_first() {
    as_normal_user(|world| {
        let limit = json!({"error": {"type": "usage_limit_reached", "resets_at": IN_2100}});
        let _codex = Vendor::scripted(world, vec![Response::Json(429, limit)]);
        let soon = jiff::Timestamp::now().as_second() + 3600;
        let claude = Model::scripted(world, vec![Response::UsageLimit(soon)]);
        claude.configure(world, &format!("command = '{CLAUDE}'\nfallback = 'codex'"));
        let mut run = world
            .command(HOBBLE, &["do", "Wait"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        until(&mut run, || task(world, "wait")["detail"].as_str().is_some_and(|why| why.contains("codex")));
        let until: jiff::Timestamp = task(world, "wait")["waits_until"].as_str().unwrap().parse().unwrap();
        assert!((until.as_second() - soon).abs() < 120, "{until}");
        world.hobble(&["cancel", "wait"]).succeeds();
        run.wait().unwrap();
    });
}
