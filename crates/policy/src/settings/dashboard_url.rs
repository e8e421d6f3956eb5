//! The address at which the user's own tunnel or reverse proxy serves the dashboard.

use serde::{Deserialize, Serialize};

/// An HTTPS origin, spelled as a browser sends it in `Origin`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct DashboardUrl(String);

impl DashboardUrl {
    pub fn origin(&self) -> &str {
        &self.0
    }

    /// The host without its port.
    pub fn name(&self) -> &str {
        self.0.trim_start_matches("https://").split(':').next().unwrap_or_default()
    }
}

impl TryFrom<String> for DashboardUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, &'static str> {
        const HOW: &str = "write an HTTPS address with no path, such as `https://hobble.example.com`";
        let url = url.to_ascii_lowercase();
        let host = url.strip_prefix("https://").ok_or(HOW)?.trim_end_matches('/');
        let (name, port) = host.split_once(':').unwrap_or((host, "443"));
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        if !name.split('.').all(is_label) {
            return Err(HOW);
        }
        match port.parse::<u16>() {
            Ok(443) => Ok(Self(format!("https://{name}"))),
            Ok(port @ 1..) => Ok(Self(format!("https://{name}:{port}"))),
            _ => Err(HOW),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DashboardUrl;

    #[test]
    fn an_address_is_one_https_origin() {
        for (url, origin) in [
            ("https://hobble.example.com", Some("https://hobble.example.com")),
            ("HTTPS://Hobble.example.com:443/", Some("https://hobble.example.com")),
            ("https://example.com:8443", Some("https://example.com:8443")),
            ("http://example.com", None),
            ("example.com", None),
            ("https://", None),
            ("https://*.example.com", None),
            ("https://example.com/hobble", None),
            ("https://example.com:8443/hobble", None),
            ("https://me@example.com", None),
            ("https://example.com:0", None),
        ] {
            let parsed = DashboardUrl::try_from(url.to_owned()).ok();
            assert_eq!(parsed.as_ref().map(DashboardUrl::origin), origin, "{url}");
        }
    }
}
