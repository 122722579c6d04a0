//! Certificates and keys, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use thalweg_common::{Error, Result, text_file};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

const MAX_PEM_BYTES: u64 = 1 << 20;

/// The files with which a client or a daemon connects.
#[derive(Clone, Debug)]
pub struct ClientTls {
    /// Signs the daemons' certificates.
    pub authority: PathBuf,
    /// Its own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The name that a daemon's certificate must have, if not that of its host.
    pub server_name: Option<String>,
}

impl ClientTls {
    pub(crate) fn load(&self) -> Result<ClientTlsConfig> {
        // tonic would take a file with no certificate, and then trust nobody.
        roots(&self.authority)?;
        let mut config = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(&self.authority)?));
        if let Some((certificate, key)) = &self.identity {
            certificates(certificate).and(private_key(key))?;
            config = config.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        Ok(self.server_name.iter().fold(config, ClientTlsConfig::domain_name))
    }
}

/// A caller may go without a certificate, and then needs a token. One of another authority ends the handshake.
pub(crate) fn server_config(authority: &Path, certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let callers = WebPkiClientVerifier::builder_with_provider(Arc::new(roots(authority)?), provider.clone());
    let callers = callers.allow_unauthenticated().build().map_err(|error| unfit(authority, error))?;
    let chain = certificates(certificate)?;
    // Every other daemon would refuse it, each with a message that names no file.
    callers.verify_client_cert(&chain[0], &chain[1..], rustls::pki_types::UnixTime::now()).map_err(|error| {
        let need = "be in date, and allow both serverAuth and clientAuth";
        unfit(certificate, format_args!("it must be signed by {}, {need}: {error}", authority.display()))
    })?;
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::internal)?.with_client_cert_verifier(callers);
    let config = builder.with_single_cert(chain, private_key(key)?);
    config.map_err(|error| unfit(key, format_args!("it is not the key of {}: {error}", certificate.display())))
}

fn read(path: &Path) -> Result<String> {
    text_file::read(path, MAX_PEM_BYTES)
}

fn unfit(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::user(format!("cannot use {} for TLS: {why}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unfit(path, "it holds no whole PEM certificate"))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let key = PrivateKeyDer::from_pem_slice(read(path)?.as_bytes());
    key.map_err(|_| unfit(path, "it holds no PEM private key without a password"))
}

fn roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    certificates(path)?.into_iter().try_for_each(|it| roots.add(it)).map_err(|error| unfit(path, error))?;
    Ok(roots)
}
