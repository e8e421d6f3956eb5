//! Writing a graph: `init`, `lint`, inputs, and folders that the file itself names.

use crate::kit::{as_normal_user, read, write};

#[test]
fn init_writes_graphs_that_lint_cleanly_and_overwrites_nothing() {
    as_normal_user(|world| {
        write("graphs/review.yaml", "mine");
        world.hobble(&["init"]).succeeds().says("wrote graphs/fix.yaml").says("kept  graphs/review.yaml");
        assert_eq!(read("graphs/review.yaml").unwrap(), "mine");
        world.hobble(&["init", "new"]).succeeds();
        for name in ["fix", "review", "sweep"] {
            world.hobble(&["lint", &format!("new/graphs/{name}.yaml")]).succeeds().never_says("warning");
        }
        let expanded = world.hobble(&["lint", "--expand", "graphs/fix.yaml"]).succeeds().json();
        assert_eq!(expanded["nodes"][2]["depends_on"][0], "work/test");
        assert_eq!(world.hobble(&["lint", "--schema"]).succeeds().json()["required"][0], "nodes");
        world.hobble(&["run", "graphs/fix.yaml"]).exits(1).says("task: What to change");
    });
}

#[test]
fn a_flag_beats_a_later_file_which_beats_an_earlier_one_and_the_default() {
    as_normal_user(|world| {
        write("one.yaml", "\u{feff}b: 1.10\r\nc: one\r\nd: one\r\n");
        write("two.json", r#"{"c": "two", "d": "two"}"#);
        let graph = "inputs: {a: {default: none}, b: {default: none}, c: , d: }
nodes: [{id: n, run: 'echo {{ inputs.a }} {{ inputs.b }} {{ inputs.c }} {{ inputs.d }} > out'}]";
        world.run(graph, &["--input=d=flag", "--input-file=one.yaml", "--input-file=two.json"]).succeeds();
        assert_eq!(read("out").unwrap(), "none 1.10 two flag\n");
        write("one.yaml", "c: [x]");
        world.run(graph, &["--input-file", "one.yaml"]).exits(1).says("one.yaml:1:1");
    });
}

#[test]
fn a_fragments_node_runs_and_hands_on_its_artifact() {
    as_normal_user(|world| {
        let fragment = "{fragment: f, description: d, exit: b, nodes: [{id: a, run: echo hi},
            {id: b, depends_on: [a], run: 'cat {{ artifacts.a }}'}]}";
        write("/home/fragments/f.yaml", fragment);
        let graph = "nodes: [{id: u, use: f}, {id: z, depends_on: [u], run: 'cat {{ artifacts.u }} > out'}]";
        world.run(graph, &[]).succeeds();
        assert_eq!(read("out").unwrap(), "hi\n");
    });
}

#[test]
fn a_folder_that_the_file_names_outside_the_project_waits_for_trust() {
    as_normal_user(|world| {
        write("/home/other/file", "");
        world.outside("ln -s /home/other link").succeeds();
        let graph = |default: &str, cwd: &str, name: &str| {
            format!(
                "inputs: {{dir: {{default: {default}}}}}\nnodes: [{{id: a, cwd: '{cwd}', run: touch {name}}}]"
            )
        };
        for (cwd, name) in [("{{ inputs.dir }}", "default"), ("/home/other", "literal")] {
            let (graph, made) = (graph("/home/other", cwd, name), format!("/home/other/{name}"));
            world.run(&graph, &[]).exits(1).says("hobble trust");
            assert_eq!(read(&made), None);
            world.hobble(&["trust", "/home/graph.yaml"]).succeeds().says("/home/other");
            world.run(&graph, &[]).succeeds();
            assert!(read(&made).is_some());
        }
        // Trust covers only what it listed, and it cannot list where a link will lead.
        let linked = graph("link", "{{ inputs.dir }}", "linked");
        world.run(&linked, &[]).exits(1);
        world.hobble(&["trust", "/home/graph.yaml"]).succeeds().says("nothing");
        world.run(&linked, &[]).exits(1).says("outside the workspace");
        assert_eq!(read("/home/other/linked"), None);
        world.run(&linked, &["--input", "dir=link"]).succeeds();
    });
}

#[test]
fn a_mistyped_input_is_refused_and_an_unused_one_is_named() {
    as_normal_user(|world| {
        let graph = "inputs: {base: {default: main}}\nnodes: [{id: a, run: 'echo {{ inputs.base }} >> out'}]";
        world.run(graph, &["--input", "bsae=x"]).exits(1).says("did you mean `base`");
        world.run(graph, &["--input", "other=x"]).succeeds().says("no use for these inputs: other");
        world.hobble(&["resume", "--input", "bsae=x"]).exits(1).says("did you mean `base`");
        assert_eq!(read("out").unwrap(), "main\n");
    });
}

