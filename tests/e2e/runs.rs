//! A run over time: retries, loops, gates, waits, and being resumed, answered or cancelled.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_scripted_model::Response;
use serde_json::{Value, json};

use crate::kit::{HOBBLE, Model, Outcome, World, as_normal_user, bash, read, reply, shared, write};
use crate::workflows::shown;

const GRAPH: &str = "/home/graph.yaml";
const GATED: &str = "nodes:
  - {id: work, run: 'echo work >> log'}
  - {id: ok, type: gate, description: Ship it?, depends_on: [work]}
  - {id: ship, run: 'echo ship >> log', depends_on: [ok]}";

/// hobble in another terminal.
struct Elsewhere(Child, Lines<BufReader<ChildStderr>>);

impl Elsewhere {
    fn start(world: &World, args: &[&str]) -> Self {
        let mut child =
            world.command(HOBBLE, args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        Self(child, lines)
    }

    fn run(world: &World, graph: &str, flags: &[&str]) -> Self {
        write(GRAPH, graph);
        Self::start(world, &[&["run", GRAPH], flags].concat())
    }

    fn until(mut self, words: &str) -> Self {
        assert!(self.1.any(|line| line.unwrap().contains(words)), "it never said `{words}`");
        self
    }

    fn exit_code(mut self) -> Option<i32> {
        self.1.by_ref().for_each(drop);
        self.0.wait().unwrap().code()
    }
}

/// The `notify` command writes to a pipe, which this waits on.
fn notify_by_pipe(world: &World) -> impl Fn() -> String {
    world.outside("mkfifo /home/user/told").succeeds();
    world.configure(
        r#"notify = 'case $HOBBLE_EVENT in gate|question) echo "$HOBBLE_EVENT $HOBBLE_NODE" > told; esac'"#,
    );
    || read("/home/user/told").unwrap()
}

/// The last run's status, and then each node's.
pub(crate) fn statuses(world: &World) -> String {
    let run = shown(world);
    let all = [&run].into_iter().chain(run["nodes"].as_array().unwrap());
    all.map(|node| node["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn resume_from_the_root(world: &World) -> Outcome {
    Outcome::of(world.command(HOBBLE, &["resume"]).current_dir("/"))
}

fn log() -> String {
    read("log").unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_retry_sees_the_check_and_every_attempt_is_paid_for() {
    as_normal_user(|world| {
        let fix = vec![bash("echo 'echo $(($1 + $2))' > add.sh"), reply("fixed")];
        let model = Model::by_prompt(world, vec![("sum is wrong", fix), ("", vec![reply("first-reply")])]);
        let graph = "nodes: [{id: a, prompt: go, retry: {max: 1, on: [verify_failed], delay: 10ms}, success_check: {verify: {command: sh test.sh}}}]";
        let run = world.run(graph, &["--json"]).succeeds().json();
        assert!(model.requests().last().unwrap().body.contains("first-reply"));
        let cost = |index: usize| run["nodes"][0]["attempts"][index]["cost_usd"].as_f64().unwrap();
        assert!(cost(0) > 0.0 && (cost(0) + cost(1) - run["cost_usd"].as_f64().unwrap()).abs() < 1e-9);
    });
}

#[test]
fn a_loop_passes_its_payload_back_and_gets_its_rounds_again_on_resume() {
    as_normal_user(|world| {
        let graph = r#"nodes:
          - {id: a, run: 'echo a >> log; printf %s "{{ feedback.b }}" > heard'}
          - {id: b, run: 'echo not-yet >&2; test $(wc -l < log) = 4', depends_on: [a], feedback: {rerun: a, max: 1}}"#;
        world.run(graph, &[]).exits(1);
        assert!(log() == "a a" && read("heard").unwrap().ends_with("\nnot-yet"));
        world.hobble(&["resume"]).succeeds();
        assert_eq!(log(), "a a a a");
    });
}

#[test]
fn only_the_instances_that_failed_run_again_and_a_skipped_node_counts_as_done() {
    as_normal_user(|world| {
        let graph = r#"nodes:
          - {id: list, run: 'printf "x\ny\nz\n"'}
          - {id: each, depends_on: [list], for_each: '{{ artifacts.list | inline }}', run: 'echo {{ item }} >> log; test ! -e bad-{{ item }} && printf {{ index }}'}
          - {id: never, run: 'echo never >> log', when: {node: list, result_matches: w}, depends_on: [list]}
          - {id: all, depends_on: [each, never], run: 'cat {{ artifacts.each }} {{ artifacts.never }} > all'}"#;
        write("bad-y", "");
        let failed = world.run(graph, &["--concurrency", "1", "--continue-on-fail"]);
        failed.exits(1).says("1 of its 3 instances failed");
        world.outside("rm bad-y").succeeds();
        world.hobble(&["resume"]).succeeds();
        assert_eq!((log(), read("all")), ("x y z y".into(), Some(r#"["0","1","2"]"#.into())));
        assert_eq!(statuses(world), "passed passed passed skipped passed");
    });
}

#[test]
fn a_gate_pauses_only_its_branch_and_is_approved_from_any_folder_without_the_file() {
    as_normal_user(|world| {
        let beside =
            "\n  - {id: b, run: 'true', depends_on: [work]}\n  - {id: c, run: touch c, depends_on: [b]}";
        let paused = world.run(&(GATED.to_owned() + beside), &["-no-web"]).exits(2);
        paused.says("Ship it?").says("| +work").says("PASS work").says("c (added)");
        world.hobble(&["resume"]).exits(2);
        assert_eq!(statuses(world), "paused passed waiting not-started passed passed");
        world.outside("rm /home/graph.yaml; git status; mkdir /home/user/other").succeeds();
        let mut approve = world.command(HOBBLE, &["resume", "last", "-approve", "ok"]);
        Outcome::of(approve.current_dir("/home/user/other")).succeeds();
        assert_eq!((log(), read("../other/log")), ("work ship".into(), None));
        world.hobble(&["answer", "last", "ok", "--yes"]).exits(1).says("answered already");
        world.hobble(&["audit", "--verify"]).succeeds();
    });
}

#[test]
fn a_remote_change_that_was_forbidden_has_its_own_exit_code() {
    as_normal_user(|world| {
        let graph = "nodes: [{id: a, run: 'git push origin HEAD:topic || true'}]";
        world.outside("git init -q --bare ../remote; git remote add origin ../remote").succeeds();
        world.run(graph, &["--allow", "push"]).succeeds();
        world.run(graph, &["--allow", "push", "--forbid-remote-changes"]).exits(6).says("git push");
        world.run(GATED, &["--auto-approve", "ok", "--forbid-remote-changes"]).succeeds();
    });
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn the_corpus_graphs_run_to_the_end() {
    as_normal_user(|world| {
        let folder = shared("corpus/graphs");
        write("Makefile", "local:\n\ttrue\n");
        // One node runs at a time, so the last to have started is the one that is asking.
        let _model = Model::answering(world, |_| {
            let runs = std::fs::read_dir("/home/user/.local/state/hobble/runs").unwrap();
            let journal =
                read(runs.map(|run| run.unwrap().path()).max().unwrap().join("journal.jsonl")).unwrap();
            let started = journal.lines().rfind(|line| line.contains("node_started")).unwrap();
            let started: Value = serde_json::from_str(started).unwrap();
            let (node, prompt) =
                (started["record"]["node"].as_str().unwrap(), started["record"]["prompt"].to_string());
            reply(match node.rsplit('/').next().unwrap() {
                "dev" if prompt.contains("APPLIED") => "APPLIED 1234567",
                "verify" => "COVERED",
                "review" if prompt.contains("ship it") && !journal.contains(r#""is":"round""#) => {
                    "needs work"
                }
                "review" if prompt.contains("ship it") => "ship it",
                "pr" | "pr-b" => "PR https://example.com/1",
                node if node.starts_with("review") => "CLEAN",
                node if node.starts_with("e2e") || node.starts_with("verify") => "PASS",
                _ => "DONE",
            })
        });
        write(
            "/home/inputs",
            "{repo: ., branch: main, flags: f, task: t, task_a: a, task_b: b, checks_command: true}",
        );
        let shipped = ["apply-flags.yaml", "backlog-batch.yaml", "dev-review-pr.yaml", "review-loop.yaml"];
        for graph in shipped.into_iter().chain(["planned-0.json", "planned-1.json"]) {
            let file = folder.join(graph).display().to_string();
            world.hobble(&["run", &file, "--concurrency", "1", "--input-file", "/home/inputs"]).succeeds();
        }
    });
}

#[test]
fn an_approval_holds_only_for_what_was_shown() {
    as_normal_user(|world| {
        world.run(GATED, &[]).exits(2);
        world.hobble(&["show"]).succeeds().says("needs your answer");
        world.hobble(&["clean", "--older-than", "0"]).succeeds();
        world.hobble(&["answer"]).succeeds().says("| +work");
        write("test.sh", "true");
        world.hobble(&["answer", "--approve"]).exits(2).says("has changed since the gate asked: test.sh");
        world.hobble(&["answer", "last", "1", "--approve"]).exits(1).says("withdrawn");
        assert_eq!(log(), "work");
        world.hobble(&["answer", "--approve"]).succeeds();
    });
}

#[test]
fn a_change_among_dependencies_outdates_a_gate_and_a_build_does_not() {
    as_normal_user(|world| {
        world.run(GATED, &[]).exits(2);
        write("node_modules/left/index.js", "planted");
        world.hobble(&["answer", "--approve"]).exits(2).says("since the gate asked: node_modules/");
        write("node_modules/.cache/made", "built");
        write("__pycache__/a.pyc", "built");
        world.hobble(&["answer", "--approve"]).succeeds();
    });
}

#[test]
fn a_comment_sends_the_work_back_through_its_checks_and_a_bare_no_is_final() {
    as_normal_user(|world| {
        let model = Model::answering(world, |_| reply("done"));
        let graph = "nodes:
          - {id: write, prompt: go}
          - {id: test, run: 'echo test >> log', depends_on: [write]}
          - {id: ok, type: gate, depends_on: [test]}";
        world.run(graph, &[]).exits(2);
        world.hobble(&["answer", "--reject", "--comment", "use-tabs"]).exits(2);
        assert!(model.saw("use-tabs") && log() == "test test");
        world.hobble(&["resume", "--reject", "ok"]).exits(1).never_says("hobble resume");
        world.hobble(&["resume", "--retry-failed"]).exits(1).says("--again ok");
        assert_eq!((statuses(world), model.requests().len()), ("failed passed passed failed".into(), 2));
        world.hobble(&["resume", "--again", "ok"]).exits(2);
    });
}

#[test]
fn a_comment_that_cannot_go_back_is_refused_and_the_gate_waits_on() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: first, type: gate}
          - {id: work, run: 'true', depends_on: [first]}
          - {id: second, type: gate, depends_on: [work], feedback: {rerun: work, max: 1}}";
        let send_back = || world.hobble(&["answer", "--reject", "--comment", "Other"]);
        world.run(graph, &[]).exits(2).never_says("--comment");
        send_back().exits(1).says("cannot send work back");
        world.hobble(&["answer", "--approve"]).exits(2);
        send_back().exits(2);
        send_back().exits(1).says("cannot send work back");

        world.hobble(&["resume", "--wait", "--detach"]).succeeds();
        send_back().exits(1).says("cannot send work back");
        world.hobble(&["answer", "--approve"]).succeeds();
        world.hobble(&["watch", "--exit-status"]).succeeds();
    });
}

#[test]
fn an_approval_does_not_hide_an_earlier_failure() {
    as_normal_user(|world| {
        let graph = format!("{GATED}\n  - {{id: bad, run: 'false'}}");
        world.run(&graph, &["--continue-on-fail"]).exits(2);
        world.hobble(&["resume", "--approve", "ok"]).exits(1);
        assert_eq!(statuses(world), "failed passed passed passed failed");
        world.run(GATED, &["--auto-approve", "work"]).exits(1).says("not a gate");
        world.run(GATED, &["--auto-approve", "ok"]).succeeds();
    });
}

#[test]
fn a_live_run_is_answered_and_cancelled_from_another_terminal() {
    as_normal_user(|world| {
        let told = notify_by_pipe(world);
        let run = Elsewhere::run(world, GATED, &["--wait"]);
        assert_eq!(told(), "gate ok\n");
        world.hobble(&["resume"]).exits(1).says("still running");
        world.hobble(&["answer", "--always"]).exits(1).says("does not offer");
        world.hobble(&["answer", "--yes"]).succeeds();
        assert_eq!((run.exit_code(), log()), (Some(0), "work ship".into()));

        let exec =
            Elsewhere::start(world, &["exec", "--questions", "ask", "--level", "careful", "touch", "made"]);
        assert_eq!(told(), "question \n");
        world.hobble(&["answer"]).succeeds().says("touch made");
        assert_eq!(read("made"), None);
        world.hobble(&["answer", "--yes"]).succeeds();
        assert_eq!((exec.exit_code(), read("made")), (Some(0), Some(String::new())));

        let run =
            Elsewhere::run(world, "nodes: [{id: a, run: test -e go || sleep 600}]", &[]).until("sleep 600");
        world.hobble(&["cancel", "last"]).succeeds();
        assert_eq!((run.exit_code(), statuses(world)), (Some(1), "cancelled failed".into()));
        write("go", "");
        world.hobble(&["resume"]).succeeds();
        world.hobble(&["cancel", "last"]).exits(1).says("has ended");
    });
}

#[test]
fn last_is_the_last_run_that_the_command_can_use() {
    as_normal_user(|world| {
        world.hobble(&["resume"]).exits(1).says("no run yet");
        let id = world.run(GATED, &["--json"]).exits(2).json()["run"].as_str().unwrap().to_owned();
        world.hobble(&["exec", "ls"]).succeeds();
        world.hobble(&["save"]).succeeds();
        world.hobble(&["watch"]).succeeds().says(&id);
        world.hobble(&["show", "last", "work"]).succeeds();
        world.hobble(&["show", id.get(..id.len() - 1).unwrap()]).succeeds().says(&id);
        world.hobble(&["answer", "last"]).succeeds().says("Ship it?");
        world.hobble(&["cancel", "last"]).succeeds().says(&id);
        resume_from_the_root(world).exits(2).says(&id);

        // An earlier run must not go on in the place of one whose record was changed.
        world.run("nodes: [{id: a, run: exit 7}]", &[]).exits(1);
        world.outside("sed -i 's/exit 7/exit 0/' ~/.local/state/hobble/runs/*/journal.jsonl").succeeds();
        world.hobble(&["resume", "--approve", "ok"]).exits(1).says("may not be the last one");
        assert_eq!(log(), "work");
    });
}

#[test]
fn a_run_that_is_terminated_leaves_no_process_and_goes_on() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, run: 'echo a >> log'}
          - {id: b, depends_on: [a, a], run: 'test -e go || sleep 600; echo b >> log'}";
        let run = Elsewhere::run(world, graph, &[]).until("sleep 600");
        world.outside(&format!("kill -TERM {}", run.0.id())).succeeds();
        assert_eq!(run.exit_code(), Some(1));
        world.outside("pgrep -x sleep").exits(1);
        write("go", "");
        world.hobble(&["resume"]).succeeds();
        assert_eq!(log(), "a b");
    });
}

