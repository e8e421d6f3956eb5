//! Private checkouts, and the way from them to the user's branch.

use std::path::PathBuf;

use serde_json::Value;

use crate::kit::{Model, Outcome, World, as_every_user, as_normal_user, bash, read, reply, write};
use crate::workflows::shown;

/// From a file, so that only the sandbox stands in its way.
fn in_lane(world: &World, script: &str) -> Outcome {
    write("job.sh", format!("set -e\n{script}"));
    world.outside("git add job.sh && git commit -qm job").succeeds();
    world.run("nodes: [{id: job, worktree: lane, run: bash job.sh}]", &[])
}

fn lane(world: &World, name: &str) -> Value {
    shown(world)["worktrees"][name].clone()
}

/// The folder of the last run's worktree `lane`, if that is kept.
fn kept_folder(world: &World) -> Option<PathBuf> {
    lane(world, "lane")["folder"].as_str().map(PathBuf::from)
}

fn git(world: &World, words: &str) -> String {
    world.outside(&format!("git {words}")).succeeds().stdout.trim_end().to_owned()
}

fn on_branch(world: &World, name: &str, file: &str) -> String {
    git(world, &format!("show {}:{file}", lane(world, name)["reference"].as_str().unwrap()))
}

#[test]
fn work_reaches_the_users_branch_only_by_integrate() {
    as_every_user(|world| {
        let graph = "nodes:
          - {id: fix, worktree: lane, run: \"sed -i 's/ - / + /' add.sh && git commit -qam fix\"}
          - {id: more, worktree: lane, depends_on: [fix], run: 'echo new > new; echo >> test.sh',
             success_check: {verify: {command: sh test.sh, cwd: /home/user/project}}}";
        let state = || (git(world, "rev-parse HEAD"), read("add.sh"), read("new"));
        let before = state();
        world
            .run(graph, &[])
            .succeeds()
            .says("Test or build files changed: test.sh")
            .says("hobble integrate");
        assert_eq!(state(), before);
        assert_eq!((on_branch(world, "lane", "new"), kept_folder(world)), ("new".into(), None));
        world.hobble(&["diff"]).succeeds().says("+new");
        world.hobble(&["history"]).succeeds().never_says("hobble/");
        assert_eq!(git(world, "fsck --strict --no-dangling && ls -A ~/.local/share/hobble/worktrees"), "");

        world.hobble(&["integrate"]).succeeds().says("Merged lane into main");
        world.outside("sh test.sh && [ -z \"$(git status --porcelain)\" ]").succeeds();
        assert_eq!(git(world, "log -1 --format=%an:%s HEAD^"), "Test User:fix");
        world.hobble(&["integrate"]).succeeds().says("already has");
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(state(), before);
        assert_eq!(git(world, "status --porcelain"), "");
    });
}

#[test]
fn a_lane_cannot_touch_the_users_repository() {
    as_every_user(|world| {
        let script = "set +e; p=/home/user/project
            git stash list | grep . && echo saw-stash; cat $p/uncommitted && echo saw-files
            git branch -D mine; git -C $p stash clear; echo x > $p/.git/hooks/pre-commit
            echo x > $p/.git/objects/planted; git remote get-url origin > url; git diff --quiet main";
        world.outside("git branch mine; git remote add origin https://example.com/a.git; echo x >> add.sh; git stash; touch uncommitted").succeeds();
        let state = || {
            world.outside("git branch --list mine; git stash list; ls .git/hooks .git/objects/planted").stdout
        };
        let before = state();
        in_lane(world, script).succeeds();
        world.hobble(&["show"]).never_says("saw-");
        assert_eq!(state(), before);
        assert_eq!(on_branch(world, "lane", "url"), "https://example.com/a.git");
        world.outside("bash job.sh").says("saw-stash").says("saw-files");
        assert_ne!(state(), before);
    });
}

#[test]
fn what_a_lane_makes_git_run_stays_in_a_sandbox() {
    as_normal_user(|world| {
        let script = "git init -q inner; cd inner; echo '* filter=x' > .gitattributes; echo a > a; git add .; git commit -qm a
            git config filter.x.clean 'touch /home/user/project/canary; cat'; echo b > a";
        in_lane(world, script).succeeds().says("no branch holds inner");
        assert_eq!(read("canary"), None);
        let unguarded =
            "mv inner/.git/config.quarantined inner/.git/config; git add inner; touch inner/a; git status";
        world.outside(&format!("cd {} && {unguarded}", lane(world, "lane")["folder"])).succeeds();
        assert_eq!(read("canary"), Some(String::new()));
    });
}

#[test]
fn a_checkout_stays_while_it_holds_what_no_branch_does() {
    as_normal_user(|world| {
        write(".gitignore", "build/\nnode_modules/\n");
        world.outside("git add .gitignore").succeeds();
        let kept = |file: &str| read(kept_folder(world)?.join(file));
        in_lane(world, "mkdir build; echo r > build/r.txt").succeeds().says("no branch holds build/r.txt");
        assert_eq!(kept("build/r.txt").unwrap(), "r\n");
        in_lane(world, "echo TOKEN=made-up-value > .env").succeeds().says("no branch holds .env");
        assert_eq!((kept(".env").is_some(), &lane(world, "lane")["reference"]), (true, &Value::Null));
        in_lane(world, "echo half > half; exit 1").exits(1);
        assert_eq!([kept("half").unwrap(), on_branch(world, "lane", "half")], ["half\n", "half"]);
        world.hobble(&["integrate"]).exits(1).says("--unfinished");
        world.hobble(&["integrate", "--unfinished"]).succeeds();
        in_lane(world, "mkdir node_modules; touch node_modules/{x,.package-lock.json}").succeeds();
        assert_eq!((kept("add.sh"), git(world, "branch --list 'hobble/*'").lines().count()), (None, 1));
    });
}

#[test]
fn clean_removes_a_kept_checkout_only_once_refs_hold_its_work() {
    as_normal_user(|world| {
        let clean = |flags: &[&str]| world.hobble(&[&["clean", "--worktrees"], flags].concat()).succeeds();
        let graph = "nodes:
          - {id: a, worktree: lane, run: 'echo half > half'}
          - {id: ok, type: gate, depends_on: [a]}
          - {id: b, worktree: lane, depends_on: [ok], run: cat half mine}";
        world.run(graph, &[]).exits(2);
        let paused = kept_folder(world).unwrap();
        clean(&["--force"]).says("has not ended");
        write(paused.join("mine"), "mine");
        world.hobble(&["cancel", "last"]).succeeds();
        clean(&[]).says("Removed");
        assert_eq!((paused.exists(), on_branch(world, "lane", "mine")), (false, "mine".into()));
        world.hobble(&["resume", "--auto-approve", "ok"]).succeeds();

        in_lane(world, "echo out > .gitignore; echo built > out").succeeds();
        let passed = kept_folder(world).unwrap();
        clean(&[]).says("no branch holds out");
        assert!(passed.join("out").exists());
        clean(&["--force"]).says("is deleted with out");
        assert!(!passed.exists());
        world.hobble(&["audit", "--verify"]).succeeds();
        world.hobble(&["integrate"]).succeeds();
    });
}

#[test]
fn a_fresh_checkout_is_made_ready_to_build() {
    as_normal_user(|world| {
        world.set("HOBBLE_HOME", "/home/user/own");
        write(".gitignore", ".env\nready\n");
        write(".worktreeinclude", ".env\r\n");
        let setup = "echo $HOBBLE_WORKTREE$HOBBLE_WORKTREE_INDEX >> ready";
        write("hobble.toml", format!("[worktree]\nsetup = '{setup}'\ncopy = ['local/']\n"));
        write("look.sh", "cat ready .env 'local/a b' local/link; grep -c made-up .env; true");
        world.outside("git add . && git commit -qm settings && echo x >> add.sh").succeeds();
        write(".env", "API_TOKEN=made-up-value-1234\n");
        write("local/a b", "copied\n");
        write("../outside", "outside\n");
        world.outside("ln -s ~/outside local/link").succeeds();
        let graph = "nodes: [{id: a, worktree: w, run: 'true'}, {id: b, worktree: w, depends_on: [a], run: sh look.sh}]";
        let run =
            world.run(graph, &["--json"]).succeeds().says("without your uncommitted changes: add.sh").json();
        assert_eq!(run["nodes"][1]["reply"], "w0\ncopied\n0\n");
        assert_eq!(run["worktrees"]["w"]["changed"], 0);
        world.hobble(&["allow", "env-file", ".env"]).succeeds();
        let run = world.run(graph, &["--json"]).succeeds().never_says("made-up-value").json();
        assert!(run["nodes"][1]["reply"].as_str().unwrap().ends_with("copied\n1\n"), "{run}");
        let failing = format!("worktrees: {{w: {{setup: 'echo no compiler; exit 7'}}}}\n{graph}");
        world.run(&failing, &[]).exits(1).says("worktree `w` exited with 7").says("| no compiler");
    });
}

#[test]
fn a_conflict_goes_to_the_agent_and_no_marker_reaches_the_branch() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, worktree: a, run: 'echo a > a; echo a > add.sh'}
          - {id: b, worktree: b, run: 'echo b > b; echo b > add.sh; git commit -qam b'}
          - {id: join, worktree: all, depends_on: [a, b], merge: [a, b], MORE success_check: {verify: {command: cat a b}}}";
        world.run(&graph.replace("MORE", ""), &[]).exits(1).says("merging `b` conflicts in add.sh");
        assert_eq!(on_branch(world, "all", "add.sh"), "a");
        let graph = graph.replace("MORE", "prompt: Keep both,");
        let model = Model::scripted(world, vec![reply("Done.")]);
        world.run(&graph, &[]).exits(1).says("was not resolved in add.sh");
        assert_eq!(on_branch(world, "all", "add.sh"), "a");
        drop(model);
        let _model = Model::scripted(world, vec![bash("echo ab > add.sh"), reply("Done.")]);
        world.run(&graph, &[]).succeeds();
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(["add.sh", "a", "b"].map(|file| read(file).unwrap()), ["ab\n", "a\n", "b\n"]);
    });
}

