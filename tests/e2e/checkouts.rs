//! A private checkout stands in the project's place, and what is checked there is what is merged.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::kit::{
    HOBBLE, Model, Outcome, PROJECT, World, as_every_user, as_normal_user, bash, read, reply, tool, write,
};

/// One node in the worktree `w`. The scripts are files, so that only the sandbox stands in their way.
fn job(world: &World, work: &str, check: &str) -> Outcome {
    write("job.sh", format!("set -e\n{work}"));
    write("check.sh", format!("set -e\n{check}"));
    world.outside("git add job.sh check.sh && git commit -qm job --allow-empty job.sh check.sh").succeeds();
    world.run(
        "nodes: [{id: a, worktree: w, run: bash job.sh, success_check: {verify: {command: bash check.sh}}}]",
        &[],
    )
}

fn shown(world: &World) -> Value {
    world.hobble(&["show", "--json"]).json()
}

fn printed(world: &World) -> String {
    shown(world)["nodes"][0]["reply"].as_str().unwrap().to_owned()
}

fn in_kept_checkout(world: &World, file: &str) -> Option<String> {
    read(Path::new(shown(world)["worktrees"]["w"]["folder"].as_str()?).join(file))
}

fn changed(world: &World) -> Value {
    shown(world)["worktrees"]["w"]["files"].clone()
}

fn with_packages(world: &World) {
    write(".gitignore", "node_modules\n.venv\ndist/\n*.gz\nnotes/\n");
    write("package.json", "{}");
    write("packages/web/package.json", "{}");
    world.outside("git add . && git commit -qm packages").succeeds();
    write("node_modules/left/index.js", "left");
    write("packages/web/node_modules/right/index.js", "right");
    write("packages/web/dist/web.js", "built");
    write("notes/private.txt", "mine");
}

#[test]
fn it_is_mounted_at_the_projects_path_and_hides_the_project() {
    as_every_user(|world| {
        write("uncommitted", "mine");
        for backend in ["namespaces", "bubblewrap"] {
            world.set("HOBBLE_SANDBOX", backend);
            let script = "pwd -P; ls /home/user/project/uncommitted || true; echo x > /home/user/project/new";
            job(world, script, "git log --oneline; test -f new").succeeds();
            assert_eq!((printed(world), read("new")), (format!("{PROJECT}\n"), None));
        }
    });
}

#[test]
fn a_grant_on_the_folder_around_the_project_shows_the_checkout_in_its_place() {
    as_normal_user(|world| {
        world.outside("mkdir ~/code; git clone -q . ~/code/app; cd ~/code/app; echo A=made-up-value > .env; touch uncommitted ../beside").succeeds();
        let graph = "worktrees: {w: {repo: '{{ inputs.repo }}'}}\nnodes: [{id: a, worktree: w, run: 'ls -A .. ../app'}]";
        world.run(graph, &["--input", "repo=../code/app", "--allow", "read /home/user/code"]).succeeds();
        assert_eq!(printed(world), "..:\napp\nbeside\n\n../app:\n.git\nadd.sh\ntest.sh\n");
    });
}

#[test]
fn the_agents_file_tools_work_on_the_checkout() {
    as_normal_user(|world| {
        let new = serde_json::json!({"file_path": format!("{PROJECT}/new"), "content": "x"});
        let _model = Model::scripted(world, vec![tool("Write", new), bash("cp new copy"), reply("Done.")]);
        world.run("nodes: [{id: a, worktree: w, prompt: Go., allowed_tools: [Write, Bash]}]", &[]).succeeds();
        assert_eq!((changed(world), read("new")), (serde_json::json!(["copy", "new"]), None));
    });
}

#[test]
fn its_secret_and_protected_files_are_guarded_at_the_projects_path() {
    as_every_user(|world| {
        write(".envrc", "true\n");
        write(".worktreeinclude", ".env\n");
        world.outside("git add . && git commit -qm settings").succeeds();
        write(".env", "TOKEN=made-up-value\n");
        let script =
            "wc -c < .env; for file in .envrc .git/config; do echo x >> $file && echo wrote; done 2>&-; true";
        job(world, script, "true").succeeds();
        assert_eq!(printed(world), "0\n");
        assert_eq!(world.outside("bash job.sh").stdout, "20\nwrote\nwrote\n");
    });
}

