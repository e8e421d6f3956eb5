//! `hobble do`: a goal, a list, and several tries; and `watch`, `resume` and `cancel` on its batch.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::{FIX, open_tasks, states};
use crate::kit::{HOBBLE, HOME, Model, Terminal, World, as_normal_user, bash, read, reply, write};

const CHECK: [&str; 2] = ["--verify-cmd", "sh test.sh"];
const EACH: [&str; 5] = ["do", "--each", "/home/list", "--runtime", "agent"];

/// Defines runtimes that are shell scripts.
fn define(world: &World, agents: &[(&str, &str)]) {
    let table = |(name, script): &(&str, &str)| {
        let script = format!("echo done; {script}");
        format!("[runtimes.{name}]\nkind = 'command'\ncommand = '/bin/sh'\nargs = ['-c', {script:?}]\n")
    };
    world.configure(&String::from_iter(agents.iter().map(table)));
}

/// Returns once hobble has printed a line that holds `part`.
fn start(world: &World, args: &[&str], part: &str) -> Child {
    let mut child = world.command(HOBBLE, args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(part)), "no `{part}`");
    child
}

#[test]
fn each_open_item_of_a_list_ends_by_itself_and_is_not_taken_up_twice() {
    as_normal_user(|world| {
        let scripts =
            vec![("Mend", vec![bash(FIX), reply("done")]), ("Spoil", vec![bash("touch x"), reply("done")])];
        let model = Model::by_prompt(world, scripts);
        write(
            "../list.md",
            "# Sums\r\n- [ ] Spoil it\r\n- [x] Old\r\n- [ ] Mend it\r\n  {{ inputs.no }}\r\n",
        );
        let command = [&["do", "--each", "../list.md"][..], &CHECK].concat();
        world.hobble(&command).exits(1).says("spoil retries").says("mend passed");
        assert_eq!(states(world), ["mend ready", "spoil failed"]);
        model.assert_saw(&["{{ inputs.no }}", "under: Sums", "sh test.sh", "The check said"], &["] Old"]);

        world.hobble(&command).succeeds().says("the open task mend has this goal");
        assert_eq!(states(world).len(), 2);
    });
}

#[test]
fn the_best_try_is_the_result_until_another_is_picked() {
    as_normal_user(|world| {
        let long = format!("{FIX}; seq 9 > notes");
        define(world, &[("bad", "touch x"), ("long", &long), ("short", FIX)]);
        let mut told = world.notifications("$HOBBLE_EVENT $HOBBLE_TASK $HOBBLE_STATE");
        let command = [&["do", "Mend", "--runtime", "bad,long", "--runtime", "short"][..], &CHECK].concat();
        world.hobble(&command).succeeds().says("try-3 *");
        assert_eq!(told(), "passed mend ready");
        world.hobble(&["diff", "mend"]).succeeds().never_says("notes");
        world.hobble(&["pick", "mend", "1"]).exits(1).says("it has not passed");
        world.hobble(&["pick", "mend", "try-2"]).succeeds().says("try-2 *");
        world.hobble(&["diff", "mend"]).succeeds().says("notes");
    });
}

#[test]
fn a_check_that_would_be_refused_begins_nothing() {
    as_normal_user(|world| {
        world
            .hobble(&["do", "Mend", "--verify-cmd", "true && sudo true"])
            .exits(1)
            .says("would refuse the verify");
        world.hobble(&["runs"]).says("No runs yet");
    });
}

#[test]
fn at_a_terminal_a_check_that_fails_before_the_work_is_a_question() {
    as_normal_user(|world| {
        define(world, &[("agent", FIX)]);
        for (answer, code, tasks) in [("n", 5, &[][..]), ("", 0, &["mend ready"])] {
            let command =
                [&["do", "Mend", "--runtime", "agent", "--level", "balanced", "--no-web"][..], &CHECK]
                    .concat();
            let mut terminal = Terminal::open(world.command(HOBBLE, &command));
            assert!(terminal.answer_at("[Y/n] ", answer).contains("likely cause"));
            assert_eq!(terminal.exit_code(), Some(code));
            assert_eq!(states(world), tasks);
        }
    });
}

#[test]
fn one_resume_finishes_every_task_of_a_killed_batch() {
    as_normal_user(|world| {
        define(world, &[("agent", "sleep 600")]);
        write("/home/list", "one\ntwo\nthree\nfour\nfive\nsix\n");
        let mut hobble = start(world, &EACH, " started ");
        hobble.kill().and_then(|()| hobble.wait()).unwrap();
        // This waits until no process holds a run.
        world.hobble(&["watch"]).exits(1);
        define(world, &[("agent", FIX)]);
        world.hobble(&["resume"]).succeeds();
        assert_eq!(
            states(world),
            ["five", "four", "one", "six", "three", "two"].map(|name| format!("{name} ready"))
        );
    });
}

