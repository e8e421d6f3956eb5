//! Merging tasks one after another, each checked on the merged result.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{FIX, open_tasks, states};
use crate::kit::{HOBBLE, Model, Outcome, World, as_normal_user, bash, present, read, reply, write};

/// Leaves a task of a run of its own, and gives that run's id.
fn task(world: &World, name: &str, work: &str, check: Option<&str>) -> String {
    let check = check.map_or(json!({"exit_zero": true}), |command| json!({"verify": {"command": command}}));
    let graph = json!({"nodes": [{"id": "a", "worktree": name, "run": work, "success_check": check}]});
    world.run(&graph.to_string(), &["--json"]).succeeds().json()["run"].as_str().unwrap().to_owned()
}

/// Each task as `NAME OUTCOME CHECK`.
fn outcomes(done: &Outcome) -> Vec<String> {
    let line = |task: &serde_json::Value| {
        ["task", "outcome", "check"].map(|key| task[key].as_str().unwrap_or("-")).join(" ")
    };
    done.json()["tasks"].as_array().unwrap().iter().map(line).collect()
}

fn commit(world: &World, edit: &str) {
    world.outside(&format!("set -e; {edit}; git add -u; git commit -qm mine --allow-empty")).succeeds();
}

#[test]
fn a_task_that_conflicts_or_breaks_a_check_is_left_out_and_the_others_are_merged() {
    as_normal_user(|world| {
        task(world, "first", "echo 1 > add.sh", Some("! ls poison"));
        task(world, "clash", "echo 2 > add.sh", None);
        task(world, "breaker", "touch poison", Some("true"));
        task(world, "blocked", "touch mine", None);
        task(world, "plain", "touch plain", None);
        task(world, "final", "touch last", Some("touch trace"));
        write("mine", "mine");
        let done = world.hobble(&["integrate", "--ready", "--json"]).exits(1);
        let expected = [
            "first merged seen",
            "clash conflict -",
            "breaker check-failed -",
            "blocked left-out -",
            "plain merged unchecked",
            "final merged passed",
        ];
        assert_eq!(outcomes(&done), expected);
        done.says("conflicts in add.sh").says("the check of first").says("| poison");
        assert_eq!(present(["poison", "plain", "last", "trace"]), [false, true, true, false]);
        assert_eq!(states(world), ["blocked ready", "breaker ready", "clash ready"]);
        assert_eq!(open_tasks(world)[0]["next"], "hobble integrate clash --resolve");
    });
}

#[test]
fn a_runs_work_is_checked_wherever_its_check_has_not_seen_the_result() {
    as_normal_user(|world| {
        let id = task(world, "work", "touch new", Some("! grep wrong add.sh"));
        world.outside(&format!("git switch -q hobble/{id}/work")).succeeds();
        commit(world, "echo wrong > add.sh");
        world.outside("git switch -q main").succeeds();
        assert_eq!(
            outcomes(&world.hobble(&["integrate", "--dry-run", "--json"]).succeeds()),
            ["work merged due"]
        );
        world.hobble(&["integrate"]).exits(1).says("| wrong");
        assert_eq!(read("new"), None);
        world.hobble(&["integrate", "--no-check"]).succeeds().says("unchecked");
        assert_eq!(present(["new"]), [true]);
    });
}