#[test]
fn an_edit_or_a_new_input_runs_only_what_it_touches() {
    as_normal_user(|world| {
        let graph = "inputs: [x]\nnodes:
          - {id: a, run: 'echo a >> log'}
          - {id: b, run: 'echo {{ inputs.x }} >> log', depends_on: [a]}
          - {id: c, run: 'echo c >> log', depends_on: [b], success_check: {verify: {command: ture}}}";
        world.run(graph, &["--input", "x=1"]).exits(1);
        write(GRAPH, graph.replace("ture", "'true'"));
        world.hobble(&["resume", "--keep-graph"]).exits(1).says("stored graph is used");
        world.hobble(&["resume"]).succeeds().says("new input: c");
        assert_eq!(world.hobble(&["resume", "--input", "x=2", "--dry-run"]).succeeds().stdout, "b\nc\n");
        world.hobble(&["resume", "--input", "x=2"]).succeeds().says("to run again: b, c");
        world.hobble(&["resume"]).succeeds();
        assert_eq!(log(), "a 1 c c c 2 c");
    });
}

#[test]
fn a_node_whose_work_was_undone_runs_again_once() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, run: 'echo a >> log'}
          - {id: b, depends_on: [a], run: touch made}
          - {id: c, depends_on: [b], run: test -e go}";
        let left = || world.hobble(&["resume", "--dry-run"]).succeeds().stdout;
        world.run(graph, &[]).exits(1);
        let undo = world.hobble(&["undo", "--yes", "--json"]).succeeds().json();
        assert_eq!(left(), "a\nb\nc\n");
        world.hobble(&["undo", undo["reverse"].as_str().unwrap(), "--yes"]).succeeds();
        assert_eq!(left(), "c\n");
        world.hobble(&["undo", "--node", "b", "--yes"]).succeeds();
        world.hobble(&["resume"]).exits(1).says("Taken back by an undo: b");
        assert_eq!((log(), read("made").is_some()), ("a".into(), true));
        world.hobble(&["exec", "touch", "other"]).succeeds();
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(left(), "c\n");

        world.outside("mv ../project ../moved").succeeds();
        resume_from_the_root(world).exits(1).says("resume from there");
    });
}

