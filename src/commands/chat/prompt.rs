//! Reading the user's next message.

use crate::error::Result;
use hobble_policy::printable;
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{Cmd, Config, Editor, KeyCode, KeyEvent, Modifiers};

use super::ui::TerminalUi;
use crate::output::aside;

const MAX_HISTORY: usize = 1000;

pub(super) struct Prompt {
    editor: Editor<(), MemHistory>,
    /// Typed while the agent worked.
    pub(super) ahead: String,
}

impl Prompt {
    pub(super) fn new(history: Vec<String>) -> Result<Self> {
        let config = Config::builder().max_history_size(MAX_HISTORY)?.build();
        let mut editor = Editor::with_history(config.clone(), MemHistory::with_config(&config))?;
        for key in [KeyEvent(KeyCode::Enter, Modifiers::ALT), KeyEvent::ctrl('J')] {
            editor.bind_sequence(key, Cmd::Newline);
        }
        history.into_iter().try_for_each(|line| editor.add_history_entry(line).map(drop))?;
        Ok(Self { editor, ahead: String::new() })
    }

    /// Reads a message. `None` when the user leaves.
    pub(super) fn read(&mut self, ui: &TerminalUi, mark: &str) -> Result<Option<String>> {
        let (mut text, mut was_interrupted) = (String::new(), false);
        loop {
            let mark = if text.is_empty() { mark } else { "  " };
            // Lines that were typed ahead are one message, and a command is one line.
            let end = if self.ahead.starts_with('/') { self.ahead.find('\n') } else { None };
            let ahead: String = self.ahead.drain(..end.map_or(self.ahead.len(), |end| end + 1)).collect();
            let line = match ahead.strip_suffix('\n') {
                Some(whole) => {
                    aside(&format!("{mark}{}", printable(whole)));
                    Ok(whole.to_owned())
                }
                None => ui.at_the_prompt(|| self.editor.readline_with_initial(mark, (&ahead, ""))),
            };
            match line {
                Ok(line) if line.ends_with(" \\") => text += &format!("{}\n", line.trim_end_matches('\\')),
                Ok(line) if text.is_empty() && line.trim().is_empty() => {}
                Ok(line) => {
                    let text = (text + &line).trim().to_owned();
                    self.editor.add_history_entry(&text)?;
                    return Ok(Some(text));
                }
                Err(ReadlineError::Interrupted) if !was_interrupted => {
                    aside("Ctrl-C again, or Ctrl-D, leaves.");
                    (text, was_interrupted) = (String::new(), true);
                }
                Err(ReadlineError::Interrupted | ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }
}
