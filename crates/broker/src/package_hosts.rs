//! The grants that fetching a project's packages will need, so that they can be asked for before the user leaves.

use std::path::Path;

use hobble_mounts::{PackageHost, PackageSources};
use hobble_policy::{Grant, Level, Remembered};

use crate::network::grant_for;
use crate::{BrokerError, HostPrograms, Machine};

pub struct Foreseen {
    pub grant: Grant,
    /// It may hold a file's name in the project.
    pub why: String,
}

impl Machine {
    /// Those that are not given, and that the user has not been asked about.
    pub fn foresee(&self, workspace: &Path, directory: &Path) -> Result<Vec<Foreseen>, BrokerError> {
        let terms = self.terms(Some(workspace))?;
        if terms.offline || terms.level == Level::ReadOnly {
            return Ok(Vec::new());
        }
        let offered = Remembered::load(&self.places)?.offered(workspace).to_vec();
        let programs = HostPrograms::new(self.host(), self.writable_from(workspace));
        let ask = |words: &[&str]| {
            let (program, arguments) = words.split_first()?;
            String::from_utf8(programs.limited_output(&programs.find(program)?, arguments)?).ok()
        };
        let PackageSources { hosts, needs_install } =
            PackageSources::find(self.host(), workspace, directory, ask);
        let mut all = Vec::new();
        for PackageHost { rule, named_by } in hosts {
            let rule =
                rule.strip_prefix("127.0.0.1:").map_or(rule.clone(), |port| format!("localhost:{port}"));
            all.extend(grant_for(&rule).map(|grant| Foreseen { grant, why: format!("named by {named_by}") }));
        }
        if needs_install {
            let why = "installing what the project declares, which may run its own setup".to_owned();
            all.push(Foreseen { grant: Grant::Install, why });
        }
        let is_given = |grant: &Grant| match grant {
            Grant::Host(wanted) => {
                let port = wanted.ports_of(wanted.name()).last().unwrap_or_default();
                terms.hosts().any(|rule| rule.allows(wanted.name(), port))
            }
            _ => terms.grants().any(|given| given == grant),
        };
        all.retain(|Foreseen { grant, .. }| !is_given(grant) && !offered.contains(grant));
        Ok(all)
    }
}
