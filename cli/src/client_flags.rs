//! The flags that name a cluster, and say how to reach it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use thalweg_common::units::parse_duration;
use thalweg_common::{Error, Result};
use thalweg_proto::{ClientTls, Dialer};

use crate::client::Client;
use crate::output::Format;
use crate::setting_flags::address;
use crate::yarn;

pub const NAME_A_CLUSTER: &str =
    "name a cluster with --jobmanager HOST:PORT or THALWEG_JOBMANAGER; `thalweg local` starts one";

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClientFlags {
    /// The cluster's JobManagers, or a YARN application's id; with yarn-cluster, `run` starts one
    #[arg(long, short = 'm', global = true, env = "THALWEG_JOBMANAGER", value_name = "A[,B,C]", value_delimiter = ',', value_parser = cluster)]
    pub jobmanager: Vec<String>,

    /// How long to look for a leader before giving up
    #[arg(long, global = true, env = "THALWEG_CONNECT_TIMEOUT", value_name = "DURATION", value_parser = parse_duration, default_value = "3s")]
    connect_timeout: Duration,

    /// A file with the token to show [default: the token in THALWEG_TOKEN]
    #[arg(long, global = true, env = "THALWEG_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Use TLS, and trust the authority in this PEM file
    #[arg(long, global = true, env = "THALWEG_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// A certificate to show in place of a token
    #[arg(long, global = true, env = "THALWEG_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key
    #[arg(long, global = true, env = "THALWEG_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// The name in the daemons' certificates, if not that of their hosts
    #[arg(long, global = true, env = "THALWEG_TLS_SERVER_NAME", value_name = "NAME")]
    tls_server_name: Option<String>,

    /// How results are printed
    #[arg(long, short, global = true, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
}

fn cluster(text: &str) -> Result<String> {
    if text == yarn::PER_JOB || yarn::is_application_id(text) { Ok(text.to_owned()) } else { address(text) }
}

impl ClientFlags {
    pub fn starts_an_application(&self) -> bool {
        self.jobmanager == [yarn::PER_JOB]
    }

    /// What the flags give, if they give anything.
    fn dialer(&self) -> Result<Option<Dialer>> {
        let token = self.token_file.as_deref().map(thalweg_proto::read_token).transpose()?;
        let token = token.or_else(|| std::env::var("THALWEG_TOKEN").ok().filter(|token| !token.trim().is_empty()));
        let identity = self.tls_cert.clone().zip(self.tls_key.clone());
        if identity.is_none() && (self.tls_cert.is_some() || self.tls_key.is_some()) {
            return Err(Error::user("--tls-cert and --tls-key go together"));
        }
        let server_name = self.tls_server_name.clone();
        if self.tls_ca.is_none() && (identity.is_some() || server_name.is_some()) {
            return Err(Error::user("--tls-cert and --tls-server-name need --tls-ca"));
        }
        let tls = self.tls_ca.clone().map(|authority| ClientTls { authority, identity, server_name });
        (tls.is_some() || token.is_some())
            .then(|| Dialer::new(tls.as_ref(), token.as_deref().map(str::trim)))
            .transpose()
    }

    pub async fn connect(&self) -> Result<Client> {
        match &self.jobmanager[..] {
            _ if self.starts_an_application() => {
                Err(Error::user("only `run` takes yarn-cluster; name an application by its id"))
            }
            [id] if yarn::is_application_id(id) => yarn::connect(id, self.dialer()?).await,
            addresses => Client::new(addresses.to_vec(), self.dialer()?.unwrap_or_default(), self.connect_timeout),
        }
    }

    pub async fn connect_if_named(&self) -> Result<Option<Client>> {
        if self.jobmanager.is_empty() { Ok(None) } else { self.connect().await.map(Some) }
    }
}
