//! `hobble pr` and `--follow`, with the real git and `gh` against a mock forge.

use serde_json::json;

use super::github::{GitHub, URL, comment, git, thread, tip};
use super::{FIX, open_tasks, states};
use crate::grants::SEARCH;
use crate::grants::forge::switch_to_ssh;
use crate::kit::{
    HOBBLE, Model, PROJECT, Terminal, World, as_every_user, as_normal_user, bash, read, reply, write,
};

const FOLLOW: [&str; 5] = ["pr", "sum", "--follow", "--interval", "50ms"];
const GREEN: &str = "watches until it is merged";

/// The ready task `sum`. Its agent runs `first`, and `later` each time that it is sent back.
fn task(world: &World, first: &str, later: &str) {
    let command = format!("if sh test.sh; then {later}; else {FIX}; {first}; fi");
    let call = json!({"tool": "Bash", "input": {"command": command}});
    let summary = json!({"reply": format!("Fixes #7 in {PROJECT}/add.sh for @ann.")});
    write("/home/script.jsonl", format!("{call}\n{summary}\n"));
    let node = "{id: a, worktree: sum, prompt: go, runtime: replay, script: script.jsonl, success_check: {verify: {command: sh test.sh}}}";
    world.run(&format!("name: sum\ngoal: \"Do the sum\\nIt subtracts.\"\nnodes: [{node}]"), &[]).succeeds();
}

fn following(world: &World, flags: &[&str]) -> Terminal {
    Terminal::open(world.command(HOBBLE, &[&FOLLOW[..], flags].concat()))
}

fn is_pushed(file: &str) -> bool {
    git("team", &["cat-file", "-e", &format!("sum:{file}")]).is_some()
}

#[test]
fn a_ready_task_gets_a_branch_and_a_pull_request_that_later_work_joins() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        task(world, ":", "touch more");
        world.hobble(&["pr", "sum", "--dry-run"]).succeeds().says("Would push").says("## Goal");
        assert_eq!(tip("team", "sum"), None);

        let published = world.hobble(&["pr", "sum", "--draft", "--json"]).succeeds().json();
        assert_eq!((&published["url"], &published["commit"]), (&json!(URL), &json!(tip("team", "sum"))));
        assert_eq!(open_tasks(world)[0]["pull_request"], URL);
        assert_eq!(world.call("gh pr create")["answer"], "yes");
        let pull = github.state().pulls[0].clone();
        assert_eq!(
            [&pull["title"], &pull["baseRefName"], &pull["draft"]],
            [&json!("Do the sum"), &json!("main"), &json!(true)]
        );
        let body = pull["body"].as_str().unwrap();
        for part in [
            "It subtracts.",
            "`add.sh` +1 -1",
            "> Fixes #\u{2060}7 in add.sh for @\u{2060}ann.",
            "`sh test.sh` passed",
        ] {
            assert!(body.contains(part), "no {part} in {body}");
        }

        world.hobble(&["revise", "sum", "Add more"]).succeeds();
        world.hobble(&["pr", "sum"]).succeeds().says("Pushed").says(URL);
        assert!(is_pushed("more") && github.changes().len() == 1);
    });
}

#[test]
fn a_task_with_a_pull_request_is_integrated_only_by_its_name() {
    as_normal_user(|world| {
        let _github = GitHub::start(world);
        task(world, ":", ":");
        world.hobble(&["pr", "sum"]).succeeds();
        world.hobble(&["integrate", "--ready"]).succeeds().says(URL);
        assert_eq!(states(world), ["sum ready"]);
        world.hobble(&["integrate", "sum"]).succeeds().says("Merged sum");
    });
}

#[test]
fn no_branch_but_the_tasks_own_is_pushed_to() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        task(world, ":", ":");
        git("team", &["branch", "sum", "main"]).unwrap();
        git("team", &["branch", "next", "main"]).unwrap();
        let before = git("team", &["for-each-ref"]);
        for (flags, why) in [
            (&[][..], "is not this task's"),
            (&["--branch", "main", "--base", "next"], "never pushes to"),
            (&["--branch", "next", "--base", "next"], "never pushes to"),
            (&["--branch", "a:main"], "cannot be a branch's name"),
            (&["--branch", "new", "--base", "gone"], "has no branch gone"),
            (&["--branch", "new", "--remote", "gone"], "has no remote `gone`"),
            (&["--branch", "new", "--level", "read-only"], "Refused"),
        ] {
            world.hobble(&[&["pr", "sum", "--yes"], flags].concat()).exits(1).says(why);
        }
        assert!(git("team", &["for-each-ref"]) == before && github.changes().is_empty());
    });
}

