//! A task's page: its reply, sending it back, its tries and its buttons.

use serde_json::{Value, json};

use crate::dashboard::{Server, body};
use crate::kit::codex::Vendor;
use crate::kit::{Browser, Model, World, as_normal_user, bash, read, reply, write};
use crate::tasks::github::{GitHub, URL, tip};

const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";
const REPLY: &str = "## Mended\n\nThe sum **adds** now, see [the docs](https://example.com/a) and `add.sh`.\n\n\
    - [bad](javascript:alert(1))\n- ![pixel](https://example.com/p.png)\n- <img src=x onerror=alert(1)>\n\n\
    | Case | Result |\n|---|---|\n| 2 + 1 | 3 |\n\n```sh\nsh test.sh\n```";

/// Defines each agent as a line of shell.
fn agents(world: &World, all: &[(&str, &str)]) {
    let table = |(name, script): &(&str, &str)| {
        let args = json!(["-c", format!("{script}; echo done by {name}")]);
        format!("[runtimes.{name}]\nkind = 'command'\ncommand = '/bin/sh'\nargs = {args}\n")
    };
    world.configure(&String::from_iter(all.iter().map(table)));
}

fn hand_over(world: &World, flags: &[&str]) -> crate::kit::Outcome {
    world.hobble(&[&["do", "Mend the sum", "--name", "sum", "--verify-cmd", "sh test.sh"], flags].concat())
}

fn status(world: &World) -> Value {
    world.hobble(&["status", "--all", "--json"]).json()[0].clone()
}

fn open(world: &World, server: &Server) -> Browser {
    let mut browser = Browser::open(world, &server.link);
    browser.sees(".task-row", "sum").step(json!([".task-row", "click"]));
    browser.sees(".task-goal", "the sum");
    browser
}

fn agree(browser: &mut Browser, label: &str) {
    browser.step(json!([format!("dialog .primary:enabled:text-is('{label}')"), "press", "Enter"]));
}

#[test]
fn a_review_goes_back_as_one_revise_and_the_task_is_integrated_as_shown() {
    as_normal_user(|world| {
        let turns =
            vec![bash(FIX), reply(REPLY), bash("echo x > .envrc"), bash("seq 3 > notes"), reply("Noted")];
        let model = Model::scripted(world, turns);
        hand_over(world, &[]).succeeds();
        let server = Server::start(world);
        let mut browser = open(world, &server);
        browser.sees(".markdown strong", "adds").sees(".markdown", "<img src=x").sees(".markdown th", "Case");
        browser.sees(".facts", "check passed").sees(".facts", "$0.0").sees(".task-checks", "sh test.sh");
        let links = "[...document.querySelectorAll('.markdown :is(a, img)')].map((a) => [a.href, a.text])";
        let addresses = ["https://example.com/a", "https://example.com/p.png"];
        assert_eq!(browser.evaluate(links), json!(addresses.map(|address| [address, address])));

        browser.step(json!([".diff-file button[aria-label='Comment on line 1']", "click"]));
        browser.step(json!([".comment textarea", "fill", "Quote these"]));
        browser.press("Discard…").sees("dialog", "not sent 1 line comment").press("Cancel");
        browser.step(json!([".send-back textarea", "fill", "Add notes"]));
        browser.screenshot("task").accessible().press("Send back with 1 comment");
        browser
            .sees(".question pre", ".envrc")
            .sees(".message", "At work")
            .screenshot("task-asks")
            .accessible();
        browser.step(json!([".question button:text-is('No')", "click"]));
        browser.sees(".message", "Noted").sees(".diff-head", "notes").sees(".diff-bar", "1 file");
        model.assert_saw(&["Add notes", "On `add.sh`, line 1:", "Quote these"], &[]);
        browser.step(json!([".switch a:text-is('All')", "click"]));
        browser.sees(".diff-bar", "2 files");
        assert_eq!(browser.evaluate("document.querySelectorAll('.comment').length"), 0);

        browser
            .press("Integrate…")
            .sees("dialog", "Merges 2 files into main")
            .screenshot("integrate")
            .accessible();
        let add = "b=$(git for-each-ref --format='%(refname)' refs/heads/hobble)
            git update-ref $b $(git commit-tree -p $b -m unseen $b^{tree})";
        let before = world.outside("git for-each-ref --format='%(objectname)' refs/heads/hobble").stdout;
        world.outside(add).succeeds();
        agree(&mut browser, "Integrate");
        browser.sees("dialog", "has changed since this was shown").press("Cancel");
        world.hobble(&["integrate", "sum", "--commit", before.trim()]).exits(1).says("was expected");
        assert_eq!(read("notes"), None);
        browser.press("Integrate…").sees("dialog", "unseen");
        agree(&mut browser, "Integrate");
        browser.sees(".job.good", "Merged 2 files").sees(".heading", "integrated").accessible();
        assert_eq!(read("notes").unwrap(), "1\n2\n3\n");
    });
}