#[test]
fn an_export_and_a_throwaway_copy_hold_one_commit() {
    as_normal_user(|world| {
        write("look.sh", "cat made; ls -d .git; touch probe && echo wrote; true");
        world.outside("git add . && git commit -qm look").succeeds();
        let graph = "worktrees: {view: {from: lane, export: true}, copy: {from: lane, throwaway: true}}
nodes:
  - {id: one, worktree: lane, run: echo 1 > made}
  - {id: see, worktree: view, depends_on: [one], run: sh look.sh}
  - {id: try, worktree: copy, depends_on: [see], run: 'echo spoilt > made; touch litter'}
  - {id: two, worktree: lane, depends_on: [try], run: echo 2 >> made}
  - {id: see2, worktree: view, depends_on: [two], run: sh look.sh}
  - {id: try2, worktree: copy, depends_on: [see2], run: 'cat made; touch probe; git status --short'}";
        let run = world.run(graph, &["--json"]).succeeds().json();
        assert_eq!([1, 4, 5].map(|node| &run["nodes"][node]["reply"]), ["1\n", "1\n2\n", "1\n2\n?? probe\n"]);
        assert_eq!(git(world, "for-each-ref refs/hobble refs/heads/hobble").lines().count(), 1);
        assert_eq!(world.outside("ls -A ~/.local/share/hobble/worktrees").stdout, "");
    });
}

