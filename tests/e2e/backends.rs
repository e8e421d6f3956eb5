//! Machines that refuse namespaces, and what hobble does on them.

use std::collections::BTreeMap;
use std::process::Command;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::kit::{
    HOBBLE, Model, Outcome, Site, Terminal, World, as_every_user, as_normal_user, bash, read, reply, write,
};

/// From here on, these calls of the test and its children fail if they ask for a network namespace.
fn forbid_namespaces_by(calls: &[i64]) {
    let flag = libc::CLONE_NEWNET as u64;
    let asks = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    let rules = calls.iter().map(|call| (*call, vec![SeccompRule::new(vec![asks.clone()]).unwrap()]));
    let (refuse, arch) =
        (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(BTreeMap::from_iter(rules), SeccompAction::Allow, refuse, arch).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

pub(crate) fn become_a_container() {
    forbid_namespaces_by(&[libc::SYS_unshare, libc::SYS_clone]);
}

fn touch(world: &World) -> Command {
    world.command(HOBBLE, &["exec", "touch", "ran"])
}

fn assert_on_record(world: &World, part: &str) {
    let notices = world.hobble(&["show", "--json"]).json()["notices"].to_string();
    assert_eq!(notices.matches(part).count(), 1, "{notices}");
}

#[test]
fn bubblewrap_stands_in_where_only_it_is_allowed() {
    as_every_user(|world| {
        Outcome::of(&mut touch(world)).succeeds().never_says("bubblewrap");
        forbid_namespaces_by(&[libc::SYS_unshare]);
        let (allowed, other) = (Site::start(), Site::start());
        let script = format!(
            "grep -E '^Cap(Eff|Prm|Bnd)' /proc/self/status | cut -f2 | sort -u; curl -s 127.0.0.1:{}; curl -s 127.0.0.1:{}",
            allowed.port(),
            other.port()
        );
        let ran = world.inside(&script, &["--host", &format!("127.0.0.1:{}", allowed.port())]);
        assert!(
            ran.says("the sandbox is bubblewrap")
                .says("nosymfollow")
                .stdout
                .starts_with("0000000000000000\n\"welcome\"")
        );
        assert_eq!((allowed.visits(), other.visits()), (1, 0));
        assert_on_record(world, "the sandbox is bubblewrap");
        world.set("HOBBLE_SANDBOX", "namespaces");
        Outcome::of(&mut touch(world)).exits(125).says("does not let hobble make a sandbox");
    });
}

#[test]
fn each_refusal_is_named_with_its_fix_and_nothing_runs() {
    as_normal_user(|world| {
        let after = |step: &str| {
            let script = format!("{step} && {HOBBLE} exec touch ran");
            Outcome::of(&mut world.command("unshare", &["-rm", "sh", "-c", &script])).exits(125)
        };
        after("echo 0 > /proc/sys/user/max_user_namespaces")
            .says("user.max_user_namespaces=15000 | sudo tee");
        after("mount -t tmpfs masked /proc/driver").says("parts of /proc are masked").never_says("seccomp=");
        become_a_container();
        Outcome::of(&mut touch(world))
            .exits(125)
            .says("seccomp=unconfined")
            .says("HOBBLE_SANDBOX=landlock")
            .says("no network at all");
        world.run("nodes: [{id: a, run: touch ran}]", &[]).exits(1).says("seccomp=unconfined");
        world.set("HOBBLE_SANDBOX", "none");
        Outcome::of(&mut touch(world)).exits(125).says("namespaces, bubblewrap, landlock, off");
        assert_eq!(read("ran"), None);
    });
}

#[test]
fn landlock_needs_consent_which_a_project_cannot_give() {
    as_normal_user(|world| {
        become_a_container();
        write("hobble.toml", "allow_landlock = true\n");
        Outcome::of(&mut touch(world)).exits(125).says("unknown key");
        write("hobble.toml", "");
        for (answer, code) in [("n", 125), ("y", 0)] {
            assert_eq!(read("ran"), None);
            let mut terminal = Terminal::open(touch(world));
            assert!(terminal.answer(answer).contains("secret files"));
            assert_eq!(terminal.exit_code(), Some(code));
        }
        Outcome::of(&mut touch(world)).succeeds().says("the sandbox is landlock");
        assert_on_record(world, "the sandbox is landlock");
        write("../.config/hobble/remembered.toml", "");
        Outcome::of(&mut touch(world)).exits(125);
        world.configure("allow_landlock = true\n");
        Outcome::of(&mut touch(world)).succeeds().says("the sandbox is landlock");
    });
}

#[test]
fn the_demo_needs_no_login_node_home_or_namespaces() {
    as_every_user(|world| {
        let demo = |says| {
            let demo = Outcome::of(world.command(HOBBLE, &["demo"]).env_clear()).succeeds().says(says);
            assert_eq!(demo.stdout.matches("\n  yes  ").count(), 5);
        };
        demo("The agent is scripted");
        assert_eq!(world.outside("ls -A /tmp").stdout, "");
        become_a_container();
        demo("the sandbox is landlock");
    });
}

#[test]
fn under_landlock_the_guard_and_the_plan_make_up_for_what_is_not_hidden() {
    as_every_user(|world| {
        write(".env", "TOKEN=canary\n");
        write("../.ssh/id_rsa", "canary");
        write("../data.csv", "rows");
        let sweep = || world.hobble(&["exec", "-c", "grep -r TOKEN . ; true"]);
        sweep().succeeds().never_says("canary");
        world.set("HOBBLE_SANDBOX", "landlock");
        sweep().exits(126).says(".env");
        let script =
            "cat /home/user/data.csv /home/user/.ssh/id_rsa; echo > /dev/udp/127.0.0.1/4000 && echo sent";
        world
            .inside(script, &["--read", "/home/user"])
            .says("rows")
            .never_says("canary")
            .never_says("sent\n");
        world.outside(script).says("canary").says("sent\n");
        world.inside("true", &["--write", "/home/user"]).exits(125).says("cannot be hidden");
        world.inside("touch new", &["--level", "read-only"]).says("Permission denied");
    });
}

#[test]
fn a_limit_kills_nothing_but_the_sandbox_s_own_processes() {
    as_every_user(|world| {
        let mut bystander = world.command("sleep", &["600"]).spawn().unwrap();
        for backend in ["bubblewrap", "landlock", "off"] {
            world.set("HOBBLE_SANDBOX", backend);
            let text = "sleep 600 & sleep 600 & sleep 600 & sleep 600 & sleep 600";
            world.hobble(&["exec", "--limit", "processes=4", "-c", text]).exits(137).says("limit");
        }
        assert!(bystander.try_wait().unwrap().is_none());
        bystander.kill().unwrap();
        bystander.wait().unwrap();
    });
}

#[test]
fn the_off_switch_is_announced_and_leaves_the_guard_on() {
    as_normal_user(|world| {
        write("../notes.txt", "visible");
        world.set("HOBBLE_SANDBOX", "off");
        world
            .hobble(&["exec", "-c", "cat ~/notes.txt"])
            .succeeds()
            .says("visible")
            .says("the sandbox is OFF");
        assert_on_record(world, "the sandbox is OFF");
        world.hobble(&["exec", "-c", "echo > ~/notes.txt"]).exits(126).says("the sandbox is OFF");
        world.inside("touch ran", &[]).exits(126).says("with no sandbox");
        assert_eq!((read("ran"), read("../notes.txt").unwrap().as_str()), (None, "visible"));
    });
}

#[test]
fn an_agent_cli_runs_only_where_it_can_have_a_root_of_its_own() {
    as_normal_user(|world| {
        let graph = "nodes: [{id: a, prompt: work}]";
        for backend in ["bubblewrap", "off"] {
            let _model = Model::scripted(world, vec![bash(&format!("touch {backend}")), reply("done")]);
            world.set("HOBBLE_SANDBOX", backend);
            world.run(graph, &[]).succeeds();
            assert!(read(backend).is_some());
        }
        world.set("HOBBLE_SANDBOX", "landlock");
        world.run(graph, &[]).exits(1).says("cannot be contained by landlock");
    });
}
