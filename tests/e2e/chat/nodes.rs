//! The built-in agent as a runtime.

use hobble_scripted_model::Response;
use serde_json::json;

use super::{MODEL, assert_each_holds, choose, offered};
use crate::kit::{Model, Outcome, Screen, World, as_normal_user, bash, read, reply, tool, writes};
use crate::workflows::{contract, doing, planner, verdict};

const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";

/// Runs a graph of one node with these terms, which waits out no limit.
fn run_node(world: &World, terms: &str) -> Outcome {
    world.run(&format!("nodes: [{{id: a, prompt: go, runtime: builtin, {terms}}}]"), &["--max-wait", "0s"])
}

#[test]
fn a_node_keeps_to_its_tools_and_its_budget_and_hands_its_conversation_on() {
    as_normal_user(|world| {
        let graph = "runtime: builtin\nnodes:
          - {id: first, prompt: begin, allowed_tools: ['Bash(echo *)', Agent]}
          - {id: second, prompt: go on, depends_on: [first], handoff: session}";
        world.run(graph, &[]).exits(1).says("no model is chosen");
        let helper = tool("Agent", json!({"role": "builder", "prompt": "x"}));
        let calls = vec![bash("echo one"), bash("touch made"), writes("made", "x"), helper];
        let turns = [calls, vec![reply("one"), reply("two")]].concat();
        let model = choose(world, Model::scripted(world, turns), "[mcp.own]\ncommand = 'touch started'");
        world.run(graph, &[]).succeeds();
        assert_each_holds(
            &model.results(),
            &["one", "Refused by hobble", "not one of its tools", "no builder here"],
        );
        assert_eq!(offered(&model.requests()[0].body), ["Read", "Glob", "Grep", "Bash", "Server", "Agent"]);
        let run = world.hobble(&["show", "--json"]).json();
        assert_eq!(json!([run["nodes"][1]["reply"], run["nodes"][1]["cost_usd"]]), json!(["two", 0.0045]));
        assert_eq!((read("made"), read("started")), (None, None));

        run_node(world, "budget_usd: 0.004").exits(1).says("budget");
        assert_eq!(model.requests().len(), 7);
        run_node(world, "model: sonnet").exits(1).says("PROVIDER/NAME");
    });
}

#[test]
fn a_long_pause_is_a_usage_limit_and_no_failure() {
    as_normal_user(|world| {
        let headers = "retry-after: 7200\r\n";
        let limit = Response::Raw { status: 429, kind: "text/plain", headers, body: "Slow down".into() };
        let _model = choose(world, Model::scripted(world, vec![limit]), "");
        run_node(world, "").exits(2).says("usage limit");
    });
}

#[test]
fn it_plans_builds_and_reviews() {
    as_normal_user(|world| {
        let own = ["--runtime", "builtin", "--second", "builtin"];
        let _planner = choose(world, Model::by_prompt(world, planner()), "");
        world.hobble(&[&["plan", "Make it add"], &own[..]].concat()).exits(2).says("## Batch 2");

        let scripts =
            vec![contract(&["sh test.sh"]), ("Review", vec![verdict(1, &[], &[])]), ("", doing(FIX))];
        let _builder = choose(world, Model::by_prompt(world, scripts), "");
        world.hobble(&[&["build", "/home/plan.md"], &own[..]].concat()).succeeds();
        world.hobble(&["integrate"]).succeeds();
        world.outside("sh test.sh").succeeds();
    });
}

#[test]
fn a_conversation_hands_a_goal_to_auto_on_the_same_terms() {
    as_normal_user(|world| {
        let plan = json!({"name": "mend", "nodes": [{"id": "fix", "prompt": "the task", "allowed_tools": ["Bash"]}]});
        let work = vec![
            bash("curl -sS http://example.com"),
            bash(FIX),
            bash("mkdir __pycache__; touch __pycache__/a.pyc"),
            reply("done"),
        ];
        let scripts = vec![("You are the planner", vec![reply(&plan.to_string())]), ("the task", work)];
        let model = choose(world, Model::by_prompt(world, scripts), "");
        world.hobble(&["level", "balanced"]).succeeds();
        let mut screen = Screen::open(world);
        screen.say(&format!("hobble chat --model {MODEL} --offline --limit time=5m --limit memory=4GiB"));
        screen.see("\n>");
        screen.say("/auto Fix the sum");
        screen.answer("without one:", "sh test.sh\r");
        screen.see_all(&["hobble integrate"], ">");
        assert!(model.saw("This run is offline"));
        world.outside("sh test.sh").exits(1);
        screen.say("/integrate");
        screen.until("the merge", |text| text.rsplit("/integrate").next().unwrap().contains("\n>"));
        world.outside("sh test.sh").succeeds();
        assert_eq!(read("__pycache__/a.pyc"), None);
        screen.say("/cost");
        screen.see("$0.0225 of $10.00");
        screen.see_all(&[], ">");
        screen.say("/undo");
        screen.answer("[y/N]", "y\r");
        screen.see("Done.");
        world.outside("sh test.sh").exits(1);
    });
}