#[test]
fn it_starts_with_the_dependency_and_build_folders_and_no_other_ignored_file() {
    as_normal_user(|world| {
        with_packages(world);
        job(
            world,
            "git status --short --ignored",
            "cat node_modules/*/* packages/web/{node_modules/*,dist}/*",
        )
        .succeeds();
        assert_eq!(
            printed(world),
            "!! node_modules/\n!! packages/web/dist/\n!! packages/web/node_modules/\n"
        );
    });
}

#[test]
fn changing_or_deleting_them_reaches_neither_the_project_nor_the_next_checkout() {
    as_every_user(|world| {
        with_packages(world);
        let list = "find node_modules packages -type f | sort | xargs tail";
        let before = world.outside(list).stdout;
        // The size and the time stay, so only the kernel's own record shows the change.
        let spoil = "f=node_modules/left/index.js; touch -r $f /tmp/t; printf evil > $f; touch -r /tmp/t $f
            touch node_modules/{new,.package-lock.json}; rm -r packages/web/node_modules packages/web/dist";
        job(world, spoil, "grep evil node_modules/left/index.js").succeeds().never_says("is kept");
        job(world, list, "true").succeeds();
        assert_eq!([printed(world), world.outside(list).stdout], [before.clone(), before]);
    });
}

#[test]
fn an_editable_install_imports_the_checkouts_code() {
    as_normal_user(|world| {
        write("src/lib.py", "VALUE = 1\n");
        world.outside("git add . && git commit -qm lib && python3 -m venv --without-pip .venv").succeeds();
        world.outside("echo $PWD/src > $(echo .venv/lib/*/site-packages)/lib.pth").succeeds();
        let check = ".venv/bin/python -c 'import lib; assert lib.VALUE == 1'";
        job(world, "touch new", check).succeeds();
        job(world, "echo 'VALUE = 2' > src/lib.py", check).exits(1).says("AssertionError");
    });
}

#[test]
fn a_build_is_as_warm_as_the_projects_and_never_stale() {
    as_normal_user(|world| {
        write(".gitignore", "build/\n");
        world.outside("git add . && git commit -qm ignore && echo 'not committed' >> test.sh").succeeds();
        world
            .outside("touch -d 2001-01-01 add.sh test.sh; mkdir build; touch -d 2002-02-02 build/out")
            .succeeds();
        job(world, "find add.sh test.sh -newer build/out", "true").succeeds();
        assert_eq!(printed(world), "test.sh\n");
    });
}

#[test]
fn a_copy_for_a_check_has_the_packages_that_the_work_installed() {
    as_normal_user(|world| {
        with_packages(world);
        let graph = "worktrees: {copy: {from: w, throwaway: true}}\nnodes:
          - {id: a, worktree: w, run: 'echo new > node_modules/new; echo >> package.json'}
          - {id: b, worktree: copy, depends_on: [a], run: cat node_modules/new packages/web/node_modules/right/index.js}";
        assert_eq!(world.run(graph, &["--json"]).succeeds().json()["nodes"][1]["reply"], "new\nright");
    });
}

#[test]
fn it_has_the_settings_of_a_sparse_partial_clone() {
    as_normal_user(|world| {
        ["in/a", "out/b", "in/skipped"].into_iter().for_each(|file| write(file, file));
        let make = "git add .; git commit -qm more; git config uploadpack.allowFilter true; cd ~; mv project origin
            git clone -q --filter=blob:none --no-checkout file://$PWD/origin project; cd project
            git sparse-checkout set --no-cone /in/a '/*.sh'; git checkout -q main; git config alias.where 'rev-parse --show-prefix'";
        world.outside(&format!("set -e; {make}")).succeeds();
        job(world, "ls -d */*; git -C in where; echo x >> in/a; touch in/new", "true")
            .succeeds()
            .never_says("is kept");
        assert_eq!(
            (printed(world), changed(world)),
            ("in/a\nin/\n".into(), serde_json::json!(["in/a", "in/new"]))
        );
    });
}

