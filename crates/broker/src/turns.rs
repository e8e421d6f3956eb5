//! A conversation's turns. Each has a restore point on both sides, and begins with word of what the user has taken
//! back since the last.

use std::path::Path;

use hobble_history::{TakenBack, Undos};
use hobble_journal::{Moment, Runs};
use hobble_policy::{Explain, Masked, Masker, printable_line};

use crate::notify::Notifier;
use crate::{Broker, BrokerError, Session};

const MAX_PROMPT_CHARS: usize = 500;
const MAX_NAMED_FILES: usize = 100;

impl Broker<'_> {
    /// Makes this run a conversation, beside which an undo may be applied between turns.
    pub fn allow_undo_when_idle(&self) -> Result<(), BrokerError> {
        let lock = Runs::new(&self.machine().places).create_work_lock(self.journal().id())?;
        Ok(self.activity().show_by(lock)?)
    }

    /// Ends that, for a run that goes on after its conversation. It waits for an undo that is under way.
    pub fn forbid_undo(&self) -> Result<(), BrokerError> {
        Ok(self.activity().begin_turn()?)
    }
}

impl Session<'_> {
    /// As the user's `prompt` goes to the agent. Gives what the agent must be told with it.
    pub fn begin_turn(&self, prompt: &str, undos: &mut Undos) -> Result<Option<Masked>, BrokerError> {
        self.broker().activity().begin_turn()?;
        self.broker().notifier().begin_turn();
        let begun = self.save_and_gather(prompt, undos);
        if begun.is_err() {
            self.broker().activity().end_turn()?;
        }
        begun
    }

    pub fn end_turn(&self) -> Result<(), BrokerError> {
        let saved = self.broker().save_point(&self.scope().workspace, Moment::TurnEnd);
        self.broker().activity().end_turn()?;
        self.broker().notify(Notifier::end_turn)?;
        saved.map(drop)
    }

    /// As the agent puts a question of its own to the user who sits in front of it.
    pub fn announce_dialog(&self) -> Result<(), BrokerError> {
        self.broker().notify(|notifier, machine, run| {
            notifier.turn_waits(machine, run, "the agent asks you something")
        })
    }

    fn save_and_gather(&self, prompt: &str, undos: &mut Undos) -> Result<Option<Masked>, BrokerError> {
        let prompt = Some(summary(prompt, self.masker())).filter(|prompt| !prompt.is_empty());
        self.broker().mark_point(&self.scope().workspace, Moment::TurnStart { prompt })?;
        let roots = Vec::from_iter(self.open_workspaces().map(|open| open.workspace().root()));
        let taken = undos.take(&self.machine().places, &roots).map_err(|error| error.hinted())?;
        Ok(taken.map(|taken| self.masker().mask(&in_words(&taken, self.workspace()))))
    }
}

/// It is masked before it is cut, so that no half of a secret is left.
fn summary(prompt: &str, masker: &Masker) -> Masked {
    let line = Vec::from_iter(masker.mask(prompt).split_whitespace()).join(" ");
    let rest = if line.chars().count() > MAX_PROMPT_CHARS { "…" } else { "" };
    masker.mask(&(String::from_iter(line.chars().take(MAX_PROMPT_CHARS)) + rest))
}

fn in_words(TakenBack { files, has_moved_git, is_incomplete }: &TakenBack, root: &Path) -> String {
    let name = |file: &Path| printable_line(&file.strip_prefix(root).unwrap_or(file).to_string_lossy());
    let mut parts =
        Vec::from_iter(files.iter().take(MAX_NAMED_FILES).map(|file| format!("`{}`", name(file))));
    if files.len() > MAX_NAMED_FILES {
        parts.push(format!("{} more files", files.len() - MAX_NAMED_FILES));
    }
    if *has_moved_git {
        parts.push("git's commits, branches or index".to_owned());
    }
    if *is_incomplete {
        parts.push("files that hobble cannot list".to_owned());
    }
    format!(
        "[hobble: since your last turn, the user has run `hobble undo`, which took back changes to: {}. Read these \
         again before you rely on them, and do not redo that work unless you are asked to.]\n",
        parts.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_one_line_with_no_part_of_a_secret() {
        let masker = Masker::new(["canary-value".to_owned()]);
        assert_eq!(&*summary(" use\r\n\tcanary-value ", &masker), "use [masked]");
        let long = summary(&format!("{}canary-value", "é".repeat(MAX_PROMPT_CHARS - 6)), &masker);
        assert!(long.ends_with("é[maske…"), "{long}");
    }
}
