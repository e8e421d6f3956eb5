//! What each kind of sandbox sees. Reads are an allow-list, and so is the environment.

mod agent;
mod caches;
mod certificates;
mod git;
mod reach;
mod registries;
mod surroundings;
mod system;
mod toolchains;
mod work;

use std::path::{Path, PathBuf};

use hobble_guard::Access;
use hobble_policy::{Limits, real_path};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Covers;

pub(crate) use agent::agent;
pub(crate) use caches::caches;
pub(crate) use git::GIT_CONFIG;
pub use reach::{Reach, openable_folder};
pub(crate) use surroundings::LatestSurroundings;
pub(crate) use system::programs;
pub(crate) use work::{shown, work, work_variables};

use crate::placement::Placement;
use crate::triggers::Triggers;
use crate::{Machine, Scope};

/// Holds all that hobble adds to a sandbox.
pub(crate) const HOBBLE_FOLDER: &str = "/run/hobble";
/// Where a node finds the replies that it names.
pub const ARTIFACTS: &str = "/run/hobble/artifacts";

pub(crate) struct Layout<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) scope: &'a Scope,
    pub(crate) placement: &'a Placement,
    pub(crate) surroundings: &'a LatestSurroundings,
    pub(crate) triggers: &'a Triggers,
    pub(crate) covers: &'a Covers,
    pub(crate) granted: &'a [Access],
    /// Secret files that commands may read, by a standing grant.
    pub(crate) shown: &'a [PathBuf],
    pub(crate) limits: Limits,
}

impl Layout<'_> {
    /// Its path inside.
    fn workspace(&self) -> &Path {
        self.placement.at()
    }

    /// Adds the user's folders to `mounts`, and then covers all that is secret in any of them. Both kinds
    /// of sandbox come through here, so they hide the same things.
    fn add_to(&self, mounts: &mut Vec<Mount>, usage: Use) {
        let bind = |path: &Path, writable: bool| {
            Mount::new(self.placement.inside(path), Content::Host { source: path.into(), writable, usage })
        };
        let Scope { reach, read_only, shared, .. } = self.scope;
        mounts.extend(reach.read.iter().map(|path| bind(path, false)));
        mounts.extend(reach.write.iter().map(|path| bind(path, true)));
        mounts.push(bind(self.scope.workspace.root(), !read_only));
        mounts
            .extend(self.triggers.mounts(self.granted, |path, writable| bind(path, writable && !read_only)));
        let covers = cover_private(self.machine, mounts);
        mounts.extend(covers.into_iter().filter(|cover| !self.placement.displaces(&cover.at)));
        for (path, identity) in &self.covers.secrets {
            let at = self.placement.inside(path);
            if self.granted.contains(&Access::ChangeSecret(at.clone())) {
                continue;
            }
            let may_read = self.shown.contains(&at) || self.granted.contains(&Access::ReadSecret(at.clone()));
            mounts.push(if may_read {
                bind(path, false)
            } else {
                Mount::new(at, Content::Hidden(*identity))
            });
        }
        let sockets = self.covers.sockets.iter().map(|path| self.placement.inside(path));
        mounts.extend(sockets.map(|at| Mount::new(at, Content::HiddenIfPresent)));
        mounts.extend(shared.iter().cloned());
    }

    /// The workspace's secret files, which git must neither add nor see as changed.
    fn kept_from_git(&self) -> impl Iterator<Item = &Path> {
        let files =
            self.covers.secrets.keys().filter_map(|path| path.strip_prefix(self.scope.workspace.root()).ok());
        files.filter(|file| !self.granted.iter().any(|open| open.path() == self.workspace().join(file)))
    }
}

/// Hides hobble's folders and the user's credentials wherever a mounted folder holds them.
pub(crate) fn cover_private(machine: &Machine, mounts: &[Mount]) -> Vec<Mount> {
    let mut covers = Vec::new();
    for mount in mounts {
        if let Content::Host { source, .. } | Content::Overlay(source) = &mount.content {
            let inside = machine.private.iter().filter_map(|private| private.strip_prefix(source).ok());
            covers.extend(inside.map(|rest| Mount::new(mount.at.join(rest), Content::HiddenIfPresent)));
        }
    }
    covers
}

/// Where a path that the user named leads, unless it passes through the workspace, where an agent could
/// have turned it into a link to anywhere.
pub(crate) fn outside_workspace(path: &Path, workspace: Option<&Path>) -> Option<PathBuf> {
    let real = real_path(path).ok()?;
    let is_inside = |real: &Path| workspace.is_some_and(|root| real.starts_with(root));
    let passes_through = || path.ancestors().any(|step| real_path(step).is_ok_and(|real| is_inside(&real)));
    (!is_inside(&real) && (real == path || !passes_through())).then_some(real)
}
