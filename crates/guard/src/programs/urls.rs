//! The arguments of network clients.

use super::Role;

pub(crate) fn is_loopback(url: &str) -> bool {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://")).unwrap_or(url);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = |port: &str| {
        port.is_empty() || port.strip_prefix(':').is_some_and(|number| number.parse::<u16>().is_ok())
    };
    ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"]
        .iter()
        .any(|host| authority.strip_prefix(host).is_some_and(is_port))
}

/// The file on this machine that a URL or a request's body names: `file://PATH`, `@PATH` or `field=@PATH`.
pub(crate) fn local_file(role: Role, text: &str) -> Option<&str> {
    if role == Role::Body {
        let value = text.strip_prefix('@').or_else(|| text.split_once('=')?.1.strip_prefix(['@', '<']))?;
        return value.split(';').next();
    }
    let (scheme, rest) = text.split_once(':')?;
    scheme.eq_ignore_ascii_case("file").then(|| rest.strip_prefix("//localhost").unwrap_or(rest))
}

/// The name under which a download is saved.
pub(crate) fn file_name(url: &str) -> &str {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    path.rsplit('/').next().filter(|name| !["", ".", ".."].contains(name)).unwrap_or("index.html")
}
