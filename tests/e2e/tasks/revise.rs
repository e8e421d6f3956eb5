//! Sending a task back, and the agent's questions.

use serde_json::{Value, json};

use super::{FIX, open_tasks, states};
use crate::kit::codex::{self, Vendor};
use crate::kit::{HOBBLE, HOME, Model, Terminal, World, as_normal_user, bash, reply, tool, write};

const DO: [&str; 5] = ["do", "Fix the sum", "--verify-cmd", "sh test.sh", "--no-baseline"];
const ASKS: &str = "QUESTION: Which colour?\n- red\n- blue";

/// Writes a replay script. A line that starts with `$ ` is a command, and any other a reply.
fn script(name: &str, lines: &[&str]) {
    let line = |line: &&str| match line.strip_prefix("$ ") {
        Some(command) => json!({"tool": "Bash", "input": {"command": command}}),
        None => json!({"reply": line}),
    };
    write(
        format!("../{name}.jsonl"),
        Vec::from_iter(lines.iter().map(line).map(|it| it.to_string())).join("\n"),
    );
}

fn agent(id: &str, worktree: &str, more: &str) -> String {
    format!(
        "\n  - {{id: {id}, worktree: {worktree}, prompt: Goal of {id}, runtime: replay, script: /home/user/{id}.jsonl, {more}}}"
    )
}

fn run_of(world: &World) -> String {
    open_tasks(world)[0]["run"].as_str().unwrap().to_owned()
}

/// The prompt of each of a node's attempts.
fn prompts(world: &World, node: &str) -> Vec<String> {
    let shown = world.hobble(&["show", &run_of(world), "--json"]).json();
    let node = shown["nodes"].as_array().unwrap().iter().find(|one| one["id"] == node).unwrap();
    node["attempts"].as_array().unwrap().iter().map(|one| one["prompt"].as_str().unwrap().into()).collect()
}

fn choice() -> Value {
    let options = json!([{"label": "red", "description": "warm"}, {"label": "blue", "description": "cool"}]);
    json!({"id": "colour", "header": "Colour", "question": "Which colour?", "options": options})
}

/// From a question by the runtime's own tool, through a failed check, to a revision.
fn is_one_conversation(world: &World, runtime: &str, last_request: impl Fn() -> String) {
    world.hobble(&[&DO[..], &["--runtime", runtime]].concat()).exits(2).never_says("verify ");
    world.hobble(&["answer"]).succeeds().says("2. blue");
    assert_eq!(states(world), ["fix-sum needs-you"]);
    world.hobble(&["answer", "fix-sum", "2"]).succeeds();
    world.hobble(&["revise", "fix-sum", "Add a note"]).succeeds().says("Noted it");
    world.hobble(&["diff", "fix-sum"]).says("note.txt").says("add.sh");
    let sent = last_request();
    for earlier in ["Which colour?", "Painted it", "was not accepted", "Mended it", "Add a note"] {
        assert!(sent.contains(earlier), "{earlier}: {sent}");
    }
    assert_eq!(sent.matches("Fix the sum").count(), 1);
    let prompts = prompts(world, "work");
    assert!(prompts[1].starts_with("blue") && prompts[3] == "Add a note", "{prompts:?}");
}

/// A model that asks with this input, and then goes by what it has been told since.
fn asking_model(world: &World, input: Value) -> Model {
    Model::answering(world, move |messages| {
        let all = Value::from(messages).to_string();
        let steps = [
            ("Which colour?", tool("AskUserQuestion", input.clone())),
            ("Painted it", reply("Painted it")),
            ("> add.sh", bash(FIX)),
            ("Mended it", reply("Mended it")),
            ("note.txt", bash("touch note.txt")),
        ];
        steps.into_iter().find(|(sign, _)| !all.contains(sign)).map_or(reply("Noted it"), |(_, step)| step)
    })
}

#[test]
fn claude_code_keeps_one_conversation() {
    as_normal_user(|world| {
        let mut question = choice();
        question.as_object_mut().unwrap().remove("id");
        question["multiSelect"] = false.into();
        let model = asking_model(world, json!({"questions": [question]}));
        is_one_conversation(world, "claude", || model.requests().pop().unwrap().body);
    });
}

#[test]
fn the_built_in_agent_keeps_one_conversation() {
    as_normal_user(|world| {
        let model = asking_model(world, json!({"question": "Which colour?", "options": ["red", "blue"]}));
        let model = crate::chat::choose(world, model, "");
        is_one_conversation(world, "builtin", || model.requests().pop().unwrap().body);
    });
}

#[test]
fn codex_keeps_one_conversation() {
    as_normal_user(|world| {
        let run = |command| codex::calls(&[codex::command(command)]);
        let ask = tool("request_user_input", json!({"questions": [choice()]}));
        let scripts = vec![
            ("Fix the sum", vec![ask, run("touch early"), reply("Waiting")]),
            ("blue: cool", vec![reply("Painted it")]),
            ("was not accepted", vec![run(FIX), reply("Mended it")]),
            ("Add a note", vec![run("touch note.txt"), reply("Noted it")]),
        ];
        let vendor = Vendor::by_prompt(world, scripts);
        is_one_conversation(world, "codex", || vendor.last().body);
        world.hobble(&["diff", "fix-sum"]).never_says("early");
    });
}