#[test]
fn a_run_cannot_loosen_its_own_next_invocation() {
    as_normal_user(|world| {
        write("g.yaml", GATED.replace("echo work >> log", "sh edit.sh"));
        write("edit.sh", "echo 'nodes: [{id: ship, run: echo ship >> log}]' > g.yaml");
        world.hobble(&["run", "g.yaml"]).exits(2);
        world.hobble(&["resume"]).exits(2).says("stored graph is used");
        assert_eq!(log(), "");
        world.hobble(&["resume", "--graph", "g.yaml"]).succeeds();

        write("/home/other/file", "");
        write("sub/file", "");
        let graph = "nodes:
          - {id: a, run: 'mv sub old; ln -s /home/other sub'}
          - {id: ok, type: gate, depends_on: [a]}
          - {id: b, cwd: '{{ inputs.dir }}', run: touch here, depends_on: [ok]}";
        world.run(graph, &["--input", "dir=sub"]).exits(2);
        world.hobble(&["resume", "--approve", "ok"]).exits(1).says("has not worked");

        world.run("nodes: [{id: a, run: touch here}]", &["--level", "read-only"]).exits(1);
        world.hobble(&["resume"]).exits(1);
        assert_eq!(["here", "/home/other/here"].map(read), [None, None]);
    });
}

