//! The ways to carry out a plan, and what each of them leaves undone.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Namespaces,
    Bubblewrap,
    Landlock,
    Seatbelt,
    Off,
}

/// Something in a plan that a back end does not enforce, or cannot provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Everything,
    SecretFiles,
    ProtectedFiles,
    Remounting,
    DataOnly,
    DeviceModes,
    Metadata,
    ProcessList,
    Signals,
    Leftovers,
    Limits,
    SharedProxy,
    LowPorts,
    Network,
    Loopback,
    UnixSockets,
    /// Commands are among the host's own files and ports, and nothing can be put where the plan chooses.
    OwnRoot,
}

impl Backend {
    pub(crate) const ALL: [Self; 5] =
        [Self::Namespaces, Self::Bubblewrap, Self::Landlock, Self::Seatbelt, Self::Off];

    /// What this back end leaves undone on this machine, for this user.
    pub fn gaps(self) -> Vec<Gap> {
        use Gap::*;
        let mut gaps = match self {
            Self::Namespaces => vec![],
            Self::Bubblewrap => vec![Remounting, DataOnly, LowPorts],
            Self::Landlock => vec![SecretFiles, ProtectedFiles, Metadata, ProcessList, Network, OwnRoot],
            Self::Seatbelt => vec![Leftovers, Limits, SharedProxy, Loopback, OwnRoot],
            Self::Off => vec![Everything],
        };
        match self {
            Self::Bubblewrap if rustix::process::getuid().is_root() => gaps.push(DeviceModes),
            #[cfg(target_os = "linux")]
            Self::Landlock => gaps.extend(crate::helper::linux::landlock::gaps_of_this_kernel()),
            _ => {}
        }
        gaps
    }

    pub fn has(self, gap: Gap) -> bool {
        self == Self::Off || self.gaps().contains(&gap)
    }

    /// What every run on this back end tells the user, if anything.
    pub fn announcement(self) -> Option<String> {
        let gaps = self.gaps().iter().map(Gap::to_string).collect::<Vec<_>>().join("; ");
        match self {
            Self::Namespaces => None,
            Self::Off => Some(format!("the sandbox is OFF (HOBBLE_SANDBOX=off): {gaps}")),
            Self::Seatbelt => {
                Some(format!("the sandbox is seatbelt, which is untested and has gaps: {gaps}"))
            }
            Self::Bubblewrap | Self::Landlock => {
                Some(format!("the sandbox is {self}, which has gaps: {gaps}"))
            }
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::Off => "off",
        })
    }
}

impl FromStr for Backend {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        Self::ALL.into_iter().find(|backend| backend.to_string() == name).ok_or(())
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Everything => {
                "a command can read, write and reach all that you can. The guard is on, and asks about code that it cannot see into"
            }
            Self::SecretFiles => "scripts can read and change the project's secret files",
            Self::ProtectedFiles => "scripts can change git's hooks and config and the project's tool settings",
            Self::Remounting => "a secret or protected file that is a link, or is replaced during a node, is not covered",
            Self::DataOnly => "an agent CLI's own sandbox lacks nosymfollow and noexec",
            Self::DeviceModes => "root can change the mode of devices such as /dev/null",
            Self::Metadata => "scripts can see and change the modes and times of your files outside the project",
            Self::ProcessList => "other programs' command lines can be read",
            Self::Signals => "scripts can signal your other programs, and leave processes behind",
            Self::Leftovers => "what a command leaves running outlives the run, still confined",
            Self::Limits => "memory, processes and temporary space have no limit",
            Self::SharedProxy => "other programs on this machine can use the proxy",
            Self::LowPorts => "ports below 1024 cannot be opened, so clients that ignore proxy variables reach nothing",
            Self::Network => "there is no network at all, even to allowed hosts",
            Self::Loopback => "commands cannot run TCP servers",
            Self::UnixSockets => "commands cannot open Unix sockets",
            Self::OwnRoot => "agent CLIs cannot run, no port can be published or connected, and only $TMPDIR stands in for /tmp",
        })
    }
}
