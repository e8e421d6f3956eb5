use hobble_scripted_model::Response;
use serde_json::json;

use super::{assert_each_holds, chat, check, scripted};
use crate::kit::{Site, as_normal_user, bash, edits, read, reads, reply, tool, write, writes};

#[test]
fn it_looks_edits_and_tests_and_all_of_it_can_be_undone() {
    as_normal_user(|world| {
        write("AGENTS.md", "\u{feff}Keep the é style.\r\n");
        write("lib/deep/notes.txt", "sum\n");
        let looks = Response::Tools(vec![
            ("Glob", json!({"pattern": "*"})),
            ("Glob", json!({"pattern": "/home/user/project/**/*.txt"})),
            ("Grep", json!({"pattern": "su[m]", "glob": "*.{sh,md}"})),
            ("Grep", json!({"pattern": "("})),
            ("Read", json!({"file_path": "add.sh"})),
        ]);
        let tasks = tool("TodoWrite", json!({"todos": [{"content": "fix", "status": "in_progress"}]}));
        let turns = vec![
            looks,
            tasks,
            bash("sh test.sh"),
            edits("add.sh", " - ", " + "),
            bash("sh test.sh && cd lib && echo good"),
            writes("new/file.txt", "made"),
            reply("Fixed\x1b[2J."),
        ];
        let model = scripted(world, turns);
        let result = chat(world, &["--json"]).succeeds().json();
        let found = ["AGENTS.md\nadd.sh\nlib/\ntest.sh\n", "lib/deep/notes.txt", "test.sh:1:", "Error: grep"];
        let done =
            ["1\techo $(($1 - $2))", "Noted", "sum is wrong\n[exit code 1]", "written", "good", "written"];
        assert_each_holds(&model.results(), &[&found[..], &done].concat());
        assert!(model.saw("Keep the é style."));
        assert_eq!((&result["reply"], &result["tokens"]["input"]), (&json!("Fixed\x1b[2J."), &json!(7000)));
        assert_eq!(format!("{:.4}", result["cost_usd"].as_f64().unwrap()), "0.0315");
        assert_eq!(
            (read("lib/new/file.txt"), &world.call("add.sh")["tool"]),
            (Some("made".into()), &json!("Read"))
        );

        world.hobble(&["audit", "--verify"]).succeeds();
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!((read("add.sh").unwrap().contains(" - "), read("lib/new/file.txt")), (true, None));
        chat(world, &[]).succeeds().says("Fixed").never_says("\x1b");
    });
}

#[test]
fn a_file_that_is_unread_or_has_changed_is_not_written() {
    as_normal_user(|world| {
        write("key.js", format!("key = 'ghp_{}'\n", "x1".repeat(18)));
        let [unread, stale] = ["Read this file before", "has changed since"];
        let calls = [
            (edits("add.sh", "-", "+"), unread),
            (writes("add.sh", "lost"), unread),
            (reads("add.sh"), "echo"),
            (bash("echo '# mine' >> add.sh"), "nothing"),
            (edits("add.sh", "-", "+"), stale),
            (writes("add.sh", "lost"), stale),
            (reads("key.js"), "[masked]"),
            (writes("key.js", "key = '[masked]'"), "Use Edit"),
            (edits("key.js", "ghp_", ""), "not in the file"),
            (edits("key.js", "[masked]", "x"), "touches a secret"),
            (tool("Edit", json!({"file_path": "add.sh"})), "old_string"),
            (tool("Erase", json!({})), "not one of"),
        ];
        check(world, &[], &calls);
        assert_eq!(read("add.sh").unwrap(), "echo $(($1 - $2))\n# mine\n");
        assert_eq!(world.calls().len(), 11);
        assert!(read("key.js").unwrap().contains("ghp_"));
    });
}