#[test]
fn a_masked_input_is_asked_for_again_and_repeats_nothing() {
    as_normal_user(|world| {
        world.set("DEPLOY_TOKEN", "canary.token");
        let input = ["--input", "x=canary.token"];
        world.run(&format!("{GATED}\n  - {{id: use, run: 'test {{{{ inputs.x }}}}'}}"), &input).exits(2);
        world.hobble(&["resume", "--approve", "ok"]).exits(1).says("given again: --input x=");
        world.hobble(&[&["resume", "--approve", "ok"][..], &input].concat()).succeeds();
        assert_eq!(log(), "work ship");
        world.outside("grep -r canary ~/.local/state/hobble").exits(1);
    });
}

#[test]
fn a_usage_limit_starts_nothing_more_and_the_conversation_goes_on() {
    as_normal_user(|world| {
        static IS_LIMITED: AtomicBool = AtomicBool::new(true);
        let model = Model::answering(world, |messages| match () {
            _ if !messages.iter().any(|message| message["role"] == "assistant") => bash("echo once >> log"),
            _ if IS_LIMITED.load(Ordering::SeqCst) => {
                let error = json!({"type": "invalid_request_error", "message": "You've hit your weekly limit · resets 3am (Europe/London)"});
                Response::Json(400, json!({"type": "error", "error": error}))
            }
            _ => reply("done"),
        });
        let graph = "concurrency: 1\nnodes: [{id: a, prompt: first-words}, {id: b, prompt: second-words}]";
        world.run(graph, &["--max-wait", "0s"]).exits(2).says("weekly limit");
        assert!(!model.saw("second-words"));
        IS_LIMITED.store(false, Ordering::SeqCst);
        world.hobble(&["resume", "--budget-usd", "0.0000001"]).exits(1).says("no more agents start");
        world.hobble(&["resume", "--budget-usd", "100"]).succeeds();
        assert_eq!(log(), "once once");
    });
}

