//! Real package managers and toolchains, with no setting of hobble's but one allowed host.

use std::path::Path;

use crate::kit::{HOBBLE, Registry, World, as_every_user, as_normal_user, write};

const SHOW_SETTINGS: &str = "env; find ~ -maxdepth 3 -type f -size -99k -not -path '*/project/*' -not -path '*/.rustup/*' -exec cat {} +";

/// Writes the files of a fixture, each of which begins with a line `== PATH`.
fn unpack(fixture: &str) {
    for (path, content) in fixture.split("== ").filter_map(|file| file.split_once('\n')) {
        write(path, content);
    }
}

fn is_installed(program: &str) -> bool {
    let is_there = Path::new(program).exists();
    if !is_there {
        eprintln!("skipped: {program} is absent; scripts/test installs it");
    }
    is_there
}

/// Something was downloaded, and no login was sent or can be found.
fn assert_no_login(world: &World, registry: &Registry) {
    let heard = registry.heard();
    assert!(heard.contains("get /") && !heard.contains("authorization"), "{heard}");
    world.outside(SHOW_SETTINGS).says("canary");
    world.inside(SHOW_SETTINGS, &[]).says("registry.example.com").never_says("canary");
}

#[test]
fn a_cargo_project_downloads_once_and_never_writes_the_real_cache() {
    as_normal_user(|world| {
        let registry = Registry::start(world);
        unpack(include_str!("projects/cargo.txt"));
        let publish = r#"ln -s /home/kit/rust ~/.rustup; cd /home/registry; tar czf four.crate -C /home four-1.0.0; mkdir -p fo/ur
            printf '{"name":"four","vers":"1.0.0","deps":[],"features":{},"cksum":"%.64s"}' "$(sha256sum four.crate)" >fo/ur/four"#;
        world.outside(publish).succeeds();
        world.set("PATH", "/home/user/.rustup/bin:/usr/bin:/bin");
        world.inside("cargo test", &[]).succeeds().says("1 passed");
        assert_no_login(world, &registry);
        world.inside("cargo fetch", &["--offline"]).succeeds();
        world.outside("ls ~/.cargo/registry").exits(2);

        // Another project has a cache of its own, which starts with what the user has downloaded.
        let other = format!("cd ../other; {HOBBLE} exec --offline -c 'cargo check --offline'");
        world.outside("cp -r . ../other; rm -r ../other/target").succeeds();
        world.outside(&other).exits(101);
        world.outside("cargo fetch").succeeds();
        world.outside(&other).succeeds();
    });
}

#[test]
fn an_npm_project_installs_from_the_users_mirror() {
    as_normal_user(|world| {
        let registry = Registry::start(world);
        unpack(include_str!("projects/npm.txt"));
        write(
            "../dotfiles/npmrc",
            "registry=http://registry.example.com:8080/\r\n//registry.example.com:8080/:_authToken=canary\r\n",
        );
        world
            .outside("tar czf /home/registry/four.tgz -C /home package; ln -s dotfiles/npmrc ~/.npmrc")
            .succeeds();
        if is_installed("/usr/bin/npm") {
            world.inside("npm install --no-audit four && npm test", &[]).succeeds().says("44");
            assert_no_login(world, &registry);
            world.inside("npm ci --offline", &["--offline"]).succeeds();
            world.outside("ls ~/.npm").exits(2);
        }
    });
}

#[test]
fn a_python_project_installs_with_pip_and_uv_and_uses_sockets_and_processes() {
    as_normal_user(|world| {
        let registry = Registry::start(world);
        unpack(include_str!("projects/python.txt"));
        world
            .outside("cd /home/wheel; python3 -m zipfile -c ../registry/four-1-py3-none-any.whl *")
            .succeeds();
        world
            .inside("python3 -m venv --without-pip v && v/bin/python $(echo /usr/share/python-wheels/pip-*)/pip install four && v/bin/python test.py", &[])
            .succeeds()
            .says("[4]");
        assert_no_login(world, &registry);
        if is_installed("/home/kit/uv/bin/uv") {
            world.outside("mkdir -p ~/.local; ln -s /home/kit/uv/bin ~/.local/bin").succeeds();
            world.set("UV_DEFAULT_INDEX", "http://me:canary@registry.example.com:8080");
            write("pyproject.toml", "[project]\nname = 'a'\nversion = '1'\ndependencies = ['four']");
            world.inside("~/.local/bin/uv run test.py", &[]).succeeds().says("[4]");
            assert_no_login(world, &registry);
            world.inside("rm -r .venv; ~/.local/bin/uv run --offline test.py", &["--offline"]).succeeds();
        }
    });
}

#[test]
fn headless_chromium_runs_a_page() {
    as_normal_user(|world| {
        if is_installed("/usr/bin/chromium") {
            write("/etc/chromium.d/none", "");
            write("page.html", "<p id=a></p><script>a.textContent = 6 * 7</script>");
            world.inside("chromium --headless --dump-dom page.html", &["--offline"]).succeeds().says(">42<");
        }
    });
}

#[test]
fn toolchains_work_through_a_linked_home_without_their_logins() {
    as_every_user(|world| {
        unpack(include_str!("projects/toolchains.txt"));
        world.outside("ln -s user /home/linked; ln -s gone ~/.volta; touch a.swp").succeeds();
        world.set("HOME", "/home/linked");
        world.set("PATH", "/home/linked/.pyenv/shims:/usr/bin:/bin");
        world.outside("tool").says("_authToken=canary").says("KEY");
        world
            .inside("tool; git status --short", &[])
            .says("node = ")
            .says("probe.sh")
            .never_says("canary")
            .never_says("swp");
    });
}

#[test]
fn a_toolchain_in_an_unusual_place_is_shown_without_its_logins() {
    as_every_user(|world| {
        for (variable, login) in [("NVM_DIR", "versions/node/v1/etc/npmrc"), ("CONDA_PREFIX", ".condarc")] {
            write(format!("../tools/{variable}/{login}"), "canary");
            write(format!("../tools/{variable}/program"), variable);
            world.set(variable, &format!("/home/user/tools/{variable}"));
        }
        let script = "find ~/tools -type f -exec cat {} +";
        world.outside(script).says("canary");
        world.inside(script, &[]).says("NVM_DIR").says("CONDA_PREFIX").never_says("canary");
    });
}

#[test]
fn commands_know_the_machine_s_name_and_the_identity_that_git_uses_in_this_folder() {
    as_every_user(|world| {
        write("../work.conf", "[user]\nemail = work@example.com\n");
        world.outside("git config --global includeIf.gitdir:~/project/.path ~/work.conf").succeeds();
        let script = "git config user.email && getent hosts $(uname -n) && whoami";
        world.inside(script, &[]).succeeds().says("work@example.com").says("127.0.0.1");
    });
}
