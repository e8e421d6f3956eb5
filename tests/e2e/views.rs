//! Following runs: the live view, `runs`, `show` and `watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use hobble_scripted_model::Response;

use crate::kit::{HOBBLE, Model, Screen, as_normal_user, bash, reply, write};

/// `slow` goes on until the file `go` is there.
const HELD: &str = "name: held
nodes:
  - {id: first, run: echo one}
  - {id: slow, depends_on: [first], run: 'until [ -e go ]; do sleep 0.05; done'}";

#[test]
fn the_live_view_says_what_each_node_is_doing_and_leaves_no_trace() {
    as_normal_user(|world| {
        write("/home/graph.yaml", HELD);
        let mut screen = Screen::running(world, "hobble run /home/graph.yaml");
        let is_live = |line: &str| line.starts_with("  slow") && line.contains("0:01  Bash until [ -e go ]");
        let text = screen.until("the row of `slow`", |text| text.lines().any(is_live));
        assert_eq!(text.matches("1 of 2 done").count(), 1, "{text}");
        write("go", "");
        let text = screen.until("the prompt", |text| text.matches("[0]$").count() == 2);
        assert!(text.contains("PASS held") && !text.contains("of 2 done") && screen.is_plain(), "{text}");

        world.run(HELD, &[]).succeeds().says("slow passed").never_says("\x1b").never_says("of 2 done");
    });
}

#[test]
fn a_usage_limit_is_counted_down() {
    as_normal_user(|world| {
        let resets = jiff::Timestamp::now().as_second() + 175 * 60;
        let _model = Model::scripted(world, vec![Response::UsageLimit(resets)]);
        write("/home/graph.yaml", "nodes: [{id: a, prompt: go}]");
        let mut screen = Screen::running(world, "hobble run /home/graph.yaml");
        let left = |text: &str| Some(text.split_once("usage limit: goes on in 2:5")?.1.get(..4)?.to_owned());
        let first = left(&screen.until("a countdown", |text| left(text).is_some()));
        screen.until("less time left", |text| left(text).is_some() && left(text) < first);
    });
}

#[test]
fn another_terminal_lists_and_follows_a_run_to_its_end() {
    as_normal_user(|world| {
        world.hobble(&["runs"]).succeeds().says("No runs yet");
        write("/home/graph.yaml", HELD);
        let start = |args: &[&str]| {
            let mut child =
                world.command(HOBBLE, args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
            assert!(lines.any(|line| line.starts_with("slow started")));
            (child, lines)
        };
        let (mut run, _lines) = start(&["run", "/home/graph.yaml"]);
        world.hobble(&["runs", "list", "--exit-in-flight"]).exits(4).says("RUNNING  held  1/2");
        let (mut watch, mut lines) = start(&["watch", "last"]);
        write("go", "");
        assert!(lines.any(|line| line.starts_with("slow passed")));
        assert!(run.wait().unwrap().success() && watch.wait().unwrap().success());
        world
            .hobble(&["runs", "--all", "--exit-in-flight"])
            .succeeds()
            .says("PASS    held  2/2")
            .says("~/project");

        world.outside("rm go").succeeds();
        let (mut run, _lines) = start(&["run", "/home/graph.yaml"]);
        run.kill().and_then(|()| run.wait()).unwrap();
        world.hobble(&["watch"]).exits(1).says("ABANDONED");
        let runs = world.hobble(&["runs", "--json"]).succeeds().json();
        assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["abandoned", "passed"]);
        let records = world.hobble(&["watch", runs[1]["run"].as_str().unwrap(), "--json"]).succeeds().stdout;
        assert!(records.lines().last().unwrap().contains(r#""event":"run_finished""#));
        world.hobble(&["watch", "nothing"]).exits(1).says("no run matches");
    });
}

#[test]
fn show_gives_each_attempt_with_its_prompt_reply_check_and_refusals() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash("sudo true"), reply("Fixed,\x1b[2J honestly.")]);
        let graph = "nodes: [{id: fix, prompt: mend it, retry: {max: 1, on: [verify_failed]}, success_check: {verify: {command: sh test.sh}}}]";
        world.run(graph, &[]).exits(1).says("fix retries");
        world.hobble(&["show"]).succeeds().says("refused: fix: Bash sudo true").says("FAIL (2 attempts)");
        let shown = world.hobble(&["show", "last", "fix"]).succeeds().never_says("\x1b");
        shown
            .says("Attempt 2: failed")
            .says("| mend it")
            .says("honestly.")
            .says("| $ sh test.sh\n    | sum is wrong")
            .says("tokens in");
        let node = world.hobble(&["show", "last", "fix", "--json"]).succeeds().json();
        assert!(node["attempts"][0]["reply"].as_str().unwrap().starts_with("Fixed,"));
        let cost = |of: &serde_json::Value| of["cost_usd"].as_f64().unwrap();
        assert_eq!(cost(&node), cost(&node["attempts"][0]) + cost(&node["attempts"][1]));
        world.hobble(&["show", "last", "fox"]).exits(1).says("no node `fox`");
        world.hobble(&["version"]).succeeds().says(concat!("hobble ", env!("CARGO_PKG_VERSION")));
    });
}
