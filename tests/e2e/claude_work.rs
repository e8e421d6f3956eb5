//! The main job, with the real CLI.

use std::os::unix::fs::symlink;

use hobble_scripted_model::Response;
use serde_json::json;

use crate::kit::{
    Model, PROJECT, as_every_user, as_normal_user, bash, edits, read, reads, reply, shared, tool, write,
    writes,
};

const FIX: &str = "
name: fix
inputs: [task]
nodes:
  - id: fix
    prompt: '{{ inputs.task }}'
    success_check: { verify: { command: sh test.sh } }
";
pub(crate) const ONE_NODE: &str = "nodes: [{id: work, prompt: go}]";

#[test]
fn the_fix_lands_and_is_recorded_shown_and_undone() {
    as_every_user(|world| {
        let (edit, again) = (edits(&format!("{PROJECT}/add.sh"), "-", "+"), bash("sh test.sh && echo green"));
        let turns = vec![bash("sh test.sh"), reads("add.sh"), edit, again, reply("Fixed.")];
        let model = Model::scripted(world, turns);

        let run = world.run(FIX, &["--input", "task=make the test pass"]).succeeds();
        run.says("fix   PASS     a check that hobble ran")
            .says("$0.0")
            .says("Changed 1 file: add.sh")
            .says("No test or build file");
        assert!(model.saw("make the test pass"));
        assert!(
            model.requests().iter().all(|request| request.head.contains(&format!("Bearer {}", Model::TOKEN)))
        );
        let results = model.results();
        assert!(results[0].contains("sum is wrong") && results[0].contains("Exit code 1"), "{results:?}");
        assert!(results[3].starts_with("green"), "{results:?}");

        let calls = world.calls().into_iter().filter(|call| call["origin"] != "runtime");
        let calls: Vec<_> =
            calls.map(|call| json!([call["origin"], call["tool"], call["outcome"], call["exit"]])).collect();
        let expected = json!([
            ["agent", "Bash", "snapshot", 1],
            ["agent", "Read", "allow", 0],
            ["agent", "Edit", "allow", 0],
            ["agent", "Bash", "snapshot", 0],
            ["check", "Bash", "snapshot", 0],
        ]);
        assert_eq!(json!(calls), expected);
        world.hobble(&["audit"]).succeeds().says("Edit add.sh").never_says("refused");
        world.hobble(&["show", "last"]).succeeds().says("| Fixed.");
        world.hobble(&["diff"]).succeeds().says("-echo $(($1 - $2))\n+echo $(($1 + $2))");
        world.hobble(&["undo", "--yes"]).succeeds().says("restore     add.sh");
        assert_eq!(world.outside("git status --porcelain --ignored").succeeds().stdout, "");
    });
}

#[test]
fn a_claim_of_success_does_not_pass_a_failing_test() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![reply("All tests pass. DONE")]);
        let run = world.run(FIX, &["--input", "task=fix it"]).exits(1);
        run.says("fix   FAIL").says("the verify command exited with 1").says("| sum is wrong");
    });
}

#[test]
fn an_error_of_the_model_fails_the_node_even_if_its_check_would_pass() {
    as_normal_user(|world| {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "no"}});
        let _model = Model::scripted(world, vec![Response::Json(400, error)]);
        let graph = "nodes: [{id: a, prompt: go, success_check: {verify: {command: 'true'}}}]";
        world.run(graph, &[]).exits(1).says("claude failed").says("400");
    });
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn the_haiku_graph_runs_unchanged() {
    as_normal_user(|world| {
        let graph = shared("corpus/graphs/haiku-smoke.yaml");
        std::fs::create_dir("/tmp/smoke").unwrap();
        let haiku = writes("/tmp/smoke/haiku.txt", "edges point one way\n");
        let critique = vec![reads("haiku.txt"), haiku.clone(), reply("Spare.")];
        let scripts =
            vec![("writer reported: DONE", critique), ("Write a 3-line", vec![haiku, reply("DONE")])];
        let model = Model::by_prompt(world, scripts);
        let run = world
            .hobble(&["run", graph.to_str().unwrap(), "--input", "dir=/tmp/smoke", "--json"])
            .succeeds()
            .json();
        assert_eq!([&run["nodes"][0]["basis"], &run["nodes"][1]["basis"]], ["verified", "exit-only"]);
        assert_eq!(run["nodes"][1]["reply"], "Spare.");
        assert!(run["cost_usd"].as_f64().unwrap() > 0.0);
        let results = model.results();
        assert!(results[0].contains("edges point one way"), "{results:?}");
        assert!(results[1].contains("No such tool"), "{results:?}");
    });
}

