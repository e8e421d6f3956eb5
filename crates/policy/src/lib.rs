//! The shared vocabulary: settings, which paths and values are secret, and masking.
//!
//! Nothing here starts a process.

#![forbid(unsafe_code)]

pub mod addresses;
mod claude_settings;
mod environment;
mod excerpt;
mod git_folders;
mod git_keys;
mod grant;
mod hint;
mod host;
mod level;
mod limits;
pub mod logins;
mod mask;
mod moved;
pub mod os;
mod outcome;
pub mod paths;
mod pattern;
mod places;
mod printable;
mod protected;
mod runtime_name;
mod secret_values;
mod settings;
mod text_file;
mod token_formats;
mod value_set;
mod writes;

pub use claude_settings::{ClaudeFile, ClaudeSettings};
pub use environment::Environment;
pub use excerpt::{Ends, outer_lines};
pub use git_folders::{GitFolders, project_of, small_file};
pub use git_keys::GitKey;
pub use grant::{CONTAINER_TOOLS, Extent, Grant, InvalidGrant, Requested};
pub use hint::{Explain, Hinted};
pub use host::{HostRule, InvalidHost};
pub use level::Level;
pub use limits::{Limit, Limits};
pub use mask::{MaskStream, Masked, Masker};
pub use moved::Move;
pub use outcome::Outcome;
pub use pattern::is_among;
pub use places::{NoHome, Places, create_private_dir, random_name, real_path, resolved, unwritable};
pub use printable::{human_size, printable, printable_line};
pub use runtime_name::{InvalidRuntime, RuntimeName};
pub use secret_values::{is_safe_to_mask, may_be_report_or_syntax, secret_in, secrets_in_file};
pub use settings::{
    Api, BaseUrl, Billing, CommandPattern, DashboardUrl, DefinedRuntime, Dollars, Given, GraphTerms,
    ProgramRules, ProjectFile, ProviderSettings, Remembered, RunOptions, RuntimeKind, RuntimeSettings,
    Settings, SettingsError, Terms, ToolSettings, WorktreeSettings,
};
pub use writes::{Files, GitWrites, Writes};
