//! What git has committed is no secret, whatever its name. All other content of such a file is.

use serde_json::json;

use crate::kit::{
    Caller, HOBBLE, Model, Terminal, World, as_every_user, as_normal_user, bash, compare, read, reads, tool,
    write,
};

const FIXTURE: &str = "API_TOKEN=made-up-fixture-1\n";

fn commit_fixtures(world: &World) {
    write("tests/.env", FIXTURE);
    write("tests/server.key", "-----BEGIN PRIVATE KEY-----\n");
    world.outside("git add -A && git commit -qm fixtures").succeeds();
}

#[test]
fn committed_fixtures_are_read_edited_and_stashed_as_without_hobble() {
    as_normal_user(|world| {
        commit_fixtures(world);
        let calls = [
            "cat tests/.env tests/server.key > seen; git status -s > status",
            "echo MORE=1 >> tests/.env",
            "git stash -q && git stash pop -q && cp tests/.env edited",
        ];
        assert_eq!(compare(world, Caller::Claude, &calls).exits, [0; 3]);
    });
}

#[test]
fn a_fixture_is_not_masked_and_its_edit_is_undone() {
    as_normal_user(|world| {
        commit_fixtures(world);
        world.outside("git config core.autocrlf true; rm tests/.env; git checkout tests").succeeds();
        world
            .hobble(&["exec", "-c", "cat tests/.env; echo A=1 > tests/.env; rm tests/server.key"])
            .says("made-up-fixture");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(world.outside("git status -s; ls -A tests").stdout, ".env\nserver.key\n");
    });
}

#[test]
fn a_worktree_has_the_fixtures_and_its_change_to_one_is_merged() {
    as_normal_user(|world| {
        commit_fixtures(world);
        world.run("nodes: [{id: a, worktree: w, run: echo MORE=1 >> tests/.env}]", &[]).succeeds();
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(read("tests/.env").unwrap(), format!("{FIXTURE}MORE=1\n"));
    });
}

#[test]
fn content_that_is_modified_or_only_staged_stays_hidden() {
    as_every_user(|world| {
        commit_fixtures(world);
        write("tests/.env", "canary");
        write("staged.env", "canary");
        world.outside("git add staged.env").succeeds();
        world.inside("cat tests/.env staged.env", &[]).never_says("canary");
        world.outside("sh probe.sh").says("canarycanary");
    });
}

#[test]
fn a_secret_cannot_be_moved_to_a_fixtures_place() {
    as_every_user(|world| {
        write("config/.env", "canary");
        write(".gitignore", "config");
        commit_fixtures(world);
        write("swap.sh", "mv tests old; mv config tests");
        write("look.sh", "cat tests/.env");
        let graph = "nodes: [{id: a, run: sh swap.sh}, {id: b, depends_on: [a], run: sh look.sh}]";
        world.run(graph, &["--json"]).succeeds().never_says("canary");
        world.outside("sh look.sh").says("canary");
    });
}

#[test]
fn a_secret_that_is_saved_during_a_call_which_cannot_reach_the_file_is_the_users() {
    as_normal_user(|world| {
        commit_fixtures(world);
        world.outside("mkfifo started saved").succeeds();
        let user = "cat started; echo canary > tests/.env; echo > saved";
        world.outside(&format!("({user}) & {HOBBLE} exec -c 'echo > started; cat saved'")).succeeds();
        world.inside("cat tests/.env", &[]).never_says("canary");
        world.outside("sh probe.sh").says("canary");
    });
}

#[test]
fn a_clis_file_tools_read_a_fixture_and_never_what_the_user_then_puts_in_it() {
    as_every_user(|world| {
        commit_fixtures(world);
        world.outside("mkfifo started saved").succeeds();
        let search = tool("Grep", json!({"pattern": "TOKEN", "output_mode": "content"}));
        let model =
            Model::scripted(world, vec![reads("tests/.env"), bash("echo > started; cat saved"), search]);
        write("/home/graph.yaml", "nodes: [{id: a, prompt: go}]");
        let user = "cat started; echo API_TOKEN=canary > tests/.env; echo > saved";
        world.outside(&format!("({user}) & {HOBBLE} run /home/graph.yaml")).succeeds();
        model.assert_saw(&["made-up-fixture"], &["API_TOKEN=canary"]);
        assert_eq!(model.results().len(), 3);
    });
}

#[test]
fn what_the_user_writes_in_a_fixture_during_a_run_is_hidden_from_the_next_call() {
    as_every_user(|world| {
        commit_fixtures(world);
        write("look.sh", "cat tests/.env > seen");
        let mut terminal =
            Terminal::open(world.command(HOBBLE, &["exec", "--level", "careful", "sh", "look.sh"]));
        terminal.until("[y/N] ");
        write("tests/.env", "canary");
        terminal.answer_at("", "y");
        assert_eq!((terminal.exit_code(), read("seen")), (Some(0), Some(String::new())));
    });
}
