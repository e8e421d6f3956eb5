//! What follows a command that failed: hints, and the offer of a development env file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use hobble_journal::CallId;
use hobble_policy::{Grant, Level};
use hobble_sandbox::{Backend, Gap};
use rustix::fs::{Mode, OFlags};

use crate::hints::{misses_a_variable, quoted, under_seatbelt, words};
use crate::steps::Begun;
use crate::{BrokerError, Question, Session, ShellCall, plans};

const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

impl Session<'_> {
    /// Tells the user, and gives what to tell an agent.
    pub(crate) fn explain_failure(
        &self,
        begun: &Begun,
        call: &ShellCall,
        output: &str,
    ) -> Result<Vec<String>, BrokerError> {
        let (mut told, hints) = if self.machine().backend.made() == Some(Backend::Seatbelt) {
            (Vec::new(), under_seatbelt(output))
        } else if self.machine().has_gap(Gap::OwnRoot) {
            // Such a back end hides no file, and its refusals read differently.
            return Ok(Vec::new());
        } else {
            let told = self.explain_secret_files(begun, call, output)?;
            let given = plans::work_variables(self.machine(), self.workspace(), &self.site.terms());
            let is_set = |name: &str| given.contains_key(name) || call.variables.contains_key(name);
            (told, self.hints(output, &call.cwd, is_set))
        };
        hints.iter().filter(|hint| hint.is_borne_out).try_for_each(|hint| self.notice(&hint.text))?;
        told.extend(hints.into_iter().map(|hint| hint.text));
        Ok(told)
    }

    /// Only the user's side depends on what a file holds, so an agent cannot guess at it by printing names.
    fn explain_secret_files(
        &self,
        begun: &Begun,
        call: &ShellCall,
        output: &str,
    ) -> Result<Vec<String>, BrokerError> {
        let (said, shown) = (BTreeSet::from_iter(words(output)), self.site.shown_files());
        let mut told = Vec::new();
        let was_granted = |path: &Path| begun.verdict().access().iter().any(|open| open.path() == path);
        for path in self.hidden.iter().filter(|path| !shown.contains(path) && !was_granted(path)) {
            let Ok(file) = path.strip_prefix(self.workspace()) else { continue };
            let (name, grant) =
                (file.display(), format!("env-file {}", file.display()).parse::<Grant>().ok());
            let is_named = said.iter().any(|word| Path::new(word).file_name() == path.file_name());
            let is_missed = || {
                names_in(&self.site.placement.on_host(path))
                    .is_ok_and(|names| names.iter().any(|name| said.contains(name.as_str())))
            };
            let way = match grant {
                Some(_) => format!("The user can show it with `hobble allow env-file {}`.", quoted(file)),
                None => "A command that names it openly is put to the user.".to_owned(),
            };
            let text = format!("{name} is a secret file and appears empty in the sandbox. {way}");
            let is_likely = is_named || (grant.is_some() && is_missed());
            if let Some(grant) = grant.clone().filter(|_| is_likely)
                && self.offer(begun.call(), call, file, grant)?
            {
                told.push(format!(
                    "{name} was empty to this command. The user has now allowed it, so try again."
                ));
                continue;
            }
            if is_likely {
                self.notice(&text)?;
            }
            told.extend((is_named || (grant.is_some() && misses_a_variable(output))).then_some(text));
        }
        Ok(told)
    }

    /// Once in a run.
    fn offer(&self, id: CallId, call: &ShellCall, file: &Path, grant: Grant) -> Result<bool, BrokerError> {
        let is_first =
            self.site.offered.lock().unwrap_or_else(PoisonError::into_inner).insert(PathBuf::from(file));
        if !is_first || self.policy.terms.level == Level::Careful {
            return Ok(false);
        }
        let what =
            "A command failed, and seems to need an env file that appears empty. Commands would read it";
        let undo = format!("`hobble allow --remove {grant}`; what was read by then stays read");
        let [what, target, undo, action] =
            [what, &file.to_string_lossy(), &undo, &call.text].map(|t| self.masker().mask(t));
        let node = self.scope.node.as_deref();
        self.ask_during(
            id,
            &Question { node, what, target, undo, action: &action, offer: &[grant], is_for_once: false },
        )
    }
}

/// The variables that an env file sets.
fn names_in(path: &Path) -> io::Result<Vec<String>> {
    let file = rustix::fs::open(path, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    let text = io::read_to_string(File::from(file).take(MAX_ENV_FILE_BYTES))?;
    let lines =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
    Ok(lines
        .filter_map(|line| Some(line.split_once('=')?.0.split_whitespace().next_back()?.to_owned()))
        .collect())
}