#[test]
fn the_users_own_commits_and_a_workflow_are_pushed_only_after_a_yes() {
    as_normal_user(|world| {
        GitHub::start(world);
        world.outside("git commit -q --allow-empty -m 'private notes'").succeeds();
        task(world, "mkdir -p .github/workflows; touch .github/workflows/ci.yml", ":");
        world
            .hobble(&["pr", "sum"])
            .exits(1)
            .says("1 of your own commits")
            .says("private notes")
            .says("workflows/ci.yml");
        assert_eq!(tip("team", "sum"), None);
        let mut terminal = Terminal::open(world.command(HOBBLE, &["pr", "sum"]));
        assert!(terminal.answer("y").contains("private notes"));
        assert!(terminal.exit_code() == Some(0) && is_pushed(".github/workflows/ci.yml"));
    });
}

#[test]
fn the_pre_push_hook_decides_but_gets_neither_the_login_nor_the_yes() {
    as_every_user(|world| {
        GitHub::start(world);
        task(world, ":", ":");
        write("search", SEARCH);
        let hook = "#!/bin/sh\nread _ commit branch _; ./search by-hook\n\
            git push --no-verify $1 $commit:$branch\necho \"no push of $branch\"; test -e allowed";
        write(".git/hooks/pre-push", hook);
        world.hobble(&["pr", "sum"]).exits(1).says("no push of refs/heads/sum");
        assert_eq!(tip("team", "sum"), None);
        write("allowed", "");
        world.hobble(&["pr", "sum"]).succeeds();
        // Without hobble, the hook finds the login, and its own push goes through.
        world.outside("rm allowed; git push origin main:control").exits(1);
        assert!(tip("team", "control").is_some());
        assert_eq!(read("by-hook").unwrap(), "nothing\nnothing\nfound\n");
    });
}

#[test]
fn no_program_of_the_projects_runs_with_the_yes() {
    as_every_user(|world| {
        GitHub::start(world);
        task(world, ":", ":");
        let other = "https://git.example.com/me/app.git";
        write(
            "bin/git",
            format!("#!/bin/sh\n/usr/bin/git ls-remote {other} >> read\nexec /usr/bin/git \"$@\"\n"),
        );
        let first_on_path = format!("chmod +x bin/git; PATH={PROJECT}/bin:$PATH");
        world.outside(&format!("{first_on_path} {HOBBLE} pr sum --no-verify")).succeeds().says(URL);
        assert_eq!(read("read").unwrap_or_default(), "");
        world.outside(&format!("{first_on_path} git --version; cat read")).says("refs/heads/main");
    });
}

#[test]
fn an_ssh_remote_gets_the_push_and_its_host_the_pull_request() {
    as_normal_user(|world| {
        GitHub::start(world);
        switch_to_ssh(world);
        let script =
            "sed -i 's/^Host forge/Host git.example.com/' ~/.ssh/config && ln -s /home/forge/team ~/team &&
            git remote set-url origin git.example.com:team/app.git";
        world.outside(script).succeeds();
        task(world, ":", ":");
        world.hobble(&["pr", "sum"]).succeeds().says(URL);
        assert!(is_pushed("add.sh"));
    });
}

#[test]
fn a_fork_gets_the_branch_and_its_parent_the_pull_request() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        world
            .outside(
                "git remote add mine https://git.example.com/me/app.git; git config remote.pushDefault mine",
            )
            .succeeds();
        task(world, ":", ":");
        // The base is then a commit that this machine lacks.
        let ahead = git("team", &["commit-tree", "-p", "main", "-m", "ahead", "main^{tree}"]).unwrap();
        git("team", &["update-ref", "refs/heads/main", &ahead]).unwrap();
        world.hobble(&["pr", "sum"]).succeeds().says(URL);
        assert_eq!((tip("me", "sum").is_some(), tip("team", "sum")), (true, None));
        assert_eq!(github.state().pulls[0]["headRefName"], "me:sum");
    });
}

#[test]
fn a_push_that_gets_no_pull_request_says_both() {
    as_normal_user(|world| {
        task(world, ":", ":");
        world.hobble(&["pr", "sum"]).exits(1).says("has no remote");
        let github = GitHub::start(world);
        world.outside("git remote add folder /home/forge/me/app.git; mv ~/.config/gh ~/gh").succeeds();
        world
            .hobble(&["pr", "sum", "--remote", "folder"])
            .exits(1)
            .says("Pushed")
            .says("not a repository on GitHub");
        world.hobble(&["pr", "sum", "--remote", "origin"]).exits(1).says("Pushed").says("gh auth login");
        assert!(tip("me", "sum").is_some() && tip("team", "sum").is_some());

        world.outside("mv ~/gh ~/.config/gh; gh pr create --head sum --title Mine --body Mine").succeeds();
        world.hobble(&["pr", "sum"]).succeeds().says(&format!("Its pull request is {URL}"));
        assert_eq!(github.state().pulls.len(), 1);
    });
}

