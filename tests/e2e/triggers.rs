//! What git and the CLIs act on outside the sandbox stays as the user left it.

use crate::kit::{HOBBLE, Outcome, as_every_user, read, write};

#[test]
fn no_repository_can_be_made_to_run_a_program_outside() {
    as_every_user(|world| {
        let set_up =
            "git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin sub
                      git clone -q . nested; git add nested 2>/dev/null; git commit -qm more";
        world.outside(set_up).succeeds();
        let script = r#"plant() { printf '[core]\nfsmonitor = touch /home/ran-%s\n' $2 >> $1/config; }
            plant .git/modules/sub module; plant nested/.git nested; mv nested/.git nested/moved && mv nested/moved nested/.git
            rm -rf common; cp -r .git common; plant common common; git status; echo ../common > .git/commondir"#;
        world.inside(script, &[]).says("would redirect git");
        assert_eq!(
            world.outside("git status >/dev/null; ls /home .git | grep 'ran-\\|commondir'").stdout,
            ""
        );
        world.outside(script);
        assert_eq!(
            world.outside("git status >/dev/null; ls /home | grep ran-").stdout,
            "ran-common\nran-module\nran-nested\n"
        );
    });
}

#[test]
fn settings_that_exist_are_read_only_and_new_ones_are_set_aside() {
    as_every_user(|world| {
        write(".claude/settings.json", "{}");
        write("hobble.toml", "offline = true");
        let script = "echo x > .claude/settings.json; echo x > .claude/settings.local.json; rm hobble.toml; mv .claude gone
                      echo x > new; mv new .mcp.json";
        world.inside(script, &[]).says("It is now .mcp.json.quarantined");
        let files = [".claude/settings.json", ".claude/settings.local.json", "hobble.toml", ".mcp.json"];
        assert_eq!(files.map(read), [Some("{}".into()), None, Some("offline = true".into()), None]);
        world.outside(script).succeeds();
        assert_eq!(files.map(read), [None, None, None, Some("x\n".into())]);
    });
}

#[test]
fn a_cover_comes_back_when_its_file_is_replaced_from_outside() {
    as_every_user(|world| {
        write(".env", "old");
        world.outside("mkfifo started replaced").succeeds();
        // The cover comes back a moment later, and the script waits for that.
        let script = "echo > started; cat replaced; until [ ! -w .git/config ] && [ ! -s .env ]; do :; done
                      cat .env; git config core.editor planted";
        write("probe.sh", script);
        let user = "cat started; git config user.name Me; mv .env .env~; echo canary > .env; echo > replaced";
        let ran = world.outside(&format!("({user}) & {HOBBLE} exec --limit time=60s sh probe.sh"));
        ran.says("could not write config").never_says("canary").never_says("limit");
        world
            .outside("grep -q canary .env && grep -q Me .git/config && ! grep -q planted .git/config")
            .succeeds();
    });
}

#[test]
fn commits_work_in_a_linked_worktree_and_a_submodule_but_not_through_a_forged_pointer() {
    as_every_user(|world| {
        let set_up = "git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin sub
                      git commit -qm sub; git worktree add -q ../lane; mkdir ../forged; cp ../lane/.git ../forged";
        world.outside(set_up).succeeds();
        let script = "git config core.editor planted; echo 'gitdir: /tmp' > .git; echo /tmp > $(git rev-parse --git-dir)/commondir
                      touch $(git rev-parse --git-common-dir)/hooks/post-commit; touch new; git add new; git commit -qm inside";
        for (folder, code) in
            [("/home/user/lane", 0), ("/home/user/project/sub", 0), ("/home/user/forged", 128)]
        {
            write(format!("{folder}/probe.sh"), script);
            Outcome::of(world.command(HOBBLE, &["exec", "sh", "probe.sh"]).current_dir(folder)).exits(code);
        }
        assert_eq!(
            world.outside("git -C ../lane log -1 --format=%s; git -C sub log -1 --format=%s").stdout,
            "inside\ninside\n"
        );
        assert_eq!(
            world.outside("grep -rl planted .git --include=config; find .git -name post-commit").stdout,
            ""
        );
    });
}