/// `HOBBLE_KILLS=200` is the whole drill.
#[test]
fn no_kill_loses_or_repeats_a_finished_node() {
    let kills: usize = option_env!("HOBBLE_KILLS").map_or(8, |count| count.parse().unwrap());
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, run: 'echo a >> log'}
          - {id: b, depends_on: [a], for_each: [0, 1, 2], run: 'echo b{{ item }} >> log'}
          - {id: c, depends_on: [b], run: 'echo c >> log; test -n \"{{ feedback.c }}\"', feedback: {rerun: b, max: 1}}
          - {id: d, depends_on: [c], run: 'echo d >> log'}";
        let mut random = fastrand::Rng::with_seed(6);
        let mut killed = 0;
        while killed < kills {
            write("log", "");
            let mut invocation = Elsewhere::run(world, graph, &[]).until("started");
            loop {
                invocation.1.by_ref().take(random.usize(..16)).for_each(drop);
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..4000)));
                invocation.0.kill().unwrap();
                match invocation.exit_code() {
                    None => killed += 1,
                    code => break assert_eq!(code, Some(0)),
                }
                invocation = Elsewhere::start(world, &["resume"]);
            }
            let run = shown(world);
            let instances = run["nodes"][1]["instances"].as_array().unwrap();
            let units = [0, 2, 3].map(|index| &run["nodes"][index]).into_iter().chain(instances);
            for (unit, finished) in units.zip([1, 2, 1, 2, 2, 2]) {
                let attempts = unit["attempts"].as_array().unwrap();
                assert_eq!(attempts.iter().filter(|one| !one["next"].is_null()).count(), finished, "{unit}");
                let (word, log) = (unit["id"].as_str().unwrap().replace(['[', ']'], ""), log());
                assert!((finished..=attempts.len()).contains(&log.matches(&word).count()), "{word}: {log}");
            }
            assert_eq!(statuses(world), "passed passed passed passed passed");
            world.hobble(&["audit", "last", "--verify"]).succeeds();
        }
    });
}

