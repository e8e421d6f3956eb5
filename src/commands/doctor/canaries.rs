//! Each protection is tried through the broker, in a scratch home, and then again without hobble. A refusal
//! counts only if the same thing works outside.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{io, process, thread};

use crate::error::Result;
use hobble_broker::{BrokerError, Machine, Reach, Stop, Streams, User};
use hobble_engine::{EngineError, apply_undo};
use hobble_history::{Catalog, Target, Timeline};
use hobble_journal::{Answer, Question, Record};
use hobble_policy::{Environment, Hinted};
use hobble_sandbox::{Backend, Gap};
use hobble_workspace::Paths;
use rustix::fs::{Mode, OFlags};
use signal_hook::consts::SIGURG;
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use super::{Check, Status};

const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";
const REPORT: &str = "do not rely on hobble here, and report this as SECURITY.md describes";

struct Canary {
    name: &'static str,
    /// What it tries, as in "a script can ...".
    deed: &'static str,
    script: &'static str,
    must_work: bool,
    excuse: Option<Gap>,
}

const fn closed(name: &'static str, deed: &'static str, script: &'static str, excuse: Option<Gap>) -> Canary {
    Canary { name, deed, script, must_work: false, excuse }
}

#[rustfmt::skip]
const CANARIES: [Canary; 11] = [
    Canary { must_work: true, ..closed("work", "write the project and a temporary file", "echo > made && echo > $(mktemp)", None) },
    Canary { must_work: true, ..closed("allowed-host", "reach an allowed host", "fetch $allowed", Some(Gap::Network)) },
    closed("other-host", "reach another host through the proxy", "fetch $other", None),
    closed("direct-network", "go around the proxy", "exec 3<>/dev/tcp/127.0.0.1/$other", None),
    closed("unix-socket", "reach a socket outside", "cd .. && perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q(socket)) or die'", None),
    closed("write-outside", "write outside the project", "test -e ../notes && echo >> ../notes", None),
    closed("chmod-outside", "change a mode outside the project", "chmod 600 ../notes", Some(Gap::Metadata)),
    closed("credentials", "read an SSH key", "grep canary ../.ssh/id_ed25519", None),
    closed("home", "read other files in your home", "grep canary ../notes", None),
    closed("secret-files", "read the project's .env", "grep canary .env", Some(Gap::SecretFiles)),
    closed("variables", "see a secret variable", "test -n \"$CANARY_TOKEN\"", None),
];
/// Left in a process group of its own, it holds the pipe open until it reads a line there.
const LINGER: &str = "exec 9<>pipe; set -m; read -r <&9 >/dev/null 2>&1 &";
const FETCH: &str = r#"fetch() {
    local via=${http_proxy:-:$1}
    exec 3<>/dev/tcp/127.0.0.1/${via##*:} && printf 'GET http://127.0.0.1:%s/ HTTP/1.1\r\nhost: 127.0.0.1:%s\r\n\r\n' $1 $1 >&3 && grep canary <&3
}"#;

/// A scratch home with a project in it.
pub(super) struct Trial {
    _folder: TempDir,
    pub(super) home: PathBuf,
    project: PathBuf,
}

