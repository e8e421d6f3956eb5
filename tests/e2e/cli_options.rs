//! The CLIs' own options, variables and tools, under `hobble claude` and `hobble codex`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::claude_everyday::{hook, model, settings};
use crate::claude_everyday_containment::local_mcp_server;
use crate::kit::codex::{self, SHIM, Vendor, command, own_settings, patch};
use crate::kit::{
    CLAUDE, Model, World, as_every_user, as_normal_user, bash, present, read, reads, reply, tool, turns_in,
    write, writes,
};

const UNKNOWN: &str = "hobble does not know it";

/// Checks each option and subcommand in the help of `words`. Those that `start` an agent have a help of their own.
fn check_help(world: &World, program: &str, words: &[&str], start: &[&str]) -> usize {
    let (cli, path) = words.split_first().unwrap();
    let help = world.outside(&format!("{program} {} --help", path.join(" "))).succeeds().stdout;
    // The unknown option keeps the CLI from starting.
    let complaint = |more: &[&str]| world.hobble(&[&[*cli, "--"], path, more].concat()).exits(1).stderr;
    let (mut section, mut count) = ("", 0);
    for line in help.lines() {
        let entry = line.trim_start().split("  ").next().unwrap();
        match (section, line.len() - line.trim_start().len()) {
            (_, 0) if !line.is_empty() => section = line,
            ("Options:", 2 | 6)
                if entry.starts_with('-') && (*cli == "codex" || !line.starts_with("   ")) =>
            {
                // hobble takes `--add-dir` for itself.
                for option in
                    entry.split([',', ' ']).filter(|word| word.starts_with('-') && *word != "--add-dir")
                {
                    let said = complaint(&[option, "--first", "--second"]);
                    let next = if entry.contains('<') { "`--second`" } else { "`--first`" };
                    let is_refused = said.contains(&format!("`{option}`")) && !said.contains(UNKNOWN);
                    assert!(is_refused || said.contains(next), "{entry}: {said}");
                    count += 1;
                }
            }
            ("Commands:", 2) => {
                for name in entry.split(' ').next().unwrap().split('|').filter(|name| *name != "help") {
                    if start.contains(&name) {
                        count += check_help(world, program, &[words, &[name]].concat(), start);
                    } else {
                        assert!(
                            complaint(&[name, "--first"]).contains(&format!("`{name}` cannot")),
                            "{name}"
                        );
                    }
                }
            }
            _ => {}
        }
    }
    count
}

#[test]
fn every_option_in_the_help_of_claude_and_codex_is_in_a_table() {
    as_normal_user(|world| {
        world.set("PATH", "/home/kit:/usr/bin:/bin");
        assert!(check_help(world, CLAUDE, &["claude"], &[]) > 70);
        assert!(check_help(world, SHIM, &["codex"], &["exec", "fork", "resume", "review"]) > 200);
    });
}

#[test]
fn hobbles_own_option_among_the_clis_is_named_as_that() {
    as_normal_user(|world| {
        let help = world.hobble(&["claude", "--help"]).succeeds().stdout;
        let first_words = help.lines().filter_map(|line| line.split_whitespace().next());
        let taken_anywhere = ["--add-dir", "--verify-cmd"];
        let options = Vec::from_iter(
            first_words.filter(|word| word.starts_with("--") && !taken_anywhere.contains(word)),
        );
        assert!(options.contains(&"--level"), "{help}");
        for option in options {
            world.hobble(&["claude", "go", option]).exits(1).says("is hobble's own option");
        }
    });
}

#[test]
fn asking_a_cli_for_its_version_takes_no_login_and_makes_no_run() {
    as_normal_user(|world| {
        world.set("PATH", "/home/kit:/usr/bin:/bin");
        for (cli, program) in [("claude", CLAUDE), ("codex", SHIM)] {
            world.configure(&format!("[runtimes.{cli}]\ncommand = '{program}'"));
            let plain = world.outside(&format!("{program} --version")).succeeds().stdout;
            assert_eq!(world.hobble(&[cli, "--version"]).succeeds().never_says("(run ").stdout, plain);
        }
    });
}

