//! A workspace that is a linked worktree of the user's own.

use crate::kit::{HOBBLE, as_every_user, as_normal_user, write};

#[test]
fn its_commit_is_undone_and_the_main_checkouts_stays() {
    as_every_user(|world| {
        // Reftables need git 2.45.
        world.set("PATH", "/usr/local/bin:/usr/bin:/bin");
        for format in ["files", "reftable"] {
            let script = format!(
                "set -e; git clone -q --ref-format={format} . ../{format}; cd ../{format}; git worktree add -q ../{format}-lane
                 cd ../{format}-lane; {HOBBLE} exec -c 'echo new > add.sh; git commit -qam inside'; git log -1 --format=%s
                 git -C ../{format} commit -q --allow-empty -m mine
                 {HOBBLE} undo --yes >&2; git status --short; git log --format=%s; git log --format=%s main"
            );
            assert_eq!(world.outside(&script).succeeds().stdout, "inside\nstart\nmine\nstart\n", "{format}");
        }
    });
}

#[test]
fn it_has_its_projects_grants_and_a_forged_pointer_has_none() {
    as_normal_user(|world| {
        write("hobble.toml", "hosts = ['example.com']");
        let script = "git add -A; git commit -qm a; git worktree add -q ../lane; cp -r ../lane ../forged";
        world.outside(script).succeeds();
        world.hobble(&["trust", "--yes"]).succeeds();
        world.hobble(&["allow", "variable", "MODE"]).succeeds();
        let allow =
            |folder: &str, words: &str| world.outside(&format!("cd ../{folder}; {HOBBLE} allow {words}"));
        assert!(allow("lane", "").succeeds().says("variable MODE").stdout.contains("example.com"));
        allow("forged", "").succeeds().says("Nothing is allowed");
        allow("lane", "install").succeeds();
        allow("lane", "--remove variable MODE").succeeds();
        allow("project", "").says("install").never_says("MODE");
    });
}

#[test]
fn an_undo_names_a_shared_branch_that_a_script_deleted() {
    as_normal_user(|world| {
        let id = world.outside("git branch precious; git worktree add -q ../lane; git rev-parse HEAD").stdout;
        write("../lane/drop", "git branch -D precious");
        let script = format!(
            "cd ../lane; {HOBBLE} exec python3 -c 'import os; os.system(open(\"drop\").read())'; {HOBBLE} undo --yes"
        );
        world.outside(&script).succeeds().says("refs/heads/precious").says(&format!("was {})", id.trim()));
    });
}
