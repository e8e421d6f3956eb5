//! The proxy, against servers on the test's own loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::kit::{Site, as_every_user, as_normal_user, write};

#[test]
fn only_an_allowed_host_is_reached_and_only_through_the_proxy() {
    as_every_user(|world| {
        let (allowed, other) = (Site::start(), Site::start());
        let host = format!("127.0.0.1:{}", allowed.port());
        let script = format!(
            "for port in {} {}; do for way in '' --proxytunnel '--noproxy 127.0.0.1'; do curl -s $way http://127.0.0.1:$port; done; done",
            allowed.port(),
            other.port()
        );
        world
            .inside(&script, &["--host", &host])
            .says("welcome")
            .says(&format!("the sandbox refused 127.0.0.1:{}", other.port()));
        assert_eq!((allowed.visits(), other.visits()), (2, 0));
        assert_eq!(world.call("probe.sh")["hosts"], json!([host]));
        world.outside(&script).succeeds();
        assert_eq!((allowed.visits(), other.visits()), (5, 3));
    });
}

#[test]
fn a_name_that_leads_to_this_machine_must_be_allowed_exactly() {
    as_normal_user(|world| {
        let site = Site::start();
        write("/etc/hosts", "127.0.0.1 app.example.com\n");
        let script = format!("curl -s http://app.example.com:{}", site.port());
        world.inside(&script, &["--host", &format!("*.example.com:{}", site.port())]).says("private address");
        assert_eq!(site.visits(), 0);
        world.configure(&format!("hosts = ['app.example.com:{}']", site.port()));
        world.inside(&script, &[]).succeeds().says("welcome");
    });
}

#[test]
fn a_company_proxy_gets_allowed_hosts_only_and_its_password_stays_outside() {
    as_normal_user(|world| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        world.set("HTTPS_PROXY", &format!("http://user:canary@{}", listener.local_addr().unwrap()));
        let company = std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
            let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\nwelcome").unwrap();
            head
        });
        let script = "curl -s http://example.org; curl -s http://example.com; env > variables";
        world.inside(script, &["--host", "example.com"]).says("welcome").says("refused example.org:80");
        let expected = [
            "CONNECT example.com:80 HTTP/1.1",
            "Host: example.com:80",
            "Proxy-Authorization: Basic dXNlcjpjYW5hcnk=",
        ];
        assert_eq!(company.join().unwrap(), expected);
        world.outside("grep canary variables").exits(1);
    });
}

#[test]
fn a_company_proxy_that_does_not_answer_is_named() {
    as_normal_user(|world| {
        world.set("HTTPS_PROXY", "http://me:canary@127.0.0.1:3999");
        let failed = world.inside("curl -sS https://example.com", &["--host", "example.com"]);
        failed.says("could not reach example.com:443: your proxy 127.0.0.1:3999").never_says("canary");
    });
}
