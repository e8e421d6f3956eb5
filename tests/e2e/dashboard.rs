//! The dashboard, in Chromium and through `curl`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread;

use serde_json::{Value, json};

use crate::kit::{
    Browser, HOBBLE, Model, Outcome, PROJECT, Site, Terminal, World, as_every_user, as_normal_user, bash,
    present, read, reply, write,
};

const HOME_PAGE: &str = "http://127.0.0.1:8642/";
const GATED: &str = "name: gated
nodes:
  - {id: work, run: 'echo made > made.txt'}
  - {id: review, type: gate, depends_on: [work]}";

/// `hobble serve`, and a script that has its token.
pub(crate) struct Server<'a> {
    world: &'a World,
    child: Child,
    pub(crate) link: String,
    bearer: String,
}

impl<'a> Server<'a> {
    pub(crate) fn start(world: &'a World) -> Self {
        let mut serve = world.command(HOBBLE, &["serve", "--json"]);
        let mut child = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let said: Value = serde_json::from_str(&line).unwrap();
        let bearer = format!("Authorization: Bearer {}", said["token"].as_str().unwrap());
        Self { world, child, link: said["url"].as_str().unwrap().into(), bearer }
    }

    /// With the headers of the answer.
    pub(crate) fn unsigned(&self, path: &str, flags: &[&str]) -> Outcome {
        let url = format!("{HOME_PAGE}{path}");
        Outcome::of(&mut self.world.command("curl", &[&["-si", "--path-as-is", &url], flags].concat()))
    }

    pub(crate) fn signed(&self, path: &str, flags: &[&str]) -> Outcome {
        self.unsigned(path, &[&["-H", &self.bearer], flags].concat())
    }

    /// The path of the newest run's routes.
    pub(crate) fn newest(&self) -> String {
        format!("run/{}/api", body(&self.signed("api/cards", &[]))[0]["run_id"].as_str().unwrap())
    }

