//! Signing in: from a phone behind nginx, device by device, and after another program has held the port.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::mpsc;

use hobble_scripted_model::Response;
use qrcodegen::{QrCode, QrCodeEcc};
use serde_json::{Value, json};

use crate::dashboard::{Server, events};
use crate::kit::{
    Browser, HOBBLE, Model, Outcome, Terminal, World, as_every_user, as_normal_user, bash, read, reply,
    serve_tls, write, write_identity,
};
use crate::manual::blocks;

const PUBLIC: &str = "https://hobble.example.com";
const SOCKET: &str = "/home/user/.local/state/hobble/dashboard/socket";
const GATED: &str = "nodes: [{id: review, type: gate}]";
/// Where the proxy puts `localhost` in `Host`, where it keeps it, and where it leads to the port in either way.
const REWRITING: &str = "127.0.0.1";
const KEEPING: &str = "127.0.0.2";
const TO_THE_PORT: [&str; 2] = ["127.0.0.3", "127.0.0.4"];

/// All that a script at the page's origin can do with the stored key. It gives its proof, and the status that it got.
const USE_THE_KEY: &str = "(async () => {
    const outcome = (asked) => new Promise((done) => { asked.onsuccess = () => done(asked.result) });
    const database = await outcome(indexedDB.open('hobble'));
    const {name, key} = await outcome(database.transaction('keys').objectStore('keys').get('browser'));
    const {challenge} = await (await fetch('/api/challenge')).json();
    const bytes = await crypto.subtle.sign('HMAC', key, new TextEncoder().encode('session ' + challenge));
    const proof = `Bearer ${name}.${Array.from(new Uint8Array(bytes), (b) => b.toString(16).padStart(2, 0)).join('')}`;
    return [proof, (await fetch('/api/cards', {headers: {Authorization: proof}})).status];
})()";

/// The manual's first example that holds `part`.
fn example(part: &str) -> String {
    let page = read("/home/kit/checkout/docs/phone.md").unwrap();
    blocks(&page, &["toml", "nginx"]).into_iter().find(|text| text.contains(part)).unwrap().to_owned() + "\n"
}

/// Starts nginx with the manual's example, and its variants. It ends with the test's namespace.
fn start_proxy(world: &World) {
    write("/etc/hosts", "127.0.0.1 localhost hobble.example.com\n");
    write_identity("hobble.example.com", "/etc/hobble");
    let at = |address: &str| example("proxy_pass").replace("listen ", &format!("listen {address}:"));
    let keep = |server: String| server.replace("proxy_pass", "proxy_set_header Host $host; proxy_pass");
    let to_the_port = |address| at(address).replace(&format!("unix:{SOCKET}"), "127.0.0.1:8642");
    let servers =
        [at(REWRITING), keep(at(KEEPING)), to_the_port(TO_THE_PORT[0]), keep(to_the_port(TO_THE_PORT[1]))]
            .concat();
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|of| format!("{of}_temp_path {of};"));
    let settings = format!("pid pid; events {{}} http {{ access_log off; {} {servers} }}", folders.concat());
    write("/home/proxy/nginx.conf", settings);
    // It returns once it listens.
    world
        .outside(
            "cd /home/proxy; /home/kit/nginx/nginx -p . -e log -c nginx.conf &> said || { cat said; false; }",
        )
        .succeeds();
}

fn through(world: &World, proxy: &str, path: &str, flags: &[&str]) -> Outcome {
    let (route, url) = (format!("hobble.example.com:443:{proxy}"), format!("{PUBLIC}/{path}"));
    let own = ["-si", "--cacert", "/etc/hobble/authority.pem", "--resolve", &route, &url];
    Outcome::of(&mut world.command("curl", &[&own, flags].concat()))
}

