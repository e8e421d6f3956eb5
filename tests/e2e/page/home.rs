//! The inbox, questions and gates, and work that the page sets going.

use crate::dashboard::Server;
use crate::kit::{Browser, as_normal_user, read};

#[test]
fn a_run_that_the_page_resumed_outlives_the_server() {
    as_normal_user(|world| {
        let graph = "nodes:
            - {id: go, type: gate}
            - {id: asks, depends_on: [go], run: 'echo x > .envrc'}";
        world.run(graph, &[]).exits(2);
        let server = Server::start(world);
        let mut browser = Browser::open(world, &server.link);
        browser.press("Approve").sees(".question pre", "echo x > .envrc").screenshot("question");
        browser.accessible();
        drop(server);
        world.hobble(&["answer", "--yes"]).succeeds();
        world.hobble(&["watch", "--exit-status"]).succeeds();
        assert_eq!(read(".envrc").unwrap(), "x\n");
    });
}
