//! A remote's address. It is read strictly, since a login goes where it leads.

use std::fmt;
use std::net::IpAddr;

use hobble_policy::HostRule;

/// The address of a repository. Every part is plain enough to be shown, and to be an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Remote {
    pub(crate) scheme: Scheme,
    /// With its password, if the address has one.
    pub(crate) user: Option<String>,
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Http,
    Https,
    Ssh,
}

const MAX_URL_BYTES: usize = 500;

impl Remote {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                match scheme {
                    "http" => (Scheme::Http, authority, path),
                    "https" => (Scheme::Https, authority, path),
                    "ssh" | "git+ssh" if path.starts_with("/~") => (Scheme::Ssh, authority, path.get(1..)?),
                    "ssh" | "git+ssh" => (Scheme::Ssh, authority, path),
                    _ => return None,
                }
            }
            None => url.split_once(':').map(|(authority, path)| (Scheme::Ssh, authority, path))?,
        };
        let (user, address) =
            authority.rsplit_once('@').map_or((None, authority), |(u, rest)| (Some(u), rest));
        let (host, port) = match address.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (address, None),
        };
        let is_made_of = |text: &str, marks: &str| {
            !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        // ssh puts the user into commands of its own, and the path is read by the server's shell.
        let (in_user, in_path) =
            if scheme == Scheme::Ssh { ("._-", "._-/~+@") } else { ("._-%:~", "._-/~+@%") };
        let is_plain = url.len() <= MAX_URL_BYTES
            && !host.is_empty()
            && is_made_of(host, "._-")
            && user.is_none_or(|user| is_made_of(user, in_user))
            && is_made_of(path, in_path);
        let path = path.trim_end_matches('/').to_owned();
        is_plain.then(|| Self {
            scheme,
            user: user.map(str::to_owned),
            host: host.to_lowercase(),
            port,
            path,
        })
    }

    fn port_or_usual(&self) -> u16 {
        self.port.unwrap_or(match self.scheme {
            Scheme::Http => 80,
            Scheme::Https => 443,
            Scheme::Ssh => 22,
        })
    }

    pub(crate) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port_or_usual())
    }

    /// By its very name, since a login's connection may lead to a private address.
    pub(crate) fn is_on(&self, rule: &HostRule) -> bool {
        let is_usual_ssh = self.scheme == Scheme::Ssh && self.port.is_none();
        rule.name() == self.host
            && rule.allows(&self.host, if is_usual_ssh { 443 } else { self.port_or_usual() })
    }

    /// This one service, wherever its name leads.
    pub(crate) fn service(&self) -> Option<HostRule> {
        self.authority().parse().ok()
    }

    /// A rule under which the name may not lead to this machine or its network.
    pub(crate) fn public_host(&self) -> Option<HostRule> {
        let is_web = self.scheme != Scheme::Ssh && self.port.is_none();
        let is_name = self.host != "localhost" && self.host.parse::<IpAddr>().is_err();
        self.host.parse().ok().filter(|_| is_web && is_name)
    }

    pub(crate) fn login(&self) -> &'static str {
        if self.scheme == Scheme::Ssh { "your ssh login" } else { "your git login" }
    }

    /// Its scheme, host and port, by which git's settings are matched.
    pub(crate) fn origin(&self) -> String {
        Self { path: String::new(), ..self.clone() }.spell(None)
    }

    /// Unlike the form that is shown, this has the password.
    pub(crate) fn url(&self) -> String {
        self.spell(self.user.as_deref())
    }

    fn spell(&self, user: Option<&str>) -> String {
        let Self { host, path, .. } = self;
        let user = user.map(|user| format!("{user}@")).unwrap_or_default();
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        match self.scheme {
            Scheme::Http => format!("http://{user}{host}{port}{path}"),
            Scheme::Https => format!("https://{user}{host}{port}{path}"),
            Scheme::Ssh if port.is_empty() => format!("{user}{host}:{path}"),
            Scheme::Ssh => format!("ssh://{user}{host}{port}/{}", path.trim_start_matches('/')),
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(self.user.as_deref().filter(|_| self.scheme == Scheme::Ssh)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_in_one_spelling_and_without_its_password() {
        for (url, shown) in [
            ("https://me:pw@Example.com/a/b.git/", "https://example.com/a/b.git"),
            ("ssh://git@example.com/a.git", "git@example.com:/a.git"),
            ("ssh://git@example.com:2222/~/a.git", "ssh://git@example.com:2222/~/a.git"),
            ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ] {
            let remote = Remote::parse(url).unwrap();
            assert_eq!((remote.to_string().as_str(), Remote::parse(&remote.url())), (shown, Some(remote)));
        }
    }

    #[test]
    fn nothing_that_could_be_an_option_or_a_command_is_an_address() {
        for url in [
            "-oProxyCommand=x:a",
            "ssh://-oProxyCommand=x/a",
            "example.com:a'; id '",
            "example.com:--help",
            "$(id)@example.com:a",
            "ext::sh -c id",
            "file:///a",
            "./a:b",
            "https://example.com\n/a",
            "https://example.com#@example.org/a",
            "https://example.com/a?service=git-receive-pack",
        ] {
            assert_eq!(Remote::parse(url), None, "{url}");
        }
    }
}
