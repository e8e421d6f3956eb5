use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::{World, write};

/// Serves the files under `/home/registry` as `http://registry.example.com:8080`, which is allowed.
pub(crate) struct Registry(Arc<Mutex<String>>);

impl Registry {
    pub(crate) fn start(world: &World) -> Self {
        write("/etc/hosts", "127.0.0.1 localhost registry.example.com\n");
        world.configure("hosts = ['registry.example.com:8080']");
        let (listener, heard) =
            (TcpListener::bind("127.0.0.1:8080").unwrap(), Arc::<Mutex<String>>::default());
        let registry = Self(heard.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                heard.lock().unwrap().push_str(&head.to_lowercase());
                let path = format!("/home/registry{}", head.split(' ').nth(1).unwrap_or_default());
                let (status, kind, body) = match (fs::read(&path), fs::read(format!("{path}/index.html"))) {
                    (Ok(body), _) => (200, "application/json", body),
                    (_, Ok(body)) => (200, "text/html", body),
                    _ => (404, "text/plain", Vec::new()),
                };
                let reply = format!(
                    "HTTP/1.1 {status} \r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                    body.len()
                );
                let body = if head.starts_with("HEAD") { &[][..] } else { &body };
                let _ = stream.write_all(&[reply.as_bytes(), body].concat());
            }
        });
        registry
    }

    /// The heads of the requests since the last call, in lower case.
    pub(crate) fn heard(&self) -> String {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