#[test]
fn a_comment_goes_to_a_tasks_last_agent_and_leaves_other_tasks_alone() {
    as_normal_user(|world| {
        script("first", &["$ echo 1 >> first", "done"]);
        script("last", &["$ echo 1 >> last", "done"]);
        let graph = format!(
            "nodes:{}{}
  - {{id: check, worktree: mine, depends_on: [last], run: cat last >> checked}}
  - {{id: other, worktree: other, depends_on: [first], run: echo 1 >> other; false}}
on_fail: continue",
            agent("first", "mine", ""),
            agent("last", "mine", "depends_on: [first]"),
        );
        world.run(&graph, &[]).exits(1);
        world.hobble(&["revise", "mine", "Once more"]).succeeds();
        assert_eq!(states(world), ["mine ready", "other failed"]);
        let attempts = ["first", "last", "check", "other"].map(|node| prompts(world, node).len());
        assert_eq!(attempts, [1, 2, 2, 1]);
        world.hobble(&["revise", "other", "Again"]).exits(1).says("has no agent");
        world.hobble(&["revise", "mine", " \n"]).exits(1).says("the comment is empty");
    });
}

#[test]
fn a_revision_starts_from_the_users_commits_and_a_closed_task_takes_none() {
    as_normal_user(|world| {
        script("work", &["$ touch made; cp mine seen", "All is as it should be"]);
        world.run(&format!("nodes:{}", agent("work", "work", "")), &[]).succeeds();
        world.hobble(&["revise", "work", "Sure?"]).succeeds().says("All is as").says("No file changed");
        let branch = format!("hobble/{}/work", run_of(world));
        let add =
            format!("git switch -q {branch} && echo by-me > mine && git add mine && git commit -qm Mine");
        world.outside(&format!("{add} && git switch -q -")).succeeds();
        world.outside(&format!("printf 'Look\\r\\nagain\\r\\n' | {HOBBLE} revise work -")).succeeds();
        assert_eq!(prompts(world, "work")[2], "Look\nagain");
        world.outside(&format!("git merge -q {branch} && cat seen")).says("by-me");
        world.hobble(&["revise", "work", "More"]).exits(1).says("is integrated already");
    });
}

#[test]
fn a_killed_revision_goes_on_with_its_comment() {
    as_normal_user(|world| {
        script("work", &["$ touch made", "done"]);
        let other = "\n  - {id: other, worktree: other, depends_on: [work], run: 'false'}";
        let idle = "\n  - {id: idle, worktree: idle, run: 'false'}";
        let graph = format!("on_fail: continue\nnodes:{}{other}{idle}", agent("work", "work", ""));
        world.run(&graph, &[]).exits(1);
        // Only its first attempt stays.
        script("work", &["$ test -e began || { touch began; tail -f /dev/null; }", "done"]);
        let mut revising = world.command(HOBBLE, &["revise", "work", "Keep me"]).spawn().unwrap();
        let began = format!("until find {HOME} -name began | grep -q .; do sleep 0.1; done");
        world.outside(&began).succeeds();
        world.hobble(&["revise", "work", "Me too"]).exits(1).says("at work");
        revising.kill().unwrap();
        revising.wait().unwrap();
        world.hobble(&["resume", "work"]).exits(1);
        assert_eq!(prompts(world, "work")[1..], ["Keep me", "Keep me"]);
        assert!(states(world).contains(&"work ready".to_owned()));
        assert_eq!(prompts(world, "idle").len(), 1);
    });
}

#[test]
fn only_a_node_that_may_ask_waits_for_an_answer() {
    as_normal_user(|world| {
        world.set("SHOP_TOKEN", "canary.shop.token.1234");
        script("asks", &[&ASKS.replace('?', " for canary.shop.token.1234?"), "$ touch painted", "done"]);
        script("plain", &["$ touch made", ASKS]);
        let check = "may_ask: true, success_check: {verify: {command: test -e painted}}";
        world
            .run(&format!("nodes:{}{}", agent("asks", "asks", check), agent("plain", "plain", "")), &[])
            .exits(2);
        world.hobble(&["resume"]).exits(2);
        world.hobble(&["revise", "plain", "Again"]).succeeds();
        assert_eq!(states(world), ["asks needs-you", "plain ready"]);
        world
            .hobble(&["answer"])
            .succeeds()
            .says("| Which colour for")
            .says("hobble answer asks")
            .never_says("canary");
        world.hobble(&["answer", "asks", ""]).exits(1).says("the answer is empty");
        world.hobble(&["answer", "plain", "red"]).exits(1).says("has no open question");
        world.hobble(&["revise", "asks", "Green, not canary.shop.token.1234"]).succeeds();
        let prompts = prompts(world, "asks");
        assert!(prompts.len() == 2 && prompts[1].starts_with("Green, not "), "{prompts:?}");
        assert_eq!(
            world.outside(&format!("grep -rl canary.shop {HOME}")).stdout,
            format!("{HOME}/asks.jsonl\n")
        );
    });
}

#[test]
fn an_agents_question_comes_back_when_its_cancelled_task_is_resumed() {
    as_normal_user(|world| {
        script("asks", &[ASKS, "$ touch painted", "done"]);
        world.run(&format!("nodes:{}", agent("asks", "asks", "may_ask: true")), &[]).exits(2);
        world.hobble(&["cancel", "asks"]).succeeds();
        assert_eq!(states(world), ["asks failed"]);
        world.hobble(&["resume", "asks"]).exits(2);
        world.hobble(&["answer", "asks", "2"]).succeeds();
        assert_eq!(prompts(world, "asks")[1..], ["blue"]);
    });
}

#[test]
fn a_live_run_takes_an_answer_at_once() {
    as_normal_user(|world| {
        script("asks", &[ASKS, "$ touch painted", "done"]);
        write("../graph.yaml", format!("nodes:{}", agent("asks", "asks", "may_ask: true")));
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "../graph.yaml", "--wait"]));
        terminal.until("it has a question for you");
        world.hobble(&["answer", "--comment", "1"]).succeeds().says("has your answer");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(prompts(world, "asks")[1], "red");
    });
}