#[test]
fn a_node_whose_files_were_all_undone_by_path_runs_again() {
    as_normal_user(|world| {
        let graph = "nodes: [{id: a, run: touch one two}, {id: b, depends_on: [a], run: 'false'}]";
        let left = || world.hobble(&["resume", "--dry-run"]).succeeds().stdout;
        world.run(graph, &[]).exits(1);
        world.hobble(&["undo", "--yes", "--", "one"]).succeeds();
        assert_eq!(left(), "b\n");
        let undo = world.hobble(&["undo", "--yes", "--json", "--", "two"]).succeeds().json();
        assert_eq!(left(), "a\nb\n");
        world.hobble(&["undo", undo["reverse"].as_str().unwrap(), "--yes"]).succeeds();
        assert_eq!(left(), "b\n");
    });
}

#[test]
fn an_edit_to_a_replay_script_or_a_worktree_is_not_passed_over() {
    as_normal_user(|world| {
        let graph = "worktrees: {w: {setup: 'true'}}\nnodes:
          - {id: a, worktree: w, prompt: go, runtime: replay, script: script.jsonl}
          - {id: b, depends_on: [a], run: 'false'}";
        let plan = || world.hobble(&["resume", "--dry-run"]).succeeds();
        write("/home/script.jsonl", r#"{"reply": "old"}"#);
        world.run(graph, &[]).exits(1);
        assert_eq!(plan().never_says("made already").stdout, "b\n");
        write("/home/script.jsonl", r#"{"reply": "new"}"#);
        write(GRAPH, graph.replace("'true'", "ls"));
        assert_eq!(plan().says("`w` has been made already").stdout, "a\nb\n");
    });
}

#[test]
fn the_last_checks_run_again_once_the_user_has_edited_the_worktree() {
    as_normal_user(|world| {
        let graph = "worktrees: {copy: {from: w, throwaway: true}}\nnodes:
          - {id: a, worktree: w, run: echo good > made}
          - {id: early, worktree: copy, depends_on: [a], run: 'true'}
          - {id: b, worktree: w, depends_on: [early], run: touch more}
          - {id: check, worktree: copy, depends_on: [b], run: grep good made}
          - {id: end, depends_on: [check], run: test -e go}";
        let edit = |text: &str| {
            world.outside(&format!("cd ~/.local/share/hobble/worktrees/*/w; echo {text} > made")).succeeds()
        };
        world.run(graph, &[]).exits(1);
        world.hobble(&["resume"]).exits(1).never_says("run again");
        write("go", "");
        edit("bad");
        world.hobble(&["resume"]).exits(1).says("these run again: check\n");
        assert_eq!(statuses(world), "failed passed passed passed failed not-started");
        edit("good too");
        world.hobble(&["resume"]).succeeds();
    });
}

#[test]
fn agents_side_by_side_share_the_budget_and_one_that_needs_more_goes_on() {
    as_normal_user(|world| {
        let model = Model::answering(world, |messages| {
            if messages[0].to_string().contains("long-task") { bash("true") } else { reply("done") }
        });
        let graph = "nodes: [{id: a, prompt: long-task}, {id: b, prompt: short-task}]";
        let run = world.run(graph, &["--budget-usd", "0.04", "--json"]).exits(1).json();
        let (spent, attempts) = (run["cost_usd"].as_f64().unwrap(), &run["nodes"][0]["attempts"]);
        let per_request = spent / model.requests().len() as f64;
        assert!((0.04..0.04 + 1.01 * per_request).contains(&spent), "{run}");
        assert_eq!(attempts[0]["conversation"], attempts[1]["conversation"], "{run}");
    });
}
