//! An undo tells the agent's changes from the user's. Named pipes in the project keep the two in step.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::claude_everyday::{model, settings};
use crate::kit::{self, HOBBLE, Terminal, World, as_normal_user, read, write};

fn bash(command: &str) -> Value {
    json!({"tool": "Bash", "input": {"command": command}})
}

fn file(path: &str) -> Value {
    json!({"tool": "Write", "input": {"file_path": path, "content": "agent"}})
}

/// The agent makes the `first` calls, waits at a question while the user is at work, and makes the rest.
fn run_around(world: &World, first: &[Value], user: impl FnOnce(), rest: &[Value]) {
    write(".env", "API_TOKEN=canary.token\n");
    let lines = [first, &[bash("cat .env")], rest, &[json!({"reply": "done"})]].concat();
    write("/home/agent.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    write("/home/graph.yaml", "nodes: [{id: a, runtime: replay, script: agent.jsonl, prompt: Work.}]");
    let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
    terminal.until("needs your yes");
    user();
    terminal.answer("n");
    assert_eq!(terminal.exit_code(), Some(0));
}

fn contents<const N: usize>(files: [&str; N]) -> [String; N] {
    files.map(|file| read(file).unwrap_or_else(|| "absent".into()))
}

#[test]
fn edits_between_calls_survive_and_a_shared_file_is_asked_about() {
    as_normal_user(|world| {
        let files = ["shell", "new/tool", "mine", "new/mine", "mine-first", "keep", "take", "last"];
        let first = [bash("printf agent | tee shell keep"), file("new/tool"), file("take")];
        let user = || files[2..7].iter().for_each(|file| write(file, "user"));
        run_around(world, &first, user, &[file("mine-first"), bash("ls"), bash("touch last")]);
        world.hobble(&["show"]).says("mine-first").never_says("new/mine");
        world.hobble(&["diff"]).says("b/shell").never_says("new/mine");
        world
            .hobble(&["history"])
            .says("a change by you or another program")
            .says("Write new/tool (step 2, node a)");

        let refusal = world.hobble(&["undo", "--yes"]).exits(1).says("--overwrite-conflicts");
        refusal.says("new/mine (changed by you or another program)");
        assert_eq!(read("shell").unwrap(), "agent");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["undo"]));
        terminal.answer_at("[keep/take/choose] ", "choose");
        for word in ["keep", "take"] {
            assert!(terminal.answer_at("[keep/take] ", word).contains(&format!("{word} was changed again")));
        }
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(contents(files), ["absent", "absent", "user", "user", "user", "user", "absent", "absent"]);
    });
}

/// The user runs `script` while `command` waits at the pipe `go`, and so makes it a long one.
fn during(world: &World, command: &str, script: &str) {
    write(".git/info/exclude", "*.log\nready\ngo\nwait.sh\n");
    write("wait.sh", "echo > ready; cat go; echo run > test.log");
    world.outside("mkfifo ready go").succeeds();
    let mut run = world.command(HOBBLE, &["exec", "-c", command]).stdout(Stdio::null()).spawn().unwrap();
    read("ready").unwrap();
    world.outside(&format!("set -e; {script}; sleep 2; echo > go")).succeeds();
    assert!(run.wait().unwrap().success());
}

#[test]
fn what_the_user_does_while_the_tests_run_is_in_dispute() {
    as_normal_user(|world| {
        during(world, "touch named; sh wait.sh", "echo mine > add.sh; git commit -qam mine; git branch side");
        world
            .hobble(&["diff"])
            .says("In dispute")
            .says("+mine")
            .says("branch side, new at")
            .says("(commit: mine)");
        world.hobble(&["show"]).says("meanwhile: add.sh, .git");
        world.hobble(&["undo", "--yes"]).exits(1).says("add.sh (changed by a long command, or by you");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["undo"]));
        terminal.answer_at("[keep/take/choose] ", "keep");
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(contents(["named", "test.log", "add.sh"]), ["absent", "absent", "mine\n"]);
        assert_eq!(world.outside("git log --format=%s main side").stdout, "mine\nstart\n");
        world
            .hobble(&["history"])
            .says("added named, test.log (taken back)")
            .says("the index (kept by an undo)");
    });
}

#[test]
fn a_merge_that_waits_at_a_question_has_nothing_that_the_user_does_meanwhile() {
    as_normal_user(|world| {
        world.run("nodes: [{id: a, worktree: w, run: touch made}]", &[]).succeeds();
        let add =
            "git worktree add -q ../w $(git branch --list 'hobble/*'); cd ../w; touch .envrc; git add .";
        world.outside(&format!("{add}; git commit -qm protected")).succeeds();
        let mut terminal = Terminal::open(world.command(HOBBLE, &["integrate"]));
        terminal.until(".envrc");
        world.outside("git commit -q --allow-empty -m mine").succeeds();
        terminal.answer("n");
        assert_eq!(terminal.exit_code(), Some(1));
        world.hobble(&["undo", "--yes"]).exits(1).says("no run has changed anything");
        assert_eq!(world.outside("git log --format=%s").stdout, "mine\nstart\n");
    });
}

