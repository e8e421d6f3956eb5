use super::repositories::INITS;
use super::*;
use crate::GitUndo;

/// A linked worktree on the branch `lane`, whose main checkout is `../main`.
fn worktree(init: &str) -> Project {
    let mut project = Project::repository(init);
    project.shell("mv ../project ../main; cd ../main; git worktree add -q -b lane ../project");
    project.store = project.reopen();
    project
}

#[test]
fn its_branch_head_and_index_come_back_and_so_does_the_undo() {
    for init in INITS.into_iter().chain(["init --ref-format=reftable --object-format=sha256"]) {
        for script in [
            "git commit -qam run",
            "git add a",
            "git switch -qc a-long-name/of-a-branch; git commit -qam run; git pack-refs --all",
            "git commit -qam run; git switch -q objects/x; git commit -q --allow-empty -m more",
            "git switch -q --detach; git branch -qD lane",
            "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
        ] {
            let project = worktree(init);
            project.shell("echo mine > a; git commit -qam mine; echo edited > a");
            let original = project.git_state();
            let run = project.run_script(script);
            let changed = project.git_state();
            assert_eq!(project.undo(run).git(), GitUndo::Restored, "{init}: {script}");
            assert_eq!(project.git_state(), original, "{init}: {script}");
            project.undo((run.1, project.save()));
            assert_eq!(project.git_state(), changed, "{init}: {script}");
        }
    }
}

#[test]
fn a_branch_that_it_has_left_again_comes_back() {
    let project = worktree("init");
    let original = project.git_state();
    project.undo(
        project.run_script("git switch -q objects/x; git commit -q --allow-empty -m run; git switch -q -"),
    );
    assert_eq!(project.git_state(), original);
}

#[test]
fn what_other_worktrees_do_is_no_change_and_stays() {
    let elsewhere = |name: &str| {
        format!("cd ../main; git switch -qc {name}; git commit -q --allow-empty -m a; git switch -q main; git tag v{name}
                 git commit -q --allow-empty -m b; seq -f 'create refs/heads/{name}%g HEAD' 300 | git update-ref --stdin")
    };
    for init in INITS {
        let project = worktree(init);
        let (start, theirs) = project.run_script(&elsewhere("before"));
        assert!(project.store.changes(start, theirs).unwrap().is_empty(), "{init}");
        let run = project.run_script(&format!("git commit -q --allow-empty -m run; {}", elsewhere("during")));
        project.shell(&elsewhere("after"));
        let others = || project.git("show-ref | grep -v /lane");
        let expected = others();
        assert_eq!(project.undo(run).git(), GitUndo::Restored, "{init}");
        assert_eq!(project.git("log --format=%s"), "first\n", "{init}");
        project.return_to(start);
        assert_eq!(others(), expected, "{init}");
    }
}

#[test]
fn a_branch_that_moved_since_is_left_alone() {
    for init in INITS {
        let project = worktree(init);
        let run = project.run_script("echo run > a; git commit -qam run");
        project.git("-C ../main update-ref refs/heads/lane $(git commit-tree -m mine -p HEAD HEAD^{tree})");
        assert_eq!(project.undo(run).git(), GitUndo::MovedSince, "{init}");
        assert_eq!(project.git("log --format=%s"), "mine\nrun\nfirst\n", "{init}");
    }
}

#[test]
fn a_point_that_holds_no_git_folder_restores_only_files() {
    let project = worktree("init");
    project.shell("mv ../main ../away");
    let old = project.reopen().save().unwrap().point;
    project.shell("mv ../away ../main; echo run > a; git commit -qam run");
    project.return_to(old);
    assert_eq!((project.read("a"), project.git("log --format=%s")), ("old\n".into(), "run\nfirst\n".into()));
}

#[test]
fn a_ref_with_a_name_that_git_refuses_stops_no_undo() {
    let project = worktree("init");
    let script =
        "echo run > a; for name in .. ../../config; do echo $(git rev-parse HEAD) refs/heads/$name; done";
    let config = project.read("../main/.git/config");
    project.undo(project.run_script(&format!("{script} > ../packed; mv ../packed ../main/.git/packed-refs")));
    assert_eq!((project.read("a"), project.read("../main/.git/config")), ("old\n".into(), config));
}

#[test]
fn a_commit_in_a_submodules_checkout_comes_back() {
    let mut project = Project::repository("init");
    project.shell("git init -q --separate-git-dir ../module; git config core.worktree ../project");
    project.store = project.reopen();
    let original = project.git_state();
    project.undo(project.run_script("echo run > a; git commit -qam run; git tag run"));
    assert_eq!(project.git_state(), original);
}

#[test]
fn a_branch_comes_back_from_below_its_own_name() {
    for init in INITS {
        let project = worktree(init);
        let original = project.git_state();
        project.undo(project.run_script("git branch -m lane/x/y"));
        assert_eq!(project.git_state(), original, "{init}");
    }
}

#[test]
fn a_later_branch_in_the_way_refuses_the_plan() {
    for init in INITS {
        let project = worktree(init);
        let (before, after) = project.run_script("git branch -m other");
        project.git("-C ../main branch lane/sub");
        let error = project.store.plan_undo(before, after, project.save()).unwrap_err();
        assert!(error.to_string().contains("lane cannot come back beside lane/sub"), "{init}: {error}");
    }
}

#[test]
fn a_commit_from_another_checkout_stays_on_a_branch_that_it_once_had() {
    let mine = "cd ../main; git switch -q dev || git switch -qc dev; git commit -q --allow-empty -m mine; git switch -q --detach";
    let visit = "git switch -q dev; git commit -q --allow-empty -m run; git switch -q lane";
    for (earlier, during, later) in
        [("true", mine, "true"), ("git branch -qD dev", mine, "true"), ("true", visit, mine)]
    {
        let project = worktree("init");
        project.shell(&format!("git switch -qc dev; git switch -q lane; {earlier}"));
        let run = project.run_script(&format!("echo run > a; {during}"));
        project.shell(later);
        project.undo(run);
        assert_eq!(
            (project.read("a"), project.git("log -1 --format=%s dev")),
            ("old\n".into(), "mine\n".into())
        );
    }
}

#[test]
fn a_branch_that_another_worktree_holds_is_neither_moved_nor_returned_to() {
    for (back, elsewhere) in [
        ("true", "git switch -q lane"),
        ("git switch -q lane", "git switch -q feat; git rebase -q --exec false HEAD~ || true"),
        ("git switch -q lane", "git switch -q feat; git bisect start; git checkout -q --detach"),
    ] {
        let project = worktree("init");
        let run =
            project.run_script(&format!("git switch -qc feat; git commit -q --allow-empty -m run; {back}"));
        project.shell(&format!("cd ../main; {elsewhere}"));
        let state = || project.git("branch --show-current; git show-ref");
        let expected = state();
        project.undo(run);
        assert_eq!(state(), expected, "{elsewhere}");
    }
}

#[test]
fn shared_state_that_stays_is_named_with_its_old_id() {
    for init in INITS {
        let project = worktree(init);
        project.git("branch precious; git tag v1");
        let id = Some(project.git("rev-parse HEAD").trim().to_owned());
        let plan =
            project.plan(project.run_script("git branch -D precious; git tag -d v1; git config a.b c"));
        let kept = Vec::from_iter(plan.kept_shared().iter().map(|kept| (&*kept.name, kept.was.clone())));
        assert_eq!(
            kept,
            [("config", None), ("refs/tags/v1", id.clone()), ("refs/heads/precious", id)],
            "{init}"
        );
    }
}
