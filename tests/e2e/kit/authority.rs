//! The test's own certificate authority. Its key lives only in the test's memory.

use std::sync::{Arc, LazyLock};

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

static AUTHORITY: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// What a client must trust, as PEM.
pub(super) fn certificate() -> String {
    AUTHORITY.pem()
}

/// A client's certificate and key, as PEM.
pub(super) fn client() -> (String, String) {
    let (certificate, key) = issue(&["client.example.com"]);
    (certificate.pem(), key.serialize_pem())
}

/// Writes the certificate to trust, and a server's certificate and key, for a program that reads them from files.
pub(crate) fn write_identity(name: &str, folder: &str) {
    let (issued, key) = issue(&[name]);
    for (file, text) in
        [("authority.pem", certificate()), ("cert.pem", issued.pem()), ("key.pem", key.serialize_pem())]
    {
        super::write(format!("{folder}/{file}"), text);
    }
}

pub(super) fn server(names: &[&str], demands_a_certificate: bool) -> Arc<ServerConfig> {
    #[expect(deprecated, reason = "a test's server needs no post-quantum keys, and ring builds fast")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let clients = if demands_a_certificate {
        let mut roots = RootCertStore::empty();
        roots.add(AUTHORITY.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    } else {
        WebPkiClientVerifier::no_client_auth()
    };
    let (certificate, key) = issue(names);
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    Arc::new(config.unwrap())
}

fn issue(names: &[&str]) -> (Certificate, KeyPair) {
    let mut params = CertificateParams::new(Vec::from_iter(names.iter().map(|&name| name.into()))).unwrap();
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, &AUTHORITY).unwrap(), key)
}
