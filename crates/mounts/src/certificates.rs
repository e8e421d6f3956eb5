//! Certificate bundles that the user names, such as a company's.

use std::collections::BTreeMap;
use std::path::Path;

use hobble_sandbox::{Content, Mount, Use};

use crate::Host;

const VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
];

/// Those in the user's variables, and those variables. Several often name one bundle, which is mounted once.
pub(crate) fn named(host: Host, workspace: Option<&Path>) -> (Vec<Mount>, BTreeMap<String, String>) {
    let (mut mounts, mut variables) = (BTreeMap::new(), BTreeMap::new());
    for &name in VARIABLES {
        let Some(path) = host.environment.absolute_path(name) else { continue };
        if let Some(mount) = mounts.entry(path).or_insert_with_key(|path| bundle(host, path, name, workspace))
        {
            variables.insert(name.to_owned(), mount.at.to_string_lossy().into_owned());
        }
    }
    (mounts.into_values().flatten().collect(), variables)
}

pub(crate) fn bundle(host: Host, path: &Path, name: &str, workspace: Option<&Path>) -> Option<Mount> {
    let source = host.outside(path, workspace).filter(|source| path.is_absolute() && source.is_file())?;
    let content = Content::Host { source, writable: false, usage: Use::DataOnly };
    Some(Mount::new(format!("/run/hobble/certificates/{name}.pem"), content))
}