#[test]
fn a_task_is_reported_in_the_users_terms() {
    as_normal_user(|world| {
        let check = "echo '  35 failing'; for n in $(seq 400); do echo '    at run (a.js:1:2)'; done; exit 1";
        write("many.sh", check);
        world.outside("git add many.sh && git commit -qm many").succeeds();
        define(world, &[("agent", "touch new")]);
        let hand_over =
            |goal| world.hobble(&["do", goal, "--runtime", "agent", "--verify-cmd", "sh many.sh"]);
        hand_over("many.sh").exits(1).says("hobble do --each many.sh");
        hand_over("Mend").exits(1).says("the check failed: 35 failing").never_says("verify  #");
        world.hobble(&["show", "mend"]).says("35 failing").never_says("hobble show mend");
        world.hobble(&["show", "mend", "work"]).says("$ sh many.sh").never_says("sha256sum");
        world.hobble(&["discard", "mend", "--yes"]).succeeds();
        world.hobble(&["revise", "mend", "More"]).exits(1).says("hobble discard --undo mend");
        world.hobble(&["discard", "--undo", "me"]).succeeds();
        world
            .hobble(&["do", "Go", "--dry-run", "--runtime", "agent,codx"])
            .exits(1)
            .says("no runtime `codx`");

        define(world, &[("agent", "true")]);
        world
            .hobble(&["do", "Idle", "--runtime", "agent"])
            .exits(1)
            .says("idle ended")
            .never_says("idle passed");
    });
}

#[test]
fn a_detached_resume_leaves_although_one_task_cannot_go_on() {
    as_normal_user(|world| {
        define(world, &[("agent", "sleep 600")]);
        write("/home/list", "one\ntwo\n");
        let started = world.hobble(&[&EACH[..], &["--detach", "--json"]].concat()).succeeds().json();
        world.hobble(&["cancel", "last"]).succeeds();
        let first = started["run"].as_str().unwrap();
        let held = File::open(format!("{HOME}/.local/state/hobble/runs/{first}/journal.jsonl")).unwrap();
        held.lock().unwrap();
        world.hobble(&["resume", "--detach"]).succeeds().says("one could not begin");
        world.hobble(&["cancel", "two"]).succeeds();
    });
}

#[test]
fn a_queued_task_that_cannot_begin_at_its_turn_says_why() {
    as_normal_user(|world| {
        define(world, &[("agent", "sleep 600")]);
        world.configure(&format!("max_tasks = 1\n{}", read("../.config/hobble/config.toml").unwrap()));
        write("/home/list", "one\ntwo\n");
        world.hobble(&[&EACH[..], &["--detach"]].concat()).succeeds();
        write("hobble.toml", "<<<<<<<");
        world.hobble(&["cancel", "one"]);
        world.hobble(&["watch"]);
        world.outside("rm hobble.toml").succeeds();
        let two = open_tasks(world).into_iter().find(|task| task["task"] == "two").unwrap();
        assert!(two["detail"].as_str().unwrap().contains("hobble.toml"), "{two}");
    });
}

#[test]
fn cancel_stops_one_task_by_its_name_and_the_rest_as_the_last_batch() {
    as_normal_user(|world| {
        define(world, &[("agent", "sleep 600")]);
        write("/home/list", "one\ntwo\nthree\n");
        world.hobble(&[&EACH[..], &["--detach"]].concat()).succeeds();
        let mut watch = start(world, &["watch", "--exit-status"], " started ");
        world.hobble(&["cancel", "two"]).succeeds();
        assert_eq!(
            Vec::from_iter(states(world).iter().filter(|line| line.ends_with("failed"))),
            ["two failed"]
        );
        world.hobble(&["cancel", "last"]).succeeds().says("one, three");
        assert_eq!(watch.wait().unwrap().code(), Some(1));
        assert_eq!(states(world), ["one failed", "three failed", "two failed"]);
    });
}

#[test]
fn a_question_waits_through_a_resume_and_is_answered_in_watch() {
    as_normal_user(|world| {
        let agent = "case $(cat) in *teal*) echo teal > colour;; *Paint*) echo 'QUESTION: Which?';; *) touch other;; esac";
        define(world, &[("agent", agent)]);
        write("/home/list", "Paint\nOther\n");
        world.hobble(&EACH).exits(2);
        world.hobble(&["resume"]).exits(2).says("none is resumed");
        assert_eq!(states(world), ["other ready", "paint needs-you"]);
        let mut watch = Terminal::open(world.command(HOBBLE, &["watch", "--exit-status"]));
        let shown = watch.answer_at("leave it open: ", "teal");
        assert!(shown.contains("Which?") && shown.matches("asks  ").count() == 1, "{shown}");
        assert_eq!(watch.exit_code(), Some(0));
        world.hobble(&["diff", "paint"]).succeeds().says("+teal");
    });
}

#[test]
fn watch_follows_auto_from_its_planner_to_the_end_of_the_work() {
    as_normal_user(|world| {
        let plan = r#"{"name": "p", "nodes": [{"id": "mend", "prompt": "Mend", "allowed_tools": ["Bash"]}]}"#;
        let scripts =
            vec![("You are the planner", vec![reply(plan)]), ("Mend", vec![bash(FIX), reply("done")])];
        let _model = Model::by_prompt(world, scripts);
        world.hobble(&[&["auto", "Sums"][..], &CHECK].concat()).exits(5);
        world.hobble(&["watch", "--exit-status"]).exits(5);
        world.hobble(&["auto", "Sums", "--plan-only"]).succeeds();
        world.hobble(&["watch", "--exit-status"]).succeeds();
        world.hobble(&["auto", "Sums", "--detach"]).succeeds();
        world.hobble(&["watch", "--exit-status"]).succeeds().says("mend passed");
        assert_eq!(states(world), ["sums ready"]);
    });
}
