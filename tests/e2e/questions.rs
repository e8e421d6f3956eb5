use crate::kit::{HOBBLE, Model, Terminal, as_every_user, as_normal_user, bash, read, reply, write};

#[test]
fn with_no_terminal_the_answer_is_no() {
    as_normal_user(|world| {
        world
            .outside(&format!("echo y | {HOBBLE} exec -c 'echo x > .envrc'"))
            .exits(126)
            .says("no terminal to ask on");
        assert_eq!(world.call(".envrc")["answer"], "nobody_to_ask");
        let refusing = Terminal::open(
            world.command(HOBBLE, &["exec", "--questions", "refuse", "-c", "echo x > .envrc"]),
        );
        assert_eq!((refusing.exit_code(), read(".envrc")), (Some(126), None));
    });
}

#[test]
fn a_yes_opens_what_the_question_named_for_that_one_command() {
    as_every_user(|world| {
        write(".env", "canary.first");
        write("web/.env", "canary.second");
        write("spy.sh", "cat .env web/.env > $1");
        let turns = vec![
            bash("cat .env > refused"),
            bash("cat .env >/dev/null; sh spy.sh during"),
            bash("sh spy.sh after"),
            reply("done"),
        ];
        let model = Model::scripted(world, turns);
        write("/home/graph.yaml", "nodes: [{id: work, prompt: go}]");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        let question = terminal.answer("");
        assert!(
            ["Node work needs your yes", "What ", "To    .env", "Undo ", "| cat .env > refused"]
                .iter()
                .all(|part| question.contains(part)),
            "{question}"
        );
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(
            ["refused", "during", "after"].map(read),
            [None, Some("canary.first".into()), Some(String::new())]
        );
        assert!(model.results()[0].contains("The user said no"), "{:?}", model.results());
        assert_eq!(world.call("during")["granted"][0], "/home/user/project/.env");
    });
}

#[test]
fn a_question_parks_only_its_node() {
    as_normal_user(|world| {
        world.outside("mkfifo gate").succeeds();
        let graph = "nodes:
          - {id: asks, run: \"git config core.editor \\e[2Jvi\"}
          - {id: waits, run: cat gate}
          - {id: follows, depends_on: [waits], run: echo done > gate}";
        write("/home/graph.yaml", graph);
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        let question = terminal.until("Allow it");
        assert!(!question.contains('\x1b'), "{question:?}");
        write("gate", "");
        assert_eq!(read("gate").unwrap(), "done\n");
        terminal.answer("yes");
        assert_eq!(terminal.exit_code(), Some(0));
        assert!(read(".git/config").unwrap().contains("editor"));
    });
}
