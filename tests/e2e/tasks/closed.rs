//! Discarding tasks, what becomes of closed ones, and listing and removing old runs.

use super::morning::held;
use super::{FIX, open_tasks, states};
use crate::kit::{HOBBLE, Model, Terminal, World, as_normal_user, bash, read, reply};

/// Runs a graph whose one task is `name`, and gives its branch.
fn ready(world: &World, name: &str) -> String {
    world.run(&format!("nodes: [{{id: a, worktree: {name}, run: touch {name}}}]"), &[]).succeeds();
    format!("hobble/{}/{name}", last_run(world))
}

fn last_run(world: &World) -> String {
    world.hobble(&["runs", "--json"]).json()[0]["run"].as_str().unwrap().to_owned()
}

fn runs(world: &World) -> usize {
    world.hobble(&["runs", "--json"]).json().as_array().unwrap().len()
}

fn refs(world: &World, under: &str) -> String {
    world
        .outside(&format!("git for-each-ref --format='%(refname:short)' {under}"))
        .succeeds()
        .stdout
        .trim()
        .into()
}

fn branches(world: &World) -> String {
    refs(world, "refs/heads/hobble")
}

#[test]
fn work_is_discarded_only_with_a_yes() {
    as_normal_user(|world| {
        ready(world, "a");
        world.hobble(&["discard", "a"]).exits(1).says("hobble discard a --yes");
        for (answer, left) in [("n", 1), ("y", 0)] {
            let mut terminal = Terminal::open(world.command(HOBBLE, &["discard", "a"]));
            terminal.answer_at("Discard a?", answer);
            assert_eq!((terminal.exit_code(), open_tasks(world).len()), (Some(left as i32), left));
        }
    });
}

#[test]
fn a_discard_that_is_taken_back_has_lost_nothing() {
    as_normal_user(|world| {
        let work = "echo log > .gitignore; echo kept > log; touch new; test -e second || ! touch second";
        world.run(&format!("nodes: [{{id: a, worktree: a, run: '{work}'}}]"), &[]).exits(1);
        let (branch, shown) = (branches(world), world.hobble(&["show", "--json"]).json());
        world.hobble(&["discard", "a", "--yes"]).succeeds().says("hobble discard --undo a");
        assert_eq!(branches(world), "");
        world.outside("git reflog expire --expire=now --all && git gc -q --prune=now").succeeds();
        world.hobble(&["diff", "a"]).succeeds().says("b/new");
        world.hobble(&["resume"]).exits(1).says("hobble discard --undo a");

        world.hobble(&["discard", "--undo", "a"]).succeeds();
        assert_eq!(branches(world), branch);
        assert_eq!(
            read(format!("{}/log", shown["worktrees"]["a"]["folder"].as_str().unwrap())).unwrap(),
            "kept\n"
        );
        world.hobble(&["resume", "a"]).succeeds();
        world.hobble(&["integrate", shown["run"].as_str().unwrap()]).succeeds();
        assert!(read("new").is_some());
    });
}

#[test]
fn a_task_at_work_is_cancelled_before_it_is_discarded() {
    as_normal_user(|world| {
        let run = held(world, "touch half");
        world.hobble(&["discard", "slow", "--yes"]).succeeds().says("cancelled first");
        assert!(!run.wait_with_output().unwrap().status.success());
        assert_eq!((open_tasks(world).len(), branches(world)), (0, String::new()));
    });
}

#[test]
fn the_rest_of_a_run_goes_on_without_a_discarded_task() {
    as_normal_user(|world| {
        let graph = "
nodes:
  - {id: a, worktree: a, run: touch a}
  - {id: gate-a, type: gate, prompt: First, depends_on: [a]}
  - {id: b, worktree: b, run: touch b}
  - {id: gate-b, type: gate, prompt: Second, depends_on: [b]}
";
        world.run(graph, &[]).exits(2);
        world.hobble(&["discard", "a", "--yes"]).succeeds();
        world.hobble(&["answer"]).succeeds().says("Second").never_says("First");
        world.hobble(&["answer", "a", "--yes"]).exits(1).says("is discarded");
        world.hobble(&["answer", "b", "--yes"]).never_says("First");
        assert_eq!(states(world), ["b ready"]);
    });
}

#[test]
fn a_gate_that_two_discarded_tasks_share_comes_back_with_either() {
    as_normal_user(|world| {
        let graph = "
nodes:
  - {id: a, worktree: a, run: touch a}
  - {id: b, worktree: b, run: touch b}
  - {id: gate, type: gate, prompt: Both, depends_on: [a, b]}
";
        world.run(graph, &[]).exits(2);
        world.hobble(&["discard", "a", "b", "--yes"]).succeeds();
        world.hobble(&["discard", "--undo", "a"]).succeeds().says("Both");
        world.hobble(&["answer", "a", "--yes"]).succeeds();
        assert_eq!(states(world), ["a ready"]);
    });
}

