//! Ports, and the connections that come in on them. gRPC and HTTP share these.

use std::io::{self, IoSlice};
use std::net::ToSocketAddrs;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::serve::IncomingStream;
use thalweg_common::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::check_address;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 1024;
/// As when the process is out of files, which trying again at once would not mend.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Binds `HOST:PORT`, and returns that address with the real port in place of 0.
pub async fn listen(address: &str) -> Result<(TcpListener, String)> {
    // The port may be free in a moment, or the network be up.
    let failed = |error| Error::retryable(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(check_address(address)?).await.map_err(failed)?;
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let bound = format!("{host}:{}", listener.local_addr().map_err(failed)?.port());
    Ok((listener, bound))
}

/// Whether only this machine can reach `HOST:PORT`.
pub fn is_loopback(address: &str) -> Result<bool> {
    let found = address.to_socket_addrs();
    let mut found = found.map_err(|error| Error::retryable(format!("cannot listen on {address}: {error}")))?;
    Ok(found.all(|it| it.ip().to_canonical().is_loopback()))
}

/// What a connection proves of its other end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peer {
    /// It has a certificate of the cluster's authority.
    pub has_certificate: bool,
}

/// The connections whose handshake is done. Dropping it closes the port.
pub struct Incoming {
    connections: mpsc::Receiver<Connection>,
    _accepting: JoinSet<()>,
}

impl Incoming {
    pub(crate) fn new(listener: TcpListener, tls: Option<TlsAcceptor>) -> Self {
        let (ready, connections) = mpsc::channel(16);
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            // Each on a task of its own, so that a caller who stalls holds up no other.
            let mut handshakes = JoinSet::new();
            loop {
                while handshakes.try_join_next().is_some() {}
                if handshakes.len() >= MAX_HANDSHAKES {
                    handshakes.join_next().await;
                }
                match listener.accept().await {
                    Ok((stream, _)) => drop(handshakes.spawn(greet(stream, tls.clone(), ready.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
                }
            }
        });
        Self { connections, _accepting: accepting }
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, ready: mpsc::Sender<Connection>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let connection = match tls {
        None => Connection { stream: Box::pin(stream), peer: Peer::default() },
        Some(tls) => {
            let from = stream.peer_addr()?;
            let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await?;
            let stream = stream.inspect_err(|error| tracing::debug!(%from, %error, "a TLS handshake failed"))?;
            let peer = Peer { has_certificate: stream.get_ref().1.peer_certificates().is_some() };
            Connection { stream: Box::pin(stream), peer }
        }
    };
    drop(ready.send(connection).await);
    Ok(())
}

impl tokio_stream::Stream for Incoming {
    type Item = io::Result<Connection>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.connections.poll_recv(context).map(|connection| connection.map(Ok))
    }
}

impl axum::serve::Listener for Incoming {
    type Io = Connection;
    type Addr = ();

    async fn accept(&mut self) -> (Connection, ()) {
        match self.connections.recv().await {
            Some(connection) => (connection, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

impl axum::extract::connect_info::Connected<IncomingStream<'_, Incoming>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Incoming>) -> Self {
        stream.io().peer
    }
}

trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

/// A connection with or without TLS.
pub struct Connection {
    stream: Pin<Box<dyn Stream>>,
    peer: Peer,
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
