//! The inbox, questions and gates, and work that the page sets going.

use serde_json::json;

use crate::dashboard::{Server, body};
use crate::kit::{Browser, Model, PROJECT, as_normal_user, bash, read, reply, write};

const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";
const AGENT: &str =
    "[runtimes.agent]\nkind = 'command'\ncommand = '/bin/sh'\nargs = ['-c', 'seq 9 > notes; echo done']";

#[test]
fn a_task_goes_from_the_inbox_through_its_question_to_ready_without_the_server() {
    as_normal_user(|world| {
        const GOAL: &str = "--help: mend $(touch /home/ran) <b>sums</b>";
        let asks = reply("QUESTION: Which sign?\n- plus: adds them\n- minus: as it is");
        let model = Model::scripted(world, vec![asks, bash("echo x > .envrc"), bash(FIX), reply("done")]);
        world.hobble(&["setup", "--verify-cmd", "sh test.sh"]).succeeds();
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.press("New task").sees(".start", "sh test.sh").step(json!([
            ".start textarea:focus",
            "fill",
            GOAL
        ]));
        browser.step(json!([null, "reload"]));
        browser.sees(".start", "sh test.sh").screenshot("new-task").accessible();
        browser.step(json!([".start select >> nth=1", "selectOption", "codex"]));
        browser.press("Start").sees(".toast", "codex").press("Dismiss");
        browser.step(json!([".start select >> nth=1", "selectOption", "claude"]));
        browser.press("Start").sees("[aria-live]", "waits for you").sees(".question", "Which sign?");
        browser.sees(".question", GOAL).screenshot("agent-question").accessible();
        browser.press("plus: adds them").sees(".question pre", "echo x > .envrc");

        drop(server);
        world.hobble(&["answer", "--no"]).succeeds();
        world.hobble(&["watch", "--exit-status"]).succeeds();
        model.assert_saw(&[GOAL, "plus: adds them", "sh test.sh"], &[]);
        assert_eq!(read("/home/ran"), None);
        let server = Server::start(world);
        browser.go(&server.link).sees(".group:has-text('Ready to review') .task-row", GOAL);
        browser.sees(".task-row", "check passed").accessible();

        world.outside("git merge -q $(git for-each-ref --format='%(refname)' refs/heads/hobble)").succeeds();
        browser.sees("main", "no task is open");
    });
}

#[test]
fn a_task_starts_only_in_a_known_project_and_by_the_rules_of_do() {
    as_normal_user(|world| {
        world.configure(AGENT);
        world.outside("git clone -q . ../other && mkdir sub").succeeds();
        world.hobble(&["exec", "--", "true"]).succeeds();
        let server = Server::start(world);
        let start = |project: &str, goal: &str| {
            json!({"project": project, "goal": goal, "runtime": "agent"}).to_string()
        };
        for (project, goal, status) in [
            ("/home/user/other", "Count", 403),
            (&*format!("{PROJECT}/../other"), "Count", 403),
            (&*format!("{PROJECT}/sub"), "Count", 403),
            (PROJECT, " ", 409),
            (PROJECT, "a\0b", 400),
        ] {
            server.signed("api/do", &["-d", &start(project, goal)]).says(&format!("HTTP/1.1 {status}"));
        }
        server.unsigned("api/do", &["-d", &start(PROJECT, "Count")]).says("HTTP/1.1 401");
        for route in ["api/inbox", "api/projects"] {
            server.unsigned(route, &[]).says("HTTP/1.1 401");
        }
        assert_eq!(body(&server.signed("api/inbox", &[])), json!([]));

        server.signed("api/do", &["-d", &start(PROJECT, "Count")]).says("HTTP/1.1 200");
        world.hobble(&["watch", "--exit-status"]).succeeds();
        assert_eq!(body(&server.signed("api/inbox", &[])), world.hobble(&["status", "--json"]).json());
        world.hobble(&["discard", "count", "--yes"]).succeeds();
        assert_eq!(body(&server.signed("api/inbox", &[])), json!([]));
        world.hobble(&["discard", "--undo", "count"]).succeeds();
        assert_eq!(body(&server.signed("api/inbox", &[]))[0]["state"], "ready");
    });
}

