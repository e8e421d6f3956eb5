//! Claude Code's login, and who pays.

use hobble_scripted_model::Response;
use serde_json::json;

use crate::claude_work::ONE_NODE;
use crate::kit::{CLAUDE, Log, Model, World, as_every_user, as_normal_user, read, reply, serve_tls, write};

/// Runs three nodes at once, after one during which the login has lapsed.
pub(crate) fn run_past_a_lapse(world: &World, runtime: &str, log_in: fn(u64)) {
    let graph = "nodes:
      - {id: a, prompt: go, depends_on: [lapse]}
      - {id: b, prompt: go, depends_on: [lapse]}
      - {id: c, prompt: go, depends_on: [lapse]}
      - {id: lapse, run: cat lapse}";
    world.outside("mkfifo lapse").succeeds();
    let lapse = std::thread::spawn(move || {
        let _gate = std::fs::File::create("/home/user/project/lapse").unwrap();
        log_in(1);
    });
    world.run(graph, &["--runtime", runtime]).succeeds();
    lapse.join().unwrap();
}

#[test]
fn a_token_refreshed_by_parallel_nodes_reaches_the_real_login_and_nothing_else_does() {
    as_every_user(|world| {
        let refreshes = Log::default();
        let seen = refreshes.clone();
        let scope = "user:inference user:profile";
        let fresh =
            json!({"access_token": "fresh", "refresh_token": "next", "expires_in": 36000, "scope": scope});
        // A refresh token works once, as the real service's is taken to.
        let certificate =
            serve_tls(&["platform.claude.com", "api.anthropic.com"], move |request| match &*request.path {
                "/v1/oauth/token" if seen.add(request) == 0 => Response::Json(200, fresh.clone()),
                "/v1/oauth/token" => Response::Json(400, json!({"error": "invalid_grant"})),
                _ => Response::Json(404, json!({})),
            });
        write("/home/ca.pem", certificate);
        world.set("NODE_EXTRA_CA_CERTS", "/home/ca.pem");
        let model = Model::scripted(world, vec![reply("done")]);
        write("../.claude/settings.json", "{}");
        run_past_a_lapse(world, "claude", Model::log_in);

        assert_eq!((refreshes.requests().len(), model.requests().len()), (1, 3));
        assert!(read(Model::LOGIN).unwrap().contains(r#""accessToken":"fresh","refreshToken":"next""#));
        assert!(model.requests().iter().all(|request| request.head.contains("Bearer fresh")));
        assert_eq!(
            world.outside("ls -A ~/.claude; cat ~/.claude/settings.json").stdout,
            ".credentials.json\nsettings.json\n{}"
        );
    });
}

#[test]
fn a_key_is_used_only_where_the_settings_say_so_and_only_by_the_cli() {
    as_normal_user(|world| {
        let model = Model::scripted(world, vec![crate::kit::bash("env > variables"), reply("done")]);
        std::fs::remove_file(Model::LOGIN).unwrap();
        world.set("ANTHROPIC_API_KEY", "canary.billing");
        world.run(ONE_NODE, &[]).exits(1).says("billing = \"api\"");
        model.configure(world, &format!("command = '{CLAUDE}'\nbilling = 'api'"));
        world.run(ONE_NODE, &[]).succeeds();
        assert!(model.requests()[0].head.contains("canary.billing"));
        assert!(!read("variables").unwrap().contains("canary"));
    });
}
