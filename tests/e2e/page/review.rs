//! Diffs on the page, and comments on their lines.

use serde_json::{Value, json};

use crate::dashboard::{Server, body};
use crate::kit::{Browser, Model, World, as_normal_user, bash, reply, write};

/// Shows once the browser is signed in.
const ANY_RUN: &str = "a[href^='/run/']";
const GIVEN: &str = r#"seq -f 'const value%g = "text"; // a note' 124 > long.js
    echo 'const token = "made-up-value-5678";' >> long.js; echo API_TOKEN=made-up-value-5678 > .env
    printf 'one\ntwo\n' > ends.txt; echo true > run.sh; echo .env > .gitignore; git add -A; git commit -qm given"#;
const WORK: &str = r#"mkdir lib; mv long.js lib/moved.js; sed -i 's/value60 /sixty /' lib/moved.js
    printf 'one\r\ntwo' > ends.txt; chmod +x run.sh; ln -s lib link; printf '\0' > picture.png; seq 3000 > huge.txt
    echo '# more' >> test.sh; echo shalom > 'שלום "world".txt'; for n in $(seq 40); do seq 20 > "more-$n.txt"; done"#;

fn listed(server: &Server, query: &str) -> Value {
    body(&server.signed(&format!("{}/diff?{query}", server.newest()), &[]))
}

/// Runs `WORK` in a worktree, as the node `work`.
fn run_work(world: &World, more: &str) -> crate::kit::Outcome {
    world.outside(GIVEN).succeeds();
    world.run(&format!("nodes:\n- {{id: work, worktree: w, run: {}}}\n{more}", json!(WORK)), &[])
}

#[test]
fn the_work_of_a_removed_worktree_is_reviewed_in_full() {
    as_normal_user(|world| {
        run_work(world, "").succeeds();
        assert_eq!(world.hobble(&["status", "--json"]).json()[0]["files"], 48);
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        let origin = browser.sees(ANY_RUN, "").evaluate("location.origin");
        let page =
            format!("{}/{}?view=changes", origin.as_str().unwrap(), server.newest().trim_end_matches("api"));
        browser.go(&page).sees(".diff-bar", "48 files");
        browser.sees(".diff-remark", "Line ends LF → CRLF").sees(".added", "no newline at end of file");
        browser.sees(".diff-head", "long.js → lib/moved.js").sees(".added mark", "sixty");
        browser.sees(".added .syntax-comment", "// a note");
        for remark in ["now executable", "a link to lib", "binary file", "This file is large"] {
            browser.sees(".diff-remark", remark);
        }

        let has =
            |text: &str| format!("document.querySelector('.diff-files').textContent.includes({text:?})");
        assert_eq!(
            browser.evaluate(&format!("[{}, {}]", has("token"), has("shalom"))),
            json!([false, false])
        );
        browser.screenshot("review").accessible();
        browser.press("Show 62 unchanged lines").sees(".row", "const token = \"[masked]\"");
        browser.press("שלום \"world\".txt").sees(".added", "+shalom");
        browser.step(json!([".diff-roles a:has-text('test.sh')", "click"]));
        browser.sees(".added", "+# more").press("Show 3,000 changed lines").sees(".added", "+2000");

        browser.step(json!([".diff-bar input", "fill", "LONG"]));
        browser.sees(".diff", "shows 1 of 48").press("Side by side");
        browser
            .sees(".pair:has(.deleted:has-text('value60'))", "sixty")
            .step(json!([".diff-head input", "check"]));
        browser.step(json!([null, "reload"]));
        browser.sees(".diff-bar", "1 viewed").sees("[aria-expanded=false]", "moved.js").accessible();
    });
}

#[test]
fn a_gate_a_node_a_step_and_the_run_show_the_same_masked_work_of_a_worktree() {
    as_normal_user(|world| {
        run_work(world, "- {id: gate, type: gate, depends_on: [work]}").exits(2);
        let question = world.hobble(&["answer", "--json"]).json()[0]["id"].clone();
        world.hobble(&["answer", "--approve"]).succeeds();
        let (server, step) = (Server::start(world), world.call("mkdir lib")["call"].clone());
        for query in
            ["", "task=w", "node=work", "node=gate", &format!("step={step}"), &format!("question={question}")]
        {
            let all = listed(&server, query);
            let files = all[0]["files"].as_array().unwrap_or_else(|| panic!("{query}: {all}"));
            let moved = files.iter().find(|file| file["from"] == "long.js").unwrap();
            assert_eq!(json!([files.len(), moved["added"], moved["removed"]]), json!([48, 1, 1]), "{query}");
            let lines = format!("api/diff/lines?files={}", moved["id"].as_str().unwrap());
            server.signed(&lines, &[]).says("[masked]").never_says("5678");
            server.unsigned(&lines, &[]).says("401").never_says("value");
        }
    });
}

#[test]
fn a_committed_secret_file_is_listed_without_its_content() {
    as_normal_user(|world| {
        write("prod.tfstate", "canary\n");
        write("notes", "control\n");
        world.outside("git add -A; git commit -qm secret").succeeds();
        world.run("nodes: [{id: work, worktree: w, run: 'rm notes; git mv prod.tfstate plain; echo more >> plain'}]", &[]).succeeds();
        let server = Server::start(world);
        let files = listed(&server, "")[0]["files"].clone();
        let ids = Vec::from_iter(files.as_array().unwrap().iter().map(|file| file["id"].as_str().unwrap()));
        assert!(files.to_string().contains("A secret file"), "{files}");
        server
            .signed(&format!("api/diff/lines?files={}", ids.join(",")), &[])
            .says("control")
            .never_says("canary");
    });
}

