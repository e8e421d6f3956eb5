//! A night's backlog from start to end: the terminal is closed, hobble is killed, and the morning takes no git.

use hobble_scripted_model::Response;

use super::states;
use crate::kit::codex::{self, Vendor};
use crate::kit::{HOBBLE, Model, Terminal, World, as_normal_user, bash, read, reply, turns_in, write};

const BACKLOG: &str = "\u{feff}# Backlog\r\n\r\n- [x] Start the project\r\n- [ ] Break sum\r\n- [ ] Paint shed\r\n\
    - [ ] Review licence\r\n- [ ] Greet warmly\r\n  in the title\r\n- [ ] Greet loudly\r\n- [ ] Take ages\r\n";

/// For the words of each prompt: the agent's command, if it has one, and its reply.
const TURNS: [(&str, &str, &str); 11] = [
    ("You were interrupted", "touch ages.txt", "Done at last"),
    ("was not accepted", "", "I cannot mend it"),
    ("conflict", "echo 'HELLO, friend' > title.txt; git add title.txt", "Kept both"),
    ("Sky blue", "echo blue > shed.txt", "Painted"),
    ("Put it back", "git checkout -q main -- add.sh; touch sum.txt", "Put back"),
    ("Break sum", "echo 'echo 0' > add.sh", "Broke it"),
    ("Paint shed", "", "QUESTION: Which colour?"),
    ("Review licence", "", "The licence is fine as it is"),
    ("Greet warmly", "echo 'hello, friend' > title.txt", "Warm"),
    ("Greet loudly", "echo HELLO > title.txt", "Loud"),
    ("Take ages", "sleep 600", "Too soon"),
];

fn scripts(run: impl Fn(&str) -> Response) -> Vec<(&'static str, Vec<Response>)> {
    let turns =
        |command: &str, end| (!command.is_empty()).then(|| run(command)).into_iter().chain([reply(end)]);
    TURNS.into_iter().map(|(words, command, end)| (words, turns(command, end).collect())).collect()
}

fn a_night_and_its_morning(world: &World, runtime: &str) {
    write("title.txt", "hello\n");
    write("../backlog.md", BACKLOG);
    world.outside(&format!("{}; git add -A && git commit -qm title", super::FIX)).succeeds();
    world.hobble(&["level", "balanced"]).succeeds();

    let list = ["--ctty", HOBBLE, "do", "--each", "../backlog.md", "--no-web", "--runtime", runtime];
    let mut terminal =
        Terminal::open(world.command("setsid", &[&list[..], &["--verify-cmd", "sh test.sh"]].concat()));
    terminal.until("take-ages");
    let mut hobble = terminal.close();
    let is_asleep = format!("until {HOBBLE} audit take-ages | grep -q 'sleep 600'; do :; done");
    world.outside(&is_asleep).succeeds();
    for task in ["break-sum", "paint-shed", "review-licence", "greet-warmly", "greet-loudly"] {
        world.hobble(&["watch", task]).succeeds();
    }
    hobble.kill().unwrap();
    hobble.wait().unwrap();

    world.hobble(&[]).succeeds().says("Which colour?").says("killed").says("The licence is fine");
    world.hobble(&["resume"]);
    let morning = [
        "break-sum failed",
        "greet-loudly ready",
        "greet-warmly ready",
        "paint-shed needs-you",
        "review-licence no-change",
        "take-ages ready",
    ];
    assert_eq!(states(world), morning);

    world.hobble(&["diff", "greet-loudly"]).succeeds().says("+HELLO").never_says("friend");
    world.hobble(&["answer", "paint-shed", "Sky blue"]).succeeds();
    world.hobble(&["revise", "break-sum", "Put it back"]).succeeds();
    world.hobble(&["discard", "review-licence"]).succeeds();
    world.hobble(&["integrate", "--ready"]).exits(1).says("title.txt");
    assert_eq!(states(world), ["greet-loudly ready"]);
    world.hobble(&["integrate", "--resolve"]).succeeds();

    assert!(states(world).is_empty());
    let files = ["title.txt", "shed.txt", "ages.txt", "sum.txt"].map(|file| read(file).unwrap());
    assert_eq!(files, ["HELLO, friend\n", "blue\n", "", ""]);
    assert_eq!(world.outside("sh test.sh && git status --short && git branch").succeeds().stdout, "* main\n");
}

#[test]
fn with_claude_code() {
    as_normal_user(|world| {
        let scripts = scripts(bash);
        let _model = Model::answering(world, move |messages| {
            let script = |at: usize| {
                let text = messages[at].to_string();
                let is_prompt = messages[at]["role"] == "user" && !text.contains("\"tool_result\"")
                    || text.contains(TURNS[0].0);
                scripts
                    .iter()
                    .find(|(words, _)| is_prompt && text.contains(words))
                    .map(|(_, turns)| (at, turns))
            };
            let (at, turns) = (0..messages.len()).rev().find_map(script).unwrap();
            turns[turns_in(&messages[at..])].clone()
        });
        a_night_and_its_morning(world, "claude");
    });
}

#[test]
fn with_codex() {
    as_normal_user(|world| {
        let _vendor = Vendor::by_prompt(world, scripts(|command| codex::calls(&[codex::command(command)])));
        a_night_and_its_morning(world, "codex");
    });
}