/// The link for a phone that `hobble serve` shows on a terminal, whose QR code must say the same.
fn scan(world: &World) -> String {
    let mut terminal = Terminal::open(world.command(HOBBLE, &["serve", "--no-open"]));
    let shown = terminal.until("On one other device: ");
    let link = terminal.until("\n").trim().to_owned();
    assert_eq!(terminal.exit_code(), Some(0));
    let code = QrCode::encode_text(&link, QrCodeEcc::Low).unwrap();
    let rows =
        Vec::from_iter(shown.lines().filter_map(|line| line.split_once("231m")?.1.split('\x1b').next()));
    for (x, y) in (0..code.size()).flat_map(|x| (0..code.size()).map(move |y| (x, y))) {
        let cell = rows[(y as usize + 4) / 2].chars().nth(x as usize + 4).unwrap();
        assert_eq!(["█▀", "█▄"][y as usize % 2].contains(cell), code.get_module(x, y), "{shown}");
    }
    link
}

fn code_of(link: &str) -> String {
    json!({"code": link.split_once("#sign-in=").unwrap().1}).to_string()
}

fn host_of(link: &str) -> String {
    format!("Host: {}", link.split('/').nth(2).unwrap())
}

fn devices(world: &World) -> Vec<Value> {
    serde_json::from_value(world.hobble(&["serve", "--devices", "--json"]).succeeds().json()).unwrap()
}

#[test]
fn a_phone_answers_claude_from_a_notification_and_stays_signed_in_until_it_is_signed_out() {
    as_normal_user(|world| {
        let _model = Model::scripted(world, vec![bash("echo x > .envrc"), reply("done")]);
        world.configure(&(example("dashboard_url") + &read("../.config/hobble/config.toml").unwrap()));
        let mut told = world.notifications("$HOBBLE_LINK");
        start_proxy(world);
        let server = Server::start(world);
        write("/home/graph.yaml", "nodes: [{id: work, prompt: go}]");
        let mut run = world.command(HOBBLE, &["run", "/home/graph.yaml", "--questions", "ask"]);
        let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let link = told();
        assert!(link.starts_with(&format!("{PUBLIC}/run/")) && link.ends_with("/?question=1"), "{link}");

        let mut phone = Browser::open(world, &link);
        phone
            .sees("main", "scan the QR code")
            .accessible()
            .screenshot("sign-in")
            .step(json!([null, "newTab"]));
        phone.step(json!([null, "setViewportSize", {"width": 390, "height": 844}]));
        phone.go(&scan(world)).sees(".question", "echo x > .envrc").screenshot("phone-question");
        assert_eq!(phone.evaluate("document.documentElement.scrollWidth"), 390);
        assert_eq!(phone.evaluate("location.href"), link);
        phone.press("Yes, once").sees(".heading", "passed");
        assert!(run.wait().unwrap().success() && read(".envrc").is_some());

        drop(server);
        phone.sees("main", "cannot be reached");
        let server = Server::start(world);
        phone.step(json!(["text=cannot be reached", "waitFor", {"state": "detached"}]));
        // A second code makes no second device.
        phone.step(json!([null, "newTab"]));
        phone.go(&scan(world)).press("Devices").sees(".devices li", "this device");
        let [own] = devices(world).try_into().unwrap();
        world.hobble(&["serve", "--devices"]).says("Chrome on Linux").says(PUBLIC);

        server.unsigned("api/sign-in", &["-H", &host_of(&server.link), "-d", &code_of(&server.link)]);
        phone.step(json!([null, "reload"]));
        phone.sees(".devices li", "hobble's machine").accessible().screenshot("devices");
        phone.step(json!([".devices li:has-text('machine') button", "click"]));
        phone.step(json!(["dialog .primary", "click"]));
        phone.step(json!([".devices li:has-text('machine')", "waitFor", {"state": "detached"}]));
        assert_eq!(devices(world).len(), 1);

        assert_eq!(phone.evaluate(USE_THE_KEY)[1], 200);
        world.hobble(&["serve", "--sign-out", own["id"].as_str().unwrap()]).succeeds();
        assert_eq!(phone.sees("h1", "Sign in").evaluate(USE_THE_KEY)[1], 401);
        world.hobble(&["serve", "--sign-out", "../key"]).exits(1).says("no device `../key`");
        server.signed("api/cards", &[]).says("HTTP/1.1 200");
    });
}

