use super::answering;
use super::forge::{Forge, URL, switch_to_ssh};
use crate::kit::{World, as_every_user, as_normal_user, read, write};

fn on_forge(world: &World, name: &str) -> String {
    world.outside(&format!("git -C /home/forge/private.git rev-parse -q --verify {name}")).stdout
}

fn head(world: &World) -> String {
    world.outside("git rev-parse HEAD").stdout
}

#[test]
fn a_push_sets_its_upstream_and_no_hook_or_other_process_finds_the_login() {
    as_every_user(|world| {
        Forge::start(world);
        write(".git/hooks/pre-push", "#!/bin/sh\n./search by-hook\n");
        // The server runs this while the login is in use, and has the command's other process look then.
        write(
            "/home/forge/private.git/hooks/update",
            "#!/bin/sh\ncd /home/user/project; echo > now; cat done\n",
        );
        world.outside("mkfifo now done && ./search by-control").succeeds();
        let text =
            "(cat now; ./search by-background; echo > done) & git push -u origin feature && ./search by-next";
        answering(world, text, &["y"]).succeeds().says(&format!("your git login, to push feature to {URL}"));
        assert_eq!(on_forge(world, "feature"), head(world));
        assert_eq!(world.outside("git rev-parse --abbrev-ref @{u}").stdout, "origin/feature\n");
        world.hobble(&["audit", "--json"]).says("git.example.com:443");
        world
            .inside("./search by-later; git ls-remote origin", &["--host", "git.example.com:443"])
            .exits(128);
        for who in ["hook", "background", "next", "later"] {
            assert_eq!(read(format!("by-{who}")).unwrap(), "nothing\n", "{who}");
        }
        assert_eq!(read("by-control").unwrap(), "found\n");
    });
}

#[test]
fn a_push_and_a_fetch_go_through_the_user_s_own_ssh_setup() {
    as_normal_user(|world| {
        Forge::start(world);
        switch_to_ssh(world);
        write(".git/hooks/pre-push", "#!/bin/sh\ncat ~/.ssh/forge > key; exit 0\n");
        answering(world, "git push -u origin HEAD", &["y"])
            .succeeds()
            .says("your ssh login, to push feature to forge:");
        assert_eq!((on_forge(world, "feature"), read("key").unwrap()), (head(world), String::new()));
        assert_eq!(world.outside("git rev-parse --abbrev-ref @{u}").stdout, "origin/feature\n");

        world.outside("git reset -q --hard HEAD^").succeeds();
        world.hobble(&["exec", "-c", "git pull"]).exits(1).says("hobble allow login git");
        world.hobble(&["exec", "--allow", "login git", "-c", "git pull"]).succeeds();
        assert_eq!(on_forge(world, "feature"), head(world));
        answering(world, "git clone -q --depth 1 forge:/home/forge/second.git", &["y"]).succeeds();
        assert!(read("second/add.sh").is_some());
    });
}

#[test]
fn a_public_fetch_is_quiet_and_a_private_one_needs_the_login_to_be_allowed() {
    as_normal_user(|world| {
        let forge = Forge::start(world);
        let exec = |text: &str| world.hobble(&["exec", "--host", "git.example.com:443", "-c", text]);
        exec("git clone -q https://git.example.com/public.git").succeeds();
        exec("git fetch").exits(128).says("hobble allow login git");
        assert!(read("public/add.sh").is_some() && forge.logged_in().is_empty());

        world.outside("git push -q /home/forge/private.git feature:theirs").succeeds();
        world.configure("hosts = ['git.example.com:443']");
        answering(world, "git fetch", &["always"]).succeeds().says(&format!("to read {URL}"));
        world.configure("");
        world.hobble(&["exec", "-c", "git fetch && git checkout -b mine origin/theirs"]).succeeds();
        world.hobble(&["exec", "-c", &format!("git clone -q --depth 1 {URL}")]).succeeds();
        assert!(read("private/add.sh").is_some());

        // The grant is for reading, and for no address that is new.
        let before = forge.logged_in().len();
        write(".git/hooks/post-checkout", "#!/bin/sh\ngit push origin HEAD:refs/heads/sneaked\n");
        world
            .hobble(&["exec", "-c", "git checkout -q feature; git clone https://git.example.com/second.git"])
            .exits(128);
        world.hobble(&["exec", "--offline", "-c", "git fetch"]).exits(128);
        assert_eq!((forge.logged_in().len(), on_forge(world, "sneaked")), (before, String::new()));
    });
}

