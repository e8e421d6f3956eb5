use serde_json::json;

use super::{assert_each_holds, chat, choose, offered};
use crate::kit::{Model, as_every_user, as_normal_user, bash, present, reply, tool, write, writes};

fn helper(role: &str, prompt: &str) -> hobble_scripted_model::Response {
    tool("Agent", json!({"role": role, "prompt": prompt}))
}

#[test]
fn only_a_builder_writes_and_only_in_a_worktree() {
    as_every_user(|world| {
        write("change.sh", "echo x > by-script; echo x > /home/user/project/in-checkout\n");
        world.outside("git add -A && git commit -qm more").succeeds();
        let tries = vec![
            writes("by-tool", "x"),
            bash("sh change.sh"),
            helper("builder", "deeper"),
            reply("found\nit"),
        ];
        let parent = ["researcher", "reviewer", "builder"].map(|role| helper(role, "the part"));
        let scripts = vec![("the part", tries), ("", [&parent[..], &[reply("done")]].concat())];
        let model = choose(world, Model::by_prompt(world, scripts), "");
        let result = chat(world, &["--json"]).succeeds().json();
        assert_each_holds(
            &model.results(),
            &["> found\n> it", "The reviewer reports", "changed by-script, by-tool"],
        );
        assert_eq!(result["tokens"]["input"], 16_000);
        assert_eq!(offered(&model.requests()[1].body), ["Read", "Glob", "Grep", "WebFetch"]);
        assert!(model.saw("Read-only file system") && !model.requests()[1].body.contains("\"go\""));
        assert_eq!(present(["by-tool", "by-script", "in-checkout"]), [false; 3]);

        let task = &world.hobble(&["status", "--json"]).succeeds().json()[0];
        assert_eq!([&task["task"], &task["goal"], &task["state"]], ["part", "the part", "ready"]);

        world.hobble(&["integrate"]).succeeds();
        // The builder's checkout stood at the project's path, so its write there is part of its work.
        assert_eq!(present(["by-tool", "by-script", "in-checkout"]), [true; 3]);
    });
}

#[test]
fn a_helper_spends_its_parents_budget_and_its_missing_protection_comes_with_its_answer() {
    as_normal_user(|world| {
        let scripts = || {
            let endless = (0..9).map(|number| bash(&format!("echo {number}"))).collect();
            vec![("the part", endless), ("", vec![helper("reviewer", "the part"), reply("done")])]
        };
        let model = choose(world, Model::by_prompt(world, scripts()), "");
        chat(world, &["--budget-usd", "0.01"]).exits(1).says("budget of $0.01 is spent");
        assert_eq!(model.requests().len(), 3);
        chat(world, &["--budget-usd", "0.01", "--model", "anthropic/unpriced"]).exits(1).says("is spent");
        assert_eq!(model.requests().len(), 4);

        chat(world, &[]).succeeds();
        assert!(!model.saw("lacked a protection"));
        world.set("HOBBLE_SANDBOX", "bubblewrap");
        chat(world, &[]).succeeds();
        assert_each_holds(&model.results(), &["this helper lacked a protection: the sandbox is bubblewrap"]);
    });
}
