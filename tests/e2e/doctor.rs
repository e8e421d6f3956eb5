//! `hobble doctor`.

use serde_json::Value;

use crate::backends::become_a_container;
use crate::kit::{HOBBLE, Model, Outcome, World, as_every_user, as_normal_user, codex, write};

fn doctor(world: &World, code: i32) -> Value {
    world.hobble(&["doctor", "--json"]).exits(code).json()
}

fn named(report: &Value, status: &str) -> String {
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status);
    Vec::from_iter(checks.map(|check| check["name"].as_str().unwrap())).join(" ")
}

fn check<'a>(report: &'a Value, name: &str, part: &str) -> &'a str {
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.unwrap()[part].as_str().unwrap()
}

#[test]
fn it_passes_with_an_empty_home_and_leaves_no_canary() {
    as_every_user(|world| {
        world.outside("mkdir /home/empty").succeeds();
        world.set("HOME", "/home/empty");
        Outcome::of(world.command(HOBBLE, &["doctor"]).current_dir("/home/empty"))
            .succeeds()
            .says("a script cannot read an SSH key")
            .never_says("warning")
            .never_says("not shown");
        assert_eq!(world.outside("find /tmp /home/empty -type f").stdout, "");
    });
}

#[test]
fn its_canaries_show_what_each_back_end_lets_through() {
    as_normal_user(|world| {
        world.set("HOBBLE_SANDBOX", "bubblewrap");
        assert!(!named(&doctor(world, 0), "warning").replace("sandbox", "").contains(char::is_alphabetic));
        world.set("HOBBLE_SANDBOX", "landlock");
        let warned = named(&doctor(world, 0), "warning");
        assert!(warned.starts_with("sandbox allowed-host chmod-outside secret-files git-hooks"), "{warned}");
        world.set("HOBBLE_SANDBOX", "off");
        assert_eq!(
            named(&doctor(world, 1), "failed"),
            "sandbox other-host direct-network unix-socket write-outside chmod-outside credentials home \
             secret-files git-hooks signals"
        );
    });
}

#[test]
fn codex_and_its_login_are_checked_with_no_model_asked() {
    as_normal_user(|world| {
        let vendor = codex::Vendor::scripted(world, Vec::new());
        assert_eq!((check(&doctor(world, 0), "codex", "status"), vendor.requests().len()), ("ok", 0));
        std::fs::remove_file(codex::LOGIN).unwrap();
        assert!(check(&doctor(world, 0), "codex", "fix").contains("codex login"));
    });
}

#[test]
fn each_trouble_comes_with_its_cause_and_its_fix() {
    as_normal_user(|world| {
        let model = Model::scripted(world, Vec::new());
        write("../tools/bin/tool", "#!/bin/sh\n");
        write("../tool", "#!/bin/sh\n");
        write("../.cargo/bin/tool", "#!/bin/sh\n");
        world
            .set("PATH", "/home/user/.cargo/bin:/home/user/tools/bin:/home/user:/home/nowhere:/usr/bin:/bin");
        let report = doctor(world, 0);
        assert_eq!((check(&report, "claude", "status"), model.requests().len()), ("ok", 0));
        assert!(check(&report, "path", "detail").ends_with("PATH: /home/user"));

        world.set("PATH", "/home/user/tools/bin:/usr/bin:/bin");
        std::fs::remove_file(Model::LOGIN).unwrap();
        let report = doctor(world, 0);
        assert_eq!(named(&report, "warning"), "claude");
        assert!(check(&report, "claude", "fix").contains("claude auth login"));

        world.configure("hsots = []");
        become_a_container();
        let report = doctor(world, 1);
        assert_eq!(named(&report, "failed"), "settings sandbox");
        assert!(check(&report, "settings", "fix").contains("`hosts`"));
        assert!(check(&report, "sandbox", "fix").contains("seccomp=unconfined"));
        world.hobble(&["doctor", "--apparmor"]).succeeds().says("userns,");
    });
}