#[test]
fn only_the_named_address_is_accepted_and_only_through_the_socket() {
    as_normal_user(|world| {
        start_proxy(world);
        let origin = format!("Origin: {PUBLIC}");
        let server = Server::start(world);
        through(world, KEEPING, "", &[]).says("HTTP/2 403");
        through(world, REWRITING, "", &["-H", &origin]).says("HTTP/2 403");
        world.outside(&format!(
            "curl -f --unix-socket {SOCKET} -H \"Authorization: Bearer $({HOBBLE} serve --token)\" http://127.0.0.1:8642/api/cards"
        ))
        .succeeds();
        write("hobble.toml", example("dashboard_url"));
        world.hobble(&["exec", "true"]).says("unknown key `dashboard_url`");
        write("hobble.toml", "");
        world.configure(&example("dashboard_url"));
        world.hobble(&["serve"]).succeeds().says("is not in effect");

        drop(server);
        let server = Server::start(world);
        world.hobble(&["serve"]).succeeds().says(SOCKET).never_says("█").never_says(&format!("{PUBLIC}/"));
        let sign_in = |proxy, link: &str, header: &str| {
            let forwarded = ["-H", "X-Forwarded-Host: other.example.com", "-H", "X-Forwarded-Proto: https"];
            through(
                world,
                proxy,
                "api/sign-in",
                &[&forwarded[..], &["-H", header, "-d", &code_of(link)]].concat(),
            )
        };
        for proxy in [REWRITING, KEEPING] {
            let link = scan(world);
            for other in ["https://other.example.com", "http://hobble.example.com", "http://localhost"] {
                sign_in(proxy, &link, &format!("Origin: {other}")).says("HTTP/2 403");
            }
            sign_in(KEEPING, &link, "Host: other.example.com").says("HTTP/2 403");
            for proxy in TO_THE_PORT {
                sign_in(proxy, &link, &origin).says("HTTP/2 403");
            }
            server
                .unsigned("api/sign-in", &["-H", &host_of(&server.link), "-d", &code_of(&link)])
                .says(" 401");
            sign_in(proxy, &server.link, &origin).says("HTTP/2 401");
            sign_in(proxy, &link, &origin).says("HTTP/2 200");
        }
    });
}

#[test]
fn a_sign_out_ends_a_quiet_stream() {
    as_normal_user(|world| {
        let server = Server::start(world);
        let mut stream = server.stream("api/cards/events");
        assert_eq!(events(&mut stream).next(), Some(json!({})));
        world.hobble(&["serve", "--sign-out"]).succeeds();
        assert!(stream.lines().all(|line| line.unwrap() != ":"), "it has lasted until a heartbeat");
    });
}

