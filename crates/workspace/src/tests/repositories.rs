use std::process::Command;
use std::time::SystemTime;

use super::*;
use crate::GitUndo;

/// A repository of each kind that git keeps its refs in. Reftables need git 2.45.
pub(super) const INITS: [&str; 2] = ["init -b main", "init -b main --ref-format=reftable"];

impl Project {
    pub(super) fn git(&self, arguments: &str) -> String {
        self.shell(&format!("git {arguments}"))
    }

    pub(super) fn shell(&self, script: &str) -> String {
        let git = "git() { command git -c user.name=Test -c user.email=test@example.com -c maintenance.auto=false \"$@\"; }";
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        let output =
            shell.args(["-ec", &format!("{git}\n{script}")]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// `init` is what git is told first.
    pub(super) fn repository(init: &str) -> Self {
        let project = Self::with(&["a", "folder/b", "folder/c"]);
        project.git(&format!("{init}; git add .; git commit -m first; git branch objects/x"));
        project
    }

    pub(super) fn run_script(&self, script: &str) -> (PointId, PointId) {
        self.run(|| drop(self.shell(script)))
    }

    pub(super) fn git_state(&self) -> String {
        self.git("show-ref --head; git stash list; git status --porcelain --branch; git fsck --no-dangling")
    }

    fn refresh_index(&self, seconds: u64) {
        let index = || fs::read(self.path(".git/index")).unwrap();
        let (old, time) = (index(), SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds));
        File::open(self.path("folder/b")).unwrap().set_modified(time).unwrap();
        self.git("status");
        assert_ne!(index(), old);
    }
}

#[test]
fn commits_branches_stash_and_index_come_back() {
    let all = [
        "commit -am second",
        "add a",
        "stash drop",
        "branch -D objects/x",
        "checkout -b other; git commit -am second; git gc",
        "config core.pager planted",
    ];
    for (init, commands) in INITS.iter().flat_map(|init| all.map(|commands| (init, commands))) {
        let project = Project::repository(init);
        project.shell("echo stashed > a; git stash; echo edited > a");
        let original = project.git_state();
        let run = project.run_script(&format!("git {commands}"));
        let changes = project.store.changes(run.0, run.1).unwrap();
        let named: Vec<_> = changes.files.iter().map(|change| change.path.to_str().unwrap()).collect();
        assert_eq!(named, Vec::from_iter(commands.starts_with("config").then_some(".git/config")));
        assert!(changes.git_moved, "{commands}");

        project.refresh_index(1);
        let plan = project.plan(run);
        assert!(plan.git() == GitUndo::Restored && plan.conflicts().is_empty(), "{commands}");
        for seconds in [2, 3] {
            project.refresh_index(seconds);
            project.store.apply(&plan).unwrap();
        }
        assert_eq!(project.git_state(), original, "{commands}");
        assert!(!project.read(".git/config").contains("planted"));
    }
}

#[test]
fn a_status_is_no_change() {
    for setup in ["init", "init --object-format=sha256", "init; git config index.version 4"] {
        let project = Project::repository(setup);
        project.shell(": > intended; git add --intent-to-add intended");
        let run = project.run(|| project.refresh_index(1));
        assert!(project.store.changes(run.0, run.1).unwrap().is_empty(), "{setup:?}");
        assert!(project.plan(run).is_empty(), "{setup:?}");
    }
}

#[test]
fn a_reftable_that_moved_since_is_left_alone() {
    let project = Project::repository(INITS[1]);
    let run = project.run_script("git checkout -b other; echo run > a");
    project.git("tag mine");
    let metadata = picture(&project.path(".git"));
    assert_eq!(project.undo(run).git(), GitUndo::MovedSince);
    assert_eq!((picture(&project.path(".git")), project.read("a")), (metadata, "old\n".into()));
}

#[test]
fn the_branches_that_tasks_delivered_during_a_change_stay() {
    let tasks = "hobble/20270101-000000-000000";
    let deliver = format!("git branch -f {tasks}/$n $(git commit-tree -m $n HEAD^{{tree}})");
    for init in INITS {
        let project = Project::repository(init);
        project.git(&format!("branch {tasks}/moved"));
        let run = project.run_script(&format!(
            "echo run > a; git commit -qam run; for n in moved new; do {deliver}; done"
        ));
        project.undo(run);
        assert_eq!(
            refs_in_short(&project),
            format!("{tasks}/moved=moved {tasks}/new=new *main=first"),
            "{init}"
        );
    }
}

#[test]
fn a_ref_that_moves_after_planning_stops_the_undo() {
    let project = Project::repository(INITS[0]);
    let plan = project.plan(project.run_script("git checkout -b other; echo run > a"));
    project.git("tag mine");
    assert!(matches!(project.store.apply(&plan), Err(StoreError::ChangedSince(_))));
}

/// Each ref with the subject of its commit, a star before the one that is checked out, and then what is staged.
fn refs_in_short(project: &Project) -> String {
    let format = "%(HEAD)%(refname:short)=%(subject)";
    let listed = project.git(&format!(
        "fsck --no-dangling; git for-each-ref --format='{format}'; git diff --cached --name-only"
    ));
    Vec::from_iter(listed.split_whitespace().filter(|word| *word != "objects/x=first")).join(" ")
}

#[test]
fn each_ref_goes_back_unless_it_has_moved_or_a_commit_of_the_users_would_be_lost() {
    let (run, mine) = ("echo run > a; git commit -qam run", "git commit -q --allow-empty -m mine");
    let feature = "git switch -qc feature; MINE; git switch -q main";
    for (earlier, script, later, expected) in [
        (":", "RUN", "git tag v1", "*main=first v1=run"),
        (":", "RUN", "echo > folder/b; git add folder/b", "*main=first folder/b"),
        (":", "RUN", "echo > folder/b; git stash -qm s", "*main=first stash=On main: s"),
        (":", "RUN", "git switch -qc topic; MINE", "main=first *topic=mine"),
        (":", "RUN; git tag -am v1 v1; git branch side", "git gc -q", "*main=first"),
        (":", "RUN; git branch side", "MINE", "*main=mine"),
        (":", "git switch -qc side; RUN", "git switch -q main", "*main=first"),
        (":", "git switch -qc side; RUN", "MINE", "main=first *side=mine"),
        (":", "git switch -qc side; RUN", "git worktree add -q ../other main", "main=first *side=run"),
        (":", "git branch side", "git worktree add -q ../other side", "*main=first side=first"),
        ("git branch gone", "git branch -qD gone", "git branch gone/new", "gone/new=first *main=first"),
        (feature, "git merge -q feature", "git branch -qd feature", "*main=mine"),
        (feature, "RUN", "git branch -qD feature", "*main=first"),
        ("MINE", "git branch backup; git reset -q HEAD~", "RUN", "backup=mine *main=run"),
    ] {
        let spelled = |script: &str| script.replace("RUN", run).replace("MINE", mine);
        let project = Project::repository(INITS[0]);
        project.shell(&spelled(earlier));
        let change = project.run_script(&spelled(script));
        project.shell(&spelled(later));
        project.undo(change);
        assert_eq!(refs_in_short(&project), expected, "{script}, then {later}");
    }
}

#[test]
fn what_was_staged_since_stays_in_any_format_of_index() {
    for setup in ["init", "init --object-format=sha256", "init; git config index.version 4"] {
        let project = Project::repository(setup);
        let run = project.run_script("touch new; git add new; git rm -q folder/c");
        project
            .shell("echo mine > folder/b; git add folder/b; : > intended; git add --intent-to-add intended");
        project.undo(run);
        assert_eq!(
            project.git("fsck --no-dangling; git status --porcelain"),
            "M  folder/b\n A intended\n",
            "{setup}"
        );
    }
}

#[test]
fn a_commit_that_may_be_the_users_keeps_a_ref_when_it_is_taken_back() {
    let project = Project::repository(INITS[0]);
    let (before, after) = project.run_script("git commit -q --allow-empty -m mine");
    let choice = Choice { only: crate::Paths::all(), overwrite: crate::Paths::all() };
    let plan = project.store.plan_reversals(&[Reversal { before, after, is_certain: false }], after, &choice);
    project.store.apply(&plan.unwrap()).unwrap();
    assert_eq!(project.git("log --format=%s; git log --format=%s --all --not HEAD"), "first\nmine\n");
}

#[test]
fn lost_objects_come_back() {
    const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";
    for (is_packed, script) in [
        (false, "git reset -q --hard HEAD~; git clean -qfdx; PRUNE"),
        (false, "git stash drop -q; git branch -qD side; PRUNE"),
        (true, "git stash drop -q; git branch -qD side; PRUNE"),
        (false, "rm -rf .git/objects"),
        (true, "rm -f .git/objects/pack/*"),
        (true, "rm -rf .git"),
        (false, "rm -rf .git; git init -q; git add .; git commit -qm anew"),
        (true, "for file in .git/objects/??/* .git/objects/pack/*; do chmod u+w $file; : > $file; done"),
    ] {
        let project = Project::repository("init");
        project.shell(
            "git checkout -qb side; echo side > a; git commit -qam side; git checkout -q -; \
             echo second > a; git commit -qam second; echo stashed > a; git stash -q",
        );
        project.shell(if is_packed { "git gc -q" } else { "" });
        project.shell("echo staged > a; git add a; echo edited > a; echo new > untracked");
        let original = project.git_state();
        let run = project.run_script(&script.replace("PRUNE", PRUNE));
        assert!(project.store.changes(run.0, run.1).unwrap().git_moved, "{script}");
        let plan = project.undo(run);
        project.store.apply(&plan).unwrap();
        assert_eq!((plan.git(), project.git_state()), (GitUndo::Restored, original), "{script}");
    }
}

#[test]
fn what_a_restored_stash_needs_comes_back_even_if_the_user_pruned_it() {
    let project = Project::repository("init");
    project.shell("echo stashed > a; git stash -q");
    let original = project.git_state();
    let run = project.run_script("git stash drop -q");
    project.git("prune");
    project.undo(run);
    assert_eq!(project.git_state(), original);
}

#[test]
fn objects_are_added_to_a_repository_that_moved_since_and_none_is_removed() {
    let project = Project::repository("init");
    let run = project.run_script("git rev-parse HEAD:a | sed 's|..|.git/objects/&/|' | xargs rm -f");
    project.git("tag mine");
    project.undo(run);
    project.git("fsck");

    let run = project.run_script("echo run > a; git commit -qam run");
    let commit = project.git("rev-parse HEAD");
    project.undo(run);
    assert_eq!(project.git(&format!("show {}:a", commit.trim())), "run\n");
}

#[test]
fn a_repository_that_the_run_made_goes_whole() {
    let project = Project::with(&["a"]);
    let original = project.picture();
    project.undo(project.run_script("git init -q; git add a; git commit -qm first"));
    assert_eq!(project.picture(), original);
}

#[test]
fn new_objects_and_temporary_files_are_no_change_but_nothing_else_passes_for_one() {
    let (project, id) = (Project::with(&[".git/HEAD"]), "a".repeat(64));
    let is_change = |file: &str| {
        let run = project.run(|| project.write(&format!(".git/{file}"), ""));
        !project.store.changes(run.0, run.1).unwrap().is_empty()
    };
    let loose = format!("objects/ab/{id:.38}");
    let others = [
        format!("modules/m/{loose}"),
        format!("lfs/objects/aa/aa/{id}"),
        format!("objects/pack/pack-{id}.idx"),
    ];
    for file in others.iter().map(String::as_str).chain([&loose, "index.lock", "objects/pack/tmp_pack_1"]) {
        assert!(!is_change(file), "{file}");
    }
    for file in [
        "objects/info/alternates",
        &format!("refs/heads/{loose}"),
        &format!("modules/m/refs/replace/objects/aa/aa/{id}"),
    ] {
        assert!(is_change(file), "{file}");
    }
}

#[test]
fn a_pack_is_held_past_the_limit_for_files_and_so_is_a_submodules() {
    let pack = format!(".git/modules/m/objects/pack/pack-{}.pack", "a".repeat(40));
    let project = Project::with(&[&pack]);
    project.grow_past_the_limit(&pack);
    project.undo(project.run(|| project.remove(".git/modules/m/objects")));
    assert_eq!(project.path(&pack).metadata().unwrap().len(), MAX_FILE_BYTES + 1);
}
