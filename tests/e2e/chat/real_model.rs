//! With a real model, which `scripts/test-real-model` fetches.

use std::process::Stdio;

use crate::kit::{as_normal_user, read};

const FOLDER: &str = "/home/kit/checkout/target/tmp/real-model";

#[test]
#[ignore = "needs a model: run scripts/test-real-model"]
fn a_real_small_model_writes_a_file() {
    as_normal_user(|world| {
        let flags = format!(
            "-m {FOLDER}/model.gguf --host 127.0.0.1 --port 8080 -c 4096 -n 100 --temp 0 -t 1 -np 1 --jinja \
             --chat-template-file /home/kit/checkout/tests/e2e/chat/tools.jinja"
        );
        let mut server =
            world.command(&format!("{FOLDER}/llama/bin/llama-server"), &Vec::from_iter(flags.split(' ')));
        let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        world
            .outside("curl -fs --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1:8080/health")
            .succeeds();
        world.configure(
            "[providers.local]\nbase_url = 'http://127.0.0.1:8080/v1'\ncontext = 4096\ntools = ['Write']\n\
             instructions = 'You are a coding agent.'",
        );
        let prompt = "Use Write to create the file hello.txt with the content: hello world";
        let outcome = world.hobble(&["chat", "--model", "local/small", "-p", prompt, "--json"]);
        eprintln!("{}{}", outcome.stderr, outcome.stdout);
        assert_eq!(read("hello.txt").as_deref().map(str::trim), Some("hello world"));
        assert_eq!(world.call("hello.txt")["tool"], "Write");
        server.kill().and_then(|()| server.wait()).unwrap();
    });
}