#[test]
fn shallow_clones_submodules_and_other_repositories_work() {
    as_normal_user(|world| {
        let make = "git init -q ~/lib; echo lib > ~/lib/lib.txt; git -C ~/lib add .; git -C ~/lib commit -qm lib
            git -c protocol.file.allow=always submodule -q add ~/lib deps/lib; echo '*.bin filter=unknown' > .gitattributes
            echo p > big.bin; mkdir .claude; echo {} > .claude/settings.json; git add .; git commit -qm more
            git -c protocol.file.allow=always clone -q --depth 1 --recurse-submodules file://$PWD ~/other
            git -C ~/other worktree add -q ~/linked -b topic";
        world.outside(&format!("set -e; {make}")).succeeds();
        let graph = "worktrees: {w: {repo: '{{ inputs.repo }}'}}
nodes: [{id: a, worktree: w, run: 'git log --format=%s > log; cat deps/lib/lib.txt >> log; git add log; git commit -qm log'}]";
        let run_in = |repo: &str| world.run(graph, &["--input", &format!("repo={repo}")]);
        run_in("../other").succeeds().says("does not know their filter: big.bin").never_says("is kept");
        world.hobble(&["integrate"]).succeeds();
        assert_eq!([read("../other/log"), read("log")], [Some("more\nlib\n".into()), None]);
        run_in("../linked").succeeds().says("has not fetched: deps/lib");
        world.hobble(&["integrate"]).succeeds().says("into topic");
        assert_eq!(read("../linked/log").unwrap(), "more\n");
        world.run(&graph.replace("{{ inputs.repo }}", "../other"), &[]).exits(1).says("hobble trust");
        write("../plain/file", "");
        run_in("../plain").exits(1).says("needs a git repository");
    });
}

