//! Which back end a run uses. The first sandbox to start settles it, so choosing costs nothing where the
//! best one works.

use std::sync::{Arc, OnceLock};

use hobble_policy::Environment;
use strum::IntoEnumIterator;

use crate::{Backend, Gap, Refusal, SandboxError};

const VARIABLE: &str = "HOBBLE_SANDBOX";

/// The back end of a run, once it is known. Clones share it.
#[derive(Clone, Default)]
pub struct Choice {
    made: Arc<OnceLock<Backend>>,
    pub(crate) trustd: bool,
}

/// Says whether the user accepts Landlock, on a machine that refuses namespaces.
pub type Consent<'a> = &'a dyn Fn(&Refusal) -> bool;

impl Choice {
    pub fn from_environment(environment: &Environment) -> Result<Self, SandboxError> {
        let Some(name) = environment.get(VARIABLE) else { return Ok(Self::default()) };
        let is_here = |backend: &Backend| {
            *backend == Backend::Off || (*backend == Backend::Seatbelt) == cfg!(target_os = "macos")
        };
        let backend = name.parse().ok().filter(is_here).ok_or_else(|| {
            let known = Backend::iter().filter(is_here).map(|backend| backend.to_string());
            SandboxError::UnknownBackend { name: name.to_owned(), known: Vec::from_iter(known).join(", ") }
        })?;
        Ok(Self { made: Arc::new(backend.into()), ..Self::default() })
    }

    /// Lets commands use macOS's service that checks certificates, which reaches the network itself, past the proxy.
    pub fn allow_trustd(self, trustd: bool) -> Self {
        Self { trustd, ..self }
    }

    pub fn made(&self) -> Option<Backend> {
        self.made.get().copied()
    }

    /// Fails if the back end is known, and cannot give an agent CLI the root of its own that it needs.
    pub fn fits_an_agent(&self) -> Result<(), SandboxError> {
        match self.made() {
            Some(backend) if backend.gaps().contains(&Gap::OwnRoot) => Err(SandboxError::NoOwnRoot(backend)),
            _ => Ok(()),
        }
    }

    /// Calls `start` with each back end that is left, the best first.
    pub(crate) fn try_each<T>(
        &self,
        needs_own_root: bool,
        consent: Consent,
        start: impl Fn(Backend) -> Result<T, SandboxError>,
    ) -> Result<T, SandboxError> {
        if cfg!(target_os = "macos") {
            self.made.get_or_init(|| Backend::Seatbelt);
        }
        if needs_own_root {
            self.fits_an_agent()?;
        }
        match self.made() {
            // Only its sandbox holds a CLI to the guard, which the off switch leaves on.
            Some(Backend::Off) if needs_own_root => return Self::default().try_each(true, consent, start),
            Some(backend) => return start(backend),
            None => {}
        }
        let settle = |backend| start(backend).inspect(|_| _ = self.made.set(backend));
        let mut refusal = match settle(Backend::Namespaces) {
            Err(SandboxError::Refused(refusal)) => refusal,
            started => return started,
        };
        match settle(Backend::Bubblewrap) {
            Err(SandboxError::Refused(_)) => {}
            started => return started,
        }
        refusal.offers_landlock = !needs_own_root && has_landlock();
        if refusal.offers_landlock && consent(&refusal) {
            settle(Backend::Landlock)
        } else {
            Err(SandboxError::Refused(refusal))
        }
    }
}

fn has_landlock() -> bool {
    cfg_select! {
        target_os = "linux" => crate::helper::linux::landlock::is_available(),
        _ => false,
    }
}