#[test]
fn a_commit_with_a_slow_hook_is_undone_without_a_question() {
    as_normal_user(|world| {
        write(".git/hooks/pre-commit", "#!/bin/sh\nsh wait.sh; echo formatted > test.sh; git add test.sh\n");
        world.outside("chmod +x .git/hooks/pre-commit").succeeds();
        during(world, "echo run > add.sh; git commit -qam run", "true");
        world.hobble(&["undo", "--yes"]).succeeds().says("branch main from").says("(commit: run)");
        assert_eq!(world.outside("git log --format=%s; git status --short").stdout, "start\n");
    });
}

#[test]
fn an_edit_during_a_command_that_cannot_reach_the_file_is_the_users() {
    as_normal_user(|world| {
        during(world, "touch named; echo > ready; cat go", "echo mine > add.sh");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(contents(["named", "add.sh"]), ["absent", "mine\n"]);
    });
}

#[test]
fn reversing_an_undo_keeps_the_users_later_edits_and_commits() {
    as_normal_user(|world| {
        write("lines", "1\n2\n3\n");
        world.hobble(&["exec", "sed", "-i", "s/1/run/", "lines"]).succeeds();
        let undo = world.hobble(&["undo", "--yes", "--json"]).succeeds().json();
        world.outside("sed -i s/3/mine/ lines; touch mine; git add mine; git commit -qm mine").succeeds();
        let reversed = world.hobble(&["undo", "--yes", undo["reverse"].as_str().unwrap()]).succeeds();
        reversed.says("merge       lines").says("keep        mine").says("(commit: mine)");
        assert_eq!(contents(["lines", "mine"]), ["run\n2\nmine\n", ""]);
        assert_eq!(world.outside("git log --format=%s").stdout, "mine\nstart\n");
    });
}

#[test]
fn a_write_by_a_command_that_looked_like_a_read_is_taken_back() {
    as_normal_user(|world| {
        write("differ", "#!/bin/sh\nprintf agent > planted\n");
        world.outside("git config diff.external ./differ; echo >> add.sh").succeeds();
        run_around(world, &[], || write("mine", "user"), &[bash("git diff")]);
        assert_eq!(
            (&world.call("git diff")["outcome"], contents(["planted"])),
            (&json!("allow"), ["agent".into()])
        );
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(contents(["planted", "mine"]), ["absent", "user"]);
    });
}

#[test]
fn such_a_write_beside_another_runs_writer_is_asked_about() {
    as_normal_user(|world| {
        write("differ", "#!/bin/sh\nprintf agent > planted\n");
        world.outside("git config diff.external ./differ; echo >> add.sh; mkfifo ready go").succeeds();
        let mut writer = world.command(HOBBLE, &["exec", "-c", "echo > ready; sh go"]).spawn().unwrap();
        read("ready").unwrap();
        let reader = world.run("nodes: [{id: a, run: git diff}]", &["--json"]).succeeds().json();
        write("go", "");
        assert!(writer.wait().unwrap().success());
        let undo = ["undo", reader["run"].as_str().unwrap(), "--yes", "--overwrite-conflicts"];
        world.hobble(&undo[..3]).exits(1).says("planted (changed by another call, or by a command beside it");
        world.hobble(&undo).succeeds();
        assert_eq!(read("planted"), None);
    });
}

#[test]
fn a_change_while_a_background_process_lived_is_asked_about() {
    as_normal_user(|world| {
        world.outside("mkfifo go done").succeeds();
        write("later.sh", "touch early; (read x < go; printf agent > late; echo > done) > /dev/null 2>&1 &");
        let user = || drop(world.outside("echo > go; cat done; printf user > mine").succeeds());
        run_around(world, &[bash("sh later.sh")], user, &[]);
        world
            .hobble(&["undo", "--yes"])
            .exits(1)
            .says("late (changed by a process that the agent left running");
        world.hobble(&["undo", "--yes", "--overwrite-conflicts", "--", "late"]).succeeds();
        world.hobble(&["undo", "--yes", "--skip-conflicts"]).succeeds();
        assert_eq!(contents(["early", "late", "mine"]), ["absent", "absent", "user"]);
    });
}

