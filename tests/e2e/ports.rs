//! Single ports, in and out.

use std::net::TcpListener;

use crate::kit::{HOBBLE, Site, Terminal, as_every_user, as_normal_user, write};

#[test]
fn a_connected_port_is_the_only_one_that_leads_out() {
    as_every_user(|world| {
        let (database, other) = (Site::start(), Site::start());
        let port = database.port();
        let script = format!("curl -s localhost:{}; curl -s localhost:{port}", other.port());
        world.inside(&script, &[]).exits(7);
        world.inside(&script, &["--connect", &port]).succeeds().says("welcome");
        world.inside(&script, &["--connect", &port, "--offline"]).exits(7);
        write("hobble.toml", format!("allow = ['connect {port}']"));
        world.inside(&script, &[]).exits(7);
        world.hobble(&["trust", "--yes"]).succeeds();
        world.inside(&script, &[]).succeeds();
        assert_eq!((database.visits(), other.visits()), (2, 0));
    });
}

#[test]
fn a_published_port_is_reached_on_loopback_only() {
    as_normal_user(|world| {
        write(
            "serve.js",
            "require('http').createServer((q, r) => r.end('x'.repeat(3e6), () => q.url == '/end' && process.exit()))
               .listen(3000, 'localhost', () => console.log('listening'))",
        );
        world.hobble(&["allow", "publish", "3000"]).succeeds();
        let args = ["exec", "--read", "/home/kit/node", "--", "/home/kit/node", "serve.js"];
        let mut server = Terminal::open(world.command(HOBBLE, &args));
        server.until("listening");
        world.outside("curl -s localhost:3000 | wc -c").says("3000000");
        world.outside("curl -s 127.0.0.2:3000").exits(7);
        world.inside("true", &[]).succeeds().says("`publish 3000` cannot be opened");
        world.outside("curl -s localhost:3000/end");
        assert_eq!(server.exit_code(), Some(0));
        let _taken = TcpListener::bind("127.0.0.1:3001").unwrap();
        world.inside("true", &["--publish", "3001"]).exits(125).says("choose another");
    });
}

#[test]
fn no_port_is_given_everywhere_and_dockers_not_at_all() {
    as_normal_user(|world| {
        world.hobble(&["allow", "connect", "5432", "--everywhere"]).exits(1).says("not everywhere");
        world.hobble(&["allow", "connect", "2375"]).exits(1).says("Docker's port");
        world.inside("true", &["--connect", "2376"]).exits(1).says("Docker's port");
        world.inside("true", &["--host", "127.0.0.1:2375"]).exits(125).says("Docker's port");
    });
}
