//! What each kind of sandbox sees. [`plan`] is the one function from a [`Role`] to a sandbox's plan.
//!
//! Reads are an allow-list, and so is the environment. Nothing here starts a process, and a
//! plan shows the grants and the files as they are when it is made.

#![forbid(unsafe_code)]

mod agent;
mod caches;
mod cargo_crates;
mod certificates;
mod changed_caches;
mod ecosystems;
mod formats;
mod git;
pub mod git_config;
mod git_settings;
mod gradle_script;
mod hard_links;
mod host;
mod installations;
mod locations;
mod loose_folders;
mod package_sources;
mod placement;
mod plan;
mod protected;
mod reach;
mod registries;
mod repository;
mod started_scripts;
mod system;
#[cfg(test)]
mod tests;
mod toolchain_logins;
mod toolchains;
mod variables;

pub use agent::{AGENT_HOME, AGENT_PROGRAM, Agent, RELAY_NAMES, RELAY_SOCKET, agent_variables};
pub use caches::Caches;
pub use changed_caches::ChangedCaches;
pub use git::{GIT_CLOSED, GIT_CONFIG, GIT_DEFAULTS, GIT_SIGNER, keep_from_git};
pub use git_settings::{GitSetting, GitSettings, git_setting_text};
pub use hard_links::{copy_hard_linked_packages, has_new_install};
pub use hobble_policy::GitFolders;
pub use host::{Host, outside_workspace};
pub use package_sources::{PackageHost, PackageSources};
pub use placement::Placement;
pub use plan::{Additions, Layout, Role, external_files, not_held_mount, plan, visible_folders};
pub use protected::{ClosedToGit, ProtectedFiles};
pub use reach::{FolderError, Reach, openable_folder, without_dots};
pub use repository::{config_files, with_modules};
pub use started_scripts::hooks_in;
pub use variables::work_variables;

/// Holds all that hobble adds to a sandbox.
pub const HOBBLE_FOLDER: &str = "/run/hobble";
/// Where a node finds the replies that it names.
pub const ARTIFACTS: &str = "/run/hobble/artifacts";
/// Beside the folder that becomes a node's `/tmp`, the one that becomes its `/var/tmp`.
pub const VAR_TMP_FOLDER: &str = "var-tmp";
/// By its full path, since a project can put a `bash` of its own on PATH.
pub const BASH: &str = "/bin/bash";
