//! However the CLI was installed, and whatever is wrong with it.

use std::fs;

use crate::claude_work::ONE_NODE;
use crate::kit::{CLAUDE, Model, as_normal_user, read, reply, write};

const PACKAGE: &str = "/home/kit/clis/node_modules/@anthropic-ai/claude-code";
const SPEND_LATER: &str =
    "nodes: [{id: first, run: touch started}, {id: then, prompt: go, depends_on: [first]}]";

#[test]
fn the_cli_is_found_behind_a_link_a_shell_shim_and_a_node_shim() {
    as_normal_user(|world| {
        let model = Model::scripted(world, vec![reply("done")]);
        model.configure(world, "");
        world.set("PATH", "/home/user/bin:/home/kit:/usr/bin:/bin");
        let relative = CLAUDE.replace("/home", "");
        let in_shell =
            format!("#!/bin/sh\nbasedir=$(dirname \"$0\")\nexec \"$basedir/../..{relative}\" \"$@\"\n");
        let in_node = format!("#!/usr/bin/env node\nprocess.argv[1] = '{PACKAGE}/cli-wrapper.cjs';\n");
        write("/home/in-shell", in_shell);
        write("/home/in-node", in_node + "require('module').runMain()");
        let shims = [&format!("ln -s {CLAUDE}"), "cp /home/in-shell", "cp /home/in-node"];
        for (done, shim) in shims.iter().enumerate() {
            world.outside(&format!("rm -rf ~/bin; mkdir ~/bin; {shim} ~/bin/claude")).succeeds();
            world.run(ONE_NODE, &[]).succeeds();
            assert_eq!(model.requests().len(), done + 1, "{shim}");
        }
    });
}

#[test]
fn a_cli_that_is_missing_logged_out_or_unproved_is_named_before_anything_runs() {
    as_normal_user(|world| {
        let model = Model::scripted(world, vec![reply("done")]);
        fs::remove_file(Model::LOGIN).unwrap();
        world.run(SPEND_LATER, &[]).exits(1).says("claude is not logged in").says("claude auth login");
        Model::log_in(4_102_444_800_000);

        write("/home/shim/claude", "#!/bin/sh\necho 'native binary not installed' >&2\n");
        fs::create_dir("/home/native").unwrap();
        fs::copy("/bin/true", "/home/native/claude").unwrap();
        fs::copy("/bin/true", "/home/user/project/claude").unwrap();
        for (command, expected) in [
            ("/home/nowhere", "claude was not found at /home/nowhere"),
            ("/home/shim/claude", "native binary not installed"),
            ("/home/native/claude", "failed its version proof"),
            ("~/project/claude", "lies in the workspace"),
        ] {
            model.configure(world, &format!("command = '{command}'"));
            world.run(SPEND_LATER, &[]).exits(1).says(expected).says("hint:");
        }
        assert_eq!((model.requests().len(), read("started")), (0, None));
    });
}
