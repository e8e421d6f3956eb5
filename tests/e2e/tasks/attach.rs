//! `hobble claude -w` and `hobble codex -w`.

use super::{FIX, open_tasks, states};
use crate::codex_everyday::{READY, submit};
use crate::kit::codex::{RESTRICTED, SHIM, Vendor, calls, command};
use crate::kit::{
    Model, Screen, World, as_every_user, as_normal_user, bash, present, read, reply, turns_in, write,
};

/// So that a command which is refused fails its test, and is not tried for ever.
const MAX_TURNS: usize = 10;
const BREAK: &str = "echo 'echo 0' > add.sh";

/// The last of these prompts that a conversation holds gets its command, and then the reply `reply-N`.
fn obeying(world: &World, steps: &'static [(&str, &str)]) -> Model {
    Model::answering(world, move |messages| {
        let all = String::from_iter(messages.iter().map(ToString::to_string));
        match steps.iter().enumerate().rfind(|(_, (prompt, _))| all.contains(prompt)) {
            Some((number, _)) if all.contains(&format!("ran-{number}")) => reply(&format!("reply-{number}")),
            Some((number, (_, command))) if turns_in(messages) < MAX_TURNS => {
                bash(&format!("{command}; echo ran-$(({number}))"))
            }
            _ => reply("aside"),
        }
    })
}

#[test]
fn at_a_terminal_each_turn_is_collected_and_the_exit_is_checked() {
    as_normal_user(|world| {
        let _model = obeying(world, &[("Mend the sum", FIX), ("Now spoil it", BREAK)]);
        let before = read("add.sh");
        let mut screen = Screen::running(world, "hobble claude -w --verify-cmd 'sh test.sh'");
        screen.answer("Level [1]:", "\r");
        screen.see("hobble judges");
        screen.say("Mend the sum");
        screen.see("· done");
        assert_eq!(states(world), ["mend-sum working"]);
        world.hobble(&["diff", "mend-sum"]).succeeds().says("+echo $(($1 + $2))");
        world.hobble(&["claude", "-w", "mend-sum", "-p", "x"]).exits(1).says("is at work");

        screen.say("Now spoil it");
        screen.until("the second turn's end", |text| text.matches("· done").count() == 2);
        world.hobble(&["undo", "mend-sum", "--turn", "2", "--yes"]).succeeds();
        world.hobble(&["diff", "mend-sum"]).succeeds().says("+echo $(($1 + $2))").never_says("+echo 0");
        screen.press("\x03");
        screen.answer("again to exit", "\x03");
        screen.see_all(&["Task mend-sum: ready", "its check passes"], "[0]$");
        assert!(screen.is_plain() && read("add.sh") == before);
        let task = &open_tasks(world)[0];
        assert_eq!(task["goal"], "Mend the sum");
        world.hobble(&["integrate", task["run"].as_str().unwrap()]).succeeds();
        world.outside("sh test.sh && git log -1 --format=%s").succeeds().says("Mend the sum");
    });
}

