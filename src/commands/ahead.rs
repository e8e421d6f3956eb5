//! The questions before hobble is left alone. They are asked once for a project, and only at a terminal.

use hobble_broker::{Foreseen, Stop};
use hobble_flows::{Answers, Check};
use hobble_policy::{Explain, Hinted, Level, printable_line};

use super::Context;
use crate::error::{Result, bail};
use crate::output::{aside, dim, excerpt, note, warn};
use crate::terminal::Terminal;

pub(super) struct Ahead<'a> {
    pub(super) context: &'a Context,
    pub(super) terminal: &'a Terminal,
    pub(super) stop: &'a Stop,
}

impl Ahead<'_> {
    /// Asks all that is open, and gives the verify command. One that is `given` is for this run. It is offered for
    /// remembering only if there are other questions, so that it never makes a stop of its own.
    pub(super) fn ask_all(&self, given: Option<&str>) -> Result<Check> {
        if self.ask_level_and_grants()?
            && let (Some(command), answers) = (given, self.context.answers()?)
            && answers.check()? == Check::Unknown
        {
            let text = format!("\nRemember `{}` as this project's check? [y/N] ", excerpt(command, 200));
            if is_yes(&self.line(&text)?) {
                answers.remember_check(&Check::Command(command.to_owned()))?;
            }
        }
        self.check(given)
    }

    /// The verify command: given, remembered or asked.
    pub(super) fn check(&self, given: Option<&str>) -> Result<Check> {
        if let Some(command) = given {
            return Ok(Check::Command(command.to_owned()));
        }
        let answers = self.context.answers()?;
        let check = answers.check()?;
        match &check {
            Check::Command(command) => {
                note(&format!("the check is `{command}`, as `hobble setup` remembers"))
            }
            Check::Unknown if self.terminal.can_ask() => return self.ask_check(&answers),
            Check::Unknown | Check::Declined => {}
        }
        Ok(check)
    }

    /// Says whether anything was asked.
    pub(super) fn ask_level_and_grants(&self) -> Result<bool> {
        if !self.terminal.can_ask() || self.context.workspace().is_err() {
            return Ok(false);
        }
        let has_asked = self.ask_level()?;
        Ok(self.ask_grants(&self.context.answers()?)? || has_asked)
    }

    /// Says whether it had to ask.
    pub(super) fn ask_level(&self) -> Result<bool> {
        let Self { context, terminal, .. } = self;
        if !terminal.can_ask() || context.machine.terms(Some(context.workspace()?.root()))?.level_is_chosen {
            return Ok(false);
        }
        let levels = || (1..).zip(Level::ALL);
        let lines: String =
            levels().map(|(n, level)| format!("  {n} {level:<9}  {}\n", level.meaning())).collect();
        let mut text = format!("How closely shall hobble watch the agent in this project?\n{lines}");
        loop {
            let line = self.line(&format!("{text}Level [1]: "))?.to_lowercase();
            let named = levels()
                .find(|(n, level)| line.is_empty() || [n.to_string(), level.to_string()].contains(&line));
            if let Some((_, level)) = named {
                context.level(Some(level))?;
                aside(&format!("The level is {level}. `hobble level` changes it."));
                return Ok(true);
            }
            text = "Type 1, 2 or 3, or just Enter.\n".to_owned();
        }
    }

    fn ask_grants(&self, answers: &Answers) -> Result<bool> {
        let foreseen = answers.foreseen()?;
        let Some(width) = foreseen.iter().map(|one| one.grant.to_string().len()).max() else {
            return Ok(false);
        };
        let mut text = "\nWork in this project may need these, and would wait for your yes:\n".to_owned();
        for (n, Foreseen { grant, why }) in (1..).zip(&foreseen) {
            text += &format!("  {n} {:<width$}  {}\n", printable_line(&grant.to_string()), excerpt(why, 70));
        }
        let allowed = loop {
            let line =
                self.line(&format!("{text}Allow them in this project? Numbers allow only some. [y/N] "))?;
            match chosen(&line, foreseen.len()) {
                Some(allowed) => break allowed,
                None => text = format!("Type y, n, or numbers from 1 to {}.\n", foreseen.len()),
            }
        };
        let each = (1..).zip(foreseen).map(|(n, Foreseen { grant, .. })| (grant, allowed.contains(&n)));
        answers.remember_grants(each.collect())?;
        Ok(true)
    }

    fn ask_check(&self, answers: &Answers) -> Result<Check> {
        let usual = answers.suggested_check().unwrap_or("none");
        let mut text = "\nWhich command builds and tests this project? Work passes only if it does. `none` is an answer.\n";
        loop {
            let line = self.line(&format!("{text}Check [{usual}]: "))?;
            let check = Check::parse(if line.is_empty() { usual } else { &line });
            match answers.remember_check(&check) {
                Ok(()) => {
                    dim("`hobble setup` shows and changes these answers.\n");
                    return Ok(check);
                }
                Err(error) => warn(&error.explain()),
            }
            text = "";
        }
    }

    fn line(&self, text: &str) -> Result<String> {
        match self.terminal.line(text, self.stop) {
            Some(line) if self.stop.reason().is_none() => Ok(line),
            _ => bail!(Hinted::new(
                "stopped at a question, so nothing was begun",
                "`--questions refuse` asks none"
            )),
        }
    }
}

fn is_yes(line: &str) -> bool {
    ["y", "yes"].contains(&line.to_lowercase().as_str())
}

/// The numbers, from 1 to `count`, that an answer says yes to. `None` if it is no answer.
fn chosen(line: &str, count: usize) -> Option<Vec<usize>> {
    if is_yes(line) {
        return Some((1..=count).collect());
    }
    if ["n", "no"].contains(&line.to_lowercase().as_str()) {
        return Some(Vec::new());
    }
    let words = line.split([' ', ',']).filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok().filter(|n| (1..=count).contains(n))).collect()
}
