//! Git's own writes to its settings, its hooks and the protected files that a commit holds.

use crate::kit::{HOBBLE, Terminal, World, as_every_user, as_normal_user, read, write};

fn set_up(world: &World, script: &str) {
    world.outside(&format!("set -e; {script}")).succeeds();
}

#[test]
fn a_setting_that_names_a_program_stays_in_the_sandbox() {
    as_every_user(|world| {
        let script = "git config pull.rebase true; git config core.fsmonitor 'touch /home/ran; false'
            git config alias.hello '!echo hi'; git hello";
        world
            .inside(script, &[])
            .succeeds()
            .says("hi")
            .says("alias.hello, core.fsmonitor in .git/config holds only");
        assert_eq!(
            world.outside("git status >/dev/null; git config pull.rebase; ls /home/ran").stdout,
            "true\n"
        );
        world.outside(&format!("{script}; git status; ls /home/ran")).succeeds();
    });
}

#[test]
fn lfs_installs_its_hooks_and_a_script_no_other() {
    as_normal_user(|world| {
        for backend in ["namespaces", "bubblewrap"] {
            world.set("HOBBLE_SANDBOX", backend);
            let script = "git lfs install; echo 'touch /home/ran' >> .git/hooks/post-merge
                cp .git/hooks/post-merge .git/hooks/pre-commit";
            world.inside(script, &[]).says(".git/hooks/pre-commit holds only");
            let hooks = world.outside("ls .git/hooks | grep -v sample").stdout;
            assert_eq!(hooks, "post-checkout\npost-commit\npre-push\n");
            set_up(world, "cd .git/hooks; rm post-checkout post-commit pre-push");
        }
    });
}