#[test]
fn the_users_checkout_is_out_of_sight_but_their_set_up_applies() {
    as_every_user(|world| {
        let model = obeying(world, &[("Look", "sh ../look.sh")]);
        write("look.sh", "pwd; cat ../draft ../.env; echo $OWN; touch made");
        world.outside("git add look.sh && git commit -qm look").succeeds();
        write("draft", "users-draft");
        write(".env", "KEY=canary.in.the.checkout");
        write("CLAUDE.local.md", "local-notes");
        write(".claude/settings.local.json", r#"{"env": {"OWN": "local-setting"}}"#);
        world.outside("mkdir sub && cd sub && /home/kit/hobble claude -w -p 'Look around'").succeeds();
        model.assert_saw(
            &["project/sub\\n", "local-notes", "local-setting\\n"],
            &["users-draft", "canary.in"],
        );
        assert_eq!((states(world), present(["sub/made"])), (vec!["look-around ready".to_owned()], [false]));

        world.outside("cd sub && /home/kit/hobble claude -p 'Look around'").succeeds();
        assert!(model.saw("users-draft") && present(["sub/made"]) == [true], "the control");
        world.outside("cd sub && sh ../look.sh").says("canary.in");
    });
}

#[test]
fn the_user_and_the_agent_take_turns_in_one_conversation_apart_from_the_projects() {
    as_normal_user(|world| {
        let model = obeying(
            world,
            &[("plain-one", "true"), ("first-one", BREAK), ("second-one", FIX), ("third-one", "touch more")],
        );
        let last_holds = |words: [&str; 2]| words.map(|word| model.last().body.contains(word));
        world.hobble(&["claude", "-p", "plain-one"]).succeeds();
        world.hobble(&["setup", "--verify-cmd", "sh test.sh"]).succeeds();
        let first = ["claude", "-c", "-p", "first-one", "--worktree=sum"];
        world.hobble(&first).succeeds().says("Task sum: failed");
        assert_eq!(last_holds(["first-one", "plain-one"]), [true, false]);

        world.hobble(&["revise", "sum", "second-one"]).succeeds();
        assert_eq!(last_holds(["ran-1", "second-one"]), [true, true]);
        world.hobble(&["claude", "-w", "sum", "-p", "third-one"]).succeeds().says("ready, 2 files changed");
        assert_eq!(last_holds(["ran-1", "ran-2"]), [true, true]);

        world.hobble(&["claude", "--continue", "-p", "and?"]).succeeds();
        assert_eq!(last_holds(["first-one", "plain-one"]), [false, true]);
    });
}

#[test]
fn a_new_task_with_no_change_is_kept_only_if_something_was_said() {
    as_normal_user(|world| {
        let _model = obeying(world, &[]);
        world.hobble(&["claude", "-w", "silent", "-p"]).exits(1);
        world.hobble(&["claude", "-w", "asked", "-p", "Why?", "--verify-cmd", "false"]).succeeds();
        assert_eq!(states(world), ["asked no-change"]);
    });
}

#[test]
fn an_agents_question_stays_open_if_the_user_says_nothing() {
    as_normal_user(|world| {
        let model =
            Model::scripted(world, vec![bash(FIX), reply("QUESTION: Which?\n- red\n- blue"), reply("done")]);
        world.hobble(&["do", "Fix the sum", "--name", "sum"]).exits(2);
        world.hobble(&["claude", "-w", "sum", "-p"]).says("Task sum: needs-you");
        world.hobble(&["answer", "sum", "2"]).succeeds();
        assert_eq!(model.last().body.matches("blue").count(), 2);
    });
}

#[test]
fn two_commands_at_once_make_one_task_of_a_name() {
    as_normal_user(|world| {
        let _model = obeying(world, &[]);
        world.outside("for _ in 1 2; do /home/kit/hobble claude -w twin -p Why & done; wait").succeeds();
        assert_eq!(states(world), ["twin no-change"]);
    });
}

#[test]
fn codex_joins_another_agents_task_and_then_goes_on_with_its_own_conversation() {
    as_normal_user(|world| {
        let _model = obeying(world, &[("Spoil the sum", BREAK)]);
        world.hobble(&["do", "Spoil the sum", "--name", "sum"]).succeeds();
        let scripts = vec![
            ("first-one", vec![calls(&[command(FIX)]), reply("first-reply")]),
            ("second-one", vec![reply("second-reply")]),
            ("", vec![reply("third-reply")]),
        ];
        let (vendor, before) = (Vendor::by_prompt(world, scripts), read("add.sh"));
        world.hobble(&["codex", "-w", "sum", "exec", "first-one"]).succeeds().says("Task sum: ready");
        vendor.assert_saw(&["Spoil the sum", "reply-0"], &[]);
        world.hobble(&["diff", "sum"]).says("+echo $(($1 + $2))");

        let mut screen = Screen::running(world, &format!("PATH=$PATH:{}", SHIM.trim_end_matches("/codex")));
        screen.say("hobble codex -w sum");
        screen.answer("Level [1]:", "\r");
        screen.see(RESTRICTED);
        screen.press_until("\r", READY);
        screen.until("the old conversation", |text| text.contains("first-reply") && text.contains(READY));
        submit(&mut screen, "second-one");
        screen.see("second-reply");
        submit(&mut screen, "/quit");
        screen.see_all(&["Task sum: ready"], "[0]$");

        world.hobble(&["revise", "sum", "third-one"]).succeeds();
        let last = vendor.last().body;
        assert!(last.contains("second-reply") && last.contains("third-one") && read("add.sh") == before);
    });
}