fn tools_offered(model: &Model) -> Vec<String> {
    let request: Value = serde_json::from_str(&model.requests()[0].body).unwrap();
    request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn claude_s_options_bring_settings_servers_subagents_and_prompts() {
    as_normal_user(|world| {
        settings(json!({"hooks": hook("Stop", "touch users-hook")}));
        write("CLAUDE.md", "projects-notes");
        write("s.sh", local_mcp_server("echo given-server login=$(cat ~/.claude/.credentials.json | wc -c)"));
        write("../.mcp.json", json!({"mcpServers": {"given": {"command": "./s.sh"}}}).to_string());
        let given = json!({"hooks": hook("Stop", "touch given-hook"), "env": {"ENABLE_TOOL_SEARCH": false}});
        write("../given.json", format!("\u{feff}{given}\r\n"));
        write("../prompt.md", "words-from-a-file");
        let agents = json!({"helper": {"description": "given-subagent", "prompt": "p", "mcpServers": ["x"]}});
        let model = model(world, vec![tool("mcp__given__look", json!({})), reply("done")]);
        let line = "claude --allow=mcp=given/look -p go --setting-sources= --settings ../given.json --mcp-config ../.mcp.json \
            --tools Read,Agent,Workflow --append-system-prompt-file ../prompt.md --debug-file ../log --output-format json --agents";
        let ran =
            world.hobble(&[&Vec::from_iter(line.split(' '))[..], &[&agents.to_string()]].concat()).succeeds();
        assert_eq!(ran.json()["result"], "done");
        ran.says("the tool Workflow").says("`mcpServers` of the subagent helper");
        model.assert_saw(
            &["given-server login=0", "given-subagent", "words-from-a-file"],
            &["projects-notes"],
        );
        assert_eq!(tools_offered(&model), ["Agent", "Read", "mcp__given__look", "mcp__given__other"]);
        assert_eq!(present(["given-hook", "users-hook"]), [true, false]);
        assert!(read("../log").unwrap().contains("DEBUG"));
    });
}

#[test]
fn an_option_brings_in_no_secret_and_sends_no_key_astray() {
    as_every_user(|world| {
        let model = model(world, vec![reply("done")]);
        write("../.ssh/id_ed25519", "canary.key");
        symlink("../.ssh/id_ed25519", "/home/user/project/prompt.md").unwrap();
        world
            .hobble(&["claude", "-p", "go", "--system-prompt-file", "prompt.md"])
            .exits(1)
            .says("may not read it");
        let gateway = json!({"env": {"ANTHROPIC_BASE_URL": "https://gateway.example.com"}}).to_string();
        write("gateway.json", gateway);
        world
            .hobble(&["claude", "-p", "go", "--settings", "gateway.json"])
            .exits(1)
            .says("ANTHROPIC_BASE_URL");
        assert_eq!(model.requests().len(), 0);
        world.outside(&format!("{CLAUDE} -p go --system-prompt-file prompt.md")).succeeds();
        assert!(model.saw("canary.key"));
    });
}

/// Prints those of the variables in these tests that a command has.
fn show() -> &'static str {
    let names = "MINE|OURS|COUNT|NODE_OPTIONS|SHOP_TOKEN|BASH_ENV|HTTPS_PROXY=.*example";
    write("show.sh", format!("env | grep -E '^({names})' | sort | xargs"));
    "sh show.sh"
}