#[test]
fn a_fixture_with_a_tools_name_is_committed() {
    as_normal_user(|world| {
        let fixture = "test/fixtures/node_modules/engine/index.js";
        job(world, &format!("mkdir -p $(dirname {fixture}); touch {fixture}"), &format!("test -f {fixture}"))
            .succeeds();
        assert_eq!(changed(world), serde_json::json!([fixture]));
    });
}

#[test]
fn a_pass_never_rests_on_a_file_that_the_commit_lacks() {
    as_normal_user(|world| {
        with_packages(world);
        for file in
            ["body.gz", "test/fixtures/node_modules/a/index.js", "node_modules/by-hand/index.js", ".env"]
        {
            let run = job(
                world,
                &format!("mkdir -p $(dirname {file}); echo x > {file}"),
                &format!("test -e {file}"),
            );
            run.exits(1).says(&format!("no commit holds them: {file}"));
            assert_eq!(in_kept_checkout(world, file).unwrap(), "x\n");
        }
        job(world, "touch /tmp/made", "test -e /tmp/made").exits(1);
        job(world, "mkdir empty", "test -d empty").exits(1);
    });
}

#[test]
fn a_package_that_was_edited_by_hand_is_checked_as_the_project_has_it() {
    as_normal_user(|world| {
        with_packages(world);
        let file = "node_modules/left/index.js";
        job(world, &format!("printf patched > {file}"), &format!("grep left {file}"))
            .succeeds()
            .says(&format!("no branch holds {file}"));
        assert_eq!(in_kept_checkout(world, file).unwrap(), "patched");
    });
}

#[test]
fn a_change_that_git_was_told_to_overlook_is_merged_as_it_was_checked() {
    as_normal_user(|world| {
        let script = "git update-index --assume-unchanged add.sh; git update-index --skip-worktree test.sh; echo | tee -a add.sh test.sh";
        job(world, script, "true").succeeds();
        assert_eq!(changed(world), serde_json::json!(["test.sh", "add.sh"]));
    });
}

#[test]
fn what_a_check_writes_is_no_part_of_the_work() {
    as_normal_user(|world| {
        with_packages(world);
        job(world, "touch new", "touch report.txt log.gz; echo >> add.sh; rm test.sh new")
            .succeeds()
            .never_says("is kept");
        assert_eq!(changed(world), serde_json::json!(["new"]));
    });
}

#[test]
fn files_that_were_set_aside_for_a_check_outlast_a_kill() {
    as_normal_user(|world| {
        with_packages(world);
        let graph = "nodes: [{id: a, worktree: w, run: echo x >> body.gz, success_check: {verify: {command: 'CHECK'}}}]";
        write("/home/graph.yaml", graph.replace("CHECK", "touch begun; sleep 600"));
        let mut running =
            world.command(HOBBLE, &["run", "/home/graph.yaml"]).stderr(Stdio::null()).spawn().unwrap();
        world.outside("until [ -e ~/.local/share/hobble/worktrees/*/w/begun ]; do sleep 0.01; done");
        running.kill().and_then(|()| running.wait()).unwrap();
        write("/home/graph.yaml", graph.replace("CHECK", "true"));
        world.hobble(&["resume"]).succeeds();
        assert_eq!(in_kept_checkout(world, "body.gz").unwrap(), "x\nx\n");
    });
}

fn with_submodule(world: &World) {
    let make = "git init -q ~/lib; echo lib > ~/lib/lib.txt; git -C ~/lib add .; git -C ~/lib commit -qm lib
        git -c protocol.file.allow=always submodule -q add ~/lib deps/lib; git commit -qm submodule";
    world.outside(&format!("set -e; {make}")).succeeds();
}

