//! The agent sandbox: the CLI, the relay and their libraries. All that can be written is data only.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hobble_policy::Limits;
use hobble_sandbox::{Content, Mount, Plan, Use};

use super::{Layout, certificates};
use crate::agent_sandbox::AGENT_PROGRAM;
use crate::relay::RELAY_SOCKET;
use crate::{AGENT_HOME, AgentNeeds, Machine, RELAY_NAMES};

const RELAY_PROGRAM: &str = "/run/hobble/relay";
/// The user's language and time, and what their terminal can do.
const PASSED_ON: [&str; 10] = [
    "COLORFGBG",
    "COLORTERM",
    "KITTY_WINDOW_ID",
    "LANG",
    "NO_COLOR",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TZ",
    "VTE_VERSION",
];
const SYSTEM_FILES: [&str; 6] = [
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
];

pub(crate) fn agent(
    machine: &Machine,
    layout: Option<&Layout>,
    needs: AgentNeeds,
    tmp: PathBuf,
) -> io::Result<(Plan, BTreeMap<String, String>)> {
    let (mut mounts, mut variables) = certificates::named(machine, layout.map(Layout::workspace));
    for (at, source) in [(AGENT_PROGRAM, needs.program), (RELAY_PROGRAM, std::env::current_exe()?)] {
        mounts.extend(libraries(&source)?.into_iter().filter_map(Mount::read_only));
        mounts.push(Mount::new(at, Content::Host { source, writable: false, usage: Use::Anything }));
    }
    for folder in ["/bin", "/usr/bin"] {
        mounts.extend(
            RELAY_NAMES
                .map(|name| Mount::new(Path::new(folder).join(name), Content::Link(RELAY_PROGRAM.into()))),
        );
    }
    mounts.extend(SYSTEM_FILES.into_iter().filter_map(Mount::read_only));
    mounts.push(Mount::new(AGENT_HOME, Content::Memory(Use::DataOnly)));
    if let Some(layout) = layout {
        layout.add_to(&mut mounts, Use::DataOnly);
    }
    mounts.extend(needs.mounts);

    variables.extend(machine.environment.select(&PASSED_ON));
    // The CLI's own temporary files stay out of the `/tmp` that commands can write.
    let fixed =
        [("PATH", "/usr/bin:/bin"), ("SHELL", "/bin/bash"), ("HOME", AGENT_HOME), ("TMPDIR", AGENT_HOME)];
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables.extend(needs.variables);
    let (upstream, socket) = (machine.upstream.clone(), Some(RELAY_SOCKET.into()));
    Ok((
        Plan {
            mounts,
            tmp,
            tmp_use: Use::DataOnly,
            hosts: needs.hosts,
            limits: Limits::default(),
            upstream,
            socket,
        },
        variables,
    ))
}

/// None for a static program.
fn libraries(program: &Path) -> io::Result<Vec<PathBuf>> {
    let listing =
        Command::new("/usr/bin/ldd").arg(program).env_clear().current_dir("/").stdin(Stdio::null()).output();
    let listing =
        listing.map_err(|cause| io::Error::other(format!("cannot run /usr/bin/ldd: {cause}")))?.stdout;
    Ok(String::from_utf8_lossy(&listing)
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(PathBuf::from)
        .collect())
}