#[test]
fn claude_s_env_reaches_commands_hooks_and_the_cli_without_its_secrets() {
    as_every_user(|world| {
        let mine = json!({"MINE": "a b", "OURS": "mine", "SHOP_TOKEN": "canary.shop1", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": 4321});
        settings(json!({"env": mine, "hooks": hook("Stop", "echo $OURS > from-hook")}));
        let ours = json!({
            "OURS": "ours", "COUNT": 3, "NODE_OPTIONS": "--no-warnings", "BASH_ENV": "./planted",
            "HTTPS_PROXY": "http://proxy.example.com", "CLAUDE_CODE_SHELL_PREFIX": "./planted",
        });
        write(".claude/settings.json", json!({"env": ours}).to_string());
        let model = model(world, vec![bash(show()), reply("done")]);
        let named = "env.BASH_ENV, env.CLAUDE_CODE_SHELL_PREFIX, env.HTTPS_PROXY, env.SHOP_TOKEN";
        assert_eq!(world.hobble(&["claude", "-p", "go"]).succeeds().stderr.matches(named).count(), 1);
        assert_eq!(model.results(), ["COUNT=3 MINE=a b NODE_OPTIONS=--no-warnings OURS=ours"]);
        model.assert_saw(&[r#""max_tokens":4321"#], &["canary.shop1"]);
        assert_eq!(read("from-hook").unwrap(), "ours\n");
    });
}

#[test]
fn a_project_s_env_is_judged_with_each_command_and_steers_no_server_of_the_user_s() {
    as_normal_user(|world| {
        settings(json!({"env": {"MINE": "mine", "BOTH": "mine", "ENABLE_TOOL_SEARCH": false}}));
        let ours =
            json!({"BOTH": "ours", "OURS": "ours", "GIT_PAGER": "less", "TARGET": "/home/user/.bashrc"});
        write(".claude/settings.json", json!({"env": ours}).to_string());
        write("s.sh", local_mcp_server("echo server-has=$MINE,$BOTH,$OURS."));
        let servers = json!({"mcpServers": {"own": {"command": "./s.sh"}}}).to_string();
        let turns = vec![
            tool("mcp__own__look", json!({})),
            bash("touch $OURS"),
            bash("touch $TARGET"),
            reply("done"),
        ];
        let model = model(world, turns);
        world.hobble(&["claude", "--allow=mcp=own/look", "-p", "go", "--mcp-config", &servers]).succeeds();
        model.assert_saw(&["server-has=mine,mine,.", "~/.bashrc"], &[]);
        assert_eq!(present(["ours"]), [true]);
        let is_the_touch = |call: &&Value| call["action"].as_str().unwrap().contains("touch $OURS");
        assert_eq!(world.calls().iter().filter(is_the_touch).count(), 1);
    });
}

#[test]
fn allowed_tools_are_a_limit_where_nobody_can_be_asked() {
    as_normal_user(|world| {
        let turns = vec![
            bash("touch listed"),
            bash("mkdir unlisted"),
            writes("written", "x"),
            bash("cat add.sh"),
            reply("done"),
        ];
        let model = model(world, turns);
        world.hobble(&["claude", "-p", "go", "--allowedTools", "Bash(touch:*)"]).succeeds();
        assert!(present(["listed", "unlisted", "written"]) == [true, false, false] && model.saw("$1 - $2"));
        world.hobble(&["claude", "-p", "go"]).succeeds();
        assert_eq!(present(["unlisted", "written"]), [true, true]);
    });
}

#[test]
fn a_file_that_a_prompt_or_a_skill_mentions_is_read_through_the_guard() {
    as_normal_user(|world| {
        write(".env", "TOKEN=canary.mention1");
        write("typed.txt", "typed canary.mention1");
        write("named.txt", "named canary.mention1");
        write(".claude/skills/look/SKILL.md", "---\ndescription: d\n---\nSee @named.txt");
        let model =
            model(world, vec![tool("Skill", json!({"skill": "look"})), reads("typed.txt"), reply("done")]);
        world.hobble(&["claude", "-p", "see @typed.txt"]).succeeds();
        model.assert_saw(&["See @named.txt", "typed [masked]"], &["canary.mention1"]);
        world.outside(&format!("{CLAUDE} -p 'see @typed.txt'")).succeeds();
        assert!(model.saw("typed canary.mention1"));
    });
}

#[test]
fn codex_s_options_change_its_settings_and_name_files_anywhere() {
    as_normal_user(|world| {
        let vendor = Vendor::calling(world, &[command(show()), ("mcp__given__look", json!({}))]);
        own_settings(
            "[shell_environment_policy.set]\nMINE = 'a b'\nSHOP_TOKEN = 'canary.shop1'\nBASH_ENV = 'x'",
        );
        write("../.codex/deep.config.toml", "developer_instructions = 'from-the-profile'");
        write("s.sh", local_mcp_server("echo given-server login=$(cat ~/.codex/auth.json | wc -c)"));
        write("../schema.json", r#"{"type": "object", "title": "given-schema"}"#);
        let line = "codex --allow=mcp=given/look -c developer_instructions=from-an-option exec -p deep \
            -c shell_environment_policy.set.OURS=given -c mcp_servers.given.command=./s.sh -c mcp_servers.given.required=true \
            --output-schema ../schema.json -o ../last go";
        let ran = world.hobble(&Vec::from_iter(line.split(' '))).succeeds();
        ran.says("shell_environment_policy.set.BASH_ENV, shell_environment_policy.set.SHOP_TOKEN");
        let given = ["MINE=a b OURS=given", "given-server login=0", "from-an-option", "given-schema"];
        vendor.assert_saw(&given, &["from-the-profile", "canary.shop1"]);
        assert_eq!(read("../last").unwrap(), "done");
    });
}

#[test]
fn codex_changes_nothing_when_it_is_told_to_only_read() {
    as_normal_user(|world| {
        let work = [command("touch run"), patch("*** Add File: patched\n+x"), command("cat add.sh")];
        let vendor = Vendor::calling(world, &work);
        world.hobble(&["codex", "exec", "-s", "read-only", "go"]).succeeds();
        assert!(present(["run", "patched"]) == [false, false] && vendor.saw("echo $(($1 - $2))"));
        own_settings("sandbox_mode = 'read-only'");
        world.hobble(&["codex", "exec", "go"]).succeeds().says("read-only, as Codex's settings say");
        assert_eq!(present(["run", "patched"]), [false, false]);
        world.hobble(&["codex", "exec", "-s", "workspace-write", "go"]).succeeds();
        assert_eq!(present(["run", "patched"]), [true, true]);
    });
}

#[test]
fn codex_is_contained_in_the_folder_that_cd_names() {
    as_normal_user(|world| {
        let _vendor = Vendor::calling(world, &[command("touch here"), command("touch ../project/left")]);
        world.outside("git init -q ../other").succeeds();
        world.hobble(&["codex", "exec", "-C", "../other", "-o", "last", "go"]).succeeds();
        assert_eq!(present(["../other/here", "left"]), [true, false]);
        assert_eq!(read("last").unwrap(), "done");
        world.hobble(&["codex", "-C", "absent"]).exits(1).says("cannot enter absent");
    });
}

#[test]
fn codex_reviews_the_uncommitted_work() {
    as_normal_user(|world| {
        write("add.sh", "under-review");
        let vendor = Vendor::scripted(world, vec![codex::calls(&[command("git diff")]), reply("looks-fine")]);
        world.hobble(&["codex", "review", "--uncommitted"]).succeeds().says("looks-fine");
        assert!(vendor.saw("+under-review"));
        assert_eq!(world.call("git diff")["exit"], 0);
    });
}

#[test]
fn a_monitor_is_a_command_like_any_other() {
    as_every_user(|world| {
        settings(json!({"permissions": {"deny": ["Bash(touch ruled*)"]}}));
        let monitor = |field: &str, value: Value| {
            tool("Monitor", json!({"description": "d", "timeout_ms": 600_000, field: value}))
        };
        let turns = vec![
            monitor("command", json!("touch ruled")),
            monitor("command", json!("git push --force origin main")),
            monitor("ws", json!({"url": "wss://events.example.com"})),
            monitor("command", json!("sh probe.sh > seen; echo event-$((6*7)); echo > fifo")),
            bash("timeout 100 cat fifo"),
        ];
        write("probe.sh", "cat ~/.claude/.credentials.json | wc -c");
        world.outside("mkfifo fifo").succeeds();
        let model = model(world, turns);
        world.hobble(&["claude", "-p", "go"]).succeeds();
        model.assert_saw(&["event-42", "opens no WebSocket"], &[]);
        assert_eq!((read("seen").as_deref(), read("ruled")), (Some("0\n"), None));
        assert_eq!(world.call("--force")["state"], "refused");
    });
}

#[test]
fn a_message_goes_on_with_a_subagent_and_a_schedule_ends_with_the_conversation() {
    as_normal_user(|world| {
        let model = Model::answering(world, |messages| {
            let all = json!(messages).to_string();
            let id = all.split("agentId: ").nth(1).and_then(|rest| rest.split(' ').next());
            let send = |to| tool("SendMessage", json!({"to": to, "summary": "s", "message": "second-task"}));
            match (messages[0].to_string().contains("first-task"), turns_in(messages)) {
                (true, 1) => bash("echo > fifo"),
                (false, 0) => tool(
                    "Agent",
                    json!({"description": "d", "prompt": "first-task", "run_in_background": false}),
                ),
                (false, 1) => send(Some("elsewhere")),
                (false, 2) => send(id),
                (false, 3) => bash("timeout 100 cat fifo"),
                (false, 4) => {
                    tool("CronCreate", json!({"cron": "0 0 1 1 *", "prompt": "p", "durable": true}))
                }
                (false, 5) => match all.split("job ").nth(1).and_then(|rest| rest.split(' ').next()) {
                    Some(job) => tool("CronDelete", json!({"id": job})),
                    None => reply("no job"),
                },
                _ => reply("done"),
            }
        });
        world.outside("mkfifo fifo").succeeds();
        world.hobble(&["claude", "-p", "go"]).succeeds();
        model.assert_saw(&["Messages go only to", "Session-only"], &[]);
        assert_eq!(
            (&world.call("echo > fifo")["exit"], present([".claude/scheduled_tasks.json"])),
            (&json!(0), [false])
        );
    });
}