#[test]
fn work_in_a_submodule_comes_back_committed_or_not() {
    as_normal_user(|world| {
        with_submodule(world);
        let work = "cd deps/lib; echo one > one; git add one; git commit -qm one; git -C ../.. commit -qam bump; echo two > two";
        job(world, work, "cat deps/lib/{one,two}").succeeds().never_says("is kept");
        let branch = shown(world)["worktrees"]["w"]["reference"].as_str().unwrap().to_owned();
        let files = |commit: &str| {
            let script = format!(
                "git -C deps/lib gc -q --prune=now; git -C deps/lib ls-tree --name-only $(git rev-parse {commit}:deps/lib)"
            );
            world.outside(&script).succeeds().stdout
        };
        assert_eq!([files(&branch), files(&format!("{branch}^"))], ["lib.txt\none\ntwo\n", "lib.txt\none\n"]);
    });
}

#[test]
fn a_merge_of_worktrees_keeps_the_work_in_a_submodule() {
    as_normal_user(|world| {
        with_submodule(world);
        let graph = "nodes: [{id: a, worktree: a, run: touch deps/lib/new}, {id: b, worktree: b, run: touch b},
            {id: all, worktree: w, depends_on: [a, b], merge: [b, a], success_check: {verify: {command: cat deps/lib/new}}}]";
        world.run(graph, &[]).succeeds();
        assert_eq!(changed(world), serde_json::json!(["b", "deps/lib"]));
    });
}

#[test]
fn a_branch_never_names_a_commit_that_nobody_has() {
    as_normal_user(|world| {
        let work = format!(
            "git update-index --add --cacheinfo 160000,{},ghost; git commit -qm ghost",
            "1".repeat(40)
        );
        job(world, &work, "true").exits(1).says("neither there nor in your checkout");
        assert_eq!(world.outside("git branch --list 'hobble/*'").stdout, "");
    });
}

#[test]
fn work_comes_back_from_a_submodule_that_is_ignored_or_has_its_own_git_folder() {
    as_normal_user(|world| {
        let make = "git init -q lib; git -C lib commit -qm lib --allow-empty; git submodule -q add ./lib lib
            git config -f .gitmodules submodule.lib.ignore all; git commit -qam submodule";
        world.outside(&format!("set -e; {make}")).succeeds();
        job(world, "echo x > lib/new", "true").succeeds();
        let branch = shown(world)["worktrees"]["w"]["reference"].as_str().unwrap().to_owned();
        assert_eq!(
            world.outside(&format!("git -C lib show $(git rev-parse {branch}:lib):new")).stdout,
            "x\n"
        );
    });
}

#[test]
fn a_file_in_a_submodule_that_is_not_checked_out_is_set_aside() {
    as_normal_user(|world| {
        with_submodule(world);
        world.outside("git submodule -q deinit --all; rm -rf .git/modules").succeeds();
        job(world, "touch deps/lib/new", "test -e deps/lib/new").exits(1).says("holds them: deps/lib/new");
    });
}

#[test]
fn work_outside_a_sparse_cone_outlasts_a_check_that_writes() {
    as_normal_user(|world| {
        world.outside("git sparse-checkout set in").succeeds();
        job(world, "mkdir out; touch out/new", "touch report.txt").succeeds();
        assert_eq!(changed(world), serde_json::json!(["out/new"]));
    });
}

#[test]
fn new_source_is_not_taken_for_build_output() {
    as_normal_user(|world| {
        write(".gitignore", "lib/\n");
        write("pyproject.toml", "");
        world.outside("git add . && git commit -qm python").succeeds();
        job(world, "mkdir lib example; touch lib/util.py example/build.ninja", "test -e lib/util.py")
            .exits(1);
        assert_eq!(changed(world), serde_json::json!(["example/build.ninja"]));
    });
}

#[test]
fn a_lock_file_that_the_work_stops_ignoring_is_committed() {
    as_normal_user(|world| {
        write(".gitignore", "Cargo.lock\n");
        write("Cargo.lock", "");
        world.outside("git add . && git commit -qm ignore").succeeds();
        job(world, "rm .gitignore", "true").succeeds();
        assert_eq!(changed(world), serde_json::json!(["Cargo.lock", ".gitignore"]));
    });
}