#[test]
fn integrate_never_goes_over_the_users_work() {
    as_normal_user(|world| {
        git(world, "init -q --bare ~/remote; git remote add origin ~/remote; git push -qu origin main");
        in_lane(world, "echo lane > add.sh; echo lane > new").succeeds();
        let refused = |mine: &str, flags: &[&str], words: &str| {
            world.outside(mine).succeeds();
            let state =
                || world.outside("git rev-parse HEAD; git status --short; cat add.sh test.sh new").stdout;
            let before = state();
            world.hobble(&[&["integrate"], flags].concat()).exits(1).says(words);
            assert_eq!(state(), before);
        };
        refused("echo mine >> add.sh", &[], "uncommitted changes: add.sh");
        refused("git checkout -q .; echo mine > new", &[], "uncommitted changes: new");
        refused("echo new > .git/info/exclude", &[], "would be overwritten");
        refused("rm new; echo mine > add.sh; git commit -qam mine", &[], "conflicts in add.sh");
        refused("git reset -q --hard HEAD^; git commit -qm moved --allow-empty", &["--ff-only"], "has moved");
        refused("git worktree add -q ~/linked -b busy", &["--into", "busy"], "checked out elsewhere");
        refused("true", &["--into", "nowhere"], "no branch `nowhere`");

        write(".git/hooks/post-merge", "#!/bin/sh\ntouch hooked\n");
        world.outside("git switch -qc elsewhere").succeeds();
        let merged = world.hobble(&["integrate"]).succeeds();
        merged.says("which no check of the run has seen").says("not checked out");
        assert_eq!((git(world, "show main:new"), read("new")), ("lane".into(), None));
        world.hobble(&["integrate", "--into", "elsewhere"]).exits(1).says("integrated already");
        world.hobble(&["undo", "--yes"]).succeeds();
        world.hobble(&["integrate", "--into", "elsewhere"]).succeeds();
        assert_eq!([read("new"), read("hooked")], [Some("lane\n".into()), None]);
        assert_eq!(git(world, "-C ~/remote log --format=%s main"), "start");
    });
}

#[test]
fn a_resumed_run_remakes_a_deleted_checkout_and_leaves_a_branch_that_the_user_took() {
    as_normal_user(|world| {
        let graph = "nodes:
          - {id: a, worktree: w, run: echo 1 > made}
          - {id: b, worktree: w, depends_on: [a], run: 'cat made > again; SECOND'}";
        world.run(&graph.replace("SECOND", "false"), &[]).exits(1);
        let Value::Object(before) = lane(world, "w") else { panic!("no worktree") };
        let (folder, branch) = (&before["folder"], &before["reference"]);
        let take_over =
            format!("git worktree add -q ~/linked {branch}; git -C ~/linked commit -qm mine --allow-empty");
        world.outside(&format!("set -e; rm -rf {folder}; {take_over}")).succeeds();
        write("/home/graph.yaml", graph.replace("SECOND", "echo 2 >> again"));
        let resumed = world.hobble(&["resume", "last", "--retry-failed"]).succeeds();
        resumed.says("had been deleted").says("leaves the branch");
        assert_eq!(git(world, &format!("log -1 --format=%s {branch}")), "mine");
        world.hobble(&["integrate"]).succeeds();
        assert_eq!(read("again").unwrap(), "1\n2\n");
    });
}
