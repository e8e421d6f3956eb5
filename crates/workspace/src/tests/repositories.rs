use std::process::Command;
use std::time::SystemTime;

use super::*;
use crate::GitUndo;

impl Project {
    pub(super) fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        git.args("-c user.name=Test -c user.email=test@example.com -c maintenance.auto=false".split(' '));
        let output = git.args(arguments.split(' ')).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn repository(setup: &[&str]) -> Self {
        let project = Self::with(&["a", "folder/b", "folder/c"]);
        for command in setup.iter().chain(&["add .", "commit -m first", "branch objects/x"]) {
            project.git(command);
        }
        project
    }

    fn git_state(&self) -> [String; 4] {
        ["show-ref --head", "stash list", "status --porcelain --branch", "fsck --no-dangling"]
            .map(|c| self.git(c))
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
    for commands in [
        "commit -am second",
        "add a",
        "stash drop",
        "branch -D objects/x",
        "checkout -b other; commit -am second; gc",
        "config core.pager planted",
    ] {
        let project = Project::repository(&["init"]);
        project.write("a", "stashed");
        project.git("stash");
        project.write("a", "edited");
        let original = project.git_state();
        let run = project.run(|| commands.split("; ").for_each(|command| drop(project.git(command))));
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
    for setup in [&["init"][..], &["init --object-format=sha256"], &["init", "config index.version 4"]] {
        let project = Project::repository(setup);
        project.write("intended", "");
        project.git("add --intent-to-add intended");
        let run = project.run(|| project.refresh_index(1));
        assert!(project.store.changes(run.0, run.1).unwrap().is_empty(), "{setup:?}");
        assert!(project.plan(run).is_empty(), "{setup:?}");
    }
}

#[test]
fn a_repository_that_moved_since_is_left_alone() {
    for later in ["commit --allow-empty -m mine", "checkout -", "tag mine"] {
        let project = Project::repository(&["init"]);
        let run = project.run(|| {
            project.git("checkout -b other");
            project.write("a", "run");
        });
        let early = project.plan(run);
        project.git(later);
        assert!(project.store.apply(&early).is_err(), "{later}");
        let metadata = picture(&project.path(".git"));
        assert_eq!(project.undo(run).git(), GitUndo::MovedSince, "{later}");
        assert_eq!((picture(&project.path(".git")), project.read("a")), (metadata, "old\n".into()));
    }
}

#[test]
fn object_stores_and_locks_are_left_out() {
    let project = Project::with(&[".git/modules/m/HEAD", ".git/modules/m/config"]);
    let files = [".git/objects/x", ".git/lfs/x", ".git/modules/m/objects/x", ".git/index.lock"];
    let run = project.run(|| files.iter().for_each(|file| project.write(file, "")));
    assert!(project.store.changes(run.0, run.1).unwrap().is_empty());
}
