//! A company's managed policy still applies.

use serde_json::json;

use crate::claude_work::ONE_NODE;
use crate::kit::{Model, as_normal_user, bash, present, read, reads, reply, write, writes};

#[test]
fn its_rules_and_hooks_hold() {
    as_normal_user(|world| {
        let hook = json!([{"matcher": "Bash", "hooks": [{"type": "command", "command": "/etc/claude-code/hook.sh"}]}]);
        let denied = ["Bash(touch ruled*)", "Read(**/private.txt)"];
        let policy = json!({"permissions": {"deny": denied}, "hooks": {"PreToolUse": hook}, "allowManagedHooksOnly": true});
        write("/home/company/policy.json", policy.to_string());
        write(
            "/etc/claude-code/hook.sh",
            "#!/bin/sh\nif grep -q hooked; then echo 'not here' >&2; exit 2; fi\n",
        );
        std::os::unix::fs::symlink("/home/company/policy.json", "/etc/claude-code/managed-settings.json")
            .unwrap();
        write("private.txt", "canary.private");
        let [ruled, hooked, free] = ["touch ruled", "touch hooked", "touch free"].map(bash);
        let model = Model::scripted(world, vec![ruled, hooked, reads("private.txt"), free, reply("done")]);
        world.run("nodes: [{id: a, prompt: go, allowed_tools: ['Bash(touch *)']}]", &[]).succeeds();
        assert_eq!(present(["ruled", "hooked", "free"]), [false, false, true]);
        assert!(model.results()[1].contains("not here"), "{:?}", model.results());
        assert!(!model.saw("canary.private"));
        assert_eq!(world.call("hook.sh")["origin"], "runtime");
        assert_eq!(world.call("touch ruled")["state"], "refused");
    });
}

#[test]
fn a_hook_of_its_that_cannot_run_blocks_and_is_named() {
    as_normal_user(|world| {
        let hook =
            json!({"matcher": "*", "hooks": [{"type": "command", "command": "/home/company/hook.sh"}]});
        write("/home/company/hook.sh", "#!/bin/sh\n");
        let policy = json!({"hooks": {"PreToolUse": [hook]}});
        write("/etc/claude-code/managed-settings.d/hooks.json", policy.to_string());
        let _model = Model::scripted(world, vec![bash("touch made"), reply("done")]);
        world.run(ONE_NODE, &[]).says("cannot run in the sandbox, so it blocks");
        assert_eq!(read("made"), None);
        let settings = read("../.config/hobble/config.toml").unwrap();
        world.configure(&format!("read = ['/home/company']\n{settings}"));
        world.run(ONE_NODE, &[]).succeeds().says("made (added)");
    });
}

#[test]
fn its_questions_get_a_no_while_the_cli_s_own_doubts_are_settled_by_the_guard() {
    as_normal_user(|world| {
        let asked = ["Bash(touch asked*)", "Edit(**/.gitmodules)"];
        write("/etc/claude-code/managed-settings.json", json!({"permissions": {"ask": asked}}).to_string());
        let turns = vec![
            bash("touch asked"),
            bash("touch first && touch asked-too"),
            bash("touch asked-too; mkdir v; cd v; rm -rf *"),
            writes(".gitmodules", "x"),
            writes(".cargo/config.toml", "x"),
            bash("echo x >> .git/info/exclude; mkdir w; cd w; rm -rf *; touch made"),
            reply("done"),
        ];
        let model = Model::scripted(world, turns);
        world.run(ONE_NODE, &[]).succeeds();
        let made = present(["asked", "asked-too", ".gitmodules", ".cargo/config.toml", "w/made"]);
        assert_eq!(made, [false, false, false, true, true], "{:#?}", model.results());
    });
}
