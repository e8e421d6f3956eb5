//! Every example in the README and the manual is run as it stands there, with a scripted model and with
//! stand-ins for the project's own `cargo`, `npm` and `make`. Only the commands that build, test or measure
//! hobble itself are not.

use std::fs;

use serde_json::json;

use crate::acp::{OPENCODE, gateway};
use crate::kit::codex::{SHIM, Vendor};
use crate::kit::{CLAUDE, Model, Screen, World, as_normal_user, bash, read, reply, write};
use crate::workflows::{contract, planner, verdict};

const CHECKOUT: &str = "/home/kit/checkout";
const ON_HOBBLE_ITSELF: [&str; 4] = ["cargo ", "mkdir -p fuzz", "sed -n", "sudo "];
/// What each program that stays shows once it is ready.
const STAYING: [(&str, &str); 4] = [
    ("hobble claude", "Claude Code"),
    ("hobble codex", "Open restricted"),
    ("hobble chat", "Esc interrupts"),
    ("hobble serve", ".localhost:8642/#sign-in="),
];

fn pages() -> Vec<(String, String)> {
    let names = fs::read_dir(format!("{CHECKOUT}/docs")).unwrap().map(|page| page.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| format!("docs/{}", name.display())));
    names.retain(|name| name.ends_with(".md"));
    names.extend(["README.md".into(), "SECURITY.md".into()]);
    names.sort();
    names.into_iter().map(|name| (name.clone(), read(format!("{CHECKOUT}/{name}")).unwrap())).collect()
}

pub(crate) fn blocks<'a>(page: &'a str, languages: &[&str]) -> Vec<&'a str> {
    let fenced = page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(language, _)| languages.contains(language)).map(|(_, text)| text).collect()
}

