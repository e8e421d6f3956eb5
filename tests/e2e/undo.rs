use crate::kit::{HOBBLE, Terminal, World, as_every_user, as_normal_user, read, write};

fn listing(world: &World) -> String {
    let files = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    world.outside(&format!("{files}; git for-each-ref; git status --porcelain")).succeeds().stdout
}

#[test]
fn whatever_a_script_did_is_taken_back_and_the_undo_can_be_undone() {
    as_every_user(|world| {
        write("untracked/é \n.txt", "mine");
        write(
            "wreck.sh",
            "rm -r untracked; chmod +x add.sh; ln -s /home/user link; mkdir empty; git add -A; git commit -qm wreck",
        );
        let before = listing(world);
        world.hobble(&["exec", "sh", "wreck.sh"]).succeeds();
        let after = listing(world);
        world.hobble(&["exec", "ls"]).succeeds();

        world.hobble(&["undo"]).exits(1).says("add `--yes`");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["undo"]));
        assert!(terminal.answer("y").contains("bring back  untracked/é \\n.txt"));
        let way_back = terminal.until("hobble undo ") + &terminal.until("\r\n");
        assert_eq!((terminal.exit_code(), listing(world)), (Some(0), before));

        let point = way_back.split_whitespace().last().unwrap();
        world.hobble(&["history"]).says(point).says("before Bash sh wreck.sh");
        world.hobble(&["undo", point, "--yes"]).succeeds();
        assert_eq!(listing(world), after);
    });
}

#[test]
fn later_edits_survive_and_a_conflict_stops_the_undo() {
    as_normal_user(|world| {
        world.hobble(&["undo", "--yes"]).exits(1).says("no run has changed anything");
        world.hobble(&["exec", "-c", "echo run > add.sh; echo run > test.sh"]).succeeds();
        write("test.sh", "mine");
        write("later", "mine");
        world.hobble(&["undo", "--yes"]).exits(1).says("test.sh (changed again since)");
        assert_eq!(read("add.sh").unwrap(), "run\n");
        world.hobble(&["undo", "--yes", "--skip-conflicts"]).succeeds();
        assert_eq!(
            ["add.sh", "test.sh", "later"].map(|name| read(name).unwrap()),
            ["echo $(($1 - $2))\n", "mine", "mine"]
        );
        world.hobble(&["undo", "ffff0000", "--yes"]).exits(1).says("hobble history");
    });
}

#[test]
fn a_diff_applies_with_git() {
    as_normal_user(|world| {
        world.hobble(&["exec", "-c", "printf 'a\\r\\nb' > new; rm test.sh; echo more >> add.sh"]).succeeds();
        world
            .outside(&format!("{HOBBLE} diff | git apply --reverse && git status --porcelain"))
            .succeeds()
            .never_says(".sh\n");
        assert_eq!(read("new"), None);
    });
}

#[test]
fn a_named_point_is_returned_to_by_its_name() {
    as_normal_user(|world| {
        let before = listing(world);
        let saved = world.hobble(&["save", "before café", "--json"]).succeeds().json();
        write("add.sh", "mine");
        world.hobble(&["diff", "before café"]).succeeds().says("+mine");
        world
            .hobble(&["history"])
            .says("before café")
            .says(saved["point"].as_str().unwrap().get(..8).unwrap());
        world.hobble(&["undo", "before café", "--yes"]).succeeds();
        assert_eq!(listing(world), before);

        write("add.sh", "again");
        world.hobble(&["save", "before café"]).succeeds().says("that name meant");
        world.hobble(&["undo", "before café", "--yes"]).succeeds().says("nothing to change");
        world.hobble(&["save", "last"]).exits(1).says("cannot name a restore point");
    });
}
