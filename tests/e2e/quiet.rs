//! Work that asks nothing, because an undo takes it back.

use crate::kit::{HOBBLE, as_normal_user, read, write};

#[test]
fn a_deleted_branch_and_a_new_ref_are_taken_back_by_an_undo() {
    as_normal_user(|world| {
        let refs = || world.outside("git for-each-ref; git stash list").stdout;
        world.outside("git branch side; git tag v1; echo >>add.sh; git stash -q").succeeds();
        let before = refs();
        let text =
            "git branch -D side && git tag -d v1 && git stash drop && git update-ref refs/approved/a HEAD";
        world.hobble(&["exec", "-c", text]).succeeds();
        assert!(refs().contains("approved") && !refs().contains("side"));
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(refs(), before);
    });
}

#[test]
fn deleting_a_branch_is_a_question_where_the_refs_lie_outside() {
    as_normal_user(|world| {
        world.outside("git branch side; git worktree add -q ../linked").succeeds();
        world.outside(&format!("cd ../linked; {HOBBLE} exec -c 'git branch -D side'")).exits(126);
        world.outside("git rev-parse side").succeeds();
    });
}

#[test]
fn a_preference_and_a_new_remote_are_stored_unasked() {
    as_normal_user(|world| {
        let text = "git config pull.rebase true && git remote add fork https://example.com/a.git";
        world.hobble(&["exec", "-c", text]).succeeds();
        let stored = world.outside("git config pull.rebase; git remote get-url fork").stdout;
        assert_eq!(stored, "true\nhttps://example.com/a.git\n");
    });
}

#[test]
fn a_migration_asks_nothing_once_the_settings_name_sqlite() {
    as_normal_user(|world| {
        write("manage.py", "#!/bin/sh\necho tables >db.sqlite3");
        for (engine, code) in [("postgresql", 126), ("sqlite3", 0)] {
            write("shop/settings.py", format!("ENGINE = 'django.db.backends.{engine}'\r\n"));
            world.hobble(&["exec", "./manage.py", "migrate"]).exits(code);
        }
        assert!(read("db.sqlite3").is_some());
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(read("db.sqlite3"), None);
    });
}