#[test]
fn each_control_of_a_gate_does_what_it_says() {
    as_normal_user(|world| {
        let graph = "name: gated\nnodes:
            - {id: first, type: gate}
            - {id: work, depends_on: [first], run: 'echo {{ answers.first }} > said; for n in $(seq 40); do seq 50 > f$n; done'}
            - {id: second, type: gate, depends_on: [work]}
            - {id: last, depends_on: [second], run: 'echo old > last'}";
        world.run(graph, &[]).exits(2);
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.step(json!([".question textarea", "fill", "noted"]));
        browser.press("Runs").sees(".run", "gated").step(json!([null, "reload"]));
        browser.press("gated").sees(".question", "first");
        assert_eq!(
            browser.step(json!([".question", "evaluate", "document.body.innerText.includes('Send back')"])),
            false
        );
        browser.press("Approve").sees(".question .checks", "work");
        assert_eq!(read("said").unwrap(), "noted\n");
        assert_eq!(browser.evaluate("document.activeElement.closest('main') !== null"), true);

        let page = browser.evaluate("location.href").as_str().unwrap().to_owned();
        browser.go(&format!("{page}?question=9")).sees(".outcome", "no such question");
        browser.go(&format!("{page}?question=1")).sees(".outcome", "was approved. noted");
        browser.press("Inbox").sees(".question", "Review 41 changed files").screenshot("gate").accessible();
        browser.press("Review 41").sees(".question.linked:focus", "second");

        browser.press("Reject for good").sees("dialog", "left out").screenshot("reject").accessible();
        browser.step(json!(["dialog button:focus", "press", "Enter"]));
        browser.sees("button:focus", "Reject for good").press("Reject for good");
        browser.step(json!(["dialog .primary", "click"]));
        browser.sees(".outcome", "rejected for good");

        write("/home/graph.yaml", graph.replace("old", "new"));
        browser.press("Retry").sees("dialog", "You rejected second").sees("dialog", "edited. last");
        // The button is off until the diff is shown, and the first gate's box says "approved".
        browser.press("Ask again").sees(".question button:enabled", "Approve");
        browser.press("Approve").sees(".heading:has(h1)", "passed");
        assert_eq!(read("last").unwrap(), "new\n");
    });
}

#[test]
fn runs_are_listed_by_goal_and_the_filter_and_scroll_survive() {
    as_normal_user(|world| {
        world.configure(AGENT);
        world.hobble(&["do", "Count", "--runtime", "agent", "--verify-cmd", "sh add.sh 2 1"]).succeeds();
        world.outside("touch more && git add more && git commit -qm more").succeeds();
        world.hobble(&["integrate", "count"]).succeeds();
        for _ in 0..3 {
            world.hobble(&["exec", "--", "true"]).succeeds();
        }
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.press("Runs").sees(".goal:has(strong:text-is('Count')) summary", "check");
        browser.screenshot("runs").accessible();

        browser.step(json!([null, "setViewportSize", {"width": 390, "height": 200}]));
        browser.step(json!(["input", "fill", "exec true"]));
        browser.sees("h1", "3 runs");
        browser
            .evaluate("new Promise((done) => { addEventListener('scroll', () => done()); scrollTo(0, 90) })");
        browser.evaluate("document.querySelector('.run').click()");
        browser.sees("h1", "exec true");
        for way in ["goBack", "reload"] {
            browser.step(json!([null, way]));
            browser.sees("h1:text-is('3 runs')", "3 runs");
            assert_eq!(
                browser.evaluate("[scrollY, document.querySelector('input').value]"),
                json!([90, "exec true"])
            );
        }
    });
}