#[test]
fn lint_gives_editors_each_problems_place() {
    as_normal_user(|world| {
        write("g.yaml", "nodes:\n- {id: a, run: x, depend_on: []}");
        let found = &world.hobble(&["lint", "g.yaml", "--json"]).exits(1).json()["problems"][0];
        let parts = ["level", "line", "column", "hint"].map(|key| found[key].to_string());
        assert_eq!(parts, [r#""error""#, "2", "19", r#""did you mean `depends_on`?""#]);
    });
}

#[test]
fn lint_names_just_the_commands_that_a_run_is_then_refused() {
    as_normal_user(|world| {
        world.outside("git init -q --bare ../remote; git remote add origin ../remote; mkdir sub").succeeds();
        let after = "{id: first, run: git switch -c topic}, {id: a, depends_on: [first]";
        for (terms, nodes, named) in [
            ("", "{id: a, run: 'ls; git push origin HEAD:x'}", "ask about `git push origin HEAD:x` in `a`"),
            ("allow: [push]", "{id: a, run: git push origin HEAD:x || true}", ""),
            ("allow: [push]", "{id: a, worktree: w, run: git push origin HEAD || true}", ""),
            ("allow: [push]", "{id: a, worktree: w, run: git push -f origin HEAD}", "ask about `git push -f"),
            ("allow: [push]", &format!("{after}, run: git push origin topic || true}}"), ""),
            ("level: careful", "{id: a, run: touch made}", "ask about `touch made`"),
            ("", "{id: a, run: touch made, permission_mode: plan}", "refuse `touch made`"),
            ("", "{id: a, run: touch made, allowed_tools: ['Bash(ls)']}", "refuse `touch made`"),
            ("", "{id: a, run: touch ../made, cwd: sub}", ""),
            ("", "{id: a, run: touch ../made}", "`touch ../made`"),
            (
                "",
                "{id: a, run: ls, permission_mode: plan, success_check: {verify: {command: touch made}}}",
                "",
            ),
            (
                "",
                "{id: a, run: ls, success_check: {verify: {command: npm install x}}}",
                "verify command of `a`",
            ),
            ("", "{id: a, for_each: [x], run: 'echo {{ item }}; npm install x'}", "`npm install x`"),
            ("", "{id: a, for_each: [project/made], run: 'touch /home/user/{{ item }}'}", ""),
        ] {
            let run = world.run_trusted(&format!("{{terms: {{{terms}}}, nodes: [{nodes}]}}"), &[]);
            let lint = world.hobble(&["lint", "/home/graph.yaml"]).succeeds();
            if named.is_empty() {
                run.succeeds().never_says("the guard will");
                lint.never_says("the guard will");
            } else {
                run.exits(1).says(named).says("Refused");
                lint.says(named);
            }
        }
    });
}

#[test]
fn a_run_names_what_the_guard_will_stop_under_its_own_inputs_and_grants() {
    as_normal_user(|world| {
        let graph = "{inputs: [x], worktrees: {w: {setup: '{{ inputs.x }}'}}, nodes: [{id: a, worktree: w, run: ls}]}";
        let flags = ["--dry-run", "--input", "x=git push origin HEAD:topic"];
        world.run(graph, &flags).succeeds().says("in the setup of `w`").says("--allow 'push'");
        world.run(graph, &[&flags[..], &["--allow", "push"]].concat()).succeeds().never_says("warning");
        world.hobble(&["lint", "/home/graph.yaml"]).succeeds().never_says("warning");
    });
}

#[test]
fn inputs_that_are_joined_as_commands_are_named_ahead_and_at_the_failure() {
    as_normal_user(|world| {
        for body in [
            "nodes: [{id: a, run: JOINED}]",
            "nodes: [{id: a, run: ls, success_check: {verify: {command: JOINED}}}]",
            "worktrees: {w: {setup: JOINED}}\nnodes: [{id: a, run: ls, worktree: w}]",
        ] {
            let graph =
                format!("inputs: [x, y]\n{}", body.replace("JOINED", "'{{ inputs.x }} && {{ inputs.y }}'"));
            let inputs = ["--input", "x=test -e add.sh", "--input", "y=true"];
            world.run(&graph, &inputs).exits(1).says("warning: input `x`").never_says("warning: input `y`");
            world.hobble(&["show"]).says("write `{{ inputs.x | raw }}`");
            world
                .hobble(&["lint", "/home/graph.yaml"])
                .succeeds()
                .says("inputs.x | raw")
                .says("inputs.y | raw");
            world.run(&graph.replace(" }}", " | raw }}"), &inputs).succeeds().never_says("warning");
        }
    });
}

#[test]
fn a_warning_about_a_command_shows_no_secret() {
    as_normal_user(|world| {
        world.set("DEPLOY_TOKEN", "canary.token");
        let graph = "nodes: [{id: a, run: 'npm install x --token canary.token'}]";
        world
            .run(graph, &["--dry-run"])
            .succeeds()
            .says("the guard will")
            .says("graph.yaml:1:")
            .never_says("canary");
    });
}
