//! What a program does apart from touching files.

use hobble_policy::paths::is_rebuilt_folder;

use crate::effect::Deed;
use crate::programs::{Reading, Role, inline, urls};
use crate::shell::Walker;
use crate::shell::budget::Bounded;
use crate::shell::state::State;
use crate::shell::value::{Origin, Value};
use crate::wildcard::matches_any;

/// The starts of the names of variables that can point a package manager at another source.
pub(super) const SOURCE_VARIABLES: &str = "BUN_ BUNDLE_ CARGO_ COMPOSER COREPACK_ GEM_ GO HEX_ HOME HTTP MIX_ NPM_ \
    NUGET_ PATH PDM_ PIP PNPM_ POETRY_ UV_ XDG_ YARN_";

/// Likewise for the repository that `gh` and `glab` act on.
const FORGE_VARIABLES: &str = "GH_ GITLAB_ GIT_ GLAB_ HOME XDG_";

/// The refs that hold the work of private checkouts, which an undo leaves alone.
const HOBBLES_REFS: &str = "hobble/* refs/hobble/* refs/heads/hobble/*";

impl Walker<'_> {
    pub(super) fn deeds(&mut self, reading: &Reading, arguments: &[Value], state: &State) -> Bounded<()> {
        if let Some(Deed::Query(usual)) = reading.row.does {
            return self.query(usual, reading, state);
        }
        self.attached_database(reading, arguments, state);
        let own = reading.row.does.map(|deed| match deed {
            _ if reading.values(Role::Refspec).any(|name| name.text.starts_with([':', '+'])) => {
                Deed::ForcePush
            }
            Deed::ChangeRef if !self.holds_refs(reading, state) => Deed::LoseHistory,
            Deed::Migrate if self.migrates_only_a_file(arguments, state) => Deed::Unseen,
            Deed::Migrate => Deed::Database,
            Deed::Install | Deed::InstallDeclared if self.is_offline(reading, arguments, state) => {
                Deed::Unseen
            }
            Deed::InstallDeclared if !self.installs_only_declared(reading, state) => Deed::Install,
            Deed::OpenPullRequest
                if !self.is_own(&Value::new("."), state) || self.has_set(FORGE_VARIABLES, state) =>
            {
                Deed::Send
            }
            Deed::PushBranch if !self.pushes_only_branches(reading, state) => Deed::Send,
            deed => deed,
        });
        for deed in
            [own, sending(reading), reading.is_uncertain.then_some(Deed::Unseen)].into_iter().flatten()
        {
            self.deed(deed, &reading.target(deed));
        }
        let shows = reading.row.does == Some(Deed::Fetch) || reading.row.prints.repeats_arguments();
        let searches_secrets = state.input.origin == Origin::SecretVariable
            && reading.values(Role::Pattern).any(|pattern| pattern.text.split(['|', '\\']).any(names_secret));
        if searches_secrets
            || reading.values(Role::Variable).any(|name| names_secret(&name.text))
            || (shows && arguments.iter().any(|argument| argument.origin == Origin::SecretVariable))
        {
            self.deed(Deed::UseSecretVariable, &format!("a variable given to {}", reading.name));
        }
        Ok(())
    }

    /// Whether restore points hold the repository's refs, and those that are named are not hobble's own.
    fn holds_refs(&self, reading: &Reading, state: &State) -> bool {
        let Some(repository) = self.locate(&self.repository(state), state) else { return false };
        let Some(workspace) = self.policy.workspace_of(&repository) else { return false };
        let inside = repository.strip_prefix(workspace).unwrap_or(&repository);
        // A linked worktree and a submodule's checkout keep their refs elsewhere, and `.git` only points there.
        let git = repository.join(".git");
        let is_pointer = self.resolve(&git).as_ref() != Some(&git)
            || !self.facts.is_dir(&git) && self.facts.list(workspace).iter().any(|name| name == ".git");
        !is_pointer
            && !inside.iter().any(is_rebuilt_folder)
            && !self.facts.not_held().iter().any(|path| git.starts_with(path) || path.starts_with(&git))
            && !self.has_set("GIT_DIR GIT_COMMON_DIR", state)
            && !reading.operands.iter().any(|name| matches_any(HOBBLES_REFS, &name.text))
    }

    /// The manifest has to be the project's own, and the source the usual one.
    fn installs_only_declared(&self, reading: &Reading, state: &State) -> bool {
        let is_own = |path: &Value| self.is_own(path, state);
        is_own(&Value::new("."))
            && reading.values(Role::Manifest).all(is_own)
            && reading
                .values(Role::Requirement)
                .all(|package| package.text.starts_with('.') && is_own(package))
            && !self.has_set(SOURCE_VARIABLES, state)
    }

    fn is_own(&self, path: &Value, state: &State) -> bool {
        !path.text.contains(':') && &*path.text != "-" && self.is_in_workspace(path, state)
    }

    /// Whether the text has set a variable whose name starts with one of these, in either case.
    pub(super) fn has_set(&self, starts: &str, state: &State) -> bool {
        let is_home = |name: &str| name == "HOME" && self.policy.home.to_str() == state.get(name).known();
        let mut names = state.names().filter(|name| !is_home(name)).map(str::to_ascii_uppercase);
        names.any(|name| starts.split(' ').any(|start| name.starts_with(start)))
    }
}

fn names_secret(word: &str) -> bool {
    inline::is_secret_name(&word.to_ascii_uppercase())
}

/// What a request does, if it is more than a read.
fn sending(reading: &Reading) -> Option<Deed> {
    let mut methods = reading.values(Role::Method).peekable();
    // GraphQL reads with POST, and `gh api -X GET` puts its fields in the URL.
    let is_query = reading.name == "gh api"
        && (methods.peek().is_some()
            || reading.operands.first().is_some_and(|endpoint| &*endpoint.text == "graphql"))
        && reading.values(Role::Body).all(|field| {
            field.known().is_some_and(|text| !text.contains("mutation") && !text.contains("=@"))
        });
    let is_query = is_query
        || (reading.row.puts_fields_in_url
            && reading.values(Role::Body).all(|field| field.known().is_some_and(|text| !text.contains('@'))));
    let sends = methods.any(|method| urls::is_writing_method(&method.text))
        || (!is_query && reading.values(Role::Body).next().is_some())
        || reading.values(Role::Upload).next().is_some()
        || reading.values(Role::RequestItem).any(|item| urls::is_sending_item(&item.text));
    let mut addresses = reading.values(Role::Url).chain(reading.values(Role::Download)).peekable();
    // A server on the sandbox's own loopback is the project's code.
    let is_local = addresses.peek().is_some() && addresses.all(|url| urls::is_loopback(&url.text));
    sends.then_some(if is_local { Deed::Unseen } else { Deed::Send })
}
