//! A run's page: what it says of nodes, calls and undos, and finding things there.

use std::process::Stdio;

use hobble_scripted_model::Response;
use serde_json::json;

use crate::dashboard::Server;
use crate::kit::{Browser, HOBBLE, Model, Site, World, as_normal_user, bash, present, read, reply, write};

const NOISY_TEST: &str = "echo 'first error: 1 != 2'; seq 20000; echo '9 tests failed'; exit 1";

/// The page of the project's last run.
fn page(world: &World) -> String {
    format!(
        "http://127.0.0.1:8642/run/{}/",
        world.hobble(&["runs", "--json"]).json()[0]["run"].as_str().unwrap()
    )
}

fn count(browser: &mut Browser, selector: &str) -> u64 {
    browser.evaluate(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
}

#[test]
fn a_failed_run_opens_on_its_error_and_not_on_a_node_that_was_stopped() {
    as_normal_user(|world| {
        const SLOW: &str = "integration-tests-of-the-payment-service-on-postgres";
        const BROKEN: &str = "integration-tests-of-the-payment-service-on-sqlite";
        world.outside("mkfifo ready never").succeeds();
        write("test.sh", NOISY_TEST);
        let graph = format!(
            "nodes:
            - {{id: {SLOW}, run: 'echo > ready; cat never'}}
            - {{id: {BROKEN}, run: 'cat ready; sh test.sh'}}
            - {{id: after, run: 'true', depends_on: [{SLOW}, {BROKEN}]}}"
        );
        world.run(&graph, &[]).exits(1).says("first error").says("9 tests failed").says("left out");
        world.hobble(&["show", "last", SLOW]).says("postgres stopped");
        let slow = world.hobble(&["show", "--json"]).json()["nodes"][0].take();
        assert_eq!(json!([slow["status"], slow["stopped"]]), json!(["failed", true]));

        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.sees("h1", "Inbox").go(&page(world)).sees(".node h2", BROKEN).sees(".box.stopped", SLOW);
        for part in ["first error: 1 != 2", "hobble left out", "9 tests failed"] {
            browser.sees(".node .excerpt", part);
        }
        browser.screenshot("run-failed").accessible();
        let is_cut = "(name) => name.scrollWidth > name.clientWidth || name.parentNode.scrollHeight > name.parentNode.clientHeight";
        assert_eq!(
            browser.evaluate(&format!("[...document.querySelectorAll('.box strong')].some({is_cut})")),
            false
        );
        browser.press("timeline").sees(".lane", "stopped").screenshot("run-timeline").accessible();
        browser.press("calls").sees(".calls summary", "cut short").sees(".calls summary", "exit 1");
        browser.press("files").press("test.sh").sees(".lines", "seq").screenshot("run-file").accessible();
    });
}

#[test]
fn a_call_that_died_with_its_process_stays_dead_while_the_resumed_one_is_timed() {
    as_normal_user(|world| {
        crate::rough_records::kill_after(world, "true", || {});
        write("work.sh", "echo > ready; cat go");
        let mut resumed = world.command(HOBBLE, &["resume", "last"]).stderr(Stdio::null()).spawn().unwrap();
        read("ready").unwrap();
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.sees("h1", "Inbox").go(&format!("{}?view=calls", page(world)));
        browser.sees(".calls .badge", "cut short").sees(".calls .badge", "running");
        assert_eq!(count(&mut browser, ".calls .badge.running"), 1);
        for time in [".calls summary .figure", "main > .facts"] {
            let text = format!("document.querySelector('{time}').textContent");
            let before = browser.evaluate(&text);
            browser.step(json!([null, "waitForFunction", format!("() => {text} !== {before}")]));
        }
        write("go", "");
        resumed.wait().unwrap();
    });
}

#[test]
fn an_undo_keeps_the_users_later_work_until_they_choose_to_erase_it() {
    as_normal_user(|world| {
        world
            .run("name: maker\nnodes: [{id: make, run: 'echo run > a.txt; echo run > b.txt'}]", &[])
            .succeeds();
        write("b.txt", "mine\n");
        let (server, page) = (Server::start(world), page(world));
        let mut browser = Browser::open(world, &server.link);
        browser.sees("h1", "Inbox").go(&format!("{page}?view=changes")).press("Undo this run");
        browser.sees("dialog .yours", "b.txt");

        // The request is held back, as on a slow line.
        browser.evaluate(
            "const send = fetch; const held = new Promise((go) => { window.go = go });
             window.fetch = async (...all) => (String(all[0]).endsWith('/undo') && await held, send(...all)); 0",
        );
        browser.step(json!(["dialog .primary", "click"]));
        browser.sees("dialog button:disabled", "Cancel");
        for _ in 0..3 {
            browser.step(json!(["dialog[open]", "press", "Escape"]));
        }
        browser.sees("dialog[open]", "Undoing").evaluate("go()");
        browser.sees("dialog [role=status]", "but not everything").sees("dialog li", "b.txt");
        assert_eq!([read("a.txt"), read("b.txt")], [None, Some("mine\n".into())]);
        browser.sees(".heading .badge", "partly undone");
        world.hobble(&["runs"]).says("PASS, partly undone");

        world.outside("echo later > c.txt && git add c.txt && git commit -qm 'my later commit'").succeeds();
        browser
            .press("Reverse this undo")
            .sees("dialog .yours", "c.txt")
            .sees("dialog .yours", "my later commit");
        browser.screenshot("undo-keeps").accessible().step(json!(["dialog .primary", "click"]));
        browser.sees("dialog [role=status]", "Done").press("Close");
        assert_eq!(present(["a.txt", "c.txt"]), [true, true]);
        world.outside("git log --oneline").says("my later commit");
        world.hobble(&["runs"]).never_says("undone");

        browser
            .press("echo run")
            .press("Return to before it")
            .sees("dialog .yours", "c.txt")
            .press("Erase all");
        browser
            .sees("dialog .note.bad", "This erases")
            .sees("dialog .primary", "Erase")
            .screenshot("undo-erases");
        browser.step(json!(["dialog .primary:enabled", "click"]));
        browser.sees("dialog [role=status]", "The files are back").press("Close");
        assert_eq!(present(["a.txt", "b.txt", "c.txt"]), [false; 3]);
        world.outside("git log --oneline").never_says("my later commit");
        browser.sees(".note", "This run has been undone").sees(".calls summary", "undone").accessible();
        browser.go("http://127.0.0.1:8642/runs").sees("a:has(.badge.undone)", "maker");
    });
}

#[test]
fn an_undo_of_paths_marks_the_run_as_far_as_it_goes() {
    as_normal_user(|world| {
        world.run("nodes: [{id: make, run: 'touch a.txt b.txt'}]", &[]).succeeds();
        for (path, word) in [("a.txt", "PASS, partly undone"), ("b.txt", "PASS, undone")] {
            world.hobble(&["undo", "--yes", "--", path]).succeeds();
            world.hobble(&["runs"]).says(word);
        }
    });
}

#[test]
fn the_calls_of_a_claude_conversation_are_found_by_filters_that_the_address_keeps() {
    as_normal_user(|world| {
        let site = Site::start();
        let host = format!("app.example.com:{}", site.port());
        write("/etc/hosts", "127.0.0.1 localhost app.example.com other.example.com\n");
        write("test.sh", NOISY_TEST);
        let (reach, stray) =
            (format!("curl -s {host}"), format!("curl -s other.example.com:{} || true", site.port()));
        let commands = ["sudo true", "sh test.sh", &reach, &stray, "true"];
        let _model = Model::scripted(world, commands.map(bash).into_iter().chain([reply("done")]).collect());
        world.hobble(&["allow", "host", &host]).succeeds();
        world.hobble(&["claude", "-p", "go"]).succeeds();

        let (server, page) = (Server::start(world), page(world));
        let api = page.replace("http://127.0.0.1:8642/", "");
        server.signed(&format!("{api}api/calls?last=1&only=failed"), &[]).says("sh test.sh");
        let mut browser = Browser::open(world, &server.link);
        browser.sees("h1", "Inbox").go(&page).sees("main > .facts", "cost unknown");
        browser.sees(".calls summary", "1 host refused").screenshot("run-calls").accessible();
        browser.step(json!([".calls details >> nth=-1 >> summary", "click"]));
        browser.sees(".calls dd", "This will touch no file. Nothing");

        browser.press("Refused 2").sees(".call-filters [aria-current]", "Refused");
        browser.step(json!([".call-filters input", "fill", "SUDO"]));
        browser.sees(".call-filters", "All 1").step(json!([null, "reload"]));
        browser.sees(".call-filters [aria-current]", "Refused 1").sees(".calls summary", "sudo true");
        assert_eq!(count(&mut browser, ".calls details"), 1);
        browser
            .go(&format!("{page}?text=first+error"))
            .press("sh test.sh")
            .sees(".calls pre", "9 tests failed");
        browser.go(&format!("{page}?text=welcome")).press("curl").sees(".calls dd", &host).accessible();
    });
}

#[test]
fn a_claude_task_shows_its_cost_and_when_its_usage_limit_ends() {
    as_normal_user(|world| {
        write("test.sh", NOISY_TEST);
        let limit = Response::UsageLimit(jiff::Timestamp::now().as_second() + 175 * 60);
        let first = vec![bash("touch begun"), reply("done")];
        let model = Model::by_prompt(world, vec![("was not accepted", vec![limit]), ("", first)]);
        let graph = "name: night\nnodes:
            - {id: fix, prompt: go, worktree: mend, retry: {max: 1, on: [verify_failed]}, success_check: {verify: {command: 'sh test.sh'}}}";
        world.outside("git add -A && git commit -qm test").succeeds();
        write("/home/graph.yaml", graph);
        let mut run =
            world.command(HOBBLE, &["run", "/home/graph.yaml"]).stderr(Stdio::null()).spawn().unwrap();

        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.sees("main", "night").go(&page(world)).sees(".waits", "usage limit").sees(".waits", "in 2 h");
        model.assert_saw(&["first error: 1 != 2", "hobble left out", "9 tests failed"], &[]);
        browser.sees("main > .facts", "$").sees(".box", "usage limit");
        browser.sees(".run-tasks a[href$='/task/mend']", "mend").screenshot("run-limit").accessible();
        world.hobble(&["cancel", "last"]).succeeds();
        run.wait().unwrap();
        browser.sees(".box.stopped", "fix");
    });
}
