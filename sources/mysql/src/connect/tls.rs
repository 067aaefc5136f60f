//! TLS, with the modes of MySQL's own clients.

use logwake_core::config::Parameters;
use logwake_core::{Error, Result};
use mysql_async::{ClientIdentity, SslOpts};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::stack::Stack;
use openssl::x509::X509;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

/// Also under the names of MariaDB's driver.
pub(super) const MODES: &[(&str, Mode)] = &[
    ("disabled", Mode::Disabled),
    ("preferred", Mode::Preferred),
    ("required", Mode::Required),
    ("verify_ca", Mode::VerifyCa),
    ("verify_identity", Mode::VerifyIdentity),
    ("disable", Mode::Disabled),
    ("trust", Mode::Required),
    ("verify_full", Mode::VerifyIdentity),
];

pub(super) fn options(mode: Mode, parameters: &Parameters) -> Result<Option<SslOpts>> {
    if mode == Mode::Disabled {
        return Ok(None);
    }
    let password = |key| parameters.get(key).map_or("", String::as_str);
    let mut roots = load(parameters, "root_cert", |pem| X509::stack_from_pem(&pem))?.unwrap_or_default();
    let store = |der: Vec<u8>| Pkcs12::from_der(&der)?.parse2(password("trust_store_password"));
    if let Some(store) = load(parameters, "trust_store", store)? {
        roots.extend(store.cert.into_iter().chain(store.ca.into_iter().flatten()));
    }
    if roots.is_empty() && (parameters.contains_key("root_cert") || parameters.contains_key("trust_store")) {
        return Err(
            Error::config("the file of root certificates holds none").with_remedy("give a PEM file of them")
        );
    }
    let roots = roots.iter().map(|root| root.to_der().map(Into::into)).collect::<Result<Vec<_>, _>>();
    let roots =
        roots.map_err(|error| Error::config(format!("a root certificate cannot be used: {error}")))?;
    let key_store = load(parameters, "key_store", |der| {
        Pkcs12::from_der(&der)?.parse2(password("key_store_password"))?;
        Ok(ClientIdentity::new(der.into()).with_password(password("key_store_password").to_owned()))
    })?;
    Ok(Some(
        SslOpts::default()
            .with_disable_built_in_roots(
                !roots.is_empty() || matches!(mode, Mode::Preferred | Mode::Required),
            )
            .with_root_certs(roots)
            .with_danger_accept_invalid_certs(matches!(mode, Mode::Preferred | Mode::Required))
            .with_danger_skip_domain_validation(mode != Mode::VerifyIdentity)
            .with_client_identity(identity_of_pem(parameters)?.or(key_store)),
    ))
}

/// The library takes a client's certificate only as PKCS #12.
fn identity_of_pem(parameters: &Parameters) -> Result<Option<ClientIdentity>> {
    let chain = load(parameters, "cert", |pem| X509::stack_from_pem(&pem))?;
    let key = load(parameters, "key", |pem| PKey::private_key_from_pem_passphrase(&pem, b""))?;
    let (key, mut chain) = match (key, chain) {
        (None, None) => return Ok(None),
        (Some(key), Some(chain)) if !chain.is_empty() => (key, chain),
        _ => return Err(Error::config("a client certificate needs both tls.cert and tls.key, in PEM")),
    };
    let archive = || {
        let (own, mut issuers) = (chain.remove(0), Stack::new()?);
        chain.into_iter().try_for_each(|issuer| issuers.push(issuer))?;
        Pkcs12::builder().pkey(&key).cert(&own).ca(issuers).build2("")?.to_der()
    };
    let archive = archive().map_err(|_| Error::config("tls.key is not the key of tls.cert"))?;
    Ok(Some(ClientIdentity::new(archive.into())))
}

fn load<T>(
    parameters: &Parameters,
    key: &str,
    parse: impl Fn(Vec<u8>) -> Result<T, ErrorStack>,
) -> Result<Option<T>> {
    let Some(path) = parameters.get(key) else { return Ok(None) };
    let bytes = std::fs::read(path)
        .map_err(|error| Error::config(format!("cannot read tls.{key}, {path}: {error}")))?;
    parse(bytes).map(Some).map_err(|_| {
        Error::config(format!("tls.{key}, {path}, cannot be opened")).with_remedy(
            if key.ends_with("_store") {
                "check its password; convert a JKS file with keytool -importkeystore -deststoretype PKCS12"
            } else {
                "give a PEM file without a passphrase"
            },
        )
    })
}