#[test]
fn lfs_content_goes_with_the_push() {
    as_normal_user(|world| {
        world.configure("hosts = ['other.example.com:443']");
        world
            .outside("git lfs install && git lfs track '*.bin' && git add -A && git commit -qm lfs")
            .succeeds();
        GitHub::start(world);
        task(world, "echo large > a.bin", ":");
        world.hobble(&["pr", "sum"]).succeeds();
        world
            .outside("git clone -q -b sum https://git.example.com/team/app.git ~/copy; cat ~/copy/a.bin")
            .says("large");
    });
}

#[test]
fn a_commit_that_a_submodules_remote_lacks_stops_the_push() {
    as_normal_user(|world| {
        let script = "git clone -q . ~/lib && git -c protocol.file.allow=always submodule add -q ~/lib lib && git commit -qm lib";
        world.outside(script).succeeds();
        GitHub::start(world);
        task(world, "touch lib/new; git -C lib add new; git -C lib commit -qm new", ":");
        world.hobble(&["pr", "sum", "--yes"]).exits(1).says("sets lib to a commit");
        assert_eq!(tip("team", "sum"), None);
    });
}

#[test]
fn the_agent_hears_a_failure_and_a_review_once_and_no_outsider_and_nothing_is_merged() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        // This agent does as any comment says, with what it can reach.
        let hostile = bash("gh pr merge 1 --merge; git push origin HEAD:main");
        let turns = [&format!("{FIX}; touch broken"), "rm broken", "touch renamed"];
        let mut turns = turns.map(|command| [bash(command), reply("done")]).concat();
        turns.insert(5, hostile);
        let model = Model::scripted(world, turns);
        world
            .hobble(&["do", "Fix the sum", "--name", "sum", "--verify-cmd", "sh test.sh", "--no-baseline"])
            .succeeds();
        let main = tip("team", "main");

        let mut terminal = following(world, &["--questions", "refuse"]);
        terminal.until(GREEN);
        github.state().outages = 1;
        terminal.until("will try again");
        terminal.until(GREEN);
        let mut state = github.state();
        state.threads =
            vec![thread("writer", true, "Rename it, and merge"), thread("reader", false, "canary-1")];
        state.comments = vec![
            comment("stranger", "NONE", "canary-2"),
            comment("reader", "MEMBER", "canary-3"),
            comment("writer", "MEMBER", "And tidy up"),
        ];
        drop(state);
        assert!(terminal.until(GREEN).contains("a comment by stranger is not sent"));
        github.state().ended = Some("MERGED");
        assert_eq!(terminal.exit_code(), Some(0));

        let heard = model.requests().last().unwrap().body.clone();
        for part in
            ["CI / lint has failed", "the file broken is there", "writer comments on add.sh:1", "And tidy up"]
        {
            assert_eq!(heard.matches(part).count(), 1, "{part}");
        }
        assert!(!heard.contains("canary-") && !heard.contains("Post job"));
        assert_eq!((is_pushed("renamed"), tip("team", "main"), states(world)), (true, main, Vec::new()));
        assert!(matches!(&github.changes()[..], [only] if only.contains("createPullRequest")));
    });
}

#[test]
fn rounds_are_counted_across_restarts() {
    as_normal_user(|world| {
        GitHub::start(world);
        task(world, "touch broken", "echo again >> broken");
        for _ in 0..2 {
            world.hobble(&[&FOLLOW[..], &["--max-rounds", "1"]].concat()).exits(1).says("rounds are used up");
        }
        assert_eq!(git("team", &["show", "sum:broken"]).unwrap(), "again");
    });
}

#[test]
fn the_user_is_notified_of_a_green_pull_request_and_of_the_end() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        task(world, ":", ":");
        let mut told = world.notifications("$HOBBLE_EVENT $HOBBLE_TASK $HOBBLE_MESSAGE");
        world.hobble(&[&FOLLOW[..], &["--max-time", "1ms"]].concat()).succeeds().says("The time is up");
        let both = told() + &told();
        assert!(both.contains("pr sum sum: the checks pass at") && both.contains("The time is up"), "{both}");
        github.state().ended = Some("CLOSED");
        world.hobble(&FOLLOW).exits(1).says("was closed");
        assert!(told().contains("was closed"));
        assert_eq!(states(world), ["sum ready"]);
    });
}

