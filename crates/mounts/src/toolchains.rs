//! Toolchains outside the system's folders, without their logins: those that [`crate::ecosystems`] names, and
//! whatever else PATH leads to. Each is shown read-only at its real path, with a link from where the user spells it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hobble_policy::real_path;
use hobble_sandbox::{Content, Mount, Use};

use crate::ecosystems::all;
use crate::installations::{Installations, is_venv};
use crate::locations::{Locations, matching};
use crate::toolchain_logins::{MAVEN_SETTINGS, cleaned, in_toolchain, may_hold_login};
use crate::{loose_folders, system};

/// The real paths that are shown, and the links to them by their own paths.
#[derive(Default)]
struct Shown {
    paths: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
}

/// The toolchains, together with the `caches` that lie in and around them.
pub(crate) fn mounts(locations: Locations, mut caches: Vec<Mount>) -> Vec<Mount> {
    let (mut shown, mut installations) = (Shown::default(), Installations::on_path(locations));
    let mut tops = BTreeSet::new();
    for home in all(|ecosystem| ecosystem.homes) {
        let usual = home.trim_end_matches("/*");
        let path = locations.find(usual);
        // Wherever the user has it, the sandbox also has it in the usual place.
        shown.add(locations, &path, Some(locations.home().join(usual)));
        if usual != home {
            tops.extend(matching(&path, "*").iter().filter_map(|top| locations.showable(top)));
        }
    }
    for path in all(|ecosystem| ecosystem.home_variables)
        .flat_map(|name| locations.host.environment.absolute_path(name))
    {
        if is_venv(&path) {
            installations.add_programs(locations, &locations.in_real_home(&path.join("bin")));
        } else {
            shown.add(locations, &path, None);
        }
    }
    // People keep their own things in these too.
    let by_hand = [".local/bin", ".local/lib"].map(|usual| locations.showable(&locations.find(usual)));
    let mut known = shown.paths.clone();
    known.retain(|path| !path.ends_with("bin") && !by_hand.iter().flatten().any(|it| it == path));
    installations.parts.iter().for_each(|path| shown.add(locations, path, None));

    let is_cached = |path: &Path| caches.iter().any(|cache| path.starts_with(&cache.at));
    shown.paths.retain(|path| !is_cached(path));
    shown.links.retain(|at, _| !is_cached(at));
    let needed = shown.paths.clone();
    let mut logins =
        BTreeSet::from_iter(tops.union(&needed).flat_map(|top| in_toolchain(locations.host.places, top)));
    logins.extend(needed.iter().filter(|it| it.ends_with(MAVEN_SETTINGS) && may_hold_login(it)).cloned());
    shown.keep_outermost();
    for folder in shown.paths.difference(&known) {
        logins.extend(loose_folders::secrets(locations, folder, &needed));
    }
    logins.retain(|login| shown.holds(login));
    caches.iter_mut().for_each(|cache| cache.at = shown.make_room(&cache.at));
    let copies = logins.iter().filter_map(|file| Some(Mount::new(file, Content::File(cleaned(file)?))));
    let copies = Vec::from_iter(copies);
    copies.iter().for_each(|copy| shown.leave_out(&copy.at));

    let show = |path: PathBuf| {
        Mount::new(path.clone(), Content::Host { source: path, writable: false, usage: Use::Anything })
    };
    let links = shown.links.into_iter().map(|(at, real)| Mount::new(at, Content::Link(real)));
    let hidden = logins.into_iter().map(|login| Mount::new(login, Content::HiddenIfPresent));
    shown.paths.into_iter().map(show).chain(links).chain(caches).chain(hidden).chain(copies).collect()
}

impl Shown {
    fn add(&mut self, locations: Locations, path: &Path, also_at: Option<PathBuf>) {
        let Some(real) = locations.showable(path) else { return };
        for at in also_at.into_iter().chain([locations.in_real_home(path)]) {
            if at != real && can_link(locations, &at) {
                self.links.insert(at, real.clone());
            }
        }
        if !system::shows(&real) {
            self.paths.insert(real);
        }
    }

    fn holds(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.paths.contains(above))
    }

    /// What lies in a folder that is shown, or beyond a link, is there already.
    fn keep_outermost(&mut self) {
        let Self { paths, links } = self;
        links.retain(|at, _| !paths.iter().any(|path| path.starts_with(at)));
        let all = BTreeSet::from_iter(paths.iter().chain(links.keys()).cloned());
        let is_outermost = |path: &Path| !path.ancestors().skip(1).any(|above| all.contains(above));
        paths.retain(|path| is_outermost(path));
        links.retain(|at, _| is_outermost(at));
    }

    /// Gives the path to mount on, for something that is to be `at`. Nothing can be made in a read-only folder, so
    /// one that lacks that place is shown entry by entry.
    fn make_room(&mut self, at: &Path) -> PathBuf {
        let beyond_link =
            self.links.iter().find_map(|(link, real)| Some(real.join(at.strip_prefix(link).ok()?)));
        let at = beyond_link.unwrap_or(at.to_owned());
        while let Some(folder) = at.ancestors().find(|above| self.paths.contains(*above))
            && !real_path(&at).is_ok_and(|real| real == at)
        {
            self.split(folder, &at);
        }
        at
    }

    /// Frees the place of a file that is shown.
    fn leave_out(&mut self, file: &Path) {
        while let Some(around) = file.ancestors().find(|above| self.paths.contains(*above)) {
            self.split(around, file);
        }
    }

    /// Shows a folder's entries in its place, but no link on the way to `at`.
    fn split(&mut self, folder: &Path, at: &Path) {
        self.paths.remove(folder);
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match fs::read_link(&path) {
                Ok(_) if at.starts_with(&path) => {}
                Ok(target) => drop(self.links.insert(path, target)),
                Err(_) => drop(self.paths.insert(path)),
            }
        }
    }
}

/// No link can be made in the system's folders, nor in those that a node's sandboxes share.
fn can_link(locations: Locations, at: &Path) -> bool {
    let is_taken = system::shows(at) || ["/etc", "/tmp", "/var/tmp"].iter().any(|own| at.starts_with(own));
    at.starts_with(locations.home()) || !is_taken
}

/// PATH, and the variables that name a toolchain, leading to where each is shown.
pub(crate) fn variables(locations: Locations) -> impl Iterator<Item = (String, String)> {
    let environment = locations.host.environment;
    let folders = std::env::split_paths(environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin"));
    let search_path = folders.map(|folder| {
        let folder = locations.in_real_home(&folder);
        let is_spelled_inside =
            !folder.is_absolute() || system::shows(&folder) || can_link(locations, &folder);
        let real = if is_spelled_inside { None } else { locations.showable(&folder) };
        real.unwrap_or(folder).to_string_lossy().into_owned()
    });
    let search_path = ("PATH".to_owned(), Vec::from_iter(search_path).join(":"));
    let homes = all(|ecosystem| ecosystem.home_variables).filter_map(|name| {
        let real = environment.absolute_path(name)?.canonicalize().ok()?;
        Some((name.to_owned(), real.into_os_string().into_string().ok()?))
    });
    homes.chain([search_path])
}