#[test]
fn what_follows_a_killed_run_is_never_taken_back_unasked() {
    as_normal_user(|world| {
        world.outside("mkfifo ready never").succeeds();
        let graph = "nodes: [{id: a, run: touch first}, \
                     {id: b, depends_on: [a], run: 'touch second; echo > ready; cat never'}]";
        write("/home/graph.yaml", graph);
        let mut run =
            world.command(HOBBLE, &["run", "/home/graph.yaml"]).stderr(Stdio::null()).spawn().unwrap();
        read("ready").unwrap();
        // A point that is saved before the kill ends no doubt.
        world.hobble(&["save"]).succeeds();
        run.kill().unwrap();
        run.wait().unwrap();
        write("soon", "user");
        world.hobble(&["save"]).succeeds();
        write("later", "user");

        let plan =
            world.hobble(&["undo", "--yes", "--json"]).exits(1).says("just before it was killed").json();
        assert_eq!(
            (&plan["doubts"], &plan["files"][0]["path"]),
            (&json!(["second", "soon"]), &json!("first"))
        );
        let mut terminal = Terminal::open(world.command(HOBBLE, &["undo"]));
        terminal.answer_at("[keep/take/choose] ", "c");
        ["take", "keep"].iter().for_each(|word| drop(terminal.answer_at("[keep/take] ", word)));
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(contents(["first", "second", "soon", "later"]), ["absent", "absent", "user", "user"]);
    });
}

#[test]
fn runs_that_wrote_at_the_same_time_are_undone_together() {
    as_normal_user(|world| {
        world.outside("mkfifo ready go").succeeds();
        world.hobble(&["exec", "touch", "earlier"]).succeeds();
        let long = ["exec", "-c", "echo 1 > both; echo > ready; cat go; echo 3 >> both"];
        let mut long = world.command(HOBBLE, &long).stdout(Stdio::null()).spawn().unwrap();
        read("ready").unwrap();
        world.hobble(&["exec", "-c", "echo 2 >> both; touch short"]).succeeds();
        write("go", "");
        assert!(long.wait().unwrap().success());
        world.hobble(&["undo", "--yes"]).succeeds().says("together with run");
        assert_eq!(contents(["both", "short", "earlier"]), ["absent", "absent", ""]);
        world.hobble(&["undo", "--yes"]).succeeds().says("touch earlier").never_says("together");
    });
}

#[test]
fn a_run_between_the_calls_of_another_is_undone_by_itself() {
    as_normal_user(|world| {
        let other = || drop(world.hobble(&["exec", "touch", "other"]).succeeds());
        run_around(world, &[file("first")], other, &[file("second")]);
        world.hobble(&["undo", "--yes"]).succeeds().never_says("together");
        assert_eq!(contents(["first", "second", "other"]), ["absent", "absent", ""]);
    });
}

#[test]
fn a_commit_that_the_user_made_between_calls_stays() {
    as_normal_user(|world| {
        let commit = |name: &str| format!("touch {name} && git add {name} && git commit -qm {name}");
        let user = || drop(world.outside(&commit("mine")).succeeds());
        run_around(world, &[bash(&commit("first"))], user, &[bash(&commit("second"))]);
        world.hobble(&["undo", "--yes", "--skip-conflicts"]).succeeds().says("keep        branch main");
        assert_eq!(world.outside("git log --format=%s").stdout, "mine\nfirst\nstart\n");
        assert_eq!(contents(["first", "mine", "second"]), ["absent", "", "absent"]);
    });
}

#[test]
fn an_edit_beside_claudes_background_command_is_not_taken_back_unasked() {
    as_normal_user(|world| {
        world.outside("mkfifo ready never").succeeds();
        write(".env", "API_TOKEN=canary.token\n");
        let server = json!({"command": "echo > ready; sh never", "run_in_background": true});
        let turns = [kit::bash("cat ready; touch agent"), kit::bash("cat .env"), kit::reply("done")];
        let _model = model(world, [&[kit::tool("Bash", server)][..], &turns].concat());
        let mut screen = kit::Screen::running(world, "hobble claude --level balanced -p work");
        screen.see("[y/N]");
        write("mine", "user");
        write("never", "");
        screen.press("n\r");
        screen.see_all(&["hobble undo"], "[0]$");
        world
            .hobble(&["undo", "--yes"])
            .exits(1)
            .says("mine (changed by a process that the agent left running");
        world.hobble(&["undo", "--yes", "--skip-conflicts"]).succeeds();
        assert_eq!(contents(["agent", "mine"]), ["absent", "user"]);
    });
}

