//! Reading a run's worktree work with `hobble diff`, and taking it with `hobble integrate`.

use serde_json::json;

use crate::kit::{HOBBLE, World, as_normal_user, read, write};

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

fn on_its_branch(world: &World, run: &str, script: &str) {
    world
        .outside(&format!("set -e; git switch -q hobble/{run}/work; {script}; git switch -q main"))
        .succeeds();
}

fn exists<const N: usize>(files: [&str; N]) -> [bool; N] {
    files.map(|file| read(file).is_some())
}

#[test]
fn diff_gives_a_patch_of_the_work_once_its_checkout_is_gone() {
    as_normal_user(|world| {
        world
            .run(r"nodes: [{id: a, worktree: w, run: 'printf ''caf\351 \n'' > new; rm add.sh'}]", &[])
            .succeeds();
        let check = r"test ! -e add.sh && printf 'caf\351 \n' | cmp - new";
        let gone = "test -z \"$(ls -A ~/.local/share/hobble/worktrees)\"";
        world.outside(&format!("{gone} && {HOBBLE} diff | git apply && {check}")).succeeds();
    });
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
fn diff_masks_secrets_in_worktree_work() {
    as_normal_user(|world| {
        run(world, "nodes: [{id: a, worktree: w, run: 'echo made-up-value-$((5000 + 678)) > leak'}]");
        write(".env", "API_TOKEN=made-up-value-5678\n");
        for flags in [&["diff"][..], &["diff", "--node", "a"]] {
            world.hobble(flags).succeeds().says("+[masked]").never_says("5678\n");
        }
    });
}

#[test]
fn diff_shows_merged_work_once() {
    as_normal_user(|world| {
        run(
            world,
            &format!("{TWO}\n  - {{id: join, worktree: all, depends_on: [good, bad], merge: [good, bad]}}"),
        );
        assert_eq!(world.hobble(&["diff"]).succeeds().stdout.matches("+++ b/").count(), 2);
    });
}

#[test]
fn a_plain_diff_shows_the_last_change_wherever_it_is() {
    as_normal_user(|world| {
        world.hobble(&["exec", "-c", "echo before > before"]).succeeds();
        run(world, ONE);
        world.hobble(&["diff"]).succeeds().says("+hello").never_says("+before");
        world.hobble(&["exec", "-c", "echo after > after"]).succeeds();
        world.hobble(&["diff"]).succeeds().says("+after").never_says("+hello");
    });
}

#[test]
fn diff_follows_a_branch_that_the_user_rebased() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        world.outside("echo mine > mine; git add mine; git commit -qm mine").succeeds();
        on_its_branch(world, &id, "git rebase -q main; echo fixed > greeting; git commit -qam Fix");
        world.hobble(&["diff"]).succeeds().says("+fixed").says("since the run").never_says("+mine");
    });
}

#[test]
fn diff_adds_no_run() {
    as_normal_user(|world| {
        run(world, ONE);
        world.hobble(&["diff"]).succeeds();
        assert_eq!(world.hobble(&["runs", "--json"]).json().as_array().unwrap().len(), 1);
    });
}

#[test]
fn integrate_names_the_run_the_goal_and_the_files() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        world
            .hobble(&["integrate"])
            .succeeds()
            .says(&format!("Run {id}: Add a greeting"))
            .says("\n  greeting\n");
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
fn work_whose_branch_was_deleted_stays_out() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        git(world, &format!("branch -D hobble/{id}/work"));
        world.hobble(&["integrate"]).exits(1).says("was discarded");
        world.outside("git reflog expire --expire=now --all; git gc -q --prune=now").succeeds();
        world.hobble(&["integrate", &id, "--unfinished"]).exits(1).says("was discarded");
        assert_eq!(read("greeting"), None);
    });
}

#[test]
fn a_deleted_branch_does_not_come_back_through_another() {
    as_normal_user(|world| {
        let next = "\n  - {id: next, worktree: next, depends_on: [bad], run: echo x > next}\nworktrees: {next: {from: bad}}";
        let id = run(world, &format!("{TWO}{next}"));
        git(world, &format!("branch -D hobble/{id}/bad"));
        world.hobble(&["integrate"]).succeeds().says("Left out: worktree next");
        assert_eq!(exists(["good", "bad", "next"]), [true, false, false]);
    });
}

#[test]
fn a_branch_that_was_deleted_once_merged_is_not_discarded() {
    as_normal_user(|world| {
        let id = run(world, ONE);
        world.outside(&format!("git merge -q hobble/{id}/work && git branch -d hobble/{id}/work")).succeeds();
        world.hobble(&["integrate"]).succeeds().says("already has");
    });
}

#[test]
fn the_users_commits_on_the_branch_are_taken_as_unchecked() {
    as_normal_user(|world| {
        for commit in ["commit", "commit --amend"] {
            let id = run(world, ONE);
            on_its_branch(world, &id, &format!("echo fixed > greeting; git {commit} -qam 'Review fix'"));
            world.hobble(&["integrate"]).succeeds().says("no check has seen").says("Review fix");
            assert_eq!(read("greeting").unwrap(), "fixed\n");
            git(world, "reset -q --hard ORIG_HEAD");
        }
    });
}

