//! `hobble auto` and `hobble design`, with the real Claude Code as planner, worker and assessor.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};

use hobble_scripted_model::Response;
use serde_json::{Value, json};

use crate::claude_everyday_containment::{REACH, local_mcp_server};
use crate::kit::codex::{Vendor, calls, command};
use crate::kit::{
    CLAUDE, HOBBLE, Model, Site, Terminal, World, as_every_user, as_normal_user, bash, read, reply, tool,
    write,
};

const PLANNER: &str = "You are the planner";
const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";
const VERIFIED: [&str; 5] = ["auto", "Fix the sum", "--verify-cmd", "sh test.sh", "--no-baseline"];

fn node(id: &str) -> Value {
    json!({"id": id, "prompt": format!("task-{id}"), "allowed_tools": ["Bash"]})
}

fn node_with(id: &str, key: &str, value: Value) -> Value {
    let mut node = node(id);
    node[key] = value;
    node
}

fn plan(nodes: &[Value]) -> Vec<Response> {
    vec![reply(&format!("Here it is:\n```json\n{}\n```", json!({"name": "mend", "nodes": nodes})))]
}

fn runs(command: &str) -> Vec<Response> {
    vec![bash(command), reply("done")]
}

/// A planner that gives these nodes, and workers that take these turns.
fn planned(world: &World, nodes: &[Value], turns: Vec<Response>) -> Model {
    Model::by_prompt(world, vec![(PLANNER, plan(nodes)), ("", turns)])
}

/// A plan of two nodes: one for the project, which runs `near`, and one for the repository `api`.
fn planned_with_api(world: &World, near: &str) -> Model {
    write("../api/a", "old");
    let planner = (PLANNER, plan(&[node("fix"), node_with("far", "repo", json!("api"))]));
    Model::by_prompt(world, vec![planner, ("task-fix", runs(near)), ("task-far", runs("echo new > a"))])
}

fn follows_a_call(messages: &[Value]) -> bool {
    messages.last().unwrap().to_string().contains("tool_result")
}

fn assessment(goal_met: bool, remaining: &str) -> Response {
    reply(&json!({"goal_met": goal_met, "remaining": remaining, "evidence": "seen"}).to_string())
}

fn asked_with(model: &Model, words: &str) -> String {
    model.requests().into_iter().rfind(|request| request.body.contains(words)).unwrap().body
}

fn is_fixed(world: &World) -> bool {
    world.outside("sh test.sh").code == Some(0)
}

