//! Installs that can use only what is on this machine already, and so are no more than any other script.

use super::deeds::SOURCE_VARIABLES;
use crate::programs::{Reading, Role};
use crate::shell::Walker;
use crate::shell::state::State;
use crate::shell::value::Value;
use crate::wildcard::{has_word, matches_any};

/// Package managers, and the options that keep each off the network.
const OPTIONS: &[(&str, &str)] = &[
    ("npm npx pnpm yarn uv uvx dart flutter mvn mvnw", "--offline"),
    ("cargo", "--offline --frozen"),
    ("bundle bundler", "--local"),
    ("deno", "--cached-only"),
];
/// Likewise a variable, and its values.
const VARIABLES: &[(&str, &str, &str)] = &[
    ("npm npx", "npm_config_offline", "true"),
    ("yarn", "YARN_ENABLE_NETWORK", "0 false"),
    ("pip pip3*", "PIP_NO_INDEX", "1 true"),
    ("uv uvx", "UV_OFFLINE", "1 true"),
    ("cargo", "CARGO_NET_OFFLINE", "true"),
    ("go", "GOPROXY", "off"),
    ("composer", "COMPOSER_DISABLE_NETWORK", "1"),
];
/// Arguments that name an address, or take that option back.
const ONLINE: &str = "*://* git@* github:* --no-offline --offline=* --online --prefer-online false";

impl Walker<'_> {
    pub(super) fn is_offline(&self, reading: &Reading, arguments: &[Value], state: &State) -> bool {
        let program = reading.name.split(' ').next().unwrap_or_default();
        let has = |options: &str| reading.flags.iter().any(|flag| has_word(options, flag));
        let variable = VARIABLES.iter().find(|(programs, name, values)| {
            matches_any(programs, program)
                && state.exported(name).is_some_and(|value| has_word(values, value))
                && (program != "yarn" || self.has_modern_yarn(state))
        });
        // Without its index, pip still fetches any address that a file of requirements names.
        let is_pip = matches_any("pip pip3*", program);
        let has_no_index = (is_pip || reading.name == "uv pip install") && has("--no-index");
        let lists_no_address =
            || reading.values(Role::Manifest).all(|file| self.lists_no_address(file, state));
        let is_told = OPTIONS.iter().any(|(programs, options)| has_word(programs, program) && has(options))
            || variable.is_some() && !is_pip
            || (variable.is_some() || has_no_index) && lists_no_address();
        let may_go_online = |word: &Value| word.known().is_none_or(|word| matches_any(ONLINE, word));
        self.policy.terms.offline
            || is_told
                && !arguments.iter().any(may_go_online)
                && !reading.flags.iter().any(|flag| matches_any(ONLINE, flag))
                && !self.has_set(SOURCE_VARIABLES, &state.without(variable.map_or("", |(_, name, _)| name)))
    }

    /// Yarn 1 has other settings, and passes over the variable.
    fn has_modern_yarn(&self, state: &State) -> bool {
        let mut folders = state.folder().into_iter().flat_map(|folder| folder.ancestors());
        folders.any(|folder| {
            folder.starts_with(&self.policy.workspace)
                && self.facts.list(folder).iter().any(|name| name == ".yarnrc.yml")
        })
    }

    /// Nor another file of requirements, which could.
    fn lists_no_address(&self, file: &Value, state: &State) -> bool {
        let unchanged = self.locate(file, state).filter(|real| self.made_under(real).next().is_none());
        unchanged.and_then(|real| self.facts.settings(&real)).is_some_and(|text| {
            let mut words =
                text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
            !words.any(|word| matches_any("*://* *git@* *${* -r* -c* --r* --c*", word))
        })
    }
}
