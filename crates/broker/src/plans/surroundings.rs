//! What a work sandbox shows of the machine, whatever its node.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hobble_sandbox::{Content, Mount, RESOLV_CONF, Use};

use super::{certificates, registries, system, toolchains};
use crate::Machine;

/// On a busy machine, as much passes between any plan and its mounts.
const SHARED_FOR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Surroundings {
    pub(super) system: Vec<Mount>,
    pub(super) tools: Vec<Mount>,
    pub(super) certificates: Vec<Mount>,
}

/// Finding them takes hundreds of system calls, so one workspace's sandboxes that start together do it once.
#[derive(Default)]
pub(crate) struct LatestSurroundings(Mutex<Option<(Instant, Surroundings)>>);

impl LatestSurroundings {
    pub(super) fn get(&self, machine: &Machine, workspace: &Path) -> Surroundings {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(found, _)| found.elapsed() > SHARED_FOR);
        latest.get_or_insert_with(|| (Instant::now(), find(machine, workspace))).1.clone()
    }

    pub(crate) fn forget(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn find(machine: &Machine, workspace: &Path) -> Surroundings {
    let home = &machine.places.home;
    let mut system = system::programs();
    system.extend(system::own_names(machine));
    system.push(Mount::new("/etc/resolv.conf", Content::File(RESOLV_CONF.to_owned())));
    if home.parent().is_some() {
        system.push(Mount::new(home, Content::Memory(Use::Anything)));
    }
    // Scripts and virtual environments spell HOME as the user does.
    let spelled = machine
        .environment
        .absolute_path("HOME")
        .filter(|named| !home.starts_with(named) && !named.starts_with(home));
    let link = spelled.map(|named| Mount::new(named, Content::Link(home.clone())));
    let tools = [toolchains::mounts(machine, workspace), registries::files(machine, workspace)];
    let (certificates, _) = certificates::named(machine, Some(workspace));
    Surroundings { system, tools: tools.into_iter().flatten().chain(link).collect(), certificates }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use hobble_policy::Environment;

    use super::*;

    #[test]
    fn a_toolchain_that_is_new_is_found_once_the_last_look_is_old_or_forgotten() {
        let home = tempfile::tempdir().unwrap();
        let machine = Machine::load(Environment::new([("HOME".into(), home.path().into())])).unwrap();
        let latest = LatestSurroundings::default();
        let date = |at| latest.0.lock().unwrap().as_mut().unwrap().0 = at;
        let shows = |name: &str| {
            let tools = latest.get(&machine, &home.path().join("project")).tools;
            tools.iter().any(|mount| mount.at.ends_with(name))
        };
        let outdate: [&dyn Fn(); 2] = [&|| date(Instant::now() - SHARED_FOR * 2), &|| latest.forget()];
        for (name, outdate) in [".nvm", ".pyenv"].into_iter().zip(outdate) {
            assert!(!shows(name));
            fs::create_dir(home.path().join(name)).unwrap();
            date(Instant::now() + Duration::from_secs(600));
            assert!(!shows(name));
            outdate();
            assert!(shows(name));
        }
    }
}
