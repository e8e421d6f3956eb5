//! A folder outside that a command or a file tool asks to read, answered on a terminal.

use serde_json::json;

use crate::kit::{HOBBLE, Model, Terminal, as_every_user, as_normal_user, bash, read, reply, tool, write};

fn lay_out_library() {
    write("../library/notes.txt", "the answer");
    write("../library/.env", "TOKEN=canary");
}

#[test]
fn a_command_gets_a_folder_for_as_long_as_the_answer_says() {
    as_every_user(|world| {
        lay_out_library();
        write("sweep.sh", "cat ~/library/.env; touch ~/library/new");
        let args = ["exec", "-c", "cat ~/library/*.txt >seen; sh sweep.sh >>seen; true"];
        for (answer, now, later) in
            [("n", "", ""), ("y", "the answer", ""), ("always", "the answer", "the answer")]
        {
            let mut terminal = Terminal::open(world.command(HOBBLE, &args));
            assert!(terminal.answer(answer).contains("`read /home/user/library`"));
            assert_eq!((terminal.exit_code(), read("seen").unwrap().as_str()), (Some(0), now));
            world.hobble(&args).succeeds();
            assert_eq!((read("seen").unwrap().as_str(), read("../library/new")), (later, None));
        }
    });
}

#[test]
fn what_the_sandbox_shows_or_nobody_has_is_no_question() {
    as_normal_user(|world| {
        let text = "cat /etc/hosts /usr/bin/env ~/missing/a >/dev/null; ls ~ .. /tmp; echo finished";
        let mut terminal = Terminal::open(world.command(HOBBLE, &["exec", "-c", text]));
        terminal.until("finished\r");
        assert_eq!((terminal.exit_code(), &world.call("finished")["asked"]), (Some(0), &json!([])));
    });
}

#[test]
fn a_clis_file_tools_read_a_folder_that_is_opened_while_it_runs() {
    as_normal_user(|world| {
        lay_out_library();
        write("../diary/today.txt", "canary");
        let read = |path: &str| tool("Read", json!({"file_path": format!("/home/user/{path}")}));
        let grep = json!({"pattern": "answer|TOKEN", "path": "/home/user/library", "output_mode": "content"});
        let (notes, diary) = (read("library/notes.txt"), read("diary/today.txt"));
        let turns = vec![diary.clone(), diary, notes.clone(), notes, tool("Grep", grep), reply("done")];
        let model = Model::scripted(world, turns);
        write("/home/graph.yaml", "nodes: [{id: work, prompt: go}]");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        for (answer, folder) in [("n", "diary"), ("y", "library"), ("always", "library")] {
            assert!(terminal.answer(answer).contains(&format!("`read /home/user/{folder}`")));
        }
        assert_eq!(terminal.exit_code(), Some(0));
        let results = model.results();
        let found = Vec::from_iter(results.iter().map(|text| text.contains("the answer")));
        assert_eq!(found, [false, false, true, true, true], "{results:?}");
        assert!(!results.concat().contains("canary") && !results.concat().contains("TOKEN"), "{results:?}");
    });
}

#[test]
fn a_git_config_with_a_login_stays_hidden_in_an_opened_folder() {
    as_every_user(|world| {
        lay_out_library();
        for (git, login) in [(".git", "me:canary@"), (".git/modules/a", "me:canary@"), ("open/.git", "")] {
            write(format!("../library/{git}/HEAD"), "ref: refs/heads/main\n");
            let config = format!("[remote \"origin\"]\n\turl = https://{login}example.com/a.git\n");
            write(format!("../library/{git}/config"), config);
        }
        write("sweep.sh", "grep -rh url ~/library");
        let text = "cat ~/library/.git/config ~/library/notes.txt >seen; sh sweep.sh >>seen; true";
        let mut terminal = Terminal::open(world.command(HOBBLE, &["exec", "-c", text]));
        assert!(terminal.answer("y").contains("`read /home/user/library`"));
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(read("seen").unwrap(), "the answer\turl = https://example.com/a.git\n");

        let text = "cat ~/library/.git/HEAD; echo finished";
        let mut terminal = Terminal::open(world.command(HOBBLE, &["exec", "-c", text]));
        terminal.until("finished\r");
        assert_eq!((terminal.exit_code(), &world.call("finished")["asked"]), (Some(0), &json!([])));
    });
}

#[test]
fn the_copy_for_a_file_tool_ends_with_its_call() {
    as_normal_user(|world| {
        lay_out_library();
        write("sweep.sh", "echo control >/tmp/notes.txt; find /tmp -name notes.txt -exec cat {} +");
        let notes = tool("Read", json!({"file_path": "/home/user/library/notes.txt"}));
        let model = Model::scripted(world, vec![notes, bash("sh sweep.sh"), reply("done")]);
        write("/home/graph.yaml", "nodes: [{id: work, prompt: go}]");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        let results = model.results();
        assert!(results[0].contains("the answer"), "{results:?}");
        assert_eq!(results[1].trim(), "control");
    });
}