#[test]
fn a_try_is_picked_discarded_restored_and_resolved_without_the_server() {
    as_normal_user(|world| {
        let long = format!("{FIX}; seq 5 > notes");
        agents(world, &[("short", FIX), ("long", &long), ("bad", "touch other")]);
        hand_over(world, &["--runtime", "short,long,bad"]).succeeds();
        let server = Server::start(world);
        let mut browser = open(world, &server);
        browser.press("try-3").sees(".message", "done by bad").sees(".task-checks [open]", "sh test.sh");
        browser.sees(".diff-head", "other").screenshot("tries").accessible();
        browser.press("Pick try-2").sees(".try:has-text('chosen')", "try-2");
        assert_eq!(status(world)["files"], 2);

        browser.press("Discard…").sees("dialog", "its work on 2 files");
        agree(&mut browser, "Discard");
        browser.sees(".heading", "discarded");
        assert_eq!(status(world)["state"], "discarded");
        browser.press("Undo discard").sees(".heading", "ready");

        world.outside("echo mine > notes; git add notes; git commit -qm mine").succeeds();
        browser.press("Integrate…").sees("dialog", "conflicts in notes");
        agree(&mut browser, "Resolve and integrate");
        browser.sees("[aria-live]", "Integrating sum");
        drop(server);
        let server = Server::start(world);
        browser.go(&server.link).sees("h1", "Inbox");
        let run = status(world)["run"].as_str().unwrap().to_owned();
        browser
            .go(&format!("http://127.0.0.1:8642/run/{run}/task/sum"))
            .sees(".job.good", "Its agent resolved it");
        assert_eq!(read("notes").unwrap(), "1\n2\n3\n4\n5\n");
    });
}

#[test]
fn a_pull_request_says_what_needs_a_yes_before_it_is_pushed() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        world.outside("git commit -q --allow-empty -m 'private notes'").succeeds();
        let call = json!({"tool": "Bash", "input": {"command": FIX}});
        write("/home/script.jsonl", format!("{call}\n{}\n", json!({"reply": "done"})));
        let node = "{id: a, worktree: sum, prompt: go, runtime: replay, script: script.jsonl}";
        world.run(&format!("name: sum\ngoal: Do the sum\nnodes: [{node}]"), &[]).succeeds();
        world.hobble(&["pr", "sum", "--yes", "--commit", "0"]).exits(1).says("was expected");
        let server = Server::start(world);
        let mut browser = open(world, &server);
        browser.press("Pull request…").sees("dialog .note", "private notes").screenshot("pr").accessible();
        assert_eq!(tip("team", "sum"), None);
        browser.step(json!(["dialog input", "check"]));
        agree(&mut browser, "Yes, push and open");
        browser.sees(".job.good", URL).sees(".facts a", URL);
        assert!(tip("team", "sum").is_some());
        assert_eq!(github.state().pulls[0]["draft"], true);
    });
}

/// The agent says `SAID`, and the node's check then waits for a yes.
fn is_shown_masked_while_the_node_runs(world: &World, runtime: &str) {
    write(".env", "API_TOKEN=made-up-value-5678\n");
    let check = "success_check: {verify: {command: 'echo x > .envrc'}}";
    let mut told = world.notifications("$HOBBLE_EVENT");
    world
        .run(&format!("nodes: [{{id: a, prompt: go, runtime: {runtime}, {check}}}]"), &["--detach"])
        .succeeds();
    assert_eq!(told(), "question");
    let server = Server::start(world);
    let route = format!("{}/reply?node=a", server.newest());
    let strong = json!({"kind": "strong", "children": ["far"]});
    assert_eq!(body(&server.signed(&route, &[]))[0]["children"][1], strong);
    server.signed(&route, &[]).says("masked").never_says("5678");
    server.unsigned(&route, &[]).says("401").never_says("masked");
    if runtime == "claude" {
        let page = format!("http://127.0.0.1:8642/{}", server.newest().trim_end_matches("api"));
        Browser::open(world, &server.link).sees("header", "Runs").go(&page).sees(".node .live strong", "far");
    }
    world.hobble(&["answer", "--no"]).succeeds();
    assert_eq!(told(), "failed");
    assert_eq!(body(&server.signed(&route, &[])), json!([]));
}

const SAID: &str = "So **far** made-up-value-5678";

#[test]
fn claude_codes_words_are_shown_while_its_node_runs() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![reply(SAID)]);
        is_shown_masked_while_the_node_runs(world, "claude");
    });
}

#[test]
fn codexs_words_are_shown_while_its_node_runs() {
    as_normal_user(|world| {
        let _vendor = Vendor::scripted(world, vec![reply(SAID)]);
        is_shown_masked_while_the_node_runs(world, "codex");
    });
}

#[test]
fn the_built_in_agents_words_are_shown_while_its_node_runs() {
    as_normal_user(|world| {
        let _model = crate::chat::scripted(world, vec![reply(SAID)]);
        is_shown_masked_while_the_node_runs(world, "builtin");
    });
}