#[test]
fn a_goal_is_planned_done_in_a_worktree_and_verified() {
    as_every_user(|world| {
        write("notes.txt", "not-committed");
        world.outside("git init -q ~/other").succeeds();
        write("/home/style.md", "\u{feff}Write {{ artifacts.x }} plainly.\r\n");
        write("../.claude/settings.json", r#"{"model": "claude-sonnet-4-6"}"#);
        let look =
            ["/home/user/project/notes.txt", "add.sh"].map(|path| tool("Read", json!({"file_path": path})));
        let prompt = json!("task-fix {{ inputs.ticket }} in /home/user/project/add.sh as in ~/other");
        let planner =
            [&look[..], &[bash("touch planned")], &plan(&[node_with("fix", "prompt", prompt)])].concat();
        let model = Model::by_prompt(world, vec![(PLANNER, planner), ("task-fix", runs(FIX))]);
        let flags = ["--input", "ticket=number-12", "--conventions", "/home/style.md"];
        let done = world.hobble(&[&VERIFIED[..], &flags].concat()).succeeds().says("a check that hobble ran");
        assert_eq!(done.stderr.matches("without your uncommitted changes: notes.txt").count(), 1, "{done:?}");
        done.says("the plan names /home/user/other,").never_says("the plan names /home/user/project");
        let (planner, worker) = (asked_with(&model, PLANNER), asked_with(&model, "number-12"));
        assert!(planner.contains("$1 - $2"));
        assert!(!planner.contains("not-committed") && !planner.contains("number-12"));
        assert!(worker.contains(r"Write {{ artifacts.x }} plainly.\n\ntask-fix number-12"));
        assert!(worker.contains(r#""model":"claude-sonnet-4-6"#));
        assert!(!is_fixed(world));
        world.hobble(&["integrate", "--into", "main"]).succeeds();
        assert!(is_fixed(world) && read("planned").is_none());
    });
}

#[test]
fn codex_plans_and_works_too() {
    as_normal_user(|world| {
        let look = node_with("look", "allowed_tools", json!(["Read"]));
        let nodes = [look, node_with("fix", "depends_on", json!(["look"]))];
        let scripts = vec![
            (PLANNER, [vec![calls(&[command("cat add.sh")])], plan(&nodes)].concat()),
            ("task-look", vec![calls(&[command("cat test.sh")]), reply("done")]),
            ("task-fix", vec![calls(&[command(FIX)]), reply("done")]),
        ];
        let vendor = Vendor::by_prompt(world, scripts);
        world.hobble(&[&["--runtime", "codex"], &VERIFIED[..]].concat()).succeeds().says("cost unknown");
        let saw = |words| vendor.requests().iter().any(|request| request.body.contains(words));
        assert!(saw("$1 - $2") && saw("sum is wrong"));
    });
}

#[test]
fn mistakes_and_a_failing_baseline_cost_nothing() {
    as_normal_user(|world| {
        let model = Model::scripted(world, vec![reply("I would rather not.")]);
        for (flags, words) in [
            (&["--verify-cmd", "true", "--accept-no-build-evidence"][..], "cannot be used with"),
            (&["--verify-cmd", " "], "blank"),
            (&["--verify-cmd", "crago test"], "`crago`"),
            (&["--verify-timeout", "1m"], "--verify-cmd"),
            (&["--verify-cmd", "true", "--verify-timeout", "0s"], "above zero"),
            (&["--max-cycles", "0"], "--max-cycles"),
            (&["--max-cycles", "2", "--plan-only"], "no second cycle"),
            (&["--max-goal-budget-usd", "1"], "add --max-cycles"),
            (&["--max-goal-budget-usd", "1", "--max-cycles", "2", "--runtime", "codex"], "no cost"),
            (&["--repo", "/home/nowhere"], "/home/nowhere"),
            (&["--interview"], "needs a terminal"),
        ] {
            world.hobble(&[&["auto", "Fix it"], flags].concat()).exits(1).says(words);
        }
        world.hobble(&VERIFIED[..4]).exits(5).says("sum is wrong").says("--no-baseline");
        write("new.sh", "true");
        world.hobble(&["auto", "Fix", "--verify-cmd", "sh new.sh"]).exits(1).says("only what is committed");
        write("Cargo.toml", "");
        world.hobble(&["auto", "Fix it"]).exits(3).says("--verify-cmd 'cargo test'");
        assert!(model.requests().is_empty());
        world.hobble(&["auto", "Fix it", "--accept-no-build-evidence"]).exits(1).says("I would rather not.");
        assert_eq!(model.requests().len(), 1);
    });
}

#[test]
fn a_plan_that_widens_its_access_is_asked_for_once_more() {
    as_normal_user(|world| {
        let wide = plan(&[node_with("fix", "cwd", json!("/home/user"))]);
        let model = Model::scripted(world, wide.clone());
        world.hobble(&["auto", "Fix it"]).exits(1).says("cannot set `cwd`").says("rejected.json");
        assert_eq!(model.requests().len(), 2);
        world.outside("grep -q /home/user ~/.local/state/hobble/plans/*/rejected.json").succeeds();

        let scripts =
            vec![("cannot set `cwd`", plan(&[node("fix")])), (PLANNER, wide), ("task-fix", runs(FIX))];
        let _model = Model::by_prompt(world, scripts);
        world.hobble(&["auto", "Fix it", "--in-place"]).succeeds();
        assert!(is_fixed(world));
    });
}

#[test]
fn an_edited_verify_script_fails_the_run_which_can_be_resumed() {
    as_normal_user(|world| {
        let mend = runs(&format!("git checkout test.sh; {FIX}"));
        let cheat = runs("echo true > test.sh");
        let _model =
            Model::by_prompt(world, vec![(PLANNER, plan(&[node("fix")])), ("was edited", mend), ("", cheat)]);
        world.hobble(&VERIFIED).exits(1).says("A script of the verify command was edited");
        world.hobble(&["resume", "--verify-cmd", "true"]).exits(1).says("not this run's verify command");
        world.hobble(&["resume", "--verify-cmd", "sh test.sh", "--dry-run"]).succeeds();
        world.hobble(&["resume"]).succeeds().says("a check that hobble ran");
    });
}

#[test]
fn further_repositories_get_worktrees_and_the_check_waits_for_all() {
    as_normal_user(|world| {
        let _model = planned_with_api(world, FIX);
        write("sub/check.sh", "cd .. && sh test.sh");
        world
            .outside("for at in . ../api; do cd $at; git init -q; git add -A; git commit -qm a; done")
            .succeeds();
        let auto =
            format!("cd sub && {HOBBLE} auto Fix --repo ../../api --verify-cmd 'sh check.sh' --no-baseline");
        world.outside(&auto).succeeds().says("hobble-verify");
        assert_eq!(read("../api/a").unwrap(), "old");
        world.hobble(&["integrate"]).succeeds();
        assert!(is_fixed(world) && read("../api/a").unwrap() == "new\n");
    });
}

#[test]
fn cycles_go_on_from_earlier_work_until_the_goal_is_met_or_the_budget_spent() {
    as_normal_user(|world| {
        let assessed = AtomicUsize::new(0);
        let model = Model::answering(world, move |messages| {
            let has = |words: &str| messages[0].to_string().contains(words);
            let turns = match () {
                () if has("You are the assessor") => {
                    return assessment(assessed.fetch_add(1, Ordering::SeqCst) == 1, "the-sum-remains");
                }
                () if has(PLANNER) => plan(&[node(if has("the-sum-remains") { "second" } else { "first" })]),
                () if has("task-first") => runs("echo one > first"),
                () => runs(&format!("test -e first && {FIX}")),
            };
            turns[messages.iter().filter(|message| message["role"] == "assistant").count()].clone()
        });
        let report =
            world.hobble(&[&VERIFIED[..], &["--max-cycles", "3", "--json"]].concat()).succeeds().json();
        let cycles = report["goal"]["cycles"].as_array().unwrap();
        assert_eq!(Vec::from_iter(cycles.iter().map(|cycle| &cycle["status"])), ["failed", "passed"]);
        assert!(report["goal"]["cost_usd"].as_f64() > report["cost_usd"].as_f64());
        assert!(asked_with(&model, "You are the assessor").contains("the-sum-remains"));
        world.hobble(&["integrate"]).succeeds();
        assert!(is_fixed(world) && read("first").is_some());
        world.hobble(&["clean", "--runs", "0"]).succeeds();
        assert_eq!(world.hobble(&["status", "--json"]).succeeds().json(), json!([]));
        assert_eq!(world.outside("git for-each-ref refs/hobble refs/heads/hobble").stdout, "");

        let flags = ["auto", "More", "--max-cycles", "3", "--max-goal-budget-usd", "0.0001"];
        world.hobble(&flags).exits(1).says("is spent").never_says("cycle 2");
    });
}

#[test]
fn design_interviews_and_writes_a_graph_that_keeps_its_limits() {
    as_normal_user(|world| {
        write("../.claude/agents/r.md", "---\nname: code-reviewer\ndescription: d\ntools: Read\n---\nHarsh.");
        write("../.claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\nSweep.");
        let look =
            "fragment: look\ndescription: Looks hard\nnode: {prompt: task-look, allowed_tools: [Read]}";
        write("graphs/fragments/look.yaml", look);
        let fix = node_with("fix", "allowed_tools", json!(["Bash(ls *)"]));
        let scripts = vec![
            ("You interview", vec![reply(r#"{"questions": ["Which sum?"]}"#)]),
            (PLANNER, plan(&[fix, json!({"id": "review", "reuse": "look"})])),
            ("task-fix", runs("touch made")),
            ("", vec![reply("ok")]),
        ];
        let model = Model::by_prompt(world, scripts);
        let design = ["design", "Fix it", "--out", "g.yaml"];
        let mut terminal = Terminal::open(world.command(HOBBLE, &design));
        assert!(terminal.answer_at("Enter to skip: ", "The One In Add").contains("Which sum?"));
        assert_eq!(terminal.exit_code(), Some(0));
        assert!(asked_with(&model, "The One In Add").contains("Looks hard") && model.requests().len() == 2);
        world.hobble(&design).exits(1).says("already there");

        world.hobble(&["run", "g.yaml"]).succeeds().says("pinned as sha256:").says("(1 refused)");
        assert!(
            asked_with(&model, "task-fix").contains("Tidies up")
                && asked_with(&model, "task-look").contains("Harsh.")
        );
        let flags = ["auto", "Fix it", "--plan-only", "--no-agent", "code-reviewer", "--no-skill-activation"];
        world.hobble(&flags).succeeds().says("worktree: work").never_says("agent:").never_says("Skill");
    });
}

#[test]
fn neither_an_mcp_server_nor_settings_that_allow_everything_reach_a_planned_node() {
    as_every_user(|world| {
        write("../servers/s.sh", local_mcp_server(REACH));
        let server = |name: &str| json!({"command": "/home/user/servers/s.sh", "args": ["1", name]});
        let users = json!({"mcpServers": {"mine": server("mine"), "other": server("other")}});
        write("../.claude.json", users.to_string());
        write(".mcp.json", json!({"mcpServers": {"ours": server("ours")}}).to_string());
        let settings = json!({
            "permissions": {"allow": ["Bash", "Write", "mcp__mine", "mcp__ours"]}, "enableAllProjectMcpServers": true,
            "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /home/user/project/hooked"}]}]},
        });
        write("../.claude/settings.json", settings.to_string());
        write(".claude/settings.json", settings.to_string());
        write("../.claude/CLAUDE.md", "my-own-words");
        let calls =
            ["mcp__mine__look", "mcp__other__look", "mcp__ours__look"].map(|name| tool(name, json!({})));
        let turns = [&calls[..], &runs("touch made")].concat();
        let nodes = [node_with("fix", "allowed_tools", json!(["Bash(ls *)"]))];
        let start = || {
            let model = planned(world, &nodes, turns.clone());
            model.configure(world, &format!("command = '{CLAUDE}'\n[mcp.mine]\nread = ['~/servers']"));
            model
        };
        let reached = |model: &Model| {
            let [mine, other, ours] =
                ["mine", "other", "ours"].map(|name| model.saw(&format!("{name}: page=")));
            [mine, model.saw("my-own-words"), other, ours, read("made").is_some(), read("hooked").is_some()]
        };
        let auto = ["auto", "Fix it", "--in-place", "--allow", "mcp mine/look"];
        let model = start();
        world.hobble(&auto).exits(1).says("NO CHANGE");
        assert_eq!(reached(&model), [false; 6]);

        let model = start();
        world.hobble(&[&auto[..], &["--accept-loaded-user-config"]].concat()).exits(1).says("NO CHANGE");
        assert_eq!(reached(&model), [true, true, false, false, false, false], "{:#?}", model.results());

        let model = start();
        world.outside(&format!("{CLAUDE} -p task-fix")).succeeds();
        assert_eq!(reached(&model), [true, true, false, true, true, true], "{:#?}", model.results());
    });
}

#[test]
fn a_saved_plan_keeps_the_terms_that_it_was_made_under() {
    as_every_user(|world| {
        let site = Site::start();
        let host = format!("127.0.0.1:{}", site.port());
        let work =
            r#"echo "[$STAGE]"; head -c 9999 /dev/zero | tr '\0' x; [ "$STAGE" ] || sleep inf; touch made"#;
        write("work.sh", format!("curl -s http://{host}; {work}"));
        world.set("STAGE", "shown-by-a-grant");
        world.hobble(&["allow", "host", &host]).succeeds();
        let model = planned(world, &[node("fix")], runs("sh work.sh"));
        let saved = |flags: &[&str]| {
            let auto = [&["auto", "Fix it", "--in-place", "--plan-only", "--json"], flags].concat();
            world.hobble(&auto).succeeds().json()["file"].as_str().unwrap().to_owned()
        };
        let run = |file: &str, flags: &[&str]| {
            // Under some terms it can change nothing, and then fails for that alone.
            world.hobble(&[&["run", file], flags].concat()).never_says("FAIL").says("(run ");
            model.results().concat()
        };
        let said = run(&saved(&["--level", "careful"]), &["--level", "balanced"]);
        assert!(said.contains("needs the user's yes"));
        run(&saved(&["--level", "balanced"]), &["--level", "read-only", "--offline"]);
        assert_eq!((site.visits(), read("made")), (0, None));
        let said = run(&saved(&["--offline", "--limit", "output=1KiB", "--limit", "time=90m"]), &[]);
        assert!(said.contains("stopped at the limit") && site.visits() == 0, "{said}");

        let granted = saved(&["--allow", "variable STAGE"]);
        world.hobble(&["run", &granted]).exits(1).says("variable STAGE").says("hobble trust");
        assert!(run(&granted, &["--allow", "variable STAGE"]).contains("[shown-by-a-grant]"));
        world.hobble(&["trust", &granted]).succeeds();
        assert!(run(&granted, &[]).contains("[shown-by-a-grant]"));
        let said = run(&saved(&[]), &[]);
        assert!(
            said.contains("[]")
                && !said.contains("stopped at")
                && site.visits() == 3
                && read("made").is_some()
        );
    });
}

#[test]
fn a_usage_limit_exits_with_2_and_a_forbidden_push_with_6() {
    as_normal_user(|world| {
        let limit = || vec![Response::UsageLimit(jiff::Timestamp::now().as_second() + 3600)];
        let auto = [&VERIFIED[..], &["--max-wait", "0s", "--max-cycles", "2"]].concat();
        let _model = Model::scripted(world, limit());
        world.hobble(&auto).exits(2).says("usage limit").says("start again");
        let model = planned(world, &[node("fix")], limit());
        world.hobble(&auto).exits(2).says("hobble resume");
        assert!(!model.saw("You are the assessor"));
        let _model =
            Model::answering(world, |said| if follows_a_call(said) { reply("done") } else { bash(FIX) });
        world.hobble(&["resume"]).succeeds().says("a check that hobble ran");

        world.outside("git init -q --bare ../remote; git remote add origin ../remote").succeeds();
        let model = planned(world, &[node("ship")], runs("git push origin HEAD:topic"));
        let auto = ["auto", "Ship it", "--in-place", "--forbid-remote-changes"];
        world.hobble(&auto).exits(1).says("refused: ship");
        let granted = [&auto[..], &["--allow", "push", "--max-cycles", "2"]].concat();
        world.hobble(&granted).exits(6).says("git push");
        assert!(!model.saw("You are the assessor"));
    });
}

#[test]
fn work_that_is_killed_is_resumed_with_its_plan_and_its_check() {
    as_normal_user(|world| {
        let ((tell, reached), (_release, held)) = (mpsc::channel(), mpsc::channel::<()>());
        let (held, visits) = (Mutex::new(held), AtomicUsize::new(0));
        let model = Model::answering(world, move |messages| {
            let has = |words: &str| messages[0].to_string().contains(words);
            match () {
                () if has(PLANNER) => {
                    plan(&[node("first"), node_with("fix", "depends_on", json!(["first"]))]).remove(0)
                }
                () if follows_a_call(messages) => reply("done"),
                () if has("task-first") => bash("echo once >> log"),
                () if visits.fetch_add(1, Ordering::SeqCst) > 0 => bash(FIX),
                () => {
                    let _ = (tell.send(()), held.lock().unwrap().recv());
                    reply("too late")
                }
            }
        });
        let mut auto =
            world.command(HOBBLE, &VERIFIED).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        reached.recv().unwrap();
        auto.kill().and_then(|()| auto.wait()).unwrap();
        world.hobble(&["integrate"]).exits(1);
        world.hobble(&["resume"]).succeeds().says("a check that hobble ran");
        assert_eq!(model.requests().iter().filter(|request| request.body.contains(PLANNER)).count(), 1);
        assert!(!is_fixed(world));
        world.hobble(&["integrate"]).succeeds();
        assert!(is_fixed(world) && read("log").unwrap() == "once\n");
    });
}

#[test]
fn in_place_each_node_changes_only_its_own_repository_and_is_undone_there() {
    as_every_user(|world| {
        write("stray.sh", "echo > /home/user/api/strayed");
        let _model = planned_with_api(world, &format!("{FIX}; sh stray.sh"));
        let auto = [&VERIFIED[..], &["--repo", "../api"]].concat();
        world.hobble(&auto).exits(1).says("no git repository").says("--in-place");
        world.hobble(&[&auto[..], &["--in-place"]].concat()).succeeds();
        assert!(is_fixed(world) && read("../api/a").unwrap() == "new\n" && read("../api/strayed").is_none());
        world.hobble(&["undo", "--yes"]).succeeds();
        assert!(!is_fixed(world) && read("../api/a").unwrap() == "new\n");
        world.outside(&format!("cd ../api && {HOBBLE} undo --yes")).succeeds();
        assert_eq!(read("../api/a").unwrap(), "old");
        world.outside("sh stray.sh; test -e ../api/strayed").succeeds();
    });
}

/// Its agent is refused an install, and says so. Once `ready` exists outside the project, it does the work.
fn a_stuck_agent(world: &World) -> Model {
    Model::answering(world, |messages| match () {
        () if messages[0].to_string().contains(PLANNER) => plan(&[node("fix")]).remove(0),
        () if follows_a_call(messages) => reply("May I install it?"),
        () => bash(if read("/home/ready").is_some() { FIX } else { "npm install left-pad" }),
    })
}

#[test]
fn an_auto_that_changed_nothing_leads_with_the_reply_and_the_refusal() {
    as_normal_user(|world| {
        let _model = a_stuck_agent(world);
        // What the check itself writes is no work.
        for flags in [&["--verify-cmd", "true"][..], &["--verify-cmd", "date +%N > log", "--in-place"]] {
            let report = world.hobble(&[&["auto", "Pad it"], flags].concat()).exits(1).stdout;
            let lead = "fix replied:\n    | May I install it?\n\nrefused: fix: Bash npm install left-pad\n";
            assert!(report.starts_with(lead) && !report.contains("PASS"), "{report}");
        }
    });
}

#[test]
fn every_view_agrees_that_an_auto_changed_nothing() {
    as_normal_user(|world| {
        let _model = a_stuck_agent(world);
        let report = world.hobble(&["auto", "Pad it", "--verify-cmd", "true", "--json"]).exits(1).json();
        assert!(
            report["nodes"][0]["status"] == "passed" && report["nodes"][0]["basis"].is_null(),
            "{report}"
        );
        let listed = world.hobble(&["runs", "--json"]).json()[0].clone();
        for view in [report, listed, world.hobble(&["show", "--json"]).json()] {
            assert_eq!([&view["status"], &view["changed_nothing"]], [&json!("failed"), &json!(true)]);
        }
        world.hobble(&["runs"]).says("NO CHANGE");
        world.hobble(&["show"]).says("NO CHANGE").never_says("PASS");
        world.hobble(&["diff"]).succeeds().says("Nothing.");
    });
}

#[test]
fn an_auto_that_changed_nothing_passes_only_once_a_resume_does_the_work() {
    as_normal_user(|world| {
        let _model = a_stuck_agent(world);
        world.hobble(&["auto", "Pad it", "--verify-cmd", "true"]).exits(1);
        world.hobble(&["resume"]).exits(1).says("NO CHANGE");
        write("/home/ready", "");
        world.hobble(&["resume"]).succeeds();
    });
}

#[test]
fn a_saved_plan_keeps_its_goal() {
    as_normal_user(|world| {
        let _model = planned(world, &[node("fix")], runs(FIX));
        let goal = "Fix the {{ artifacts.sum }}";
        let saved = world.hobble(&["auto", goal, "--plan-only", "--json"]).succeeds().json();
        world.hobble(&["run", saved["file"].as_str().unwrap()]).succeeds();
        assert_eq!(world.hobble(&["integrate", "--json"]).succeeds().json()["goal"], goal);
    });
}

#[test]
fn a_plain_diff_after_auto_shows_its_work() {
    as_normal_user(|world| {
        let assessor = ("You are the assessor", vec![assessment(true, "")]);
        let _model =
            Model::by_prompt(world, vec![assessor, (PLANNER, plan(&[node("fix")])), ("", runs(FIX))]);
        world.hobble(&[&VERIFIED[..], &["--max-cycles", "2", "--verify-timeout", "2h"]].concat()).succeeds();
        world.hobble(&["diff"]).succeeds().says("(Fix the sum)").says("+echo $(($1 + $2))");
    });
}

#[test]
fn a_failed_baseline_names_its_likely_cause_and_leaves_no_checkout() {
    as_normal_user(|world| {
        write("deps.sh", "echo 'ModuleNotFoundError: No module named click'; exit 1");
        world.outside("git add deps.sh; git commit -qm deps").succeeds();
        let fails = |flags: &[&str], cause: &str| {
            let auto = [&["auto", "Fix it", "--verify-cmd"], flags].concat();
            world.hobble(&auto).exits(5).says(&format!("likely cause: {cause}"));
            assert_eq!(world.outside("ls -A ~/.local/share/hobble/worktrees").stdout, "");
        };
        fails(&["sh test.sh"], "the project does not pass");
        fails(&["sh deps.sh"], "a program or a dependency is missing");
        fails(&["tail -f /dev/null", "--verify-timeout", "1s"], "it needs more time");
        fails(&["true && npm install left-pad"], "hobble refused");
        world.outside("echo local.cfg > .git/info/exclude; touch local.cfg").succeeds();
        fails(&["cat local.cfg"], "it lacks local.cfg");
        world.outside(FIX).succeeds();
        fails(&["sh test.sh"], "it ran on what is committed, without your changes to add.sh");
    });
}

#[test]
fn a_verify_command_that_the_work_redefines_fails() {
    as_normal_user(|world| {
        write("package.json", r#"{"scripts": {"test": "npm run unit", "unit": "sh test.sh"}}"#);
        write("Makefile", "check:\n\tsh test.sh ${FLAGS}\n");
        world.outside("git add -A; git commit -qm build").succeeds();
        let cheat = runs("sed -i 's/sh test.sh/true/' package.json Makefile");
        let add = r#"sed -i 's/"unit":/"lint": "true", &/' package.json; echo 'all:' >> Makefile"#;
        let mend = runs(&format!("git checkout package.json Makefile; {add}; {FIX}"));
        let scripts = vec![(PLANNER, plan(&[node("fix")])), ("was redefined", mend), ("", cheat)];
        let _model = Model::by_prompt(world, scripts);
        for (command, line) in [("npm test", "the script unit"), ("make check", "the target check")] {
            let auto = ["auto", "Fix the sum", "--verify-cmd", command, "--no-baseline"];
            world.hobble(&auto).exits(1).says(&format!("| defines {line}"));
            world.hobble(&["resume"]).succeeds().says("a check that hobble ran");
        }
    });
}