    pub(crate) fn stream(&self, path: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect("127.0.0.1:8642").unwrap();
        write!(stream, "GET /{path} HTTP/1.1\r\nHost: localhost:8642\r\n{}\r\n\r\n", self.bearer).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        BufReader::new(stream)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

pub(crate) fn body(answer: &Outcome) -> Value {
    serde_json::from_str(answer.stdout.split_once("\r\n\r\n").unwrap().1).unwrap()
}

pub(crate) fn events(stream: impl BufRead) -> impl Iterator<Item = Value> {
    stream.lines().filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data: ")?).ok())
}

#[test]
fn a_browser_answers_a_live_question_and_shows_markup_as_text() {
    as_normal_user(|world| {
        const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";
        let _model = Model::scripted(world, vec![bash("sudo true"), reply(&format!("{MARKUP}\u{202e}"))]);
        write(
            "/home/graph.yaml",
            "nodes: [{id: talk, prompt: say}, {id: asks, depends_on: [talk], run: 'echo x > .envrc'}]",
        );
        let mut terminal = Terminal::open(world.command(HOBBLE, &["run", "/home/graph.yaml"]));
        terminal.until("Follow it at ");
        let mut browser = Browser::open(world, terminal.until("\n").trim());
        browser.sees(".question pre", "echo x > .envrc");
        assert_eq!(
            browser.evaluate("[document.title, location.hash]"),
            json!(["(1) graph.yaml · hobble", ""])
        );

        browser
            .press("talk")
            .sees(".node pre", &format!("{MARKUP}\\u{{202e}}"))
            .sees(".node summary", "denied");
        assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);

        // More tabs than a browser has connections to one server.
        for _ in 0..6 {
            browser.step(json!([null, "newTab"]));
            browser.go(HOME_PAGE).sees("header", "1 waiting for you");
        }
        assert_eq!(read(".envrc"), None);
        browser.press("Yes, once");
        assert_eq!((terminal.exit_code(), read(".envrc")), (Some(0), Some("x\n".into())));
        browser.sees("main", "process has ended").sees(".run", "passed");
    });
}

#[test]
fn a_browser_sends_work_back_outlasts_a_restart_and_undoes() {
    as_normal_user(|world| {
        let changed = vec![bash("echo two > made.txt"), reply("changed")];
        let made = vec![bash("echo 2 > made.txt"), reply("made")];
        let _model = Model::by_prompt(world, vec![("in words", changed), ("", made)]);
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.sees("h1", "No runs yet").evaluate(
            "Notification = class { static permission = 'granted'; constructor(title) { window.told = title } };
             document.hasFocus = () => false; 0",
        );
        world.run(&GATED.replace("run: 'echo made > made.txt'", "prompt: count"), &[]).exits(2);
        browser.sees(".question .added", "+2");
        assert_eq!(browser.evaluate("window.told"), "gated waits for you");
        browser.step(json!(["textarea", "fill", "Put it in words"]));
        browser.evaluate("import('/assets/storage.js').then((storage) => storage.saveStorage())");

        drop(server);
        browser.sees("main", "cannot be reached");
        let server = Server::start(world);
        browser.press("Go there").sees("h1", "Sign in").go(&server.link);
        browser.press("Send back").sees(".question .added", "+two");
        browser.press("Approve").sees(".run", "passed").press("gated").sees(".box.passed", "review");
        assert_eq!(browser.evaluate("document.title"), "gated · hobble");
        browser.press("timeline").sees(".lane", "work").sees(".node", "Attempt 2");
        browser.press("files").press("made.txt").sees(".lines", "two");

        browser.press("changes").press("Undo this run").sees("dialog .deleted", "-two");
        assert_eq!(read("made.txt").unwrap(), "two\n");
        browser.step(json!(["dialog .primary", "click"]));
        browser.sees("dialog .note.good", "Done");
        assert_eq!(read("made.txt"), None);

        browser.press("Close").press("graph").sees(".box", "work");
        browser.step(json!([null, "setViewportSize", {"width": 360, "height": 700}]));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);

        world.set("HOBBLE_SANDBOX", "off");
        world.run("nodes: [{id: flaky, run: 'ls made.txt'}]", &[]).exits(1);
        write("made.txt", "");
        browser.go(HOME_PAGE).press("protection missing").sees(".note.bad", "Protection missing");
        browser.press("Retry").sees(".box.passed", "flaky");
        world.run(GATED, &[]).exits(2);
        browser.go(HOME_PAGE).press("gated").press("Cancel run").sees(".heading", "cancelled");
    });
}

#[test]
fn a_page_on_another_port_gets_nothing_from_a_signed_in_browser() {
    as_normal_user(|world| {
        world.run(GATED, &[]).exits(2);
        let (server, other) = (Server::start(world), TcpListener::bind("127.0.0.1:3000").unwrap());
        thread::spawn(move || {
            for mut stream in other.incoming().flatten() {
                // Chromium opens connections that it may never use.
                thread::spawn(move || {
                    let page = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>dev</p>";
                    stream.read(&mut [0; 8192]).and_then(|_| stream.write_all(page))
                });
            }
        });
        let mut browser = Browser::open(world, &server.link);
        browser.sees(".question", "made.txt").go("http://127.0.0.1:3000/");
        assert_eq!(
            browser.evaluate("indexedDB.databases().then((all) => [all, document.cookie])"),
            json!([[], ""])
        );
        let own_page = server.link.split('#').next().unwrap();
        let fetched = format!("fetch('{own_page}api/challenge').then(() => 'read', () => 'refused')");
        assert_eq!(browser.evaluate(&fetched), "refused");

        // A frame that was refused holds Chromium's error page.
        for (url, shown) in [("http://localhost:3000/", "http:"), (own_page, "chrome-error:")] {
            let frame = format!("document.body.innerHTML = '<iframe src={url}></iframe>'");
            browser.evaluate(&format!(
                "new Promise((done) => {{ {frame}; document.body.firstChild.onload = () => done(); setTimeout(done, 60000) }})"
            ));
            let inside = "iframe >> internal:control=enter-frame >> html";
            assert_eq!(browser.step(json!([inside, "evaluate", "location.protocol"])), shown);
        }

        browser.go(HOME_PAGE).sees(".question", "made.txt");
        world.hobble(&["serve", "--sign-out"]).succeeds();
        browser.sees("h1", "Sign in").go(&server.link).sees("main", "that link has been used");
        server.signed("api/cards", &[]).says("HTTP/1.1 401");
    });
}