#[test]
fn one_undo_opens_the_tasks_again_and_its_own_undo_closes_them() {
    as_normal_user(|world| {
        let id = task(world, "one", "touch one", None);
        task(world, "two", "touch two", Some("true"));
        world.hobble(&["integrate", "two", "one"]).succeeds();
        world.hobble(&["runs"]).says("integrate one, two").says("with merge check").never_says("check of");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(
            (states(world), present(["one", "two"])),
            (vec!["one ready".into(), "two ready".into()], [false; 2])
        );
        let undo = world.hobble(&["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
        world.hobble(&["undo", &undo, "--yes"]).succeeds();
        world
            .outside("git reset -q --soft $(git rev-list --max-parents=0 HEAD) && git commit -qm squashed")
            .succeeds();
        assert_eq!((states(world), present(["one", "two"])), (vec![], [true; 2]));
        for name in ["one", &id] {
            world.hobble(&["integrate", name]).exits(1).says("integrated already");
        }
        world.hobble(&["integrate", "--ready"]).succeeds().says("No task is ready");
    });
}

#[test]
fn the_check_has_the_packages_that_each_task_installed() {
    as_normal_user(|world| {
        commit(
            world,
            "echo node_modules/ > .gitignore; git add .gitignore; mkdir node_modules; touch node_modules/own",
        );
        for name in ["left", "right"] {
            let install =
                format!("touch {name} node_modules/{name}; echo {name} > node_modules/.package-lock.json");
            task(world, name, &install, Some(&format!("ls node_modules/own node_modules/{name}")));
        }
        let done = world.hobble(&["integrate", "--ready", "--json"]).succeeds();
        assert_eq!(outcomes(&done), ["left merged seen", "right merged passed"]);
        assert_eq!(present(["node_modules/left"]), [false]);
    });
}

#[test]
fn the_check_lacks_the_packages_that_a_task_removed() {
    as_normal_user(|world| {
        let given = "mkdir -p node_modules/old; touch node_modules/old/index";
        commit(world, &format!("echo node_modules/ > .gitignore; git add .gitignore; {given}"));
        let uninstall = "touch new; rm -r node_modules/old; echo none > node_modules/.package-lock.json";
        task(world, "work", uninstall, Some("[ ! -e uses ] || ls node_modules/*/index node_modules/old"));
        commit(world, "touch uses; git add uses; mkdir node_modules/later; touch node_modules/later/index");
        world.hobble(&["integrate"]).exits(1).says("node_modules/later/index").says("'node_modules/old'");
    });
}

/// Starts to merge a task whose check, once it sees the user's file `moved`, waits for the file `go` in its checkout.
/// Returns with that checkout once the check is waiting.
fn start_a_slow_check(world: &World) -> (Child, String) {
    let check = "[ ! -e moved ] || [ -e later ] || { touch waiting; until [ -e go ]; do sleep 0.05; done; }";
    task(world, "work", "touch new", Some(check));
    commit(world, "touch moved; git add moved");
    let mut hobble =
        world.command(HOBBLE, &["integrate"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    loop {
        let found =
            world.outside("dirname ~/.local/share/hobble/worktrees/*/work@*/waiting; sleep 0.05").stdout;
        if !found.contains('*') {
            return (hobble, found.trim().to_owned());
        }
        assert!(hobble.try_wait().unwrap().is_none(), "hobble ended first");
    }
}

#[test]
fn what_the_user_commits_or_edits_during_a_check_is_kept() {
    as_normal_user(|world| {
        let (mut hobble, checkout) = start_a_slow_check(world);
        commit(world, "touch later; git add later");
        write("add.sh", "mine");
        write(format!("{checkout}/go"), "");
        assert!(hobble.wait().unwrap().success());
        world.outside("git cat-file -e HEAD:later && git cat-file -e HEAD:new").succeeds();
        assert_eq!(read("add.sh").unwrap(), "mine");
    });
}

#[test]
fn a_task_that_is_discarded_during_its_check_is_not_merged() {
    as_normal_user(|world| {
        let (mut hobble, checkout) = start_a_slow_check(world);
        world.hobble(&["discard", "work", "--yes"]).succeeds();
        write(format!("{checkout}/go"), "");
        assert_eq!((hobble.wait().unwrap().code(), present(["new"])), (Some(1), [false]));
    });
}

#[test]
fn ctrl_c_during_a_check_changes_nothing() {
    as_normal_user(|world| {
        let (mut hobble, checkout) = start_a_slow_check(world);
        kill_process(Pid::from_child(&hobble), Signal::INT).unwrap();
        assert_eq!(hobble.wait().unwrap().code(), Some(1));
        assert_eq!(present(["new", &checkout]), [false; 2]);
        assert_eq!(open_tasks(world)[0]["next"], "hobble integrate work");
    });
}

const DO: [&str; 7] = ["do", "Fix the sum", "--name", "sum", "--verify-cmd", "sh test.sh", "--no-baseline"];

#[test]
fn the_user_may_change_a_pinned_script_and_a_task_may_not() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash(FIX), reply("done")]);
        world.hobble(&DO).succeeds();
        commit(world, "echo '# Mine.' >> test.sh");
        task(world, "cheat", "echo true > test.sh", None);
        let done = world.hobble(&["integrate", "--ready", "--json"]).exits(1);
        assert_eq!(outcomes(&done), ["sum merged passed", "cheat check-failed -"]);
        done.says("was edited");
    });
}

#[test]
fn a_conflict_is_resolved_in_the_agents_conversation_and_undone_with_the_rest() {
    as_normal_user(|world| {
        let resolve = bash("printf '# Theirs.\\necho $(($1 + $2))\\n' > add.sh");
        let turns = vec![bash(FIX), reply("first"), resolve, reply("resolved"), reply("checked")];
        let model = Model::scripted(world, turns);
        task(world, "other", "printf '# Theirs.\\necho 0\\n' > add.sh", None);
        world.hobble(&DO).succeeds();
        commit(world, "echo '# Mine.' >> test.sh");
        let before = world.outside("git rev-parse HEAD; cat add.sh").stdout;
        let done = world.hobble(&["integrate", "--ready", "--resolve", "--json"]).succeeds();
        assert_eq!(outcomes(&done), ["other merged unchecked", "sum merged passed"]);
        assert!(["Fix the sum", "first", "conflicted"].iter().all(|words| model.last().body.contains(words)));
        world.outside("sh test.sh && grep Theirs add.sh && grep Mine test.sh").succeeds();
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(world.outside("git rev-parse HEAD; cat add.sh").stdout, before);
        assert_eq!(states(world), ["other ready", "sum ready"]);
    });
}
