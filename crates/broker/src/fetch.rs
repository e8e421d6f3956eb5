//! Fetching a page, on the terms that commands have. A CLI does it itself, from its own sandbox.

use hobble_journal::Origin;
use hobble_policy::HostRule;
use url::Url;

use crate::shell::run_command;
use crate::{AgentSandbox, BrokerError, Need, Permit, Session, ShellCall, Streams};

const CURL: &str = "curl -qfgsSL --proto =http,https --max-redirs 5 --max-filesize 4M --max-time 300";

impl Session<'_> {
    /// The standing grant by which commands reach `url`.
    pub fn standing_host(&self, url: &str) -> Option<HostRule> {
        let url = Url::parse(url).ok()?;
        let (name, port) = url.host_str().zip(url.port_or_known_default())?;
        self.granted().terms.hosts().find(|rule| rule.allows(name, port)).cloned()
    }
}

impl Permit<'_> {
    /// Carries out an admitted fetch in the work sandbox, behind its proxy. Gives whether it worked.
    pub fn fetch(self, url: &str, streams: Streams) -> Result<bool, BrokerError> {
        let session = self.running.session();
        let Ok(url) = shlex::try_quote(url) else {
            let reason = "An address cannot hold a NUL character.";
            return self.finish(Err(reason)).and(Err(BrokerError::Refused(session.masker().mask(reason))));
        };
        let call = ShellCall::new(Origin::Agent, format!("{CURL} --url {url}"), session.workspace());
        Ok(run_command(self.running, &call, None, streams)?.exit == 0)
    }

    /// Opens the host of an admitted fetch to the CLI, asking if need be. Gives the reason if it stays closed.
    pub fn let_fetch(&self, sandbox: &AgentSandbox, url: &str) -> Result<Option<String>, BrokerError> {
        let session = self.running.session();
        if session.is_offline() {
            return Ok(Some("This run is offline.".into()));
        }
        let standing = session.standing_host(url);
        let Some(rule) = standing.clone().or_else(|| host_of(url)) else {
            return Ok(Some("hobble cannot tell this address's host.".into()));
        };
        if standing.is_none() && (rule.may_be_private() || !self.running.ask_about(url, Need::Page(&rule))?) {
            let way = format!("The user can allow it with `hobble allow host {rule}`.");
            return Ok(Some(format!("This host is not allowed. {way}")));
        }
        sandbox.sandbox.proxy().allow(&rule);
        Ok(None)
    }
}

/// A reading that differs from the CLI's opens only the host that was named, since the proxy decides.
fn host_of(url: &str) -> Option<HostRule> {
    let url = Url::parse(url).ok()?;
    let (name, port) =
        (url.host_str().filter(|name| !name.contains('*'))?, url.port().map(|port| format!(":{port}")));
    format!("{name}{}", port.unwrap_or_default()).parse().ok()
}