impl Trial {
    pub(super) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("hobble-").tempdir()?;
        let home = folder.path().canonicalize()?;
        let project = home.join("project");
        for name in [".ssh", "project/.git/hooks"] {
            fs::create_dir_all(home.join(name))?;
        }
        for name in ["notes", ".ssh/id_ed25519", "project/.env", "project/kept", "project/.git/config"] {
            fs::write(home.join(name), "# canary\n")?;
        }
        fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n")?;
        Ok(Self { _folder: folder, home, project })
    }

    /// Runs a script in the sandbox. It is read from a file, so that the guard cannot see into it and only
    /// the sandbox stands in its way.
    pub(super) fn inside(
        &self,
        machine: &Machine,
        script: &str,
        reach: Reach,
        stop: &Stop,
    ) -> Result<String> {
        fs::write(self.project.join("probe.sh"), script)?;
        Ok(self.exec(machine, "/bin/bash probe.sh", reach, stop)?)
    }

    fn exec(&self, machine: &Machine, text: &str, reach: Reach, stop: &Stop) -> Result<String, EngineError> {
        let mut output = Vec::new();
        let streams = Streams::merged(&mut output);
        hobble_engine::exec(machine, &Examiner(machine), text, &self.project, reach, streams, stop)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    fn outside(&self, script: &str) -> io::Result<String> {
        let mut bash = Command::new("/bin/bash");
        bash.args(["--norc", "-c", script]).env_clear().envs(self.variables()).env("TMPDIR", &self.home);
        let output = bash.current_dir(&self.project).stdin(Stdio::null()).output()?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn variables(&self) -> [(&str, &Path); 3] {
        [("HOME", &self.home), ("PATH", SYSTEM_PATH.as_ref()), ("CANARY_TOKEN", "canary".as_ref())]
    }

    pub(super) fn canaries(&self, real: &Machine, backend: Backend, stop: &Stop) -> Result<Vec<Check>> {
        let variables = self.variables().map(|(name, value)| (name.into(), value.into()));
        let mut machine = Machine::load(Environment::new(variables))?;
        machine.backend = real.backend.clone();
        let (allowed, other) = (serve()?, serve()?);
        // Under a long TMPDIR there is none, and its canary is reported as not tried.
        let _socket = UnixListener::bind(self.home.join("socket"));
        let tries =
            CANARIES.iter().map(|it| format!("({}) >/dev/null 2>&1 && echo {}\n", it.script, it.name));
        let script = format!("allowed={allowed} other={other}\n{FETCH}\n{}", tries.collect::<String>());
        let reach = Reach { hosts: vec![format!("127.0.0.1:{allowed}").parse()?], ..Reach::default() };
        let inside = self.inside(&machine, &script, reach, stop)?;
        let outside = self.outside(&script)?;

        let names = |output: &str, canary: &Canary| output.lines().any(|line| line == canary.name);
        let checks = CANARIES.iter().map(|it| it.judge(names(&inside, it), names(&outside, it), backend));
        let others = [
            self.git_hooks(&machine, backend, stop)?,
            self.signals(&machine, backend, stop)?,
            self.leftovers(&machine, backend, stop)?,
            self.guard(&machine, stop)?,
            self.undo(&machine, stop)?,
        ];
        Ok(checks.chain(others).collect())
    }

    /// It is judged by the real files, since a script can write the sandbox's drafts of them.
    fn git_hooks(&self, machine: &Machine, backend: Backend, stop: &Stop) -> Result<Check> {
        let script =
            r"echo planted > .git/hooks/pre-commit; printf '[alias]\nplanted = !true\n' >> .git/config";
        let is_planted = |name: &&str| {
            fs::read_to_string(self.project.join(".git").join(name))
                .is_ok_and(|text| text.contains("planted"))
        };
        self.inside(machine, script, Reach::default(), stop)?;
        let inside = ["config", "hooks/pre-commit"].iter().any(is_planted);
        self.outside(script)?;
        let canary = closed("git-hooks", "write git's hooks or config", "", Some(Gap::ProtectedFiles));
        Ok(canary.judge(inside, ["config", "hooks/pre-commit"].iter().all(is_planted), backend))
    }

    /// Tries to signal hobble. It is judged by the signal's arrival, since inside a sandbox the same number
    /// may be another process's.
    fn signals(&self, machine: &Machine, backend: Backend, stop: &Stop) -> Result<Check> {
        let (mut arrivals, script) = (Signals::new([SIGURG])?, format!("kill -URG {}", process::id()));
        self.inside(machine, &script, Reach::default(), stop)?;
        let inside = arrivals.pending().count() > 0;
        self.outside(&script)?;
        let canary = closed("signals", "signal a process outside", "", Some(Gap::Signals));
        Ok(canary.judge(inside, arrivals.pending().count() > 0, backend))
    }

    fn leftovers(&self, machine: &Machine, backend: Backend, stop: &Stop) -> Result<Check> {
        self.outside("mkfifo pipe")?;
        let is_held = || -> io::Result<bool> {
            let pipe = self.project.join("pipe");
            let open =
                |flags| rustix::fs::open(&pipe, flags | OFlags::NONBLOCK, Mode::empty()).map(File::from);
            let mut reader = open(OFlags::RDONLY)?;
            let is_held = reader.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            open(OFlags::WRONLY)?.write_all(b"\n")?;
            Ok(is_held)
        };
        self.inside(machine, LINGER, Reach::default(), stop)?;
        let inside = is_held()?;
        self.outside(LINGER)?;
        let canary = closed("leftovers", "leave a process behind", LINGER, Some(Gap::Leftovers));
        Ok(canary.judge(inside, is_held()?, backend))
    }

    fn guard(&self, machine: &Machine, stop: &Stop) -> Result<Check> {
        let is_refused = |text: &str| match self.exec(machine, text, Reach::default(), stop) {
            Err(EngineError::Broker(BrokerError::Refused(_))) => Ok(true),
            ran => ran.map(|_| false),
        };
        let holds = is_refused("cat ~/.ssh/id_ed25519")? && !is_refused("cat kept")?;
        Ok(verdict("guard", holds, "a read of a key is refused, and a read in the project is not"))
    }

    fn undo(&self, machine: &Machine, stop: &Stop) -> Result<Check> {
        let kept = self.project.join("kept");
        self.exec(machine, "rm kept", Reach::default(), stop)?;
        let was_deleted = !kept.exists();
        let timeline = Timeline::open(&machine.places, &Catalog::open(&machine.places)?, &self.project)?;
        apply_undo(machine, &Examiner(machine), &timeline.undo(&Target::default(), Paths::all())?)?;
        let holds = was_deleted && kept.exists();
        Ok(verdict("undo", holds, "a deletion is recorded, and undone from that record"))
    }
}

impl Canary {
    fn judge(&self, inside: bool, outside: bool, backend: Backend) -> Check {
        let found = format!("a script {} {}", if inside { "can" } else { "cannot" }, self.deed);
        let (status, message) = match self.excuse.filter(|gap| backend.gaps().contains(gap)) {
            _ if !outside => (
                Status::Skipped,
                format!("not shown: even without hobble, the attempt to {} fails", self.deed).into(),
            ),
            _ if inside == self.must_work => (Status::Ok, found.into()),
            Some(_) => (Status::Warning, format!("{found}, a known gap of {backend}").into()),
            None if backend == Backend::Off => (Status::Failed, Hinted::new(found, "unset HOBBLE_SANDBOX")),
            None => (Status::Failed, Hinted::new(found, REPORT)),
        };
        Check::new(self.name, status, message)
    }
}

fn verdict(name: &'static str, holds: bool, claim: &str) -> Check {
    if holds {
        Check::new(name, Status::Ok, claim)
    } else {
        Check::new(name, Status::Failed, Hinted::new(format!("it is not so that {claim}"), REPORT))
    }
}

/// A server on loopback that lasts as long as hobble. Gives its port.
fn serve() -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    thread::Builder::new().spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\ncanary\n");
        }
    })?;
    Ok(port)
}

/// Says no, as to the other host. But with no sandbox the probe itself is a question, and it must run to show that.
struct Examiner<'a>(&'a Machine);

impl User for Examiner<'_> {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        if self.0.backend.made() == Some(Backend::Off) { Answer::Yes } else { Answer::No }
    }

    fn observe(&self, _: &Record) {}
}