fn set_up(world: &World) -> Model {
    for program in ["cargo", "npm", "make"] {
        write(format!("/home/user/.local/bin/{program}"), "#!/bin/sh\n");
    }
    world.set("PATH", "/home/user/.local/bin:/usr/bin:/bin:/home/kit");
    world.outside("mkdir -p ~/data ~/datasets ~/src/docs-server; echo failed > build.log").succeeds();
    let plan =
        json!({"name": "work", "nodes": [{"id": "work", "prompt": "do it", "allowed_tools": ["Bash"]}]});
    let mut scripts = vec![
        ("You are the planner", vec![reply(&plan.to_string())]),
        ("find them", vec![reply(r#"{"verdict": "bad", "files": ["add.sh"]}"#)]),
        contract(&[]),
    ];
    scripts.extend(planner().into_iter().filter(|(words, _)| !words.is_empty()));
    let work =
        vec![bash("date > $RANDOM.txt"), reply("It subtracts [[add.sh:1 | $1 - $2]].\n## Batch 1: Add\n")];
    scripts.extend([("Review this commit", vec![verdict(1, &[], &[])]), ("", work)]);
    Model::by_prompt(world, scripts)
}

#[test]
fn every_example_of_settings_loads() {
    as_normal_user(|world| {
        let _model = set_up(world);
        ["GATEWAY", "DOCS_TOKEN", "LOCAL_KEY"].iter().for_each(|name| world.set(name, "example.com"));
        let pages = pages();
        let examples = Vec::from_iter(pages.iter().flat_map(|(_, page)| blocks(page, &["toml"])));
        for text in &examples {
            let is_the_projects = text.starts_with("[worktree]");
            write("hobble.toml", if is_the_projects { text } else { "" });
            world.configure(if is_the_projects { "" } else { text });
            world.hobble(&["exec", "true"]).succeeds();
        }
        assert!(examples.len() > 10);
    });
}

#[test]
fn every_example_of_a_graph_runs() {
    as_normal_user(|world| {
        let _model = set_up(world);
        let finder = "- {id: find, prompt: find them, output: {type: object}}";
        let (pages, mut count) = (pages(), 0);
        for text in pages.iter().flat_map(|(_, page)| blocks(page, &["yaml", "json"])) {
            let graph = match text.split([':', ' ']).next().unwrap() {
                "fragment" => {
                    write("/home/fragments/lint-pass.yaml", text);
                    continue;
                }
                "{\"tool\"" => {
                    write("/home/script.jsonl", text);
                    "nodes: [{id: a, prompt: go, runtime: replay, script: script.jsonl}]".to_owned()
                }
                "-" => format!("nodes:\n{finder}\n{text}"),
                "inputs" => format!("{text}\nnodes: [{{id: a, run: 'echo {{{{ inputs.task }}}}'}}]"),
                _ => text.to_owned(),
            };
            let input = if graph.contains("inputs.task") {
                &["--input", "task=x"][..]
            } else {
                &["--allow", "install"]
            };
            world.run(&graph, input).succeeds().never_says("skipped");
            count += 1;
        }
        assert!(count > 5);
    });
}

#[test]
fn every_example_of_a_command_runs_with_claude_codex_and_opencode() {
    as_normal_user(|world| {
        let _codex = Vendor::scripted(world, vec![reply("done")]);
        let model = set_up(world);
        let (url, config) = (model.url(), gateway(&model));
        let settings = format!(
            "command = '{CLAUDE}'\n[chat]\nmodel = 'anthropic/claude-sonnet-4-6'\n\
             [providers.anthropic]\nbase_url = '{url}'\napi_key = 'made-up'\n\
             [runtimes.opencode]\ncommand = '{OPENCODE}'\nhosts = ['{}']\nvariables.ANTHROPIC_API_KEY = 'made-up'\n\
             variables.OPENCODE_CONFIG_CONTENT = '{config}'\n",
            url.replace("http://", "")
        );
        let with_codex = format!("{settings}[runtimes.codex]\ncommand = '{SHIM}'");
        write("fix.yaml", blocks(&read(format!("{CHECKOUT}/README.md")).unwrap(), &["yaml"])[0]);
        write("backlog.md", blocks(&read(format!("{CHECKOUT}/README.md")).unwrap(), &["markdown"])[0]);
        world.outside("git add -A && git commit -qm more && hobble level balanced").succeeds();

        for (name, page) in pages() {
            model.configure(world, if name == "docs/everyday.md" { &with_codex } else { &settings });
            let mut servers = Vec::new();
            for block in blocks(&page, &["sh", "console"]) {
                let typed =
                    |line| if block.starts_with("$ ") { str::strip_prefix(line, "$ ") } else { Some(line) };
                for line in block.lines().filter_map(typed) {
                    servers.extend(follow(world, line, block));
                }
            }
            world
                .outside("rm -rf ~/.local/state/hobble/{runs,anchors}; git reset -q --hard && git clean -fdq")
                .succeeds();
        }
    });
}

/// Gives the terminal of a server, which the page's next examples use.
fn follow(world: &World, line: &str, block: &str) -> Option<Screen> {
    let command = line.split("  #").next().unwrap().trim();
    let staying = STAYING.iter().find(|(start, _)| command.starts_with(start));
    let staying = staying.filter(|_| !command.contains(" -p ") && !command.ends_with("--help"));
    let earlier = match command {
        "hobble codex resume --last" => "hobble codex exec hello",
        "hobble chat --resume" => "hobble chat -p hello",
        _ if command == "hobble answer" || command.starts_with("hobble answer --reject") => {
            "echo 'nodes: [{id: a, prompt: go}, {id: b, type: gate, depends_on: [a]}]' > ~/gate.yaml
             hobble run ~/gate.yaml; [ $? = 2 ]"
        }
        "hobble diff crlf-parser" => "hobble show crlf-parser || hobble do --each backlog.md",
        _ if command.starts_with("hobble claude -w") => "hobble setup --verify-cmd none",
        _ if command.starts_with("hobble put-back") => {
            "echo 'mkdir web; echo use nix > web/.envrc' > make.sh && hobble exec sh make.sh"
        }
        _ if command.starts_with("hobble auto") => "git add -A && git commit -qm mine --allow-empty",
        _ => "",
    };
    world.outside(earlier).succeeds();
    if command.starts_with("scripts/") {
        assert!(read(format!("{CHECKOUT}/{}", command.split(' ').next().unwrap())).is_some(), "{line}");
    } else if let Some((_, ready)) = staying {
        let mut screen = Screen::running(world, command);
        screen.see(ready);
        if command == "hobble claude" {
            screen.let_rest();
            screen.say("hello");
            screen.see("Batch 1");
        }
        if command == "hobble serve" {
            return Some(screen);
        }
        drop(screen);
        world.hobble(&["watch"]);
    } else if command == "hobble undo" {
        let mut screen = Screen::running(world, command);
        screen.answer("[y/N]", "y\r");
        screen.see("Done.");
    } else if !ON_HOBBLE_ITSELF.iter().any(|start| command.starts_with(start)) {
        let waits = command.starts_with("hobble plan '") || command.contains("--reject");
        let outcome =
            world.outside(&format!("echo \"$ \"{} >&2; {command}", shlex::try_quote(command).unwrap()));
        let outcome = outcome.exits(if waits { 2 } else { 0 });
        let shown = block.split_once(line).unwrap().1.lines().take_while(|line| !line.starts_with("$ "));
        if block.starts_with("$ ") {
            shown.fold(outcome, |outcome, line| outcome.says(line));
        }
    }
    None
}

#[test]
fn every_link_and_every_test_that_a_page_names_exists() {
    as_normal_user(|world| {
        let mut count = 0;
        for (name, page) in pages() {
            let targets = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
            for target in targets.filter(|target| !target.starts_with("http")) {
                let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
                let own = std::path::Path::new(CHECKOUT).join(&name);
                let linked = fs::read(if file.is_empty() { own } else { own.with_file_name(file) });
                let linked = String::from_utf8_lossy(&linked.expect(target)).to_lowercase();
                let is_anchor = |heading: &str| {
                    let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                    heading.starts_with('#') && kept.trim().replace(' ', "-") == anchor
                };
                assert!(anchor.is_empty() || linked.lines().any(is_anchor), "{name} links to {target}");
            }
            let quoted = page.split('`').skip(1).step_by(2).filter(|_| name == "SECURITY.md");
            for (module, test) in quoted.filter_map(|quoted| quoted.rsplit_once("::")) {
                let file = format!("{CHECKOUT}/tests/e2e/{}.rs", module.replace("::", "/"));
                world.outside(&format!("grep -H 'fn {test}()' {file}")).says(test);
                count += 1;
            }
        }
        assert!(count > 10);
    });
}