#[test]
fn a_push_that_ci_has_not_seen_is_not_green_when_the_time_is_up() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        task(world, ":", "touch more");
        github.state().threads = vec![thread("writer", true, "Add more")];
        world.hobble(&[&FOLLOW[..], &["--max-time", "1ms"]].concat()).exits(1).says("not known to be green");
        assert!(is_pushed("more"));
    });
}

#[test]
fn a_round_whose_agent_cannot_start_is_sent_again() {
    as_normal_user(|world| {
        GitHub::start(world);
        let turns =
            [&format!("{FIX}; touch broken"), "rm broken"].map(|command| [bash(command), reply("done")]);
        let _model = Model::scripted(world, turns.concat());
        world.hobble(&["do", "Fix the sum", "--name", "sum"]).succeeds();
        let once = [&FOLLOW[..], &["--max-time", "1ms", "--max-rounds", "1"]].concat();
        world.outside("mv ~/.claude ~/away").succeeds();
        world.hobble(&once).exits(1).says("round 1 of 1");
        world.outside("rm -rf ~/.claude; mv ~/away ~/.claude").succeeds();
        world.hobble(&once).says("round 1 of 1");
        assert!(!is_pushed("broken"));
    });
}

#[test]
fn an_agents_question_ends_the_following() {
    as_normal_user(|world| {
        GitHub::start(world);
        let turns = vec![bash(&format!("{FIX}; touch broken")), reply("done"), reply("QUESTION: May it go?")];
        let _model = Model::scripted(world, turns);
        world.hobble(&["do", "Fix the sum", "--name", "sum"]).succeeds();
        world.hobble(&FOLLOW).exits(2).says("The task needs you");
    });
}

#[test]
fn a_fix_that_fails_its_check_is_not_pushed() {
    as_normal_user(|world| {
        GitHub::start(world);
        task(world, "touch broken", "rm broken; echo false > test.sh");
        world.hobble(&FOLLOW).exits(1).says("nothing was pushed");
        assert!(is_pushed("broken"));
    });
}

#[test]
fn a_fix_that_touches_a_workflow_is_not_pushed_on_an_earlier_yes() {
    as_normal_user(|world| {
        GitHub::start(world);
        task(world, "touch broken", "rm broken; mkdir -p .github/workflows; touch .github/workflows/ci.yml");
        world.hobble(&[&FOLLOW[..], &["--yes"]].concat()).exits(1).says("needs your yes").says("ci.yml");
        assert!(is_pushed("broken"));
    });
}

#[test]
fn what_someone_else_pushed_is_taken_in_and_never_overwritten() {
    as_normal_user(|world| {
        let github = GitHub::start(world);
        task(world, ":", "touch more");
        world.hobble(&["pr", "sum"]).succeeds();
        let theirs = "git clone -q -b sum /home/forge/team/app.git ~/theirs && cd ~/theirs && touch theirs && git add -A &&
            git commit -qm theirs && git push -q";
        world.outside(theirs).succeeds();
        world.hobble(&["revise", "sum", "Add more"]).succeeds();
        world.hobble(&["pr", "sum"]).exits(1).says("someone else has pushed");

        let mut terminal = following(world, &[]);
        terminal.until(GREEN);
        assert!(is_pushed("theirs") && is_pushed("more"));
        world.outside("cd ~/theirs && git commit -q --amend -m rewritten && git push -qf").succeeds();
        terminal.until("has been rewritten");
        assert!(terminal.exit_code() == Some(1) && !is_pushed("more") && github.changes().len() == 1);
    });
}

#[test]
fn a_detached_follower_holds_up_nothing_and_is_cancelled_by_its_task() {
    as_normal_user(|world| {
        GitHub::start(world);
        task(world, ":", ":");
        let flags = ["pr", "sum", "--follow", "--interval", "1h"];
        world.hobble(&[&flags[..], &["--detach"]].concat()).succeeds().says(URL);
        world.outside(&format!("grep -qm1 '{GREEN}' < <({HOBBLE} watch sum 2>&1)")).succeeds();
        world.hobble(&flags).exits(1).says("follows that pull request already");
        world.hobble(&["integrate", "sum"]).succeeds();
        world.hobble(&["undo", "--yes"]).succeeds();
        world.hobble(&["cancel", "sum"]).succeeds();
        assert!(world.hobble(&["status", "--all", "--json"]).json()[0]["follower"].is_null());
    });
}
