//! Connecting to a daemon.

use std::fmt;
use std::time::Duration;

use thalweg_common::{Error, Result};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{ClientTlsConfig, Endpoint, Server};
use tonic::{Request, Status};

use crate::listen::HANDSHAKE_TIMEOUT;
use crate::{ClientTls, version};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Pings find a peer that vanished without closing its connections.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Wide, because credits and not HTTP/2 are what limits a link.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;

/// Checks that `address` has the form `HOST:PORT`.
pub fn check_address(address: &str) -> Result<String> {
    let parts = address.rsplit_once(':');
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', '@', '?', '#', ' ']);
    if !parts.is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok()) {
        return Err(Error::user(format!("'{address}' is not an address of the form HOST:PORT")));
    }
    Ok(address.to_owned())
}

/// How to connect to the daemon at `HOST:PORT`, with no TLS and no token.
pub fn endpoint(address: &str) -> Result<Endpoint> {
    endpoint_at("http", address)
}

fn endpoint_at(scheme: &str, address: &str) -> Result<Endpoint> {
    let endpoint = Endpoint::from_shared(format!("{scheme}://{}", check_address(address)?))
        .map_err(|_| Error::user(format!("'{address}' is not a valid address")))?;
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES))
}

/// A gRPC server whose limits match [`endpoint`]'s.
pub fn server() -> Server {
    Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        // Each pair of tasks has a stream, and all between two TaskManagers share a connection.
        .max_concurrent_streams(u32::MAX)
}

/// A connection that shows its credentials with each call.
pub type Channel = InterceptedService<tonic::transport::Channel, Credentials>;

/// What a caller says of itself.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    bearer: Option<AsciiMetadataValue>,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(bearer) = &self.bearer {
            request.metadata_mut().insert("authorization", bearer.clone());
        }
        request.metadata_mut().insert(version::PROTOCOL_METADATA, version::announcement());
        Ok(request)
    }
}

/// Makes connections to daemons. The default uses neither TLS nor a token.
#[derive(Clone, Default)]
pub struct Dialer {
    tls: Option<ClientTlsConfig>,
    credentials: Credentials,
}

impl Dialer {
    /// One that encrypts if there is `tls`, and shows `token` if there is one.
    pub fn new(tls: Option<&ClientTls>, token: Option<&str>) -> Result<Self> {
        let bearer = token.map(|token| {
            let bearer = AsciiMetadataValue::try_from(format!("Bearer {token}"));
            let mut bearer = bearer.map_err(|_| Error::user("a token is printable ASCII"))?;
            bearer.set_sensitive(true);
            Ok::<_, Error>(bearer)
        });
        let tls = tls.map(|tls| tls.load().map(|tls| tls.timeout(HANDSHAKE_TIMEOUT))).transpose()?;
        Ok(Self { tls, credentials: Credentials { bearer: bearer.transpose()? } })
    }

    /// The way to the daemon at `HOST:PORT`. It connects at its first call.
    pub fn channel(&self, address: &str) -> Result<Channel> {
        let endpoint = match &self.tls {
            None => endpoint(address)?,
            Some(tls) => endpoint_at("https", address)?
                .tls_config(tls.clone())
                .map_err(|error| Error::user(format!("cannot use TLS with {address}: {error:?}")))?,
        };
        Ok(InterceptedService::new(endpoint.connect_lazy(), self.credentials.clone()))
    }

    /// Whether it encrypts.
    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }
}

/// The private key stays out of it.
impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer").field("uses_tls", &self.uses_tls()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for address in ["localhost", ":1", "a:b", "a:70000", "http://a:1"] {
            assert!(check_address(address).is_err(), "{address}");
        }
        assert!(check_address("[::1]:6123").is_ok());
    }
}
