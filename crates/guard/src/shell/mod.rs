//! From shell text to effects, by following the text as bash would and running none of it.
//!
//! Where it cannot tell what happens, it follows every way that things could go, or calls the value unknown.

mod braces;
mod budget;
mod builtins;
mod call;
mod definitions;
mod expand;
mod expressions;
mod files;
mod flow;
mod folders;
mod glob;
mod lower;
mod output;
mod redirect;
mod simple;
mod state;
mod tree;
mod value;
mod variables;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use value::{UNKNOWN, Value, shown};

use crate::effect::{Call, Deed, Effect, Traced};
use crate::{Facts, Policy, resolve};
use budget::{Bounded, Budget, PastLimit};
use definitions::Definitions;
use state::{Ends, State};
use value::Origin;

/// `shell` is the name of the one that is given the text.
pub(crate) fn effects(
    shell: &str,
    text: &str,
    cwd: &Path,
    policy: &Policy,
    facts: &dyn Facts,
) -> Vec<Traced> {
    let walk = || {
        let mut walker = Walker {
            policy,
            facts,
            budget: Budget::for_command(text)?,
            effects: Vec::new(),
            span: 0..text.len(),
            is_in_nested_text: false,
            call: None,
            definitions: Definitions::default(),
            jumps: None,
            exits: None,
            has_wide_globs: false,
            made: BTreeMap::new(),
        };
        let mut start = State::new(cwd, &policy.home);
        start.is_posix = walker.is_posix(shell);
        let script = walker.lower(text, &start)?;
        let end = walker.command(&script, start.clone())?.merged().unwrap_or(start);
        walker.finish(&end)?;
        walker.doubt_overtaken_pushes();
        Ok(walker.effects)
    };
    walk().unwrap_or_else(|limit: PastLimit| {
        let effect = Effect::Deed { deed: Deed::PastLimit, target: limit.describe().into() };
        vec![Traced { effect, span: 0..text.len(), call: None, by_redirection: false }]
    })
}

struct Walker<'a> {
    policy: &'a Policy,
    facts: &'a dyn Facts,
    budget: Budget,
    effects: Vec<Traced>,
    /// The command in hand. Inside `sh -c` and the like, it stays the command that holds the text.
    span: Range<usize>,
    is_in_nested_text: bool,
    /// The program in hand.
    call: Option<Rc<Call>>,
    definitions: Definitions,
    /// The states in which `break`, `continue` or `return` was met.
    jumps: Option<State>,
    /// The states in which `exit` was met.
    exits: Option<State>,
    /// Whether an option such as `dotglob` may have been set.
    has_wide_globs: bool,
    /// What earlier parts of the text did to the files.
    made: BTreeMap<PathBuf, files::Made>,
}

impl Walker<'_> {
    fn emit(&mut self, effect: Effect) {
        let (span, call) = (self.span.clone(), self.call.clone());
        self.effects.push(Traced { effect, span, call, by_redirection: false });
    }

    fn deed(&mut self, deed: Deed, target: &str) {
        self.emit(Effect::Deed { deed, target: shown(target) });
    }

    /// Notes that the value is run as code. `otherwise` applies if it is unknown and not suspect.
    fn run_as_code(&mut self, code: &Value, otherwise: Deed) {
        let deed = match code.origin {
            Origin::Download => Deed::RunDownload,
            Origin::Decoded => Deed::RunDisguised,
            Origin::Local | Origin::Stored | Origin::SecretVariable => otherwise,
        };
        let call = self.call.clone();
        self.deed(deed, call.as_ref().map_or(&code.text, |call| &call.line));
    }

    /// A file may have changed since the text wrote it, so what is read back may not be all that runs.
    fn doubt(&mut self, value: &Value) {
        if value.origin == Origin::Stored {
            self.deed(Deed::Unseen, &value.text);
        }
    }

    /// Whether the shell of this name lacks what bash adds to POSIX. On some systems `sh` is bash.
    fn is_posix(&self, shell: &str) -> bool {
        match shell {
            "sh" => !resolve("/bin/sh".as_ref(), self.facts).is_some_and(|real| real.ends_with("bash")),
            other => matches!(other, "dash" | "ash"),
        }
    }

    /// Text is always read as bash reads it, so a POSIX shell may get none that it would read otherwise.
    fn lower(&mut self, text: &str, state: &State) -> Bounded<tree::Command> {
        let lower::Script { command, bash_only } = lower::lower(text, &mut self.budget)?;
        if state.is_posix
            && let Some(syntax) = bash_only
        {
            self.deed(Deed::BashOnly, &syntax);
        }
        Ok(command)
    }

    /// Follows text that a shell is given to run.
    fn shell_text(&mut self, code: &Value, mut state: State) -> Bounded<Ends> {
        let Some(text) = code.known() else {
            self.run_as_code(code, Deed::RunUnresolved);
            state.print(&Value::unknown(code.origin));
            return Ok(Ends::either_way(state));
        };
        self.doubt(code);
        self.budget.descend(1)?;
        let script = self.lower(text, &state)?;
        let ends = self.elsewhere(|walker| walker.command(&script, state))?;
        self.budget.ascend(1);
        Ok(ends)
    }

    /// Walks commands whose spans are not in the text that is being judged.
    fn elsewhere<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_in_nested_text, true);
        let result = walk(self);
        self.is_in_nested_text = outer;
        result
    }
}