#[test]
fn a_page_served_on_the_port_while_hobble_is_away_gets_nothing_that_signs_in() {
    as_every_user(|world| {
        world.run(GATED, &[]).exits(2);
        let first = Server::start(world);
        let new_link = || world.hobble(&["serve"]).succeeds().stdout.trim().to_owned();
        let (unused, other) = (new_link(), new_link());
        let mut browser = Browser::open(world, &first.link);
        // The controls: until that server ends, the script and such a code do sign in.
        assert_eq!(browser.sees(".question", "review").evaluate(USE_THE_KEY)[1], 200);
        first.unsigned("api/sign-in", &["-H", &host_of(&other), "-d", &code_of(&other)]).says(" 200");
        drop(first);

        write("/home/squatter/index.html", "<h1>Squatter</h1>");
        write(
            "/home/squatter/worker.js",
            "onfetch = (event) => event.request.mode === 'navigate' &&
                 event.respondWith(new Response('<h1>Worker</h1>', {headers: {'Content-Type': 'text/html'}}))",
        );
        let flags = ["-u", "-m", "http.server", "-b", "127.0.0.1", "-d", "/home/squatter", "8642"];
        let mut squatter = world.command("/usr/bin/python3", &flags);
        let mut squatter = squatter.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut said = BufReader::new(squatter.stdout.take().unwrap());
        said.read_line(&mut String::new()).unwrap();
        for url in ["http://127.0.0.1:8642/", &unused] {
            browser.step(json!([null, "newTab"]));
            browser.go(url).sees("h1", "Squatter");
            browser.evaluate("navigator.serviceWorker.register('/worker.js').then(() => navigator.serviceWorker.ready).then(() => 0)");
        }
        let stolen = code_of(browser.evaluate("location.href").as_str().unwrap());
        squatter.kill().and_then(|()| squatter.wait()).unwrap();

        // Its tab is still open. Its owner can also learn the new name, and send any header.
        let second = Server::start(world);
        let attempt = browser.evaluate(USE_THE_KEY);
        assert_eq!(attempt[1], 410);
        let proof = format!("Authorization: {}", attempt[0].as_str().unwrap());
        for host in [host_of(&unused), host_of(&second.link), "Host: 127.0.0.1:8642".to_owned()] {
            second.unsigned("api/cards", &["-H", &host, "-H", &proof]).says("HTTP/1.1 4");
            second.unsigned("api/sign-in", &["-H", &host, "-d", &stolen]).says("HTTP/1.1 401");
        }
        assert_eq!(devices(world).len(), 0);

        // Its workers keep the origins that it has served, and the new link goes to none of them.
        browser.go("http://127.0.0.1:8642/").sees("h1", "Worker").go(&unused).sees("h1", "Worker");
        browser.go(&second.link).sees(".question", "review");
        world.hobble(&["serve", "--sign-out", devices(world)[0]["id"].as_str().unwrap()]).succeeds();
        browser.sees("h1", "Sign in");
    });
}

#[test]
fn a_port_that_another_program_holds_on_ipv6_is_not_used() {
    as_normal_user(|world| {
        // Without IPv6, no browser goes there.
        let Ok(held) = TcpListener::bind("[::1]:8642") else { return };
        world.hobble(&["serve", "--port", "8642"]).exits(1).says("cannot listen on port 8642");
        assert!(!Server::start(world).link.contains(":8642/"));
        drop(held);
        let _server = Server::start(world);
        assert!(TcpListener::bind("[::1]:8642").is_err());
    });
}

#[test]
fn the_manuals_push_example_sends_the_message_and_the_link() {
    as_normal_user(|world| {
        let (sender, pushed) = mpsc::channel();
        let authority = serve_tls(&["ntfy.example.com"], move |request| {
            sender.send((request.head.clone(), request.body.clone())).unwrap();
            Response::Json(200, json!({}))
        });
        write("/home/authority.pem", authority);
        world.set("CURL_CA_BUNDLE", "/home/authority.pem");
        write("../.config/hobble/ntfy", "Authorization: Bearer made-up\n");
        world.configure(&(example("dashboard_url") + &example("notify")));
        let graph = "nodes: [{id: review, type: gate, description: '@/etc/hosts $(id)'}]";
        let run = world.run(graph, &["--json"]).exits(2).json()["run"].as_str().unwrap().to_owned();
        let mut pushes =
            std::iter::repeat_with(|| pushed.recv_timeout(std::time::Duration::from_mins(2)).unwrap());
        let (head, message) = pushes.find(|(head, _)| head.contains("Title: gate")).unwrap();
        for line in ["POST /hobble ", "Bearer made-up", &format!("Click: {PUBLIC}/run/{run}/?question=1")] {
            assert!(head.contains(line), "{head}");
        }
        assert_eq!(message, "@/etc/hosts $(id)");
    });
}