#[test]
fn a_secret_file_that_was_renamed_before_a_review_stays_hidden_after_it() {
    as_normal_user(|world| {
        write("prod.tfstate", "canary\n");
        world.outside("git add -A; git commit -qm secret").succeeds();
        let script = "if [ -e plain ]; then echo more >> plain; echo control > notes; else git mv prod.tfstate plain; fi; echo done";
        let args = json!(["-c", script]);
        world.configure(&format!("[runtimes.agent]\nkind = 'command'\ncommand = '/bin/sh'\nargs = {args}"));
        world.hobble(&["do", "Move it", "--name", "move", "--runtime", "agent"]).succeeds();
        let seen = world.outside("git for-each-ref --format='%(objectname)' refs/heads/hobble").stdout;
        world.hobble(&["revise", "move", "Again"]).succeeds();
        let server = Server::start(world);
        let files = listed(&server, &format!("task=move&since={}", seen.trim()))[0]["files"].clone();
        let ids = Vec::from_iter(files.as_array().unwrap().iter().map(|file| file["id"].as_str().unwrap()));
        assert!(files.to_string().contains("A secret file"), "{files}");
        server
            .signed(&format!("api/diff/lines?files={}", ids.join(",")), &[])
            .says("control")
            .never_says("canary");
    });
}

/// Has the page show nothing but the review of the task `lines`.
fn review_task(browser: &mut Browser) {
    browser.sees(ANY_RUN, "").evaluate(
        "Promise.all(['dom', 'state', 'review'].map((name) => import(`/assets/${name}.js`))).then(([dom, state, review]) => {
            const view = () => review.reviewView(state.runs()[0], {task: 'lines'}, {comments: true});
            const page = () => dom.h('main', {}, dom.h('h1', {}, 'Review'), view());
            state.drawWith(() => dom.render(document.getElementById('app'), page()));
        })",
    );
}

#[test]
fn a_draft_of_comments_outlasts_a_reload_and_follows_the_agents_next_change() {
    as_normal_user(|world| {
        let first = bash("seq -f 'line %g' 9 > a.txt; echo same > b.txt; echo old > add.sh");
        let second = bash("sed -i -e '1i top' -e 's/line 2/second/' a.txt");
        let _model = Model::scripted(world, vec![first, reply("done"), second, reply("mended")]);
        world.hobble(&["do", "Write lines", "--name", "lines"]).succeeds();
        let server = Server::start(world);
        let run = world.hobble(&["status", "--json"]).json()[0]["run"].as_str().unwrap().to_owned();
        let mut browser = Browser::open(world, &server.link);
        review_task(&mut browser);

        let line = |name: &str| format!(".diff-file button[aria-label='Comment on {name}']");
        let comment = |browser: &mut Browser, steps: &[Value], text: &str| {
            steps.iter().for_each(|step| drop(browser.step(step.clone())));
            browser.step(json!([".comment textarea:focus", "fill", text]));
            browser.step(json!([":focus", "press", "Escape"]));
            browser.sees(".comment p", text);
        };
        let by_keys =
            [json!([line("line 2"), "press", "Shift+ArrowDown"]), json!([":focus", "press", "Enter"])];
        comment(&mut browser, &by_keys, "by keys");
        comment(
            &mut browser,
            &[json!([line("line 6"), "click"]), json!([line("line 5"), "click"])],
            "by taps",
        );
        comment(&mut browser, &[json!([line("line 8"), "dragTo", line("line 9")])], "dragged");
        comment(&mut browser, &[json!([line("old line 1"), "click"])], "<b>old</b>");
        comment(&mut browser, &[json!([line("line 1"), "click"])], "unwanted");
        browser.step(json!([".comment:has-text('unwanted') button:text('Delete')", "click"]));
        comment(
            &mut browser,
            &[json!([".comment:has-text('dragged') button:text('Edit')", "click"])],
            "edited",
        );
        for file in ["a.txt", "b.txt"] {
            browser.step(json!([format!(".diff-head:has-text('{file}') input"), "check"]));
        }
        browser.step(json!([null, "reload"]));
        review_task(&mut browser);
        browser.sees(".diff-bar", "2 viewed").sees(".diff-head", "3 comments");
        let before = world.outside("git for-each-ref --format='%(objectname)' refs/heads/hobble").stdout;

        world.hobble(&["revise", "lines", "Again"]).succeeds();
        browser.sees(".comment:has-text('by keys')", "changed since").sees(".comment", "lines 6–7");
        browser.sees(".diff-bar", "1 viewed").screenshot("comments").accessible();
        let draft = browser.evaluate(&format!(
            "import('/assets/review.js').then((it) => it.draftComments({{run_id: '{run}'}}, 'lines')
                .map((one) => [one.path, one.side, one.lines, one.quote, one.text, one.isOutdated]))"
        ));
        let expected = json!([
            ["a.txt", "new", [2, 3], "line 2\nline 3", "by keys", true],
            ["a.txt", "new", [6, 7], "line 5\nline 6", "by taps", false],
            ["a.txt", "new", [9, 10], "line 8\nline 9", "edited", false],
            ["add.sh", "old", [1, 1], "echo $(($1 - $2))", "<b>old</b>", false],
        ]);
        assert_eq!(draft, expected);

        let since = |commit: &str| {
            body(&server.signed(&format!("run/{run}/api/diff?task=lines&since={commit}"), &[]))
        };
        let files = since(before.trim())[0]["files"].clone();
        assert_eq!(json!([files[0]["path"], files[0]["added"], files[1]]), json!(["a.txt", 2, null]));
        assert_eq!(since("main")["error"], "no review of this task saw that commit");
    });
}
