//! Fetching a page, on the terms that commands have. A CLI does it itself, from its own sandbox.

use hobble_journal::Origin;
use hobble_policy::{Grant, HostRule};

use crate::{AgentSandbox, BrokerError, FilePermit, Question, Session, ShellCall, Streams};

const CURL: &str = "curl -qfgsSL --proto =http,https --max-redirs 5 --max-filesize 4M --max-time 300";

impl Session<'_> {
    pub fn is_offline(&self) -> bool {
        self.policy.terms.offline
    }

    /// Carries out an admitted fetch in the work sandbox, behind its proxy. Gives whether it worked.
    pub fn fetch(&self, permit: FilePermit, url: &str, streams: Streams) -> Result<bool, BrokerError> {
        let Ok(url) = shlex::try_quote(url) else {
            return Err(self.refuse(permit.begun.call(), "An address cannot hold a NUL character."));
        };
        let call = ShellCall::new(Origin::Agent, format!("{CURL} --url {url}"), self.workspace());
        Ok(self.run_begun(&permit.begun, call, streams)?.exit == 0)
    }

    /// The standing grant by which commands reach `url`.
    pub fn standing_host(&self, url: &str) -> Option<HostRule> {
        let authority = authority(url)?;
        let (name, port) = match authority.rsplit_once(':') {
            Some((name, port)) => (name, port.parse().ok()?),
            None => (authority.as_str(), 443),
        };
        self.site.latest_terms(self.machine()).grants().find_map(|grant| match grant {
            Grant::Host(rule) if rule.allows(name, port) && !rule.is_dockers() => Some(rule.clone()),
            _ => None,
        })
    }

    /// Opens the host of an admitted fetch to the CLI, asking if need be. Gives the reason if it stays closed.
    pub fn let_fetch(
        &self,
        sandbox: &AgentSandbox,
        permit: &FilePermit,
        url: &str,
    ) -> Result<Option<String>, BrokerError> {
        if self.is_offline() {
            return Ok(Some("This run is offline.".into()));
        }
        let named = authority(url).and_then(|authority| authority.parse::<HostRule>().ok());
        let rule = match (self.standing_host(url), named) {
            (Some(standing), _) => standing,
            (None, Some(rule)) if !rule.may_be_private() && self.ask_to_fetch(permit, &rule, url)? => rule,
            (None, Some(rule)) => {
                return Ok(Some(format!(
                    "This host is not allowed. The user can allow it with `hobble allow host {rule}`."
                )));
            }
            (None, None) => return Ok(Some("hobble cannot tell this address's host.".into())),
        };
        sandbox.sandbox.proxy().allow(&rule);
        Ok(None)
    }

    fn ask_to_fetch(&self, permit: &FilePermit, rule: &HostRule, url: &str) -> Result<bool, BrokerError> {
        let (what, undo) = (
            "Fetch a page from a host that you have not allowed",
            "What the address tells it cannot be taken back",
        );
        let [what, target, undo, action] =
            [what, &rule.to_string(), undo, url].map(|text| self.masker().mask(text));
        let (node, offer) = (self.scope.node.as_deref(), &[Grant::Host(rule.clone())]);
        let question = Question { node, what, target, undo, action: &action, offer, is_for_once: true };
        self.ask_during(permit.begun.call(), &question)
    }
}

/// A reading that differs from the CLI's opens only the host that was named, since the proxy decides.
fn authority(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    (!authority.contains('*')).then(|| authority.to_ascii_lowercase())
}
