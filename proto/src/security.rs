//! A daemon's `security.*` settings, made into what it serves and connects with.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings};
use tokio::net::TcpListener;

use crate::tokens::Tokens;
use crate::{ClientTls, Dialer, Guard, Incoming, tls};

/// How a daemon proves who it is, and whom it lets in.
#[derive(Clone)]
pub struct Security {
    /// For its calls to other daemons.
    pub dialer: Dialer,
    /// For the calls to it.
    pub guard: Guard,
    server: Option<ServerConfig>,
}

impl Security {
    /// Reads the files that the settings name.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let tokens = settings.get(&keys::TOKENS_FILE).map(|path| Tokens::open(path.as_ref())).transpose()?;
        let (tokens, admin) = tokens.map_or((None, None), |(tokens, admin)| (Some(Arc::new(tokens)), admin));
        let files = [&keys::TLS_AUTHORITY, &keys::TLS_CERTIFICATE, &keys::TLS_KEY];
        match (files.map(|key| settings.get(key).map(PathBuf::from)), settings.get(&keys::TLS_SERVER_NAME)) {
            ([Some(authority), Some(certificate), Some(key)], server_name) => {
                let server = Some(tls::server_config(&authority, &certificate, &key)?);
                let client = ClientTls { authority, identity: Some((certificate, key)), server_name };
                Ok(Self { dialer: Dialer::new(Some(&client), None)?, guard: Guard { tokens, uses_tls: true }, server })
            }
            ([None, None, None], None) if tokens.is_some() && admin.is_none() => {
                Err(Error::user("without TLS the daemons call each other with an admin token, and the file has none"))
            }
            ([None, None, None], None) => {
                let (dialer, guard) = (Dialer::new(None, admin.as_deref())?, Guard { tokens, uses_tls: false });
                Ok(Self { dialer, guard, server: None })
            }
            _ => Err(Error::user("TLS needs all of security.tls.certificate, security.tls.key and security.tls.ca")),
        }
    }

    /// The connections to a port that speaks `protocol`, which is `h2` or `http/1.1`.
    pub fn accept(&self, listener: TcpListener, protocol: &str) -> Incoming {
        let server = self.server.clone().map(|mut server| {
            server.alpn_protocols = vec![protocol.into()];
            Arc::new(server).into()
        });
        Incoming::new(listener, server)
    }
}
