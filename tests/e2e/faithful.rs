//! What hobble allows gives the same result as without it.

use serde_json::{Value, json};

use crate::claude_everyday::{hook, model};
use crate::kit::codex::{Vendor, calls, command};
use crate::kit::{Caller, Screen, World, as_normal_user, bash, compare, read, reply, write};

/// A branch whose rebase will stop at a conflict, and work of the user's that is unstaged and untracked.
const UNFINISHED_WORK: &str =
    "echo one > a.txt; echo one > b.txt; echo one > c.txt; mkdir sub; touch sub/kept
    git add -A && git commit -qm files
    git switch -qc other && echo theirs > a.txt && git commit -qam theirs
    git switch -q main && echo ours > a.txt && git commit -qam ours
    echo unstaged >> b.txt; echo mine > notes.txt";

/// Each call with its exit code.
const A_DAYS_WORK: [(&str, i32); 12] = [
    ("sh -c 'echo made > made.txt'", 0),
    ("touch fix.txt && git add fix.txt && git commit -qm fix", 0),
    ("echo staged >> c.txt && git add c.txt && git stash -q", 0),
    ("git rebase other", 1),
    ("sh test.sh", 1),
    ("git rebase --continue", 1),
    ("echo both > a.txt && git add a.txt && GIT_EDITOR=${GIT_EDITOR:-:} git rebase --continue", 0),
    ("git stash pop -q --index && git tag -am release v1", 0),
    ("cd sub && exit 3", 3),
    ("cd sub && sh -c 'exit 4'", 4),
    ("cat > input.txt; chmod +x input.txt; ln -s input.txt link", 0),
    ("echo $GIT_EDITOR,$GIT_PAGER,$CLAUDECODE,$CODEX_CI,$COREPACK_ENABLE_AUTO_PIN > variables.txt", 0),
];

fn a_days_work_is_the_same(caller: Caller) {
    as_normal_user(|world| {
        world.outside(UNFINISHED_WORK).succeeds();
        let left = compare(world, caller, &A_DAYS_WORK.map(|(call, _)| call));
        assert_eq!(left.exits, A_DAYS_WORK.map(|(_, exit)| exit));
    });
}

#[test]
fn exec_leaves_what_bash_leaves() {
    a_days_work_is_the_same(Caller::Exec);
}

#[test]
fn claude_at_a_terminal_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::Claude);
}

#[test]
fn claude_in_a_pipe_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::ClaudePrint);
}

#[test]
fn claude_in_a_node_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::ClaudeNode);
}

#[test]
fn codex_at_a_terminal_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::Codex);
}

#[test]
fn codex_in_a_pipe_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::CodexExec);
}

#[test]
fn codex_in_a_node_leaves_what_it_leaves_alone() {
    a_days_work_is_the_same(Caller::CodexNode);
}

#[test]
fn the_comparison_names_each_kind_of_difference() {
    as_normal_user(|world| {
        let only_inside = "test $TMPDIR && touch new && git add new && git commit -qm inside";
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(|_| {}));
        let failure = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            compare(world, Caller::Exec, &[only_inside]);
        }));
        std::panic::set_hook(report);
        let message = *failure.unwrap_err().downcast::<String>().unwrap();
        for kind in ["exit code (0", "file \"new\"", "index entry", "ref \"refs/heads/main\"", "commit \"<"] {
            assert!(message.contains(kind), "no {kind} in {message}");
        }
    });
}

#[test]
fn a_hook_of_claudes_gets_its_shell_variables_and_input() {
    as_normal_user(|world| {
        let text = r#"echo "a\tb $CLAUDECODE $CLAUDE_CODE_ENTRYPOINT $(grep -c PostToolUse)" > "$CLAUDE_PROJECT_DIR/hooked""#;
        write("../.claude/settings.json", json!({"hooks": hook("PostToolUse", text)}).to_string());
        compare(world, Caller::ClaudePrint, &["touch made"]);
        assert!(read("hooked").unwrap().ends_with("b 1 sdk-cli 1\n"));
    });
}

#[test]
fn commands_get_what_a_hook_of_claudes_exports_for_them() {
    as_normal_user(|world| {
        let text = r#"echo 'export STAGE=test' >> "$CLAUDE_ENV_FILE""#;
        write("../.claude/settings.json", json!({"hooks": hook("SessionStart", text)}).to_string());
        compare(world, Caller::ClaudePrint, &["echo $STAGE > stage"]);
        assert_eq!(read("stage").unwrap(), "test\n");
    });
}

fn with_a_companys_variable(world: &World, name: &str) {
    write("/etc/claude-code/managed-settings.json", json!({"env": {name: "theirs"}}).to_string());
    compare(world, Caller::ClaudePrint, &[&format!("echo ${name} > seen")]);
    assert_eq!(read("seen").unwrap(), "theirs\n");
}

