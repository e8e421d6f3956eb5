use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Vendors;

pub(crate) const HOME: &str = "/home/user";
pub(crate) const PROJECT: &str = "/home/user/project";
pub(crate) const HOBBLE: &str = "/home/kit/hobble";
pub(crate) const CLAUDE: &str = "/home/kit/clis/node_modules/.bin/claude";

/// A user with a git project whose test fails.
pub(crate) struct World {
    variables: RefCell<BTreeMap<String, String>>,
    vendors: OnceCell<Vendors>,
}

/// Relative paths are in the project. A script is made executable.
pub(crate) fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = Path::new(PROJECT).join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, &content).unwrap();
    if content.as_ref().starts_with(b"#!") {
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
}

pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(Path::new(PROJECT).join(path)).ok()
}

/// Which of these files are there.
pub(crate) fn present<const N: usize>(paths: [&str; N]) -> [bool; N] {
    paths.map(|path| Path::new(PROJECT).join(path).exists())
}

impl World {
    pub(super) fn new() -> Self {
        let variables = [("HOME", HOME), ("PATH", "/usr/bin:/bin"), ("CLAUDE_CODE_MAX_RETRIES", "0")];
        let world = Self {
            variables: RefCell::new(variables.map(|(name, value)| (name.into(), value.into())).into()),
            vendors: OnceCell::new(),
        };
        write("/etc/hosts", "127.0.0.1 localhost\n");
        write(
            "../.gitconfig",
            "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n",
        );
        write("add.sh", "echo $(($1 - $2))\n");
        write("test.sh", "[ \"$(sh add.sh 2 3)\" = 5 ] || { echo 'sum is wrong'; exit 1; }\n");
        world.outside("git init -q && git add -A && git commit -qm start").succeeds();
        world
    }

    pub(crate) fn set(&self, name: &str, value: &str) {
        self.variables.borrow_mut().insert(name.into(), value.into());
    }

    /// From the first call on, they are the user's upstream proxy.
    pub(crate) fn vendors(&self) -> &Vendors {
        self.vendors.get_or_init(|| Vendors::start(self))
    }

    /// OpenSSH refuses a user whom `/etc/passwd` does not list.
    pub(crate) fn add_account(&self) {
        let user = rustix::process::getuid().as_raw();
        fs::remove_file("/etc/passwd").unwrap();
        write("/etc/passwd", format!("user:x:{user}:{user}::{HOME}:/bin/sh\n"));
    }

    pub(crate) fn configure(&self, settings: &str) {
        write("../.config/hobble/config.toml", settings);
    }

    /// Adds a `notify` to the settings that writes these variables to a pipe. The result waits for the next line.
    pub(crate) fn notifications(&self, variables: &str) -> impl FnMut() -> String + use<> {
        self.outside("mkfifo ~/told").succeeds();
        let settings = read("../.config/hobble/config.toml").unwrap_or_default();
        self.configure(&format!("notify = 'echo \"{variables}\" > told'\n{settings}"));
        let pipe = fs::File::options().read(true).write(true).open(format!("{HOME}/told")).unwrap();
        let mut lines = BufReader::new(pipe).lines();
        move || lines.next().unwrap().unwrap()
    }

    pub(crate) fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        // The names in `/etc/hosts` are servers that the test runs itself.
        let own_hosts = Vec::from_iter(read("/etc/hosts").unwrap().split_whitespace()).join(",");
        command
            .args(args)
            .env_clear()
            .envs(self.vendors.get().map(|_| ("NO_PROXY", own_hosts)))
            .envs(&*self.variables.borrow())
            .current_dir(PROJECT)
            .stdin(Stdio::null());
        command
    }

    pub(crate) fn hobble(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(HOBBLE, args))
    }

    /// Runs a graph that is kept outside the project.
    pub(crate) fn run(&self, graph: &str, flags: &[&str]) -> Outcome {
        write("/home/graph.yaml", graph);
        self.hobble(&[&["run", "/home/graph.yaml"], flags].concat())
    }

    pub(crate) fn run_trusted(&self, graph: &str, flags: &[&str]) -> Outcome {
        write("/home/graph.yaml", graph);
        self.hobble(&["trust", "--yes", "/home/graph.yaml"]);
        self.run(graph, flags)
    }

    /// The control: a script without hobble.
    pub(crate) fn outside(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.command("/bin/bash", &["-c", script]))
    }

    /// From a file, so that the guard cannot see into it and only the sandbox stands in its way.
    pub(crate) fn inside(&self, script: &str, flags: &[&str]) -> Outcome {
        write("probe.sh", script);
        self.hobble(&[&["exec"], flags, &["--", "bash", "probe.sh"]].concat())
    }

    pub(crate) fn calls(&self) -> Vec<Value> {
        serde_json::from_value(self.hobble(&["audit", "--all", "--json"]).succeeds().json()).unwrap()
    }

    /// The first recorded call whose text holds `part`.
    pub(crate) fn call(&self, part: &str) -> Value {
        let calls = self.calls();
        let found = calls.iter().find(|call| call["action"].as_str().unwrap().contains(part));
        found.unwrap_or_else(|| panic!("no call with `{part}` in {calls:#?}")).clone()
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.text());
        self
    }

    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert!(self.text().contains(part), "no `{part}` in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, part: &str) -> Self {
        assert!(!self.text().contains(part), "`{part}` is in:\n{}", self.text());
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.text()))
    }

    fn text(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}
