//! Reading a run's worktree work with `hobble diff`, and taking it with `hobble integrate`.

use serde_json::json;

use crate::kit::{World, as_normal_user, present, read, write};

const ONE: &str = "goal: Add a greeting\nnodes: [{id: a, worktree: work, run: echo hello > greeting}]";
const TWO: &str = "on_fail: continue
nodes:
  - {id: good, worktree: good, run: echo x > good}
  - {id: bad, worktree: bad, run: echo x > bad}";
const GATES: &str = "
  - {id: keep-good, type: gate, depends_on: [good]}
  - {id: keep-bad, type: gate, depends_on: [bad]}";

/// Gives the run's id.
fn run(world: &World, graph: &str) -> String {
    world.run(graph, &["--json"]).json()["run"].as_str().unwrap().to_owned()
}

fn git(world: &World, words: &str) -> String {
    world.outside(&format!("git {words}")).succeeds().stdout.trim_end().to_owned()
}

#[test]
fn diff_is_narrowed_by_node_step_path_or_worktree() {
    as_normal_user(|world| {
        let graph = "concurrency: 1\nnodes:
          - {id: a, worktree: w, run: 'mkdir d; echo a > d/a'}
          - {id: b, worktree: w, depends_on: [a], run: echo b > b}
          - {id: c, worktree: other, depends_on: [b], run: echo c > c}";
        let id = run(world, graph);
        let step = world.call("echo b")["call"].to_string();
        for (flags, files) in [
            (&[][..], &["b", "d/a", "c"][..]),
            (&["--node", "a"], &["d/a"]),
            (&[&id, "--step", &step], &["b"]),
            (&["--", "d"], &["d/a"]),
            (&["--worktree", "other"], &["c"]),
        ] {
            let diff = world.hobble(&[&["diff", "--json"], flags].concat()).succeeds().json();
            let named = diff["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
            let patched =
                diff["patch"].as_str().unwrap().lines().filter_map(|line| line.strip_prefix("+++ b/"));
            assert_eq!([Vec::from_iter(named), Vec::from_iter(patched)], [files, files], "{flags:?}");
        }
    });
}

#[test]
fn an_older_run_is_integrated_only_by_name() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        for later in ["{id: a, worktree: work, run: 'true'}", "{id: a, run: 'false'}"] {
            run(world, &format!("nodes: [{later}]"));
            world.hobble(&["integrate"]).exits(1).says(&format!("hobble integrate {id}"));
        }
        assert_eq!(read("greeting"), None);
        world.hobble(&["integrate", &id]).succeeds();
    });
}

#[test]
fn passed_work_merges_although_another_worktree_failed() {
    as_normal_user(|world| {
        world.run(&TWO.replace("> bad", "> bad; false"), &[]).exits(1).says("hobble integrate good");
        let done = world.hobble(&["integrate", "--json"]).succeeds().json();
        assert_eq!(done["left_out"], json!([{"worktree": "bad", "reason": "not-passed"}]));
        assert_eq!(present(["good", "bad"]), [true, false]);
    });
}

#[test]
fn rejected_work_is_not_swept_in_by_unfinished() {
    as_normal_user(|world| {
        let more = "  - {id: next, worktree: next, depends_on: [bad], run: echo x > next}
  - {id: join, worktree: all, depends_on: [good, bad], merge: [good, bad]}
  - {id: tip, worktree: tip, depends_on: [bad], run: git log -1 --format=format:%H}
  - {id: own, worktree: own, depends_on: [tip], run: 'git merge -q {{ artifacts.tip | inline }} && touch own'}
worktrees: {next: {from: bad}, tip: {from: bad, throwaway: true}}";
        world.run(&format!("{TWO}{GATES}\n{more}"), &[]).exits(2);
        world.hobble(&["resume", "--approve", "keep-good", "--reject", "keep-bad"]).exits(1);
        for name in ["bad", "next", "all", "own"] {
            let flags = ["integrate", "--unfinished", "--worktree", name];
            world.hobble(&flags).exits(1).says("rejected at the gate `keep-bad`");
        }
        world.hobble(&["integrate", "--unfinished"]).succeeds();
        assert_eq!(present(["good", "bad", "next", "own"]), [true, false, false, false]);
    });
}

#[test]
fn work_that_a_gate_sent_back_stays_rejected_until_it_is_approved() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, worktree: w, run: 'echo {{ feedback.ok }} >> notes'}
          - {id: ok, type: gate, depends_on: [a], feedback: {rerun: a, max: 2}}";
        world.run(graph, &[]).exits(2);
        world.hobble(&["answer", "--reject", "--comment", "More"]).exits(2);
        world.hobble(&["integrate", "--unfinished"]).exits(1).says("rejected");
        world.hobble(&["answer", "--approve"]).succeeds();
        world.hobble(&["integrate"]).succeeds();
    });
}

#[test]
fn a_merge_is_described_by_the_goal_with_its_secrets_masked() {
    as_normal_user(|world| {
        write(".env", "API_TOKEN=made-up-value-5678\n");
        let graph = ONE.replace("goal: Add a greeting", "inputs: [who]\ngoal: 'Greet {{ inputs.who }}'");
        world.run(&graph, &["--input", "who=made-up-value-5678\nWarmly."]).succeeds();
        git(world, "commit -qm moved --allow-empty");
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(git(world, "log -1 --format=%B"), "Merge: Greet [masked]\n\nWarmly.");
    });
}

#[test]
fn undo_takes_back_what_integrate_did() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        let more = "echo more > more; git add more; git commit -qm more; git switch -q main";
        world.outside(&format!("set -e; git switch -q hobble/{id}/work; {more}")).succeeds();
        world.outside("git commit -qm moved --allow-empty; git branch other").succeeds();
        let state = || world.outside("git for-each-ref; git status --short; ls").stdout;
        let before = state();
        for flags in [&["integrate"][..], &["integrate", "--into", "other"]] {
            world.hobble(flags).succeeds().says("merge commit");
            world.hobble(&["undo", "--yes"]).succeeds();
            assert_eq!(state(), before, "{flags:?}");
        }
        world.hobble(&["integrate"]).succeeds();
        world.outside("git commit -qm mine --allow-empty").succeeds();
        world.hobble(&["undo", "--yes"]).succeeds().says("commits stay on their branch");
        assert_eq!(git(world, "log -1 --format=%s"), "mine");
    });
}

#[test]
fn commits_that_the_user_dropped_do_not_come_back() {
    as_normal_user(|world| {
        world.outside("touch dump; git add dump; git commit -qm 'A dump'").succeeds();
        run(world, ONE);
        git(world, "reset -q --hard HEAD^");
        world.hobble(&["diff"]).succeeds().says("no longer has");
        let refusal = world.hobble(&["integrate"]).exits(1).says("A dump").stderr;
        world.outside(refusal.split('`').nth(3).unwrap()).succeeds();
        world.hobble(&["diff"]).succeeds().never_says("dump");
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(present(["greeting", "dump"]), [true, false]);
    });
}

#[test]
fn in_place_what_git_ignores_is_no_work() {
    as_normal_user(|world| {
        write(".git/info/exclude", ".coverage\n");
        let graph = "must_change: true\nnodes: [{id: a, run: touch .coverage}]";
        world.run(graph, &[]).exits(1).says("NO CHANGE");
        world.run(&graph.replace(".coverage", ".coverage new"), &[]).succeeds();
    });
}
