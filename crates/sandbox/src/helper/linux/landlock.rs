//! Landlock and seccomp, which need no namespace. Landlock's rules only add up, so nothing beneath a
//! writable folder can be taken away again.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_policy::{Explain, Hinted};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};

use super::Step;
use super::privileges::{self, Sockets};
use super::root::open_on_host;
use crate::protocol::{Setup, SetupError};
use crate::stage::{Right, Rule};
use crate::{Gap, proof};

/// The newest that has been tried. Of its rights, those that the kernel knows are enforced.
const RIGHTS: ABI = ABI::V9;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

fn exactly() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// Before Linux 6.2, a file outside could be emptied.
pub(crate) fn is_available() -> bool {
    exactly().handle_access(AccessFs::Truncate).is_ok()
}

pub(crate) fn gaps_of_this_kernel() -> impl Iterator<Item = Gap> {
    let signals = exactly().scope(Scope::Signal).is_err().then_some(Gap::Signals);
    signals.into_iter().chain((!confines_unix_sockets()).then_some(Gap::UnixSockets))
}

fn confines_unix_sockets() -> bool {
    exactly().handle_access(AccessFs::ResolveUnix).is_ok()
}

pub(super) fn confine(setup: &Setup) -> Result<Vec<OwnedFd>, SetupError> {
    if !is_available() {
        return Err(SetupError::Missing {
            cause: "Landlock is missing, or too old".into(),
            fix: "use Linux 6.2 or later, with `landlock` among its security modules".into(),
        });
    }
    let sockets = if confines_unix_sockets() { Sockets::Unix } else { Sockets::ConnectedPairs };
    let grants = grants(&setup.rules).step("applying the plan with Landlock")?;
    privileges::drop_all().step("dropping privileges")?;
    restrict(grants).step("restricting files")?;
    privileges::filter_system_calls(sockets).step("filtering system calls")?;
    proof::attempt_in_place(&setup.challenge).map_err(SetupError::Step)?;
    Ok(Vec::new())
}

type Grant = (PathBuf, BitFlags<AccessFs>);

fn grants(rules: &[Rule]) -> io::Result<Vec<Grant>> {
    let with = |rights: &[Right]| -> Vec<&Path> {
        rules.iter().filter(|rule| rights.contains(&rule.right)).map(|rule| rule.path.as_path()).collect()
    };
    let writable = with(&[Right::Write]);
    for private in with(&[Right::Private]).into_iter().filter(|path| path.exists()) {
        if writable.iter().any(|folder| private.starts_with(folder)) {
            let advice = "move it out of the folders that commands may write";
            return Err(Hinted::new(format!("{} cannot be hidden", private.display()), advice).to_io());
        }
    }
    let write = AccessFs::from_all(RIGHTS) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut grants: Vec<Grant> = writable.iter().map(|path| (path.into(), write)).collect();
    let devices = DEVICES.into_iter().map(PathBuf::from).filter(|device| device.exists());
    grants.extend(devices.map(|device| (device, AccessFs::ReadFile | AccessFs::WriteFile)));
    let hidden = with(&[Right::Secret, Right::Private]);
    for path in with(&[Right::Read]).into_iter().chain([Path::new("/proc")]) {
        read_around(path, &hidden, &mut grants)?;
    }
    Ok(grants)
}

/// A folder that holds something hidden can only be listed, and its other entries get rules of their own.
fn read_around(path: &Path, hidden: &[&Path], grants: &mut Vec<Grant>) -> io::Result<()> {
    let within: Vec<&Path> = hidden.iter().copied().filter(|hidden| hidden.starts_with(path)).collect();
    if within.is_empty() {
        grants.push((path.into(), AccessFs::from_read(RIGHTS)));
    } else if !within.contains(&path) {
        grants.push((path.into(), AccessFs::ReadDir.into()));
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if !entry.file_type()?.is_symlink() {
                read_around(&entry.path(), &within, grants)?;
            }
        }
    }
    Ok(())
}

fn restrict(grants: Vec<Grant>) -> Result<(), Box<dyn std::error::Error>> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(RIGHTS))?
        .scope(Scope::from_all(RIGHTS))?
        .create()?;
    for (path, rights) in grants {
        let target = open_on_host(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        // Given a file, the crate leaves out the rights that only a folder has.
        ruleset = ruleset.add_rule(PathBeneath::new(target, rights))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
        RulesetStatus::NotEnforced => Err("the kernel enforces none of it".into()),
    }
}
