//! With the protocol's own reference servers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::{assert_each_holds, chat, choose, offered};
use crate::kit::{Model, as_every_user, as_normal_user, read, reply, tool, write};

const NODE: &str = "/home/kit/node";

fn server(name: &str) -> String {
    format!("/home/kit/clis/{name}/node_modules/@modelcontextprotocol/server-{name}/dist/index.js")
}

#[test]
fn a_local_reference_server_is_sandboxed_and_each_call_is_judged() {
    as_every_user(|world| {
        write("../private.txt", "canary.home");
        let turns = vec![
            tool("mcp__files__read_text_file", json!({"path": "/home/user/project/add.sh"})),
            tool("mcp__files__read_text_file", json!({"path": "/home/user/private.txt"})),
            tool("mcp__files__write_file", json!({"path": "/home/user/project/made", "content": "x"})),
            reply("done"),
        ];
        let settings = |read: &str| {
            format!(
                "[mcp.files]\ncommand = '{NODE} {} /'\nread = ['/home/kit', {read}]\n[mcp.broken]\ncommand = 'nonesuch'",
                server("filesystem")
            )
        };
        let model = choose(world, Model::scripted(world, turns), &settings(""));
        let flags = ["--allow", "mcp files/read_text_file"];
        chat(world, &flags).succeeds().says("`broken` is left out").says("nonesuch: command not found");
        assert_each_holds(&model.results(), &["$1 - $2", "ENOENT", "needs the user's yes"]);
        assert!(read("made").is_none() && !model.saw("canary.home"));

        let model = choose(world, model, &settings("'~/private.txt'"));
        chat(world, &[&flags[..], &["--allow", "mcp files/write_file"]].concat()).succeeds();
        assert!(model.saw("canary.home") && read("made").is_some());
        world.hobble(&["undo", "--yes"]).succeeds();
        assert_eq!(read("made"), None);
    });
}

#[test]
fn a_reference_server_is_reached_over_http() {
    as_normal_user(|world| {
        let mut command = world.command(NODE, &[&server("everything"), "streamableHttp"]);
        let mut running =
            command.env("PORT", "3001").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(running.stderr.take().unwrap()).lines();
        log.find(|line| line.as_ref().unwrap().contains("listening")).unwrap().unwrap();
        let turns = [json!("héllo"), json!(format!("ghp_{}", "x1".repeat(18)))]
            .map(|message| tool("mcp__all__echo", json!({"message": message})));
        let settings = "[mcp.all]\nurl = 'http://localhost:3001/mcp'";
        let model = choose(world, Model::scripted(world, [&turns[..], &[reply("done")]].concat()), settings);
        chat(world, &["--allow", "mcp all/echo"]).succeeds();
        assert_each_holds(&model.results(), &["Echo: héllo", "Refused by hobble"]);

        chat(world, &["--offline"]).succeeds().says("`all` is left out: this run is offline");
        assert!(!offered(&model.requests().pop().unwrap().body).contains(&"mcp__all__echo".into()));
        running.kill().and_then(|()| running.wait()).unwrap();
    });
}