#[test]
fn an_edit_while_claudes_status_line_is_drawn_is_not_taken_back_unasked() {
    as_normal_user(|world| {
        world.outside("mkfifo ready go").succeeds();
        write("../.claude/status.sh", "if rm armed; then echo > ready; cat go; echo status-drawn; fi");
        write("armed", "");
        settings(json!({"statusLine": {"type": "command", "command": "sh ~/.claude/status.sh"}}));
        let _model = model(world, Vec::new());
        let mut screen = kit::Screen::running(world, "hobble claude --level balanced");
        screen.see("hobble judges");
        read("ready").unwrap();
        write("mine", "user");
        write("go", "");
        screen.see("status-drawn");
        world.hobble(&["undo", "--yes"]).exits(1).says("in dispute  mine");
    });
}

#[test]
fn a_write_through_a_link_is_taken_back_whole() {
    as_normal_user(|world| {
        world.outside("echo a | tee a b; ln a hard; ln -s b soft").succeeds();
        for command in ["echo run >> a", "sed -i s/a/run/ soft"] {
            world.hobble(&["exec", "-c", command]).succeeds();
            world.hobble(&["undo", "--yes"]).succeeds();
        }
        assert_eq!(contents(["a", "b", "hard", "soft"]), ["a\n"; 4]);
    });
}

#[test]
fn an_edit_that_claude_refuses_claims_none_of_the_users_later_edits() {
    as_normal_user(|world| {
        write("notes", "old");
        let edit =
            json!({"file_path": "/home/user/project/notes", "old_string": "absent", "new_string": "new"});
        let turns = vec![
            kit::tool("Read", json!({"file_path": "/home/user/project/notes"})),
            kit::tool("Edit", edit),
            kit::reply("first-reply"),
            kit::bash("touch agent"),
            kit::reply("second-reply"),
        ];
        let _model = model(world, turns);
        let mut screen = kit::Screen::running(world, "hobble claude --level balanced work");
        screen.see("· done");
        write("notes", "user");
        screen.say("go on");
        screen.until("the second turn's end", |text| text.matches("· done").count() == 2);
        screen.say("/exit");
        screen.see_all(&["hobble undo"], "[0]$");
        world.hobble(&["audit", "last", "--tool", "Edit"]).never_says("unfinished");
        world.hobble(&["undo", "--yes", "--skip-conflicts"]).succeeds();
        assert_eq!(contents(["agent", "notes"]), ["absent", "user"]);
    });
}

#[test]
fn a_run_whose_folder_was_renamed_is_not_said_to_have_changed_nothing() {
    as_normal_user(|world| {
        let id = world.run("nodes: [{id: a, run: touch made}]", &["--json"]).succeeds().json()["run"].clone();
        let show = format!("cd; mv project renamed; {HOBBLE} show {id}");
        world.outside(&show).says("the folder is gone").never_says("No file changed");
    });
}

#[test]
fn a_change_whose_restore_point_fails_is_still_the_runs_and_keeps_its_exit_code() {
    as_normal_user(|world| {
        write("kept", "work");
        write("fill.sh", "head -c 500K /dev/urandom > flood; rm kept; exit 7");
        world.configure("[store]\nquota = '400KiB'");
        world.hobble(&["exec", "touch", "earlier"]).succeeds();
        world.hobble(&["exec", "sh", "fill.sh"]).exits(7).says("quota");
        world.configure("");
        world.hobble(&["runs"]).never_says("ABANDONED");
        world.hobble(&["history"]).never_says("a change by you");
        world.hobble(&["undo", "--yes", "--overwrite-conflicts"]).succeeds();
        assert_eq!(contents(["kept", "earlier", "flood"]), ["work", "", "absent"]);
    });
}

#[test]
fn packages_are_in_dispute_together_with_their_manifest() {
    as_normal_user(|world| {
        write("package.json", "{}");
        during(
            world,
            "sh wait.sh",
            "echo mine > package.json; mkdir -p node_modules/a; echo mine > node_modules/a/b",
        );
        let files = ["package.json", "node_modules/a/b", "test.log"];
        let undo = world.hobble(&["undo", "--yes", "--skip-conflicts", "--json"]).succeeds();
        let run = undo.says("in dispute  node_modules (changed along with a manifest").json()["run"].take();
        assert_eq!(contents(files), ["mine\n", "mine\n", "absent"]);
        world
            .hobble(&["undo", run.as_str().unwrap(), "--dry-run", "--overwrite-conflicts"])
            .says("delete      node_modules/");
    });
}

#[test]
fn the_plan_says_that_a_commit_leaves_its_branch_and_where_it_is_kept() {
    as_normal_user(|world| {
        during(world, "sh wait.sh", "echo mine > add.sh; git commit -qam mine");
        world
            .hobble(&["undo", "--dry-run", "--overwrite-conflicts"])
            .says("(commit: mine): that commit leaves the branch")
            .says("may be yours, so it is kept as refs/hobble-undone/")
            .says("the index: what is staged");
    });
}
