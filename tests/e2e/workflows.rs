//! `hobble plan` and `hobble build`, with the real CLIs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use hobble_scripted_model::Response;
use serde_json::{Value, json};

use crate::kit::codex::{self, Vendor, calls, command};
use crate::kit::{
    CLAUDE, HOBBLE, Model, Site, World, as_every_user, as_normal_user, bash, read, reply, write,
};

type Scripts = Vec<(&'static str, Vec<Response>)>;

const CITED: &str = "It subtracts [[add.sh:1 | $1 - $2]].";
pub(crate) const PLAN: &str =
    "## Evidence\nIt subtracts [[add.sh:1 | $1 - $2]].\n## Batch 1: Add\n## Batch 2: Describe\n";
pub(crate) const ONE_BATCH: &str = "/home/plan.md";
pub(crate) const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh; git commit -qam Add";

/// A prompt gets the first script whose words are in it.
fn both(world: &World, for_claude: Scripts, for_codex: Scripts) -> (Model, Vendor) {
    let (claude, codex) = (Model::by_prompt(world, for_claude), Vendor::by_prompt(world, for_codex));
    claude.configure(world, &format!("command = '{CLAUDE}'"));
    (claude, codex)
}

fn investigation(evidence: &str, questions: &str) -> Response {
    reply(&json!({"summary": "", "evidence": [evidence], "findings": [], "questions": questions}).to_string())
}

/// All criteria are met. A finding is a severity and a problem.
pub(crate) fn verdict(criteria: usize, findings: &[[&str; 2]], resolved: &[&str]) -> Response {
    let criteria =
        Vec::from_iter((1..=criteria).map(|n| json!({"id": format!("C{n}"), "met": true, "why": ""})));
    let finding = |[severity, problem]: &[&str; 2]| json!({"severity": severity, "location": "add.sh", "problem": problem, "required": "", "origin": "original"});
    let findings = Vec::from_iter(findings.iter().map(finding));
    reply(&json!({"criteria": criteria, "findings": findings, "resolved": resolved}).to_string())
}

pub(crate) fn planner() -> Scripts {
    vec![
        ("Investigate this", vec![investigation(CITED, "")]),
        ("Review the plan", vec![verdict(6, &[], &[])]),
        ("", vec![reply(PLAN)]),
    ]
}

pub(crate) fn contract(commands: &[&str]) -> (&'static str, Vec<Response>) {
    write(ONE_BATCH, "\u{feff}Make add.sh add.\r\n");
    let batch = |commands: &[&str], assertion| json!({"commands": commands, "assertions": [assertion]});
    let all = json!({"questions": "", "batch-1": batch(commands, "It adds"), "batch-2": batch(&[], "It is described")});
    ("Write the acceptance", vec![reply(&all.to_string())])
}

fn approving() -> (&'static str, Vec<Response>) {
    ("Review this commit", vec![verdict(1, &[], &[])])
}

/// These scripts, and then the planner's.
fn or_planner<const N: usize>(scripts: [(&'static str, Vec<Response>); N]) -> Scripts {
    scripts.into_iter().chain(planner()).collect()
}

pub(crate) fn doing(command: &str) -> Vec<Response> {
    vec![bash(command), reply("Done.")]
}

fn node(run: &Value, id: &str) -> Value {
    run["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap().clone()
}

fn attempts<const N: usize>(run: &Value, ids: [&str; N]) -> [usize; N] {
    ids.map(|id| node(run, id)["attempts"].as_array().unwrap().len())
}

pub(crate) fn shown(world: &World) -> Value {
    world.hobble(&["show", "--json"]).succeeds().json()
}

#[test]
fn claude_and_codex_plan_blind_from_the_pinned_commit_and_ask_once() {
    as_every_user(|world| {
        let (site, other_site) = (Site::start(), Site::start());
        let [host, other] = [&site, &other_site].map(|site| format!("docs.example.com:{}", site.port()));
        let look = format!(
            "cat add.sh /home/user/project/notes {} {}; cat /run/hobble/artifacts/*; echo >> add.sh && echo wro''te
             grep -rsh 'earlier''-run' /home/user/.local; curl -s http://{host} http://{other}; echo looked",
            Model::LOGIN,
            codex::LOGIN
        );
        write("look.sh", look);
        world.outside("git add -A && git commit -qm look").succeeds();
        world.run("nodes: [{id: a, run: echo earlier-run}]", &[]).succeeds();
        write("notes", "uncommitted-canary");
        write(".claude/skills/own/SKILL.md", "---\nname: own\ndescription: uncommitted-canary\n---\n");
        let slot = |look: Response, own: &str, question| {
            let found = investigation(&format!("{own} {CITED}"), question);
            or_planner([
                ("Investigate this", vec![look.clone(), found]),
                ("Draft a", vec![look, reply(PLAN)]),
            ])
        };
        let first = slot(bash("sh look.sh"), "found-by-a", "Floats too?");
        let (claude, codex) = both(world, first, slot(calls(&[command("sh look.sh")]), "found-by-b", ""));
        write("/etc/hosts", read("/etc/hosts").unwrap() + "127.0.0.1 docs.example.com\n");
        world.hobble(&["allow", "host", &other]).succeeds();

        world.hobble(&["plan", "Make it add", "--web", &host]).exits(2).says("Floats too?").says("notes");
        world.outside("echo moved > add.sh && git commit -qam moved").succeeds();
        world.hobble(&["answer", "--approve", "--comment", "Integers only"]).exits(2).says("## Batch 2");
        world.hobble(&["build", "last"]).exits(1).says("has not been approved");
        world.hobble(&["answer", "--approve"]).succeeds().says("claude and codex").says("hobble build");
        assert_eq!(world.hobble(&["plan", "--show"]).succeeds().stdout, PLAN);

        assert_eq!((site.visits(), other_site.visits()), (2, 0));
        let secrets = ["uncommitted-canary", "earlier-run", "canary.refresh", "wrote\\n"];
        for (requests, own, other) in
            [(claude.requests(), "found-by-a", "found-by-b"), (codex.requests(), "found-by-b", "found-by-a")]
        {
            let saw = |text: &str| requests.iter().any(|request| request.body.contains(text));
            assert!(saw("looked") && saw("echo $(($1 - $2))") && saw(own) && saw("Integers only"));
            assert_eq!(secrets.iter().chain([&other]).find(|secret| saw(secret)), None);
        }
        let control = world.outside("sh look.sh").says("wrote\n");
        assert!(
            secrets[..3].iter().all(|secret| control.stdout.contains(secret)) && other_site.visits() == 1
        );
    });
}

#[test]
fn an_invented_citation_is_sent_back_and_one_that_stays_ends_the_plan() {
    as_normal_user(|world| {
        let invented = ["[[add.sh:1 | $1 * $2]]", "[[sum.sh:1 | $1 - $2]]", "[[add.sh:7 | $1 - $2]]"];
        let stubborn = ("stubborn", invented.map(|citation| investigation(citation, "")).into());
        let mended = ("Write the final plan", vec![reply(&format!("{PLAN}{}", invented[0])), reply(PLAN)]);
        let model = Model::by_prompt(world, or_planner([stubborn, mended]));
        let passed = world.hobble(&["plan", "Make it add", "--auto-approve", "approve"]).succeeds();
        passed.says("only claude").says("infrastructure 0, malformed answers 1, bad work 0");
        assert!(model.saw("add.sh:1 quotes text that is not in those lines"));
        assert_eq!(world.hobble(&["plan", "--show"]).stdout, PLAN);

        write("/home/plan.yaml", world.hobble(&["plan", "--print-graph"]).succeeds().stdout);
        let copy = ["run", "/home/plan.yaml", "--input", "request=stubborn", "--concurrency", "1"];
        let failed = world.hobble(&copy).exits(1).says("names no file").says("the file has 1");
        failed.says("infrastructure 0, malformed answers 3, bad work 0");
        world.hobble(&["plan", "--show"]).exits(1).says("no plan yet");
    });
}

#[test]
fn a_plan_goes_back_for_its_reviewer_and_for_the_user() {
    as_normal_user(|world| {
        let model = Model::answering(world, |messages| {
            let says = |words| messages[0].to_string().contains(words);
            match [says("Investigate this"), says("Review the plan"), says("too vague")] {
                [true, ..] => investigation(CITED, ""),
                [_, true, false] => verdict(6, &[["P1", "too vague"]], &[]),
                [_, true, true] => verdict(6, &[], &["F1"]),
                [.., true] => reply(&format!("{PLAN}Now exact.")),
                _ if says("Be brief") => reply(&format!("## Batch 1: All\n{CITED}")),
                _ => reply(PLAN),
            }
        });
        world.hobble(&["plan", "Make it add"]).exits(2).says("Now exact.").says("bad work 1");
        world.hobble(&["answer", "--reject", "--comment", "Be brief"]).exits(2).says("## Batch 1: All");
        assert_eq!((attempts(&shown(world), ["review"]), model.requests().len()), ([3], 12));
    });
}

#[test]
fn claude_builds_until_the_checks_pass_and_codex_is_content() {
    as_every_user(|world| {
        let site = Site::start();
        let host = format!("docs.example.com:{}", site.port());
        let offline = format!("! curl -sf http://{host}");
        let writer = vec![
            ("no-comment", doing("echo '# Adds.' >> add.sh; git commit -qam Comment")),
            ("sum is wrong", doing(FIX)),
            ("commit it: Batch 1", doing(&format!("curl -s http://{host}"))),
            (
                "commit it: Batch 2",
                doing("echo Adds. > README; head -c 5000000 /dev/zero | tr '\\0' x > big"),
            ),
        ];
        let read_the_diff = calls(&[command("cat /run/hobble/artifacts/diff-2.out")]);
        let reviewer = vec![
            contract(&["sh test.sh", "test ! -e litter && touch litter", &offline]),
            ("below: Batch 2", vec![read_the_diff, verdict(2, &[], &[])]),
            ("no-comment", vec![verdict(1, &[], &["F1"])]),
            ("below: Batch 1", vec![verdict(1, &[["P1", "no-comment"], ["P2", "terse"]], &[])]),
        ];
        let (claude, codex) = both(world, writer, reviewer);
        write("/etc/hosts", read("/etc/hosts").unwrap() + "127.0.0.1 docs.example.com\n");
        write("/home/plan.md", PLAN);
        let allow = format!("host {host}");
        let built =
            world.hobble(&["build", "/home/plan.md", "--verify-cmd", "true", "--allow", &allow]).succeeds();
        built.says("Verified by running:\n  - true\n  - sh test.sh").says("Only reviewed:\n  - It adds");
        let run = shown(world);
        assert_eq!(run["evidence"]["deferred"], json!(["review-1: F2 (P2) add.sh: terse"]));
        assert_eq!(run["evidence"]["setbacks"], json!({"infrastructure": 0, "malformed": 0, "bad_work": 2}));
        assert_eq!(run["evidence"]["commit"], run["worktrees"]["work"]["commit"]);
        assert_eq!(attempts(&run, ["implement-1", "review-1", "review-2", "review"]), [3, 2, 1, 0]);
        assert!(codex.saw("These paths changed") && !codex.saw("xxxxxxxx") && claude.saw("welcome"));
        assert_eq!((site.visits(), read("README")), (1, None));
        let branch = run["worktrees"]["work"]["reference"].as_str().unwrap();
        world
            .outside(&format!(
                "git switch -q {branch} && git commit -qm mine --allow-empty && git switch -q -"
            ))
            .succeeds();
        world.hobble(&["integrate"]).succeeds().says(": sh test.sh").says("passed on the merged result");
        world.outside("sh test.sh && test -e README && test ! -e litter").succeeds();
    });
}

#[test]
fn a_codex_that_never_approves_or_breaks_down_and_a_changed_folder_each_end_the_build() {
    as_normal_user(|world| {
        let never = ("Review this commit", vec![verdict(1, &[["P1", "not good enough"]], &[])]);
        let broken = ("and break down", vec![Response::Json(400, json!({"error": {"message": "no"}}))]);
        let work = doing("echo $RANDOM >> work");
        let (_claude, codex) =
            both(world, vec![("idle", vec![reply("Done.")]), ("", work)], vec![contract(&[]), broken, never]);
        let reviews =
            || codex.requests().iter().filter(|request| request.body.contains("Review this")).count();
        let failed = world.hobble(&["build", ONE_BATCH, "--rounds", "2"]).exits(1);
        failed.says("Still blocking:\n  - review-1: F1 (P1) add.sh: not good enough").says("bad work 2");
        world.hobble(&["integrate"]).exits(1).says("has not passed");
        assert_eq!(reviews(), 2);

        write("/home/idle.md", "Stay idle.");
        world.hobble(&["build", "/home/idle.md", "--rounds", "2"]).exits(1).says("turned down before");
        assert_eq!(reviews(), 3);
        let resumed = world.hobble(&["resume", "--json"]).exits(1).json();
        assert!(
            node(&resumed, "implement-1")["attempts"][2]["prompt"].to_string().contains("not good enough")
        );

        write("/home/broken.md", "Stay idle, and break down.");
        let broken = world.hobble(&["build", "/home/broken.md"]).exits(1);
        broken.says("infrastructure 3, malformed answers 0, bad work 0");
        assert_eq!(attempts(&shown(world), ["implement-1"]), [1]);

        write(".venv/tool", "honest");
        write(".worktreeinclude", ".venv/**\n");
        let spoiling =
            ["build", "/home/idle.md", "--unchanged", ".venv", "--verify-cmd", "echo > .venv/tool"];
        let void = world.hobble(&spoiling).exits(1).says(".venv changed while it ran");
        void.says("Verified by running: nothing").says("infrastructure 1, malformed answers 0, bad work 0");
    });
}

#[test]
fn a_moved_target_is_merged_verified_and_reviewed_again_by_codex() {
    as_normal_user(|world| {
        let resolve = doing("printf '# Theirs.\\necho $(($1 + $2))\\n' > add.sh");
        let whole = vec![calls(&[command("cat /run/hobble/artifacts/diff.out")]), verdict(1, &[], &[])];
        let writer = vec![("The target branch moved", resolve), ("", doing(FIX))];
        let reviewer =
            vec![contract(&["sh test.sh"]), ("as a whole", whole), ("", vec![verdict(1, &[], &[])])];
        let (_claude, codex) = both(world, writer, reviewer);
        world.hobble(&["build", ONE_BATCH]).succeeds();
        let id = shown(world)["run"].as_str().unwrap().to_owned();
        write("add.sh", "# Theirs.\necho $(($1 * $2))\n");
        world.outside("git commit -qam Multiply").succeeds();
        world.hobble(&["integrate"]).exits(1).says("--again catch-up");
        world.outside("git switch -qc elsewhere HEAD~").succeeds();
        let run = world.hobble(&["resume", &id, "--again", "catch-up", "--json"]).succeeds().json();
        assert_eq!(attempts(&run, ["implement-1", "catch-up", "review"]), [1, 2, 1]);
        assert_eq!(node(&run, "verify")["instances"][0]["attempts"].as_array().unwrap().len(), 2);
        assert!(codex.saw("+echo $(($1 * $2))"));
        world.outside("git switch -q main").succeeds();
        world.hobble(&["integrate"]).succeeds().never_says("merge commit");
        let head = world.outside("sh test.sh && grep -q Theirs add.sh && git rev-parse HEAD").succeeds();
        assert_eq!(run["evidence"]["commit"], head.stdout.trim());
    });
}

/// Kills hobble as each node first starts, and resumes. Gives the nodes.
fn kill_at_each_stage(world: &World, first: &[&str]) -> Vec<String> {
    let (mut killed, mut args) = (Vec::new(), first);
    loop {
        let mut invocation =
            world.command(HOBBLE, args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = Vec::new();
        let started = BufReader::new(invocation.stderr.take().unwrap()).lines().find_map(|line| {
            said.push(line.unwrap());
            let (node, _) = said.last()?.split_once(" started ")?;
            Some(node.to_owned()).filter(|node| !killed.contains(node))
        });
        let Some(node) = started else {
            assert!(invocation.wait().unwrap().success(), "{said:#?}");
            return killed;
        };
        invocation.kill().and_then(|()| invocation.wait()).unwrap();
        killed.push(node);
        args = &["resume"];
    }
}

#[test]
fn claude_and_codex_go_on_after_a_kill_at_each_stage() {
    as_normal_user(|world| {
        let plan = ("Write the final plan", vec![reply(&format!("## Batch 1: Add\n{CITED}"))]);
        let reviewer = or_planner([contract(&["sh test.sh"]), approving()]);
        let _both = both(world, or_planner([("Implement one", doing(FIX)), plan]), reviewer);
        let plan = ["plan", "Make it add", "--auto-approve", "approve", "--concurrency", "1"];
        for (args, stages) in [(&plan[..], 8), (&["build", "last"], 9)] {
            let killed = kill_at_each_stage(world, args);
            assert_eq!(killed.len(), stages, "{killed:?}");
            let run = shown(world);
            for node in run["nodes"].as_array().unwrap() {
                let finished =
                    node["attempts"].as_array().unwrap().iter().filter(|one| !one["next"].is_null());
                assert!(finished.count() <= 1, "{node}");
            }
            world.hobble(&["audit", "last", "--verify"]).succeeds();
        }
        world.hobble(&["integrate"]).succeeds();
        world.outside("sh test.sh").succeeds();
    });
}

#[test]
fn codex_writes_the_plan_and_the_code_and_claude_reviews() {
    as_normal_user(|world| {
        let plan = format!("## Batch 1: By codex\n{CITED}");
        let author = [
            ("quotes text that is not in those lines", vec![reply(&plan)]),
            ("Write the final plan", vec![reply(&plan.replace("$1 - $2", "$1 * $2"))]),
            ("Implement one", vec![calls(&[command(FIX)]), reply("Done.")]),
        ];
        let _both = both(world, or_planner([contract(&["sh test.sh"]), approving()]), or_planner(author));
        let who = |ids: [&str; 2]| ids.map(|id| node(&shown(world), id)["runtime"].clone());
        world.hobble(&["--runtime", "codex", "plan", "Make it add", "--auto-approve", "approve"]).succeeds();
        assert_eq!(shown(world)["evidence"]["setbacks"]["malformed"], 1);
        assert_eq!(world.hobble(&["plan", "--show"]).stdout.trim(), plan);
        assert_eq!(who(["synthesise", "review"]), ["codex", "claude"]);
        world.hobble(&["build", "last", "--runtime", "codex"]).succeeds().says("Batch 1: By codex");
        assert_eq!(who(["implement-1", "review-1"]), ["codex", "claude"]);
        world.hobble(&["integrate"]).succeeds();
        world.outside("sh test.sh").succeeds();
    });
}

#[test]
fn a_contract_with_questions_waits_for_the_user_before_any_code() {
    as_normal_user(|world| {
        let criteria = |questions: &str, command: &str| {
            let batch = json!({"commands": [command], "assertions": ["It adds"]});
            vec![reply(&json!({"questions": questions, "batch-1": batch}).to_string())]
        };
        let second = ("Use test.sh", criteria("Floats too?", "sh test.sh"));
        let scripts =
            vec![("Implement one", doing(FIX)), approving(), second, ("", criteria("Which test?", "false"))];
        let model = Model::by_prompt(world, scripts);
        write(ONE_BATCH, "Make add.sh add.");
        world.hobble(&["build", ONE_BATCH]).exits(2).says("Which test?");
        world.hobble(&["answer", "--reject", "--comment", "Use test.sh"]).exits(2).says("Floats too?");
        assert!(!model.saw("Implement one"));
        let built = world.hobble(&["answer", "--approve", "--comment", "Integers only"]);
        built.succeeds().says("running:\n  - sh test.sh");
        for stage in ["Implement one", "Review this commit"] {
            let request = model.requests().into_iter().find(|request| request.body.contains(stage)).unwrap();
            assert!(request.body.contains("Integers only"), "{stage}");
        }
    });
}

#[test]
fn work_that_a_merge_breaks_or_the_last_review_turns_down_is_mended() {
    as_normal_user(|world| {
        let model = Model::answering(world, |messages| {
            let says = |words| messages[0].to_string().contains(words);
            match () {
                () if says("Write the acceptance") => contract(&["sh test.sh"]).1.remove(0),
                () if says("as a whole") && says("no-note") => verdict(1, &[], &["F1"]),
                () if says("as a whole") => verdict(1, &[["P1", "no-note"]], &[]),
                () if says("Review this commit") => verdict(1, &[], &[]),
                () if messages.iter().any(|message| message["role"] == "assistant") => reply("Done."),
                () if says("no-note") => bash("echo Note > NOTE"),
                () if says("Mend the finished work") && says("needs-a-readme") => bash("echo Adds > README"),
                () => bash(FIX),
            }
        });
        write(ONE_BATCH, "Make add.sh add.");
        world.hobble(&["build", ONE_BATCH]).succeeds();
        assert!(!model.saw("Mend the finished work"));
        write("test.sh", read("test.sh").unwrap() + "test -e README || { echo needs-a-readme; exit 1; }\n");
        world.outside("git commit -qam Stricter").succeeds();
        let run = world.hobble(&["resume", "--again", "catch-up", "--json"]).succeeds().json();
        assert_eq!(attempts(&run, ["implement-1", "mend", "review"]), [1, 2, 2]);
        assert_eq!(run["evidence"]["setbacks"]["bad_work"], 2);
        world.hobble(&["integrate"]).succeeds();
        let head = world.outside("sh test.sh && test -e NOTE && git rev-parse HEAD").succeeds();
        assert_eq!(run["evidence"]["commit"], head.stdout.trim());
    });
}

#[test]
fn a_build_whose_baseline_fails_asks_no_model_and_leaves_no_checkout() {
    as_normal_user(|world| {
        let model = Model::scripted(world, vec![reply("Done.")]);
        write(ONE_BATCH, "Make add.sh add.");
        let failed = world.hobble(&[
            "build",
            ONE_BATCH,
            "--verify-cmd",
            "true",
            "--verify-cmd",
            ">litter; sh test.sh",
        ]);
        failed.exits(5).says("sh test.sh` fails before").says("| sum is wrong").says("likely cause");
        let slow = ["build", ONE_BATCH, "--verify-cmd", "tail -f /dev/null", "--verify-timeout", "1s"];
        world.hobble(&slow).exits(5).says("needs more time");
        assert!(model.requests().is_empty());
        assert_eq!(world.outside("ls -A ~/.local/share/hobble/worktrees").stdout, "");
    });
}

#[test]
fn a_build_with_no_baseline_can_make_its_verify_command_pass() {
    as_normal_user(|world| {
        let _model = Model::by_prompt(world, vec![contract(&[]), approving(), ("", doing(FIX))]);
        world.hobble(&["build", ONE_BATCH, "--verify-cmd", "sh test.sh", "--no-baseline"]).succeeds();
        world.hobble(&["integrate"]).succeeds().says(": Make add.sh add.");
    });
}