#[test]
fn what_the_user_sets_during_a_run_reaches_the_next_command() {
    as_normal_user(|world| {
        set_up(world, "mkfifo started set");
        write(
            "/home/graph.yaml",
            "nodes: [{id: a, run: 'echo > started; cat set', success_check: {verify: {command: sh probe.sh}}}]",
        );
        write("probe.sh", "git config pull.ff only; git commit -qm a --allow-empty");
        let user = "cat started; git config user.name Later; printf '#!/bin/sh\\ntouch hooked' > .git/hooks/post-commit
            chmod +x .git/hooks/*; echo > set";
        world.outside(&format!("({user}) & {HOBBLE} run /home/graph.yaml")).succeeds();
        assert_eq!(
            world.outside("git log -1 --format=%an; git config pull.ff; ls hooked").stdout,
            "Later\nonly\nhooked\n"
        );
    });
}

#[test]
fn a_command_adds_worktrees_and_cannot_touch_the_users() {
    as_every_user(|world| {
        set_up(world, "git worktree add -q ../users");
        let script = r#"git worktree prune; echo /tmp > .git/worktrees/users/commondir; mv .git/worktrees .git/moved
            git worktree add -q fair && git worktree add -q armed && git config extensions.worktreeConfig true
            for git in .git .git/worktrees/armed; do printf '[core]\nfsmonitor = touch /home/ran\n' > $git/config.worktree; done"#;
        world
            .inside(script, &[])
            .says("armed/config.worktree.quarantined")
            .says(" .git/config.worktree.quarantined");
        let use_them = "for top in . ../users fair armed; do git -C $top status >/dev/null || exit; done; ! ls /home/ran";
        world.outside(use_them).succeeds();
        world.inside("git -C fair commit -qm later --allow-empty", &[]).succeeds();
        world.outside(script.lines().last().unwrap());
        world.outside(use_them).exits(1);
    });
}

#[test]
fn a_submodule_that_is_not_checked_out_cannot_be_armed() {
    as_every_user(|world| {
        let script =
            "git init -q --bare .git/modules/a; git config -f .git/modules/a/config core.fsmonitor ./run";
        world.inside(script, &[]).says(".git/modules/a/config.quarantined");
        assert_eq!(read(".git/modules/a/config"), None);
    });
}

#[test]
fn no_setting_beside_the_config_sends_the_users_git_elsewhere() {
    as_every_user(|world| {
        let script = r#"git config extensions.worktreeConfig true; printf '[remote "origin"]\nurl = ./bare\n' > .git/config.worktree
            git init -q --bare .git/modules/linked; echo ../../../bare > .git/modules/linked/commondir
            git init -q --separate-git-dir .git/modules/moved moved; git -C moved config core.worktree ../../hooks"#;
        let notes = world.inside(script, &[]).says(".git/config.worktree.quarantined");
        notes.says("linked/commondir.quarantined").says("moved/config.quarantined");
    });
}

#[test]
fn a_checkout_that_cannot_be_removed_whole_is_left_whole() {
    as_normal_user(|world| {
        set_up(
            world,
            "git worktree add -q inner; git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib",
        );
        for script in
            ["git worktree remove inner", "git submodule deinit -f lib", "git submodule deinit -f --all"]
        {
            world.inside(script, &[]).exits(126).says("only the user can remove");
        }
        assert!(read("inner/add.sh").is_some() && read("lib/add.sh").is_some());
    });
}

#[test]
fn git_is_at_the_path_that_it_has_outside() {
    as_normal_user(|world| {
        let script = "command -v git; env -i $(command -v git) --version; git ls-remote . HEAD; git-upload-pack --advertise-refs . | head -c 44";
        assert_eq!(world.inside(script, &[]).succeeds().stdout, world.outside(script).stdout);
    });
}

/// `team` changes `.claude` and `.envrc`, `tools` adds `.agents`, and `plain` touches neither.
const BRANCHES: &str = "mkdir .claude; echo 1 | tee .claude/skill .envrc app; git add -A; git commit -qm 1
    git switch -qc team; echo 2 | tee .claude/skill .envrc app; git commit -qam 2
    git switch -qc tools main; mkdir .agents; touch .agents/notes; git add -A; git commit -qm tools
    git switch -qc plain main; echo 3 > app; git commit -qam 3; git switch -q main
    git format-patch -1 team --stdout > patch.mbox; ls p* >> .git/info/exclude; echo probe.sh >> .git/info/exclude
    git config alias.co checkout; git config alias.go '!git switch'";

#[test]
fn git_changes_nothing_where_it_would_write_a_protected_file() {
    as_normal_user(|world| {
        set_up(world, BRANCHES);
        let state = || world.outside("git log --format=%H%d; git status -s; git stash list; cat app").stdout;
        let refused = |commands: &str| {
            let before = state();
            for command in commands.split(", ") {
                world
                    .inside(&format!("git {command} && echo completed"), &[])
                    .says("changed nothing")
                    .never_says("completed");
                assert_eq!(state(), before, "{command}");
            }
        };
        refused(
            "switch team, co -qb new team, go team, switch tools, merge team, pull -q . team, rebase team, \
             cherry-pick team, reset --hard team, -C .claude checkout team, checkout team -- ., restore -s team -SW ., \
             read-tree -mu team, checkout :/2, checkout --conflict diff3 team, checkout team...team, am patch.mbox",
        );
        set_up(world, "echo mine | tee .claude/skill app");
        refused("stash, stash push -m note, reset --hard, rebase --autostash plain");
        set_up(world, "git stash -q");
        refused("stash pop");
    });
}

#[test]
fn git_goes_ahead_where_protected_files_stay_as_they_are() {
    as_normal_user(|world| {
        set_up(
            world,
            &format!("{BRANCHES}; git switch -q team; git branch old main; echo mine > .claude/skill"),
        );
        let script = "set -e; echo 4 > app; git stash -q -- app; git stash pop -q; git checkout -q main -- app
            git commit -qm back; git merge -q --no-edit plain; git switch -qc new; git merge -q old; git reset -q HEAD~";
        world.inside(script, &[]).succeeds();
        assert_eq!([read("app"), read(".claude/skill")], [Some("3\n".into()), Some("mine\n".into())]);
    });
}

#[test]
fn the_command_that_the_refusal_names_completes_after_a_yes() {
    as_normal_user(|world| {
        set_up(world, BRANCHES);
        for branch in ["team", "tools"] {
            let refusal = world.hobble(&["exec", "git", "switch", branch]).exits(126).stderr;
            let again = refusal.split("of its own: ").nth(1).unwrap().lines().next().unwrap();
            let mut terminal = Terminal::open(world.command(HOBBLE, &["exec", "-c", again]));
            terminal.answer("y");
            assert_eq!(terminal.exit_code(), Some(0));
            assert_eq!(world.outside("git status -sb").stdout, format!("## {branch}\n"));
        }
    });
}