#[test]
fn a_commit_that_the_user_dropped_from_the_branch_stays_out() {
    as_normal_user(|world| {
        let id = run(
            world,
            "nodes: [{id: a, worktree: work, run: 'touch one; git add one; git commit -qm one; touch two'}]",
        );
        on_its_branch(world, &id, "git reset -q --hard HEAD^");
        world.hobble(&["integrate"]).succeeds().says("cut back");
        assert_eq!(exists(["one", "two"]), [true, false]);
    });
}

#[test]
fn passed_work_merges_although_another_worktree_failed() {
    as_normal_user(|world| {
        world.run(&TWO.replace("> bad", "> bad; false"), &[]).exits(1).says("what has passed (good)");
        let done = world.hobble(&["integrate", "--json"]).succeeds().json();
        assert_eq!(done["left_out"], json!([{"worktree": "bad", "reason": "not-passed"}]));
        assert_eq!(exists(["good", "bad"]), [true, false]);
    });
}

#[test]
fn nothing_merges_if_a_named_worktree_is_left_out() {
    as_normal_user(|world| {
        run(world, &TWO.replace("> bad", "> bad; false"));
        world.hobble(&["integrate", "--worktree", "good", "--worktree", "bad"]).exits(1).says("--unfinished");
        assert_eq!(exists(["good", "bad"]), [false, false]);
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
        assert_eq!(exists(["good", "bad", "next", "own"]), [true, false, false, false]);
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
        on_its_branch(world, &id, "echo more > more; git add more; git commit -qm more");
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
fn the_files_of_a_failed_worktree_are_not_merged_through_another() {
    as_normal_user(|world| {
        run(world, &TWO.replace("> bad", "> good; git commit -qm other --allow-empty; false"));
        world.hobble(&["integrate"]).exits(1).says("the very files of worktree bad");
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
        assert_eq!(exists(["greeting", "dump"]), [true, false]);
    });
}

#[test]
fn a_start_that_the_graph_names_is_merged_along() {
    as_normal_user(|world| {
        world
            .outside("git switch -qc side; touch side; git add side; git commit -qm side; git switch -q main")
            .succeeds();
        run(world, &format!("{ONE}\nworktrees: {{work: {{from: side}}}}"));
        world.hobble(&["integrate", "--into", "main"]).succeeds();
        assert_eq!(exists(["greeting", "side"]), [true, true]);
    });
}

#[test]
fn edits_that_are_not_in_the_way_stay_as_they_are() {
    as_normal_user(|world| {
        run(world, ONE);
        world.outside("echo staged >> add.sh; git add add.sh; echo more | tee -a add.sh test.sh").succeeds();
        let edits = || git(world, "diff --cached") + &git(world, "diff");
        let before = edits();
        world.hobble(&["integrate"]).succeeds();
        assert_eq!((edits(), exists(["greeting"])), (before, [true]));
    });
}

#[test]
fn nothing_merges_while_the_user_is_merging() {
    as_normal_user(|world| {
        run(world, ONE);
        let merge = "git switch -qc side; git commit -qm side --allow-empty; git switch -q main
            git merge -q --no-ff --no-commit side";
        world.outside(merge).succeeds();
        world.hobble(&["integrate"]).exits(1).says("a merge is under way");
    });
}

#[test]
fn integrate_repeats_that_tests_changed() {
    as_normal_user(|world| {
        run(world, "nodes: [{id: a, worktree: work, run: echo true > test.sh}]");
        world.hobble(&["integrate"]).succeeds().says("Test or build files changed: test.sh");
    });
}

const LACKS_A_FIX: &str = "nodes: [{id: a, worktree: work, run: touch one}, {id: b, worktree: work, depends_on: [a], run: test -e fix}]";

#[test]
fn resume_checks_the_users_fix_on_the_branch() {
    as_normal_user(|world| {
        let id = run(world, LACKS_A_FIX);
        on_its_branch(world, &id, "touch fix; git add fix; git commit -qm fix");
        world.hobble(&["resume"]).succeeds().says(&format!("on hobble/{id}/work: fix, one"));
    });
}

#[test]
fn resume_names_a_fix_that_it_cannot_take() {
    as_normal_user(|world| {
        let id = run(world, LACKS_A_FIX);
        on_its_branch(world, &id, "touch fix; git add fix; git commit --amend -qm fix");
        world.hobble(&["resume"]).exits(1).says("goes on without your changes");
    });
}

#[test]
fn what_setup_changes_is_no_work() {
    as_normal_user(|world| {
        let graph = "must_change: true\nworktrees: {w: {setup: 'echo new > add.sh'}}
nodes: [{id: a, worktree: w, run: 'true'}]";
        world.run(graph, &[]).exits(1).says("NO CHANGE");
        world.hobble(&["resume"]).exits(1).says("NO CHANGE");
        world.hobble(&["integrate"]).exits(1);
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