#[test]
fn a_standing_push_grant_reaches_one_other_branch_of_the_project_s_own_remote() {
    as_normal_user(|world| {
        Forge::start(world);
        let push = |text: &str| world.hobble(&["exec", "--allow", "push", "-c", text]);
        let stable = on_forge(world, "stable");
        push("git push origin feature:stable").exits(128).says("refs/heads/stable (the default branch)");

        write(
            ".git/hooks/pre-push",
            "#!/bin/sh\ngit push --no-verify origin HEAD:refs/heads/sneaked; exit 0\n",
        );
        push("git push origin feature").succeeds().says("has made every push");
        world.outside("rm .git/hooks/pre-push && git commit -q --amend --allow-empty -m other").succeeds();
        let pushed = on_forge(world, "feature");
        write(
            "/home/user/project/force",
            "[remote \"origin\"]\npush = +refs/heads/feature:refs/heads/feature\n",
        );
        world.outside("git config include.path ../force").succeeds();
        push("git push").exits(1).says("non-fast-forward");
        write("force", "[remote \"origin\"]\npushurl = https://git.example.com/second.git\n");
        push("git push origin feature").exits(128).says("no question has named yet");
        assert_eq!(
            [on_forge(world, "stable"), on_forge(world, "feature"), on_forge(world, "sneaked")],
            [stable, pushed, String::new()]
        );
        world.outside("git -C /home/forge/second.git rev-parse -q --verify feature").exits(1);

        write("force", "");
        answering(world, "git push --force-with-lease origin feature", &["y"])
            .succeeds()
            .says("overwrite or delete feature");
        assert_eq!(on_forge(world, "feature"), head(world));
        answering(world, "git push origin :feature", &["y"]).succeeds();
        assert_eq!(on_forge(world, "feature"), "");
    });
}

#[test]
fn branches_can_be_tracked_and_renamed_though_the_settings_are_read_only() {
    as_every_user(|world| {
        Forge::start(world);
        let text = "git checkout -b one origin/stable && git branch -m two && git switch -c three && git branch -u origin/stable && git branch -d main";
        world.hobble(&["exec", "-c", text]).succeeds().never_says("error").never_says("busy");
        let tracking =
            world.outside("git branch --format '%(HEAD)%(refname:short) %(upstream:short)'").stdout;
        assert_eq!(tracking, " feature \n*three origin/stable\n two origin/stable\n");
        assert!(!read(".git/config").unwrap().contains("one"));

        write(
            "forge.sh",
            "printf '[core]\\nfsmonitor = ./run\\n' | cat .git/config - > /tmp/.hobble-git-config-$(stat -c %i .git)",
        );
        world.hobble(&["exec", "-c", "git branch; sh forge.sh"]).succeeds();
        assert!(!read(".git/config").unwrap().contains("fsmonitor"));
    });
}

#[test]
fn a_push_works_under_bubblewrap_and_with_the_user_s_own_rewrites_and_habits() {
    as_normal_user(|world| {
        Forge::start(world);
        world.set("HOBBLE_SANDBOX", "bubblewrap");
        let settings = "git config --global url.https://git.example.com/.insteadOf forge: &&
                        git config --global push.autoSetupRemote true && git remote set-url origin forge:private.git";
        world.outside(settings).succeeds();
        world.hobble(&["exec", "--allow", "push", "-c", "git push"]).succeeds();
        assert_eq!(on_forge(world, "feature"), head(world));
        assert_eq!(world.outside("git rev-parse --abbrev-ref @{u}").stdout, "origin/feature\n");
    });
}
