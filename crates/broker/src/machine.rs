use std::path::PathBuf;

use hobble_policy::{Environment, Places, Settings, paths};
use hobble_sandbox::Upstream;

use crate::BrokerError;

/// What hobble was started with. Everything else is told, and reads no variable of its own.
#[derive(Clone)]
pub struct Machine {
    pub environment: Environment,
    pub places: Places,
    pub settings: Settings,
    pub(crate) upstream: Option<Upstream>,
    /// What exists here that no command may see: hobble's folders, the user's logins and their links' targets.
    pub(crate) private: Vec<PathBuf>,
}

/// Variables that move a login out of its usual place.
const LOGIN_FOLDERS: [&str; 3] = ["CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR", "CODEX_HOME"];

impl Machine {
    pub fn load(environment: Environment) -> Result<Self, BrokerError> {
        let places = Places::new(&environment)?;
        let settings = Settings::load(&places)?;
        let upstream = Upstream::from_environment(&environment).map_err(BrokerError::Machine)?;
        let moved = LOGIN_FOLDERS.iter().filter_map(|name| environment.absolute_path(name));
        let credentials =
            paths::credentials(&places.home).chain(moved).filter_map(|path| path.canonicalize().ok());
        let private = places.private().map(PathBuf::from).into_iter().chain(credentials).collect();
        Ok(Self { environment, places, settings, upstream, private })
    }
}