#[test]
fn commands_get_the_variables_of_a_companys_policy() {
    as_normal_user(|world| {
        with_a_companys_variable(world, "STAGE");
        assert_eq!(actions(world, &[]), ["echo $STAGE > seen"]);
    });
}

#[test]
fn a_command_is_judged_again_with_a_variable_that_could_steer_it() {
    as_normal_user(|world| {
        with_a_companys_variable(world, "EDITOR");
        assert_eq!(world.call("export EDITOR=theirs; echo $EDITOR > seen")["rule"], "run.unseen");
    });
}

/// Two turns that each change a file. Gives the screen at the end.
fn converse(world: &World, first: &str) -> String {
    let _model = model(
        world,
        vec![bash(first), reply("first-reply"), bash("echo two >> test.sh"), reply("second-reply")],
    );
    let mut screen = Screen::open(world);
    screen.say("hobble claude --level balanced begin");
    screen.see("first-reply");
    screen.see("· done");
    screen.say("once more");
    screen.see("second-reply");
    screen.let_rest();
    let end = screen.see("second-reply");
    screen.press_until("\x04", "hobble undo");
    end
}

fn actions(world: &World, options: &[&str]) -> Vec<String> {
    let calls = world.hobble(&[&["audit", "--json"], options].concat()).succeeds().json();
    calls.as_array().unwrap().iter().map(|call| call["action"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn claude_still_shows_what_a_command_changed() {
    as_normal_user(|world| {
        let screen = converse(world, "rev test.sh > add.sh");
        assert!(screen.contains("gnorw si mus"), "{screen}");
    });
}

#[test]
fn claudes_own_git_costs_no_restore_point() {
    as_normal_user(|world| {
        converse(world, "echo one >> add.sh");
        let own =
            world.calls().into_iter().filter(|call| call["action"].as_str().unwrap().starts_with("git "));
        let points = Vec::from_iter(own.map(|call| call["point"].clone()));
        assert!(points.len() > 10 && points.iter().all(Value::is_null), "{points:?}");
    });
}

#[test]
fn what_codexs_own_git_starts_cannot_write_in_the_workspace() {
    as_normal_user(|world| {
        write(".gitattributes", "add.sh filter=mark\n");
        world
            .outside(
                "git config filter.mark.clean 'touch /tmp/tried marked; cat' && touch -d 2001-01-01 add.sh",
            )
            .succeeds();
        let wait = command("until test -e /tmp/tried; do :; done");
        let _vendor = Vendor::scripted(world, vec![calls(&[wait]), reply("done")]);
        world.hobble(&["codex", "--level", "balanced", "exec", "go"]).succeeds();
        assert_eq!((&world.call("/tmp/tried")["exit"], read("marked")), (&json!(0), None));
    });
}

#[test]
fn history_names_none_of_claudes_own_git() {
    as_normal_user(|world| {
        converse(world, "echo one >> add.sh");
        world.hobble(&["history"]).says("before Bash echo one >> add.sh (step").never_says("git ");
    });
}

#[test]
fn audit_lists_claudes_own_git_only_when_asked() {
    as_normal_user(|world| {
        converse(world, "echo one >> add.sh");
        assert_eq!(actions(world, &[]), ["echo one >> add.sh", "echo two >> test.sh"]);
        world.hobble(&["audit"]).says("of the CLI's own housekeeping. `--all` shows them");
        for options in [&["--all"][..], &["--by", "runtime"]] {
            assert!(actions(world, options).iter().any(|action| action.contains("write-tree")));
        }
    });
}

#[test]
fn audit_lists_a_hook_that_changed_a_file_or_was_refused() {
    as_normal_user(|world| {
        let hooks = ["touch formatted", "true", "touch ../outside"];
        let mut table = json!({});
        for (event, text) in ["SessionStart", "PostToolUse", "Stop"].into_iter().zip(hooks) {
            table[event] = hook(event, text)[event].take();
        }
        write("../.claude/settings.json", json!({"hooks": table}).to_string());
        let _model = model(world, vec![bash("ls"), reply("done")]);
        world.hobble(&["claude", "--level", "balanced", "-p", "go"]).succeeds();
        assert_eq!(actions(world, &[]), ["touch formatted", "ls", "touch ../outside"]);
    });
}

#[test]
fn what_claudes_own_git_prints_is_masked() {
    as_normal_user(|world| {
        write(".env", "API_TOKEN=canary.dotenv.value\n");
        write("add.sh", "# canary.dotenv.value\n");
        let screen = converse(world, "echo one >> add.sh");
        assert!(screen.contains("# [masked]") && !screen.contains("canary"), "{screen}");
    });
}