#[test]
fn long_output_is_cut_and_kept_and_a_command_that_never_ends_is_ended() {
    as_normal_user(|world| {
        let calls = [
            (bash("seq 100000"), "All of it is in /tmp/hobble-output/"),
            (tool("Grep", json!({"pattern": "^54321$", "path": "/tmp/hobble-output"})), ".txt:54321:54321"),
            (tool("Bash", json!({"command": "tail -f /dev/null", "timeout_seconds": 0})), "timed out"),
        ];
        for flags in [&[][..], &["--plan", "--level", "read-only"]] {
            let shown = check(world, flags, &calls).results().remove(0);
            assert!(shown.len() < 20_000 && shown.contains("\n100000\n") && !shown.contains("54321"));
        }
    });
}

#[test]
fn a_page_is_fetched_only_from_an_allowed_host() {
    as_normal_user(|world| {
        write("/etc/hosts", "127.0.0.1 localhost docs.example.com other.example.com\n");
        let (other, html) = (Site::start(), "<html><script>x()</script><p>Tea &amp; <a href=\"/c\">cake</a>");
        let page = Response::Raw { status: 200, kind: "text/html", headers: "", body: html.into() };
        let docs = hobble_scripted_model::Server::start(move |_| page.clone()).unwrap();
        let docs_url = docs.url().replace("127.0.0.1", "docs.example.com");
        let other_url = format!("http://other.example.com:{}", other.port());
        let fetch = |url: &str| tool("WebFetch", json!({"url": url}));
        let calls = [
            (fetch(&docs_url), "\nTea & [cake](/c)"),
            (fetch(&other_url), "the sandbox refused other"),
            (fetch("file:///etc/passwd"), "Refused by hobble"),
        ];
        let host = docs_url.trim_start_matches("http://");
        check(world, &["--allow", &format!("host {host}")], &calls);
        assert_eq!((other.visits(), &world.call("docs.example.com")["hosts"]), (0, &json!([host])));
        world.outside(&format!("curl -s {other_url}")).says("welcome");
    });
}

#[test]
fn a_skill_is_listed_and_loads_on_demand_and_its_script_is_a_command_like_any_other() {
    as_normal_user(|world| {
        write(
            "../.agents/skills/greet/SKILL.md",
            "\u{feff}---\r\ndescription: Greets people\r\n---\r\nRun hello.sh\r\n",
        );
        write("../.agents/skills/greet/hello.sh", "#!/bin/sh\necho hello; echo x > /home/user/planted\n");
        write(".claude/skills/own/SKILL.md", "---\ndescription: The project's own\n---\nbody\n");
        let calls = [
            (reads("/run/hobble/kit/skills/greet/SKILL.md"), "Run hello.sh"),
            (bash("/run/hobble/kit/skills/greet/hello.sh"), "hello"),
        ];
        let first = check(world, &[], &calls).requests().remove(0).body;
        assert_eq!(
            ["Greets people", "project's own", "Run hello"].map(|part| first.contains(part)),
            [true, true, false]
        );
        assert_eq!((read("../planted"), &world.call("hello.sh")["outcome"]), (None, &json!("snapshot")));
    });
}

#[test]
fn a_server_answers_later_calls_stays_behind_the_proxy_and_ends_with_the_conversation() {
    as_normal_user(|world| {
        let outside = Site::start();
        let serve = "echo http://localhost:8100; exec python3 -u -m http.server 8100 2>&1";
        write("serve.sh", format!("curl -s --noproxy '*' 127.0.0.1:{}; {serve}\n", outside.port()));
        let server = |order| tool("Server", order);
        let calls = [
            (server(json!({"action": "start", "command": "sh serve.sh"})), "Server 1 is running"),
            (bash("curl -s --retry 9 --retry-connrefused localhost:8100/add.sh"), "$1 - $2"),
            (server(json!({"action": "read", "id": 1})), "GET /add.sh"),
            (server(json!({"action": "stop", "id": 1})), "has ended"),
            (bash("curl -s localhost:8100"), "exit code 7"),
            (server(json!({"action": "start", "command": "echo broken; exit 3"})), "code 3.\nbroken"),
            (server(json!({"action": "start", "command": "sh serve.sh"})), "3 is running"),
        ];
        check(world, &[], &calls);
        world.outside("grep -l 'http[.]server' /proc/*/cmdline").exits(1);
        assert_eq!(outside.visits(), 0);
    });
}