#[test]
fn every_route_needs_the_sign_in_which_no_command_can_read() {
    as_every_user(|world| {
        world.run(GATED, &[]).exits(2);
        let server = Server::start(world);
        let (run, gate) = (server.newest(), r#"{"node": "review"}"#);
        for route in "run node calls asked question diff steps file graph events result transcript".split(' ')
        {
            server.unsigned(&format!("{run}/{route}"), &[]).says("HTTP/1.1 401");
        }
        for path in ["api/cards", "api/cards/events", "api/devices", "api/storage"] {
            server.unsigned(path, &[]).says("HTTP/1.1 401");
        }
        for route in
            ["answer", "cancel", "resume", "resume/plan", "undo", "undo/plan", "gate/approve", "gate/reject"]
        {
            server.unsigned(&format!("{run}/{route}"), &["-d", gate]).says("HTTP/1.1 401");
        }
        for path in ["api/devices/sign-out", "api/storage/save"] {
            server.unsigned(path, &["-d", "{}"]).says("HTTP/1.1 401");
        }
        server.unsigned("api/cards", &["-H", "Authorization: Bearer 00"]).says("HTTP/1.1 401");
        for header in ["Host: example.com:8642", "Origin: http://127.0.0.1:3000", "Origin: null"] {
            server.signed(&format!("{run}/gate/approve"), &["-H", header, "-d", gate]).says("HTTP/1.1 403");
        }
        let page = server.unsigned("", &[]).never_says("unsafe-").never_says("gated");
        page.says("frame-ancestors 'none'").says("X-Frame-Options: DENY").says("nosniff");
        world.outside("ss -Hltn").says("127.0.0.1:8642");

        // A browser's own proof, made here, does not do without the CSRF token.
        let code = json!({"code": server.link.split_once("sign-in=").unwrap().1}).to_string();
        let host = format!("Host: {}", server.link.split('/').nth(2).unwrap());
        let browser = body(&server.unsigned("api/sign-in", &["-H", &host, "-d", &code]));
        server.unsigned("api/sign-in", &["-H", &host, "-d", &code]).says("HTTP/1.1 401");
        let challenge = body(&server.unsigned("api/challenge", &[]))["challenge"].take();
        let sign = format!(
            "crypto.createHmac('sha256', {}).update('session ' + {challenge}).digest('hex')",
            browser["key"]
        );
        let signature = Outcome::of(&mut world.command("/home/kit/node", &["-p", &sign])).stdout;
        let proof =
            format!("Authorization: Bearer {}.{}", browser["name"].as_str().unwrap(), signature.trim());
        server.unsigned("api/cards", &["-H", &host, "-H", &proof]).says("gated");
        for (token, status) in [("X-Other: 1", "HTTP/1.1 400"), ("X-OMG-Token: 00", "HTTP/1.1 403")] {
            server
                .unsigned(
                    &format!("{run}/gate/approve"),
                    &["-H", &host, "-H", &proof, "-H", token, "-d", gate],
                )
                .says(status);
        }

        let probe = "find /home/user/.local -name key -path '*dashboard*' -readable; curl -s --noproxy '*' 127.0.0.1:8642/api/challenge";
        world.outside(probe).says("keys-1/key").says("challenge");
        world.inside(probe, &[]).never_says("keys-1/key").never_says("\"challenge\"");
        world.hobble(&["answer"]).says("Gate review needs your answer");
    });
}

#[test]
fn the_viewer_shows_no_secret_file_and_nothing_outside() {
    as_every_user(|world| {
        write(".env", "API_TOKEN=canary.in.the.env.file\n");
        write("notes.txt", "caf\u{e9} canary.in.the.env.file");
        write("../outside.txt", "canary.outside");
        world.outside("ln -s ../outside.txt link && ln -s .. up && ln -s .env alias && cat link up/outside.txt alias").succeeds();
        world.hobble(&["exec", "--", "true"]).succeeds();
        let server = Server::start(world);
        let view = |folder: &str, path: &str| {
            server
                .signed(&format!("{}/file?folder={folder}&path={path}", server.newest()), &[])
                .never_says("canary")
        };
        view(PROJECT, "notes.txt").says("caf\u{e9}");
        let outside = ["link", "up/outside.txt", "..%2Foutside.txt", "/home/user/outside.txt"];
        for path in [".env", "alias", ".git/config"].into_iter().chain(outside) {
            view(PROJECT, path).says("HTTP/1.1 403");
        }
        view("/home/user", "outside.txt").says("HTTP/1.1 403");
        server.signed("run/../api/run", &[]).says("HTTP/1.1 404");
    });
}

#[test]
fn scripts_get_the_routes_of_oh_my_graph_and_decide_only_once() {
    as_normal_user(|world| {
        let server = Server::start(world);
        let mut cards = events(server.stream("api/cards/events"));
        assert_eq!(cards.next().unwrap(), json!({}));
        world.run(GATED, &[]).exits(2);
        assert!(cards.any(|card| card["status"] == "paused"));
        let run = server.newest();
        let nodes = json!([{"id": "work", "type": "claude-run", "depends_on": []}, {"id": "review", "type": "gate", "depends_on": ["work"]}]);
        assert_eq!(body(&server.signed(&format!("{run}/graph"), &[]))["nodes"], nodes);
        for (route, status) in
            [("result?node=review", 204), ("result?node=none", 404), ("transcript?node=work", 204)]
        {
            server.signed(&format!("{run}/{route}"), &[]).says(&format!("HTTP/1.1 {status}"));
        }
        let approve = |body: &str| server.signed(&format!("{run}/gate/approve"), &["-d", body]);
        approve("{}").says("HTTP/1.1 400");
        approve(r#"{"node": "work"}"#).says("HTTP/1.1 409");
        approve(r#"{"node": "review"}"#).says("HTTP/1.1 202");
        let names = events(server.stream(&format!("{run}/events")))
            .map(|event| event["event"].as_str().unwrap().to_owned());
        assert_eq!(
            Vec::from_iter(names.take(10)).join(" "),
            "run_started node_started node_passed node_started gate_paused run_finished run_started gate_approved node_passed run_finished"
        );
        approve(r#"{"node": "review"}"#).says("HTTP/1.1 409");
        let again = r#"{"question": 1, "answer": "no", "comment": ""}"#;
        server.signed(&format!("{run}/answer"), &["-d", again]).says("HTTP/1.1 409");

        assert!(cards.any(|card| card["status"] == "passed"));
        let mut undo = json!({"workspace": PROJECT});
        let post =
            |route: &str, undo: &Value| server.signed(&format!("{run}/{route}"), &["-d", &undo.to_string()]);
        undo["seal"] = body(&post("undo/plan", &undo))["seal"].take();
        write("made.txt", "mine");
        post("undo", &undo).says("HTTP/1.1 409");
        assert_eq!(read("made.txt").unwrap(), "mine");
    });
}

#[test]
fn a_run_links_to_its_page_only_on_a_terminal_and_gives_the_browser_no_secret() {
    as_normal_user(|world| {
        world.outside("mkfifo /home/opened").succeeds();
        write(
            "/home/browser",
            "#!/bin/sh\necho \"$@\" $(stat -c %a \"${1%/*}\") $(cat \"$1\") > /home/opened",
        );
        world.set("BROWSER", "/home/browser");
        world.run("nodes: [{id: a, run: 'true'}]", &[]).succeeds().never_says("localhost");
        let shown = |flags: &[&str]| {
            let mut terminal =
                Terminal::open(world.command(HOBBLE, &[&["run", "/home/graph.yaml"], flags].concat()));
            terminal.until("PASS")
        };
        assert!(!shown(&["--no-web"]).contains("localhost"));
        assert!(shown(&["--no-open", "--port", "9000"]).contains(".localhost:9000/run/"));
        assert!(shown(&["--port", "9001"]).contains(".localhost:9001/run/"));
        let opened = read("/home/opened").unwrap();
        let (argument, file) = opened.split_once(" 700 ").unwrap();
        let code = file.split_once("#sign-in=").unwrap().1.split_once('"').unwrap().0;
        assert!(file.contains(":9001/run/") && !argument.contains(code), "{opened}");

        let server = Server::start(world);
        let own_page = server.link.split('#').next().unwrap();
        assert!(shown(&[]).contains(&format!("{own_page}run/")));
        world.hobble(&["serve"]).succeeds().says("running already").says(own_page);
        let _taken = TcpListener::bind("127.0.0.1:9002").unwrap();
        world.hobble(&["serve", "--port", "9002"]).exits(1).says("cannot listen on port 9002");
    });
}

#[test]
fn a_browser_remembers_a_yes_resumes_a_killed_run_and_undoes_a_node_and_a_step() {
    as_normal_user(|world| {
        let site = Site::start();
        let host = format!("app.example.com:{}", site.port());
        write("/etc/hosts", "127.0.0.1 localhost app.example.com\n");
        let graph = format!(
            "name: three\nnodes:
            - {{id: one, run: 'echo 1 > one.txt'}}
            - {{id: two, run: 'echo 2 > two.txt', depends_on: [one]}}
            - {{id: asks, run: 'curl -fs {host} > three.txt', depends_on: [two]}}"
        );
        write("/home/graph.yaml", graph);
        let mut run = world.command(HOBBLE, &["run", "/home/graph.yaml", "--questions", "ask"]);
        let mut run = run.stderr(Stdio::null()).spawn().unwrap();
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.sees(".question", &host);
        run.kill().and_then(|()| run.wait()).unwrap();

        browser.sees(".run", "abandoned").press("three").press("Resume").press("Always in this project");
        browser.sees(".heading", "passed");
        world.hobble(&["allow"]).says(&host);
        assert_eq!(site.visits(), 1);

        let mut undo = |steps: &[&str], gone: &str| {
            for step in steps {
                browser.press(step);
            }
            browser.sees("dialog .deleted", gone).step(json!(["dialog .primary", "click"]));
            browser.sees("dialog .note.good", "Done").press("Close");
            present(["one.txt", "two.txt", "three.txt"])
        };
        assert_eq!(undo(&["one", "Undo this node"], "-1"), [false, true, true]);
        assert_eq!(undo(&["changes", "echo 2", "Undo this step"], "-2"), [false, false, true]);
    });
}

#[test]
fn the_page_names_the_same_files_as_show_and_diff_after_a_kill() {
    as_normal_user(|world| {
        crate::rough_records::kill_after(world, "touch made", || {});
        let files = world.hobble(&["diff", "--json"]).succeeds().json()["files"].clone();
        assert_eq!(files[0]["path"], "made");
        assert_eq!(world.hobble(&["show", "--json"]).json()["changes"][0]["files"], files);
        let server = Server::start(world);
        let paths =
            |files: &Value| Vec::from_iter(files.as_array().unwrap().iter().map(|it| it["path"].clone()));
        for route in ["diff", "diff?node=work"] {
            let listed = body(&server.signed(&format!("{}/{route}", server.newest()), &[]));
            assert_eq!(paths(&listed[0]["files"]), paths(&files));
        }
    });
}
