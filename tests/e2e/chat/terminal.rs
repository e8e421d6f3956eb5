use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use hobble_scripted_model::Response;
use serde_json::json;

use super::choose;
use crate::kit::{
    Model, Screen, World, as_normal_user, bash, edits, read, reads, reply, tool, write, writes,
};

/// The model gives these turns in order, whatever it is told.
fn in_order(world: &World, turns: Vec<Response>) -> Model {
    let next = AtomicUsize::new(0);
    let turn =
        move |_: &[_]| turns.get(next.fetch_add(1, Ordering::SeqCst)).cloned().unwrap_or(reply("no more"));
    choose(world, Model::answering(world, turn), "")
}

fn start(world: &World, level: &str) -> Screen {
    world.hobble(&["level", level]).succeeds();
    let mut screen = Screen::running(world, "hobble chat");
    prompt(&mut screen);
    screen
}

#[track_caller]
fn prompt(screen: &mut Screen) -> String {
    screen.see_all(&[], ">")
}

/// Types a line, waits for `part`, and then for the prompt.
#[track_caller]
fn send(screen: &mut Screen, line: &str, part: &str) -> String {
    screen.say(line);
    screen.see(part);
    prompt(screen)
}

#[test]
fn a_conversation_shows_its_edits_and_takes_them_back_turn_by_turn() {
    as_normal_user(|world| {
        let turns = vec![
            reads("add.sh"),
            edits("add.sh", " - ", " + "),
            reply("## Done\n- I **fixed** `add.sh`\x1b[2J"),
            writes("second", "x\n"),
            reply("Made it."),
            reply("Only words."),
            writes("third", "x\n"),
            reply("A plan."),
            reply("Notes."),
        ];
        let model = in_order(world, turns);
        let mut screen = start(world, "balanced");
        screen.press("fix it\x1b\rplease \\\r");
        screen.until("the next line", |text| text.ends_with("\\\n  "));
        let shown = send(&mut screen, "now", "$0.0135 of $10.00");
        for part in ["-echo $(($1 - $2))", "+echo $(($1 + $2))", "Done\n• I fixed `add.sh`"] {
            assert!(shown.contains(part), "no `{part}` on:\n{shown}");
        }
        assert!(model.saw(r"fix it\nplease \nnow"));
        send(&mut screen, "more", "Made it.");
        send(&mut screen, "talk", "Only words.");
        send(&mut screen, "/diff", "+++ b/second");

        write("mine", "kept");
        for (turn, second, is_fixed) in [("turn 2", None, true), ("turn 1", None, false)] {
            screen.say("/undo");
            screen.see_all(&[turn], "[y/N]");
            screen.press("y\r");
            prompt(&mut screen);
            assert_eq!((read("second"), read("add.sh").unwrap().contains('+')), (second, is_fixed));
        }
        send(&mut screen, "/undo", "nothing that is left");
        send(&mut screen, "/plan", "read-only now");
        send(&mut screen, "go on", "A plan.");
        assert!(
            read("third").is_none()
                && read("mine").is_some()
                && model.saw("took back changes to: `add.sh`, `second`")
        );
        send(&mut screen, "/compact", "summed up");
        send(&mut screen, "/cost 0.01", "of $0.01");
        send(&mut screen, "again", "`/cost USD` raises");
        send(&mut screen, "/level careful", "The level is careful");
        send(&mut screen, "/model anthropic/claude-haiku-4-5", "The model is anthropic/claude-haiku");
        send(&mut screen, "/nonesuch", "`/help` lists them");
        send(&mut screen, "/help", "/auto GOAL");
        screen.press("\x04");
        screen.see("--resume` goes on from here");
        screen.see_all(&[], "[0]$");
        assert!(screen.is_plain());

        screen.say("clear; hobble chat --resume");
        screen.see("A plan.");
        prompt(&mut screen);
        screen.press("\x1b[A");
        screen.see("> again");
    });
}

#[test]
fn ctrl_c_ends_an_undo_and_not_the_conversation() {
    as_normal_user(|world| {
        let _model = in_order(world, vec![writes("new", "x\n"), reply("Made it.")]);
        let mut screen = start(world, "balanced");
        send(&mut screen, "make it", "Made it.");
        screen.say("/undo");
        screen.answer("[y/N]", "\x03");
        screen.see("error: nothing was undone");
        prompt(&mut screen);
        assert!(read("new").is_some());
    });
}

#[test]
fn esc_and_ctrl_c_end_the_turn_and_not_the_conversation() {
    as_normal_user(|world| {
        world.outside("mkfifo begun").succeeds();
        let hangs = || {
            let calls = ["echo > begun; tail -f /dev/null", "touch after"];
            Response::Tools(calls.map(|command| ("Bash", json!({"command": command}))).into())
        };
        let model = in_order(world, vec![hangs(), hangs(), bash("echo alive"), reply("Still here.")]);
        let mut screen = start(world, "balanced");
        for (count, key) in [(1, "\x1b"), (2, "\x03")] {
            screen.say("work");
            read("begun").unwrap();
            screen.press(key);
            screen.until("the end of the turn", |text| text.matches("Interrupted.").count() == count);
            prompt(&mut screen);
        }
        send(&mut screen, "and now", "Still here.");
        assert!(read("after").is_none() && model.saw("the user interrupted this") && model.saw("alive"));

        // A model that never answers.
        let silent = TcpListener::bind("127.0.0.1:1234").unwrap();
        send(&mut screen, "/model lmstudio/m", "The model is");
        screen.say("anyone");
        let _asked = silent.accept().unwrap();
        screen.press("\x1b");
        screen.until("the end of the turn", |text| text.matches("Interrupted.").count() == 3);
    });
}

