//! A host that is not allowed yet, answered on a terminal.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::kit::codex::{Vendor, calls, command};
use crate::kit::{
    HOBBLE, Model, Site, Terminal, World, as_every_user, as_normal_user, bash, read, reply, write,
};

/// A site with a name, and that name with its port.
fn named_site() -> (Site, String) {
    write("/etc/hosts", "127.0.0.1 localhost app.example.com\n");
    let site = Site::start();
    let host = format!("app.example.com:{}", site.port());
    (site, host)
}

fn on_terminal(world: &World, script: &str, flags: &[&str]) -> Terminal {
    write("probe.sh", script);
    Terminal::open(world.command(HOBBLE, &[&["exec"], flags, &["--", "bash", "probe.sh"]].concat()))
}

#[test]
fn parallel_connections_share_a_question_and_its_yes_ends_with_the_command() {
    as_every_user(|world| {
        let (site, host) = named_site();
        write("fetch.sh", format!("for n in 1 2 3; do curl -s http://{host} & done; wait"));
        write(
            "/home/graph.yaml",
            "nodes: [{id: a, run: sh fetch.sh, success_check: {verify: {command: sh fetch.sh >again}}}]",
        );
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        let question = terminal.answer("y");
        assert!(question.contains(&host) && question.contains("`everywhere`"), "{question}");
        // Only now has the name been looked up.
        assert!(terminal.answer("y").contains("127.0.0.1, on this machine or its network"));
        assert!(terminal.answer("n").contains("you have not allowed"));
        assert_eq!((terminal.exit_code(), site.visits()), (Some(0), 3));
        let (first, second) = (world.call("fetch.sh"), world.call(">again"));
        assert_eq!((&first["asked"][0], &first["hosts"]), (&json!([host, "yes"]), &json!([host])));
        assert_eq!((&second["asked"], &second["refused_hosts"]), (&json!([[host, "no"]]), &json!([host])));
    });
}

#[test]
fn codex_commands_that_run_at_once_each_have_their_own_questions_and_hosts() {
    as_normal_user(|world| {
        let site = Site::start();
        let host = format!("127.0.0.1:{}", site.port());
        let fetch = format!("curl -s --noproxy '' http://{host}");
        write("older.sh", format!("echo >/tmp/up; read </tmp/go; {fetch}; echo >/tmp/done; read </tmp/go"));
        write("newer.sh", format!("echo >/tmp/go; read </tmp/done; {fetch}"));
        let commands = calls(&[
            command("mkfifo /tmp/up /tmp/go /tmp/done"),
            ("exec_command", json!({"cmd": "bash older.sh", "yield_time_ms": 1})),
            command("cat /tmp/up"),
            command("bash newer.sh"),
        ]);
        let _vendor = Vendor::scripted(world, vec![commands, reply("done")]);
        write("/home/graph.yaml", "nodes: [{id: work, runtime: codex, prompt: go}]");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        assert!(terminal.answer("y").contains("| bash older.sh"));
        assert!(terminal.answer("n").contains("| bash newer.sh"));
        assert_eq!((terminal.exit_code(), site.visits()), (Some(0), 1));
        let hosts = |call: &str| ["hosts", "refused_hosts"].map(|list| world.call(call)[list].clone());
        assert_eq!(hosts("older.sh"), [json!([host]), json!([])]);
        assert_eq!(hosts("newer.sh"), [json!([]), json!([host])]);
    });
}

#[test]
fn a_no_is_not_asked_again_and_offline_asks_nothing() {
    as_normal_user(|world| {
        let (site, host) = named_site();
        let script = format!("curl -s http://{host}; curl -s http://{host}");
        let mut terminal = on_terminal(world, &script, &[]);
        terminal.answer("");
        assert!(!terminal.until(&format!("hobble allow host {host}")).contains("[y/N]"));
        assert_eq!(terminal.exit_code(), Some(0));
        assert!(!on_terminal(world, &script, &["--offline"]).until("is offline").contains("[y/N]"));
        assert_eq!(site.visits(), 0);
    });
}

#[test]
fn an_answer_is_remembered_for_the_project_or_everywhere() {
    as_normal_user(|world| {
        let (site, host) = named_site();
        let elsewhere = format!("mkdir -p ../other; cd ../other; {HOBBLE} exec -- curl -sf http://{host}");
        for (answer, elsewhere_exits) in [("always", 22), ("everywhere", 0)] {
            let mut terminal = on_terminal(world, &format!("curl -sf http://{host}"), &[]);
            terminal.answer(answer);
            assert_eq!(terminal.exit_code(), Some(0));
            world.hobble(&["exec", "--", "bash", "probe.sh"]).succeeds();
            world.outside(&elsewhere).exits(elsewhere_exits);
            world.hobble(&["allow", "--remove", "host", &host]).succeeds();
        }
        assert_eq!(site.visits(), 5);
    });
}

#[test]
fn a_host_allowed_during_a_command_is_reached_even_by_a_client_that_ignores_the_proxy() {
    as_normal_user(|world| {
        let certificate = crate::kit::serve_tls(&["app.example.com"], |_| {
            hobble_scripted_model::Response::Json(200, json!("welcome"))
        });
        write("/home/company.pem", certificate);
        world.set("NODE_EXTRA_CA_CERTS", "/home/company.pem");
        world.outside("mkfifo gate").succeeds();
        write(
            "get.js",
            "fetch('https://app.example.com').then(r => r.text()).then(console.log, () => console.log('shut'))",
        );
        let script = "unset NODE_USE_ENV_PROXY; /home/kit/node get.js >before; echo waiting; read <gate; /home/kit/node get.js >after";
        let mut terminal = on_terminal(world, script, &["--questions", "refuse", "--read", "/home/kit/node"]);
        terminal.until("waiting");
        world.hobble(&["allow", "host", "app.example.com:443"]).succeeds();
        write("gate", "\n");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(["before", "after"].map(|name| read(name).unwrap()), ["shut\n", "\"welcome\"\n"]);
    });
}

#[test]
fn a_connection_does_not_outlive_the_command_that_got_its_yes() {
    as_normal_user(|world| {
        write("/etc/hosts", "127.0.0.1 localhost app.example.com\n");
        let listener = TcpListener::bind("127.0.0.1:80").unwrap();
        let server = std::thread::spawn(move || {
            let mut held = listener.accept().unwrap().0;
            writeln!(held, "hello").map(|()| held).unwrap()
        });
        write(
            "hold.sh",
            "mkfifo /tmp/open /tmp/shut
             (exec 3<>/dev/tcp/app.example.com/80; head -n1 <&3 >/tmp/open; cat <&3; echo cut >/tmp/shut) &
             cat /tmp/open >first",
        );
        write("wait.sh", "timeout 30 cat /tmp/shut >second");
        let _model = Model::scripted(world, vec![bash("bash hold.sh"), bash("sh wait.sh"), reply("done")]);
        write("/home/graph.yaml", "nodes: [{id: work, prompt: go}]");
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        terminal.answer("y");
        terminal.answer("y");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(["first", "second"].map(|name| read(name).unwrap()), ["hello\n", "cut\n"]);
        server.join().unwrap();
    });
}
