//! The limits that the dashboard's server sets on requests and connections.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::json;

use crate::dashboard::{Server, events};
use crate::kit::as_normal_user;

const SIGN_IN: &str = "POST /api/sign-in HTTP/1.1\r\nHost: localhost:8642\r\n";

/// Sends `request` as it is, and returns all that comes back before the server closes the connection.
fn exchange(request: &[u8]) -> String {
    let mut stream = TcpStream::connect("127.0.0.1:8642").unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let mut answer = Vec::new();
    // A server that refuses a request need not read all of it, and then resets the connection.
    let _ = stream.write_all(request);
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(answer).unwrap()
}

#[test]
fn a_request_past_a_limit_on_size_is_refused() {
    as_normal_user(|world| {
        let _server = Server::start(world);
        let with = |padding: usize, length: usize| {
            let (padding, body) = ("x".repeat(padding), " ".repeat(length - 12) + r#"{"code":"0"}"#);
            format!("{SIGN_IN}X-Padding: {padding}\r\nContent-Length: {length}\r\n\r\n{body}")
        };
        for (request, status) in [
            (with(60 << 10, 256 << 10), 401),
            (with(200 << 10, 12), 431),
            (with(1, (256 << 10) + 1), 413),
            (format!("{SIGN_IN}Transfer-Encoding: chunked\r\n\r\n"), 411),
        ] {
            let answer = exchange(request.as_bytes());
            assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{status}: {answer}");
        }
    });
}

#[test]
fn a_request_that_stalls_is_cut_off() {
    as_normal_user(|world| {
        let _server = Server::start(world);
        let in_its_head = thread::spawn(|| exchange(SIGN_IN.as_bytes()));
        let in_its_body = exchange(format!("{SIGN_IN}Content-Length: 9\r\n\r\n{{").as_bytes());
        assert!(in_its_body.starts_with("HTTP/1.1 408"), "{in_its_body}");
        assert_eq!(in_its_head.join().unwrap(), "");
    });
}

#[test]
fn connections_past_the_limit_are_closed() {
    as_normal_user(|world| {
        let _server = Server::start(world);
        let request = b"GET / HTTP/1.1\r\nHost: localhost:8642\r\n\r\n";
        let mut open = Vec::from_iter((0..256).map(|_| TcpStream::connect("127.0.0.1:8642").unwrap()));
        assert_eq!(exchange(request), "");
        let mut last = open.pop().unwrap();
        last.write_all(request).unwrap();
        assert!(std::io::read_to_string(last).unwrap().starts_with("HTTP/1.1 200"));
    });
}

#[test]
fn a_stream_that_its_client_closes_frees_its_connection() {
    as_normal_user(|world| {
        let server = Server::start(world);
        for _ in 0..300 {
            assert_eq!(events(server.stream("api/cards/events")).next(), Some(json!({})));
        }
    });
}

#[test]
fn an_origin_that_is_not_text_is_refused() {
    as_normal_user(|world| {
        let _server = Server::start(world);
        let from = |origin: &[u8]| {
            exchange(&[b"GET / HTTP/1.1\r\nHost: localhost:8642\r\nOrigin: ", origin, b"\r\n\r\n"].concat())
        };
        assert!(from(b"http://localhost:8642").starts_with("HTTP/1.1 200"));
        assert!(from(b"http://\xff").starts_with("HTTP/1.1 403"));
    });
}
