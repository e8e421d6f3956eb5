//! How a task's state follows its run and the user's own git.

use super::{FIX, open_tasks, states};
use crate::kit::{Model, as_normal_user, bash, reply};

#[test]
fn a_goal_becomes_a_task_that_is_ready_once_its_check_passes() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash(FIX), reply("done")]);
        world.hobble(&["do", "Fix the sum", "--verify-cmd", "sh test.sh", "--no-baseline"]).succeeds();
        assert_eq!(states(world), ["fix-sum ready"]);
    });
}

#[test]
fn each_of_a_graphs_results_is_a_task_with_its_own_state() {
    as_normal_user(|world| {
        let graph = "
on_fail: continue
nodes:
  - {id: a, worktree: part, run: touch a}
  - {id: b, worktree: whole, depends_on: [a], merge: [part]}
  - {id: c, worktree: idle, run: 'true'}
  - {id: d, worktree: broken, run: touch d; false}
  - {id: e, worktree: gated, run: touch e}
  - {id: f, type: gate, depends_on: [e]}
";
        world.run(graph, &[]).exits(2);
        assert_eq!(states(world), ["broken failed", "gated needs-you", "idle no-change", "whole ready"]);
    });
}

#[test]
fn a_task_is_closed_once_the_user_merges_or_deletes_its_branch() {
    as_normal_user(|world| {
        let node = |name| format!("{{id: {name}, worktree: {name}, run: touch {name}}}");
        world.run(&format!("nodes: [{}]", ["merged", "deleted", "left"].map(node).join(",")), &[]).succeeds();
        let run = open_tasks(world)[0]["run"].as_str().unwrap().to_owned();
        world
            .outside(&format!("git merge -q hobble/{run}/merged && git branch -D hobble/{run}/deleted"))
            .succeeds();
        assert_eq!(states(world), ["left ready"]);
    });
}