#[test]
fn the_users_commits_outlast_a_discard_although_a_resume_took_them_in() {
    as_normal_user(|world| {
        world.run("nodes: [{id: a, worktree: a, run: echo x >> a; test -e mine}]", &[]).exits(1);
        let branch = branches(world);
        let commit = "touch mine && git add mine && git commit -qm mine";
        world.outside(&format!("git switch -q {branch} && {commit} && git switch -q main")).succeeds();
        world.hobble(&["resume", "a"]).succeeds();
        world.hobble(&["discard", "a", "--yes"]).succeeds().says("commits of yours");
        world.hobble(&["clean", "--all", "--runs", "0"]).succeeds();
        world.outside(&format!("git log --format=%s {branch}")).succeeds().says("mine");
    });
}

#[test]
fn checking_out_a_task_that_started_from_no_branch_does_not_close_it() {
    as_normal_user(|world| {
        world.outside("git switch -q --detach").succeeds();
        let branch = ready(world, "a");
        world.outside(&format!("git switch -q {branch}")).succeeds();
        assert_eq!(states(world), ["a ready"]);
        world.outside(&format!("git switch -q main && git merge -q {branch}")).succeeds();
        assert_eq!(open_tasks(world).len(), 0);
    });
}

#[test]
fn a_merged_branch_goes_at_the_next_status_and_comes_back_with_an_undo() {
    as_normal_user(|world| {
        let branch = ready(world, "a");
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(branches(world), branch);
        world.outside("git pack-refs --all").succeeds();
        assert_eq!(open_tasks(world).len(), 0);
        assert_eq!(branches(world), "");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!((branches(world), read("a")), (branch, None));
        assert_eq!(states(world), ["a ready"]);
    });
}

#[test]
fn a_branch_that_is_checked_out_or_has_the_users_commits_is_never_removed() {
    as_normal_user(|world| {
        let (mine, open, _) = (ready(world, "mine"), ready(world, "open"), ready(world, "plain"));
        let script =
            format!("git switch -q {mine} && git commit -q --allow-empty -m mine && git switch -q {open}");
        world.outside(&script).succeeds();
        world.hobble(&["discard", "mine", "open", "plain", "--yes"]).succeeds().says("commits of yours");
        world.hobble(&["clean", "--all", "--runs", "0"]).succeeds();
        assert_eq!(branches(world), format!("{mine}\n{open}"));
    });
}

#[test]
fn old_runs_go_with_their_checkouts_and_refs_and_leave_a_whole_record() {
    as_normal_user(|world| {
        world.run("nodes: [{id: a, worktree: gone, run: touch a; false}]", &[]).exits(1);
        let folder = world.hobble(&["show", "--json"]).json()["worktrees"]["gone"]["folder"].take();
        world.hobble(&["discard", "gone", "--yes"]).succeeds();
        let open = ready(world, "open");
        world.run("nodes: [{id: gate, type: gate}]", &[]).exits(2);
        world.hobble(&["clean", "--all", "--runs", "1"]).succeeds().says("Removed 0 runs");
        assert_ne!(refs(world, "refs/hobble"), "");

        world.hobble(&["clean", "--all", "--runs", "0"]).succeeds().says("Removed 1 run.");
        assert_eq!((runs(world), refs(world, "refs/hobble refs/heads/hobble")), (2, open));
        assert!(!std::path::Path::new(folder.as_str().unwrap()).exists());
        world.hobble(&["audit", "--verify"]).succeeds();
    });
}

#[test]
fn a_run_stays_while_a_restore_point_needs_it() {
    as_normal_user(|world| {
        world.inside("touch before", &[]).succeeds();
        world.outside("touch mine").succeeds();
        world.hobble(&["save", "good"]).succeeds();
        world.inside("touch after", &[]).succeeds();
        world.hobble(&["clean", "--runs", "0"]).succeeds().says("Removed 0 runs").says("--older-than 0");
        world.hobble(&["clean", "--runs", "0", "--older-than", "0"]).succeeds().says("Removed 1 run.");
        assert_eq!(runs(world), 1);
        world.hobble(&["diff", "good"]).succeeds().says("b/after");
    });
}

#[test]
fn runs_lists_this_projects_by_goal_with_a_baseline_under_its_task() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash(FIX), reply("done")]);
        world.hobble(&["do", "Fix the sum", "--verify-cmd", "sh test.sh"]).succeeds();
        world.inside("false", &[]).exits(1);
        world
            .outside(&format!("mkdir ../other && cd ../other && {HOBBLE} exec -- echo elsewhere"))
            .succeeds();
        let listed = world.hobble(&["runs"]).says("fix-sum").says("with baseline").says("(--all)");
        assert_eq!(
            listed.never_says("elsewhere").stdout.lines().filter(|line| line.starts_with('2')).count(),
            2
        );
        assert_eq!(runs(world), 4);
        world.hobble(&["runs", "--all"]).says("elsewhere");
        for filter in [&["SUM"][..], &["--status", "passed"]] {
            world.hobble(&[&["runs"], filter].concat()).says("fix-sum").never_says("exec");
        }
        world.hobble(&["runs", "--limit", "1"]).says("1 older").never_says("fix-sum");
    });
}
