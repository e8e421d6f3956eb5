//! Rough conditions. Each ends in a clear message, with nothing lost. A full disk is in `store`, and a CLI that
//! hangs in `attempts`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::{fs, io, thread};

use hobble_scripted_model::Response;

use crate::kit::{HOBBLE, Model, Outcome, as_normal_user, read, write};

#[test]
fn runs_at_once_in_one_project_all_pass_and_are_all_taken_back() {
    as_normal_user(|world| {
        write("/home/graph.yaml", "inputs: [n]\nnodes: [{id: a, run: 'echo x > made-{{ inputs.n }}'}]");
        world.hobble(&["save", "before"]).succeeds();
        let commands = (0..12).map(|n| match n % 3 {
            0 => world.command(HOBBLE, &["run", "/home/graph.yaml", "--input", &format!("n={n}")]),
            1 => world.command(HOBBLE, &["exec", "touch", &format!("made-{n}")]),
            _ => world.command(HOBBLE, &["save"]),
        });
        thread::scope(|scope| {
            commands.for_each(|mut command| drop(scope.spawn(move || Outcome::of(&mut command).succeeds())));
        });
        assert_eq!(world.outside("ls made-* | wc -l").stdout, "8\n");
        world.hobble(&["audit", "--verify"]).succeeds();
        while world.hobble(&["undo", "--yes"]).code == Some(0) {}
        assert_eq!(world.outside("git status --porcelain").stdout, "");
    });
}

#[test]
fn without_a_home_to_write_in_nothing_runs_and_the_way_out_is_named() {
    as_normal_user(|world| {
        write("/home/graph.yaml", "nodes: [{id: a, run: touch ran}]");
        world.outside("mkdir -m 500 /home/locked /home/closed").succeeds();
        for (home, way_out) in
            [("/home/locked", "HOBBLE_HOME"), ("/home/closed/gone", "HOBBLE_HOME"), ("", "set HOME")]
        {
            world.set("HOME", home);
            for command in ["exec touch ran", "run /home/graph.yaml", "save", "allow host example.com"] {
                let outcome = world.hobble(&Vec::from_iter(command.split(' '))).says("error:").says(way_out);
                assert!(outcome.code != Some(0) && read("ran").is_none(), "{command}");
            }
        }
        world.set("HOME", "/home/locked");
        world.set("HOBBLE_HOME", "/home/elsewhere");
        world.hobble(&["exec", "touch", "ran"]).succeeds();
    });
}

#[test]
fn any_name_works_in_a_project_and_one_that_is_not_text_cannot_name_the_project() {
    as_normal_user(|world| {
        write("/home/graph.yaml", "nodes: [{id: a, worktree: w, run: 'sh change.sh'}]");
        let project = "/home/user/mon projet d'été $x";
        write("change.sh", r#"echo new > "$(printf 'caf\351 \n-x')"; rm -- "$(printf 'old\377')""#);
        world.outside(r#"echo old > "$(printf 'old\377')"; git add -A; git commit -qm odd"#).succeeds();
        fs::rename("/home/user/project", project).unwrap();
        let hobble = |words: &[&str]| Outcome::of(world.command(HOBBLE, words).current_dir(project));
        let is_changed =
            || fs::exists(OsStr::from_bytes(&[project.as_bytes(), b"/caf\xe9 \n-x"].concat())).unwrap();
        let old = || fs::read(OsStr::from_bytes(&[project.as_bytes(), b"/old\xff"].concat())).ok();

        hobble(&["exec", "sh", "change.sh"]).succeeds();
        assert!(is_changed() && old().is_none());
        for command in ["history", "diff", "audit", "show", "runs"] {
            hobble(&[command]).succeeds();
            hobble(&[command, "--json"]).succeeds().json();
        }
        hobble(&["undo", "--yes", "--json"]).succeeds().json();
        assert!(!is_changed() && old().is_some());
        hobble(&["run", "/home/graph.yaml"]).succeeds();
        hobble(&["integrate"]).succeeds();
        assert!(is_changed() && old().is_none());

        let odd = OsStr::from_bytes(b"/home/user/caf\xe9");
        fs::rename(project, odd).unwrap();
        for line in ["exec true", "save", "run /home/graph.yaml", "allow host example.com"] {
            let words = Vec::from_iter(line.split(' '));
            Outcome::of(world.command(HOBBLE, &words).current_dir(odd)).says("UTF-8").says("hint: rename");
        }
    });
}

#[test]
fn endless_output_and_endless_forks_end_at_their_limits() {
    as_normal_user(|world| {
        let graph = "nodes: [{id: a, run: 'echo kept > before; cat /dev/zero'}]";
        // Past the 16 MiB that is kept of it, and below the usual limit only for speed.
        world.run(graph, &["--limit", "output=18MiB"]).exits(1).says("18 MiB of output");
        assert_eq!(read("before").unwrap(), "kept\n");

        write("bomb.sh", "bomb() { bomb | bomb & }; bomb 2>/dev/null; exec tail -f /dev/null\n");
        world
            .outside(&format!("ulimit -u 500; {HOBBLE} exec --limit processes=40 bash bomb.sh"))
            .says("40 processes");
        world.outside("grep -l 'bomb[.]sh' /proc/*/cmdline").exits(1);
        world.hobble(&["audit", "--verify"]).succeeds();
    });
}

#[test]
fn nonsense_from_a_cli_fails_its_node_and_keeps_the_earlier_work() {
    as_normal_user(|world| {
        let nonsense =
            Response::Raw { status: 400, kind: "text/html", headers: "", body: "\x1b[2J\0<é".repeat(9999) };
        let _model = Model::scripted(world, vec![nonsense]);
        let graph = "nodes: [{id: a, run: 'echo kept > before'}, {id: b, prompt: go, depends_on: [a]}]";
        let outcome =
            world.run(graph, &[]).exits(1).says("hobble resume").never_says("\x1b").never_says("\0");
        assert!(outcome.stderr.len() + outcome.stdout.len() < 20_000 && read("before").is_some());
    });
}

#[test]
fn a_closed_pipe_is_no_failure_and_loses_no_work() {
    as_normal_user(|world| {
        write("/home/graph.yaml", "nodes: [{id: a, run: 'echo x > made; seq 99999'}]");
        let lines = "run /home/graph.yaml,runs,show,watch,audit,audit --verify,history,diff,save,check ls,allow,level,clean,\
                     lint --expand /home/graph.yaml,completions bash,undo --dry-run,--help,undo --yes";
        for line in lines.split(',') {
            assert_eq!(read("made").is_some(), !line.starts_with("run /"), "{line}");
            let closed = || Stdio::from(io::pipe().unwrap().1);
            let mut command = world.command(HOBBLE, &Vec::from_iter(line.split(' ')));
            assert_eq!(command.stdout(closed()).stderr(closed()).status().unwrap().code(), Some(0), "{line}");
        }
        assert_eq!(read("made"), None);
        world.outside(&format!("{HOBBLE} exec yes | head -1")).succeeds().says("y\n");
        world.hobble(&["audit", "--verify"]).succeeds();
    });
}