#[test]
fn questions_are_plain_and_a_server_opens_to_the_user_only_after_a_yes() {
    as_normal_user(|world| {
        write("serve.sh", "exec python3 -u -m http.server 8100\n");
        let turns = vec![
            writes("page.html", "welcome\n"),
            tool("AskUserQuestion", json!({"question": "Which colour?"})),
            tool("Server", json!({"action": "start", "command": "sh serve.sh"})),
            reply("It is up."),
        ];
        let model = in_order(world, turns);
        let mut told = world.notifications("$HOBBLE_EVENT $HOBBLE_MESSAGE");
        let mut screen = start(world, "careful");
        screen.say("make a page");
        let mut answer = |parts: &[&str], keys: &str| {
            screen.see_all(parts, parts[parts.len() - 1]);
            world.outside("curl -s localhost:8100").exits(7);
            screen.press(keys);
        };
        answer(&["+welcome", "What ", "To ", "Undo ", "[y/N]"], "y\r");
        answer(&["Which colour?", "Your answer:"], "Green\r");
        answer(&["| sh serve.sh", "[y/N]"], "y\r");
        answer(&["Let your browser", "[y/N]"], "y\r");
        screen.see("server is at http://localhost:8100/");
        prompt(&mut screen);
        world.outside("curl -s localhost:8100/page.html").says("welcome");
        assert!(model.saw("The user answers: Green"));
        while told() != "turn the agent asks you something" {}
        screen.say("/exit");
        screen.see_all(&[], "[0]$");
        world.outside("curl -s localhost:8100").exits(7);
    });
}

#[test]
fn the_first_start_finds_a_local_server_and_remembers_the_choice() {
    as_normal_user(|world| {
        let mut screen = Screen::running(world, "hobble chat");
        screen.see("no model was found");
        let listener = TcpListener::bind("127.0.0.1:11434").unwrap();
        let models =
            |_: &_| Response::Json(200, json!({"models": [{"name": "small:1b"}, {"name": "Coder:7b"}]}));
        thread::spawn(move || {
            listener
                .incoming()
                .for_each(|client| hobble_scripted_model::answer(client.unwrap(), &models).unwrap())
        });
        world.set("OPENAI_API_KEY", "made-up");
        let mut screen = Screen::running(world, "hobble chat");
        assert!(screen.see("PROVIDER/NAME:").contains("openai lists no models"));
        screen.press("ollama/smal\r");
        screen.see_all(&["does not list ollama/smal"], "NAME:");
        screen.press("coder\r");
        screen.see_all(&["1 ollama/Coder"], "NAME:");
        screen.press("1\r");
        screen.answer("Level [1]:", "\r");
        prompt(&mut screen);
        screen.press("\x04");
        screen.see_all(&[], "[0]$");
        screen.say("clear; hobble chat");
        screen.until("the model", |text| text.starts_with("ollama/Coder:7b. `/help`"));
    });
}

#[test]
fn esc_ends_a_question_that_shows_the_whole_diff_and_ctrl_c_the_wait_for_a_server() {
    as_normal_user(|world| {
        let long: String = (1..=70).map(|number| format!("line-{number}\n")).collect();
        let model = in_order(world, vec![writes("long.txt", &long), reply("Too far.")]);
        let mut screen = start(world, "careful");
        screen.say("write");
        assert!(screen.see("[y/N]").contains("+line-70"));
        screen.press("\x1b");
        screen.see("Interrupted.");
        assert!(read("long.txt").is_none() && model.requests().len() == 1);
        prompt(&mut screen);
        send(&mut screen, "/integrate", "has left no work");
        drop(screen);
        world.hobble(&["watch"]).never_says("ABANDONED");

        let model = choose(world, model, "[mcp.mute]\ncommand = 'tail -f /dev/null'");
        let mut screen = Screen::running(world, "hobble chat hello");
        screen.answer("Starting MCP servers: mute", "\x03");
        screen.see("Interrupted.");
        prompt(&mut screen);
        assert_eq!(model.requests().len(), 1);
    });
}

#[test]
fn a_servers_question_is_announced_at_the_prompt_and_does_not_hold_up_leaving() {
    as_normal_user(|world| {
        let script = "echo started; for host in one two; do cat go; curl -s http://$host.example.com; done\n";
        write("serve.sh", script);
        world.outside("mkfifo go").succeeds();
        let turns =
            vec![tool("Server", json!({"action": "start", "command": "sh serve.sh"})), reply("It is up.")];
        let _model = in_order(world, turns);
        let mut screen = start(world, "balanced");
        send(&mut screen, "serve", "It is up.");
        write("go", "");
        screen.answer("Enter shows the question", "\r");
        screen.until("the question", |text| text.contains("one.example.com") && text.contains("[y/N]"));
        screen.press("n\r");
        prompt(&mut screen);
        write("go", "");
        screen.until("the second notice", |text| text.matches("Enter shows").count() == 2);
        screen.press("/exit\r");
        screen.see("servers are stopped");
        screen.see_all(&[], "[0]$");
    });
}