#[test]
fn the_prompt_is_neither_in_any_arguments_nor_interpreted() {
    as_normal_user(|world| {
        write("notes.txt", "canary.attached");
        let model = Model::answering(world, |_| {
            let processes = std::fs::read_dir("/proc").unwrap().flatten();
            let lines =
                processes.filter_map(|process| read(process.path().join("cmdline"))).collect::<String>();
            let [cli, prompt] = ["stream-json", "@notes.txt"].map(|part| lines.contains(part));
            reply(&format!("cli: {cli}, prompt: {prompt}"))
        });
        let long = "word ".repeat(60_000);
        world.run(&format!("nodes: [{{id: a, prompt: '/clear @notes.txt {long}'}}]"), &[]).succeeds();
        world.hobble(&["show"]).says("cli: true, prompt: false");
        assert!(model.saw(&format!("/clear @notes.txt {}", long.trim())) && !model.saw("canary.attached"));
    });
}

#[test]
fn calls_share_a_directory_a_tmp_and_the_servers_they_start() {
    as_normal_user(|world| {
        write(
            "sub/serve.sh",
            "mkfifo /tmp/in /tmp/out\n(read -r line < /tmp/in; echo late; echo \"got $line\" > /tmp/out) &\n",
        );
        write("AGENTS.md", "Always rhyme.");
        symlink("AGENTS.md", format!("{PROJECT}/CLAUDE.md")).unwrap();
        symlink("add.sh", format!("{PROJECT}/linked.sh")).unwrap();
        let turns = vec![
            bash("cd sub && sh serve.sh"),
            writes("/tmp/note", "hello\n"),
            bash("cat /tmp/note > /tmp/in; cat /tmp/out; pwd"),
            reads(&format!("{PROJECT}/linked.sh")),
            tool("Glob", json!({"pattern": format!("{PROJECT}/*.md")})),
            tool("Bash", json!({"command": "touch /tmp/begun; sleep 600", "timeout": 1000})),
            bash("cat <<'EOF' | tr a b\n'a' $a\nEOF\ncat /proc/*/comm | grep -c sleep"),
            reply("done"),
        ];
        let model = Model::scripted(world, turns);
        world.run(ONE_NODE, &[]).succeeds();
        let results = model.results();
        assert!(results[2].starts_with(&format!("got hello\n{PROJECT}/sub")), "{results:?}");
        assert!(results[3].contains("echo $(($1 - $2))") && results[4].contains("AGENTS.md"), "{results:?}");
        assert!(results[5].contains("timed out") && results[6].contains("'b' $b\n0"), "{results:?}");
        assert_eq!(model.requests()[0].body.matches("Always rhyme.").count(), 1);
        assert!(model.requests()[0].body.contains("ended after 600000 ms at most"));
        assert_eq!(world.outside("cat ~/.local/state/hobble/runs/*/call-*.log").stdout, "late\n");
    });
}

#[test]
fn a_result_too_long_to_show_can_be_read_back() {
    as_normal_user(|world| {
        let model = Model::answering(world, |messages| {
            let said = json!(messages).to_string();
            let saved = said.split(['"', ' ', '\\']).find(|word| word.contains("/tool-results/"));
            match (saved, said.matches("\"tool_result\"").count()) {
                (_, 0) => bash("seq 20000"),
                (Some(path), 1) => tool("Read", json!({"file_path": path, "offset": 12345, "limit": 1})),
                _ => reply("done"),
            }
        });
        world.run(ONE_NODE, &[]).succeeds();
        assert!(model.results()[1].contains("12345"), "{:?}", model.results());
    });
}

#[test]
fn allowed_tools_and_plan_mode_are_limits_for_subagents_too() {
    as_normal_user(|world| {
        let task = json!({"description": "try", "prompt": "delegated", "subagent_type": "general-purpose"});
        write("change.sh", "touch by-script");
        let scripts = vec![
            ("delegated", vec![bash("rm test.sh"), bash("touch by-subagent"), reply("tried")]),
            ("limited", vec![bash("touch by-agent && rm add.sh"), tool("Agent", task), reply("done")]),
            ("planning", vec![writes("by-tool", ""), bash("sh change.sh"), reply("done")]),
        ];
        let model = Model::by_prompt(world, scripts);
        let graph = "nodes:
          - {id: a, prompt: limited, allowed_tools: [Agent, 'Bash(touch *)']}
          - {id: b, prompt: planning, permission_mode: plan, depends_on: [a]}";
        world.run(graph, &[]).succeeds().says("(2 refused)");
        assert_eq!(world.outside("git status --porcelain").stdout, "?? by-subagent\n?? change.sh\n");
        assert!(model.results()[1].contains("Read-only file system"), "{:?}", model.results());
    });
}

#[test]
fn a_node_that_runs_out_of_time_is_ended() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash("sleep 600")]);
        world
            .run("nodes: [{id: a, prompt: go, timeout: 1s}]", &[])
            .exits(1)
            .says("timed out after 1s")
            .says("unknown");
    });
}
