//! What the user can do in their own checkout while a task works.

use std::process::{Child, Stdio};

use super::states;
use crate::kit::{HOBBLE, World, as_normal_user, present, read, write};

/// Starts a run whose one node does `work` in a worktree, and then waits for [`let_go`].
fn at_work(world: &World, work: &str) -> Child {
    let node = format!("{work}; mkfifo go; cat go; rm go");
    write(
        "/home/slow.yaml",
        format!("must_change: true\nnodes: [{{id: slow, worktree: slow, run: '{node}'}}]"),
    );
    let mut command = world.command(HOBBLE, &["run", "/home/slow.yaml"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let waits = format!("[ -p {FIFO} ] && echo yes || sleep 0.05");
    while world.outside(&waits).stdout.is_empty() {
        assert!(child.try_wait().unwrap().is_none(), "it has ended");
    }
    child
}

const FIFO: &str = "~/.local/share/hobble/worktrees/*/slow/go";

/// Gives all that the run printed.
fn let_go(world: &World, run: Child) -> String {
    world.outside(&format!("echo | tee {FIFO}")).succeeds();
    let output = run.wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn an_integrate_beside_a_task_is_what_a_later_undo_takes_back() {
    as_normal_user(|world| {
        let done = world.run("nodes: [{id: done, worktree: done, run: touch done}]", &["--json"]).json();
        let slow = at_work(world, "touch slow");
        world.hobble(&["integrate", done["run"].as_str().unwrap()]).succeeds();
        write("mine", "mine");
        assert!(let_go(world, slow).contains("No file changed in your checkout"));
        assert_eq!(present(["done", "mine"]), [true, true]);
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(present(["done", "mine"]), [false, true]);
    });
}

#[test]
fn undoing_a_command_keeps_the_work_that_a_task_delivered_while_it_ran() {
    as_normal_user(|world| {
        let slow = at_work(world, "touch slow");
        let command = "touch made; git tag made; mkfifo mine; cat mine; rm mine";
        let mut exec = world.command(HOBBLE, &["exec", "--", "sh", "-c", command]).spawn().unwrap();
        while world.outside("[ -p mine ] && echo yes || sleep 0.05").stdout.is_empty() {
            assert!(exec.try_wait().unwrap().is_none(), "it has ended");
        }
        let_go(world, slow);
        world.outside("echo > mine").succeeds();
        assert!(exec.wait().unwrap().success());
        world.hobble(&["undo", "--yes", "--overwrite-conflicts"]).succeeds();
        assert_eq!(present(["made"]), [false]);
        assert_eq!(states(world), ["slow ready"]);
    });
}

#[test]
fn the_users_changes_are_not_a_tasks() {
    as_normal_user(|world| {
        let slow = at_work(world, "true");
        write(".envrc", "mine");
        world.inside("touch by-exec", &[]).succeeds();
        let_go(world, slow);
        assert_eq!(states(world), ["slow no-change"]);
        assert_eq!(read(".envrc").as_deref(), Some("mine"));
    });
}

#[test]
fn an_undo_beside_a_task_leaves_the_caches_that_it_uses() {
    as_normal_user(|world| {
        let slow = at_work(world, "touch slow");
        world.inside("mkdir -p ~/.npm/_cacache && touch ~/.npm/_cacache/package made", &[]).succeeds();
        world.hobble(&["undo", "--yes"]).succeeds().says("hobble clean --caches");
        world.hobble(&["clean", "--caches"]).succeeds();
        assert_eq!(present(["made"]), [false]);
        world.inside("test -e ~/.npm/_cacache/package", &[]).succeeds();
        let_go(world, slow);
        world.hobble(&["clean", "--caches"]).succeeds();
        world.inside("test -e ~/.npm/_cacache/package", &[]).exits(1);
    });
}