#[test]
fn each_check_sees_what_setup_made_as_setup_made_it() {
    as_normal_user(|world| {
        with_packages(world);
        let graph = "worktrees: {w: {setup: 'echo made | tee made.gz node_modules/cli.js'}}\nnodes:
          - {id: a, worktree: w, run: echo edited > made.gz, success_check: &check {verify: {command:
              'grep -x made made.gz && chmod +x node_modules/cli.js && echo checked > made.gz'}}}
          - {id: b, worktree: w, depends_on: [a], run: grep edited made.gz, success_check: *check}";
        world.run(graph, &[]).succeeds().says("no branch holds made.gz;");
    });
}

#[test]
fn installed_packages_follow_the_work_into_later_worktrees_and_merges() {
    as_normal_user(|world| {
        with_packages(world);
        let graph = "worktrees: {b: {from: a}, c: {from: b}}\nnodes:
          - {id: a, worktree: a, run: 'touch node_modules/{new,.package-lock.json} a'}
          - {id: b, worktree: b, depends_on: [a], run: touch b}
          - {id: c, worktree: c, depends_on: [b], run: cat node_modules/new}
          - {id: w, worktree: w, depends_on: [c], merge: [c], success_check: {verify: {command: cat node_modules/new}}}";
        world.run(graph, &[]).succeeds().never_says("is kept");
    });
}

#[test]
fn a_commit_that_a_check_makes_is_not_in_the_history() {
    as_normal_user(|world| {
        job(world, "touch new", "touch other; git add -A; git commit -qm by-the-check").succeeds();
        world.outside("git log --all --format=%s").says("graph").never_says("by-the-check");
    });
}

#[test]
fn the_agent_gets_the_checkouts_instructions() {
    as_normal_user(|world| {
        world.outside("git switch -qc other; echo ONLY-THERE > CLAUDE.md; git add .; git commit -qm notes; git switch -q main").succeeds();
        let model = Model::scripted(world, vec![reply("Done.")]);
        world
            .run("worktrees: {w: {from: other}}\nnodes: [{id: a, worktree: w, prompt: Go.}]", &[])
            .succeeds();
        assert!(model.saw("ONLY-THERE"));
    });
}

#[test]
fn where_it_cannot_be_mounted_in_place_nothing_leads_to_the_projects_code() {
    as_normal_user(|world| {
        with_packages(world);
        world
            .outside("python3 -m venv --without-pip .venv; ln -s $PWD/packages/web node_modules/web")
            .succeeds();
        world.set("HOBBLE_SANDBOX", "landlock");
        job(world, "touch packages/web/new", "test -e node_modules/web/new")
            .succeeds()
            .says("starts without .venv");
    });
}

#[test]
fn work_in_a_submodule_is_shown_merged_and_undone() {
    as_normal_user(|world| {
        with_submodule(world);
        job(world, "echo more >> deps/lib/lib.txt", "true").succeeds();
        world.hobble(&["diff"]).succeeds().says("+more");
        let state = || world.outside("git status --short; cat deps/lib/lib.txt").stdout;
        world.hobble(&["integrate"]).succeeds().says("push it too");
        assert_eq!(state(), "lib\nmore\n");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(state(), "lib\n");
    });
}

#[test]
fn diff_is_narrowed_to_a_file_in_a_submodule() {
    as_normal_user(|world| {
        with_submodule(world);
        job(world, "echo more >> deps/lib/lib.txt; echo other > deps/lib/other", "true").succeeds();
        let diff = world.hobble(&["diff", "--", "deps/lib/lib.txt"]).succeeds();
        diff.says("+++ b/deps/lib/lib.txt").never_says("+other");
    });
}

#[test]
fn a_commit_that_names_a_repository_of_the_agents_is_not_merged() {
    as_normal_user(|world| {
        let work = "git init -q inner; git -C inner commit -qm made --allow-empty; git add inner 2>&-; git commit -qm inner";
        job(world, work, "true").succeeds();
        let refusal = world.hobble(&["integrate"]).exits(1).says("no submodule there").stderr;
        world.outside(refusal.split('`').nth(1).unwrap()).succeeds().says("made");
    });
}
