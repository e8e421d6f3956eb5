//! The user's arguments for an interactive CLI. It has more options than its help shows, so only known ones pass.

use hobble_policy::Hinted;

use super::{Cli, lists};
use crate::Result;

/// The options of one CLI, by what hobble does with them. Each list is of names, with a space between them.
pub(crate) struct Options {
    pub(crate) cli: &'static Cli,
    /// Options that are passed on, with no value or with one that cannot start with a dash.
    pub(crate) passed: &'static str,
    pub(crate) passed_with_value: &'static str,
    /// Options that are dropped, since hobble's guard and sandbox stand in for them.
    pub(crate) dropped: &'static str,
    pub(crate) dropped_with_value: &'static str,
    /// Options that are refused, each with its reason.
    pub(crate) refused: &'static [(&'static str, &'static str)],
    /// The subcommands that start no agent.
    pub(crate) subcommands: &'static str,
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) passed: Vec<String>,
    pub(crate) dropped: Vec<String>,
}

impl Options {
    pub(crate) fn check(&self, args: &[String]) -> Result<Arguments> {
        let cli = self.cli;
        let refuse = |name: &str, why: Hinted| {
            Err(why.within(format_args!("`{name}` cannot be given to {cli} under hobble")).into())
        };
        let (mut checked, mut args) = (Arguments::default(), args.iter().cloned());
        let mut may_be_a_subcommand = true;
        while let Some(arg) = args.next() {
            let name = arg.split('=').next().unwrap_or_default();
            let is = |list: &str| lists(list, name);
            let takes_next = lists(self.passed_with_value, &arg) || lists(self.dropped_with_value, &arg);
            let value = takes_next.then(|| args.next()).flatten();
            if let Some((_, why)) = self.refused.iter().find(|(names, _)| is(names)) {
                return refuse(name, (*why).into());
            } else if is(self.dropped) || is(self.dropped_with_value) {
                checked.dropped.push(name.to_owned());
            } else if may_be_a_subcommand && lists(self.subcommands, &arg) {
                let hint = format!("run `{cli} {name}`");
                return refuse(name, Hinted::new("nothing that it changed would last", hint));
            } else if arg == "--" {
                checked.passed.extend([arg].into_iter().chain(args.by_ref()));
            } else if is(self.passed_with_value) {
                checked.passed.extend([arg].into_iter().chain(value));
            } else if !arg.starts_with('-') || is(self.passed) {
                may_be_a_subcommand = false;
                checked.passed.push(arg);
            } else {
                let hint = "hobble's own options come first";
                return refuse(name, Hinted::new("hobble does not know it", hint));
            }
        }
        Ok(checked)
    }

    /// What is passed on, or else the name that is refused.
    #[cfg(test)]
    pub(crate) fn outcome(&self, line: &str) -> Result<String, String> {
        let checked = self.check(&shlex::split(line).unwrap());
        checked
            .map(|arguments| arguments.passed.join(" "))
            .map_err(|error| error.to_string().split('`').nth(1).unwrap().into())
    }
}
