//! The machine that a sandbox is made on, and the parts of it that no sandbox may see.

use std::path::{Path, PathBuf};

use hobble_policy::{Environment, Places, Settings, real_path};
use hobble_sandbox::{Content, Mount, Upstream};

#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub environment: &'a Environment,
    pub places: &'a Places,
    pub settings: &'a Settings,
    /// hobble's folders, the user's logins and their links' targets.
    pub private: &'a [PathBuf],
    pub upstream: Option<&'a Upstream>,
    /// The further workspaces of the sandbox that is being planned.
    pub added: &'a [PathBuf],
}

impl Host<'_> {
    /// As [`outside_workspace`], for the added workspaces too.
    pub(crate) fn outside(self, path: &Path, workspace: Option<&Path>) -> Option<PathBuf> {
        let is_apart = self.added.iter().all(|root| outside_workspace(path, Some(root)).is_some());
        outside_workspace(path, workspace).filter(|_| is_apart)
    }

    /// Where other programs keep their settings.
    pub fn config_home(self) -> PathBuf {
        self.environment.absolute_path("XDG_CONFIG_HOME").unwrap_or_else(|| self.places.home.join(".config"))
    }
}

/// Hides hobble's folders and the user's credentials wherever a mounted folder holds them.
pub(crate) fn hide_private(host: Host, mounts: &[Mount]) -> Vec<Mount> {
    let mut hidden = Vec::new();
    for mount in mounts {
        if let Some(source) = mount.content.source() {
            let inside = host.private.iter().filter_map(|private| private.strip_prefix(source).ok());
            hidden.extend(inside.map(|rest| Mount::new(mount.at.join(rest), Content::HiddenIfPresent)));
        }
    }
    hidden
}

/// Where a path that the user named leads, unless it passes through the workspace, where an agent could
/// have turned it into a link to anywhere.
pub fn outside_workspace(path: &Path, workspace: Option<&Path>) -> Option<PathBuf> {
    let real = real_path(path).ok()?;
    let is_inside = |real: &Path| workspace.is_some_and(|root| real.starts_with(root));
    let passes_through = || path.ancestors().any(|step| real_path(step).is_ok_and(|real| is_inside(&real)));
    (!is_inside(&real) && (real == path || !passes_through())).then_some(real)
}
