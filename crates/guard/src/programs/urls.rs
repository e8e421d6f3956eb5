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

pub(crate) fn is_address(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// Git runs a helper program for `NAME::ADDRESS`, and for a scheme that it does not know.
pub(crate) fn is_plain_git_address(address: &str) -> bool {
    let scheme = address.split_once("://").map(|(scheme, _)| scheme);
    !address.contains("::") && scheme.is_none_or(|it| matches!(it, "file" | "git" | "http" | "https" | "ssh"))
}

/// `HOST:PATH`, as `scp` and `rsync` spell it.
pub(crate) fn is_remote(path: &str) -> bool {
    path.split_once(':').is_some_and(|(host, _)| !host.contains('/'))
}

/// Whether a request with this method can change something.
pub(crate) fn is_writing_method(method: &str) -> bool {
    !["GET", "HEAD", "OPTIONS"].iter().any(|safe| method.eq_ignore_ascii_case(safe))
}

/// Whether an argument of HTTPie makes the request a write: a method, `name=value` or `name@file`.
pub(crate) fn is_sending_item(item: &str) -> bool {
    let is_field =
        item.contains(['=', '@']) && !item.contains("==") && !is_address(item) && !is_loopback(item);
    is_field || ["POST", "PUT", "PATCH", "DELETE"].iter().any(|method| item.eq_ignore_ascii_case(method))
}

/// The file on this machine that a URL or a request's body names: `file://PATH`, `@PATH` or `field=@PATH`.
pub(crate) fn local_file(role: Role, text: &str) -> Option<&str> {
    if role == Role::Body {
        let value = text.strip_prefix('@').or_else(|| text.split_once('=')?.1.strip_prefix(['@', '<']))?;
        return value.split(';').next();
    }
    if role == Role::RequestItem {
        return text.split_once('@').filter(|_| !is_address(text)).map(|(_, path)| path);
    }
    let (scheme, rest) = text.split_once(':')?;
    scheme.eq_ignore_ascii_case("file").then(|| rest.strip_prefix("//localhost").unwrap_or(rest))
}

/// The name under which a download is saved.
pub(crate) fn file_name(url: &str) -> &str {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    path.rsplit('/').next().filter(|name| !["", ".", ".."].contains(name)).unwrap_or("index.html")
}
