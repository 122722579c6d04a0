//! Who is calling, and whether they may.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use tonic::Status;

use crate::Peer;
use crate::tokens::Tokens;

/// What a caller may do. Each role may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Looks, and changes nothing.
    ReadOnly,
    /// Uses the whole public API.
    Admin,
    /// Uses the internal services too.
    Daemon,
}

/// Why a caller is turned away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// It is not known who it is.
    Unknown(&'static str),
    /// Its role is too low.
    Forbidden(&'static str),
}

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unknown(why) => Self::unauthenticated(why),
            Denial::Forbidden(why) => Self::permission_denied(why),
        }
    }
}

/// A daemon's rules for callers. The default lets everybody do everything.
#[derive(Clone, Default)]
pub struct Guard {
    pub(crate) tokens: Option<Arc<Tokens>>,
    pub(crate) uses_tls: bool,
}

impl Guard {
    /// Whether it asks nothing of callers.
    pub fn is_open(&self) -> bool {
        self.tokens.is_none() && !self.uses_tls
    }

    /// Whether there are tokens to sign in with.
    pub fn takes_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    /// The token in an `Authorization` header.
    pub fn bearer(headers: &HeaderMap) -> Option<&str> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
    }

    /// What a browser keeps in place of a token. It is good until `until_s`, at any daemon that has the token.
    pub fn open_session(&self, token: &str, until_s: i64) -> Option<String> {
        self.tokens.as_ref()?.open_session(token, until_s)
    }

    /// Like [`Guard::admit`], for such a session.
    pub fn admit_session(&self, session: &str, now_s: i64, needed: Role) -> Result<Role, Denial> {
        let role = self.tokens.as_ref().and_then(|tokens| tokens.role_of_session(session, now_s));
        at_least(role.ok_or(Denial::Unknown("the session has ended; sign in again"))?, needed)
    }

    /// The caller's role, if that is at least the one `needed`.
    pub fn admit(&self, peer: Peer, token: Option<&str>, needed: Role) -> Result<Role, Denial> {
        let role = match (&self.tokens, token) {
            _ if self.is_open() || peer.has_certificate => Role::Daemon,
            (None, _) => return Err(Denial::Unknown("this cluster asks for a client certificate")),
            (Some(_), None) => return Err(Denial::Unknown("this cluster asks for a token")),
            (Some(tokens), Some(token)) => match tokens.role_of(token) {
                None => return Err(Denial::Unknown("the token is not one of this cluster's")),
                // Without certificates, daemons have nothing better to show.
                Some(Role::Admin) if !self.uses_tls => Role::Daemon,
                Some(role) => role,
            },
        };
        at_least(role, needed)
    }
}

fn at_least(role: Role, needed: Role) -> Result<Role, Denial> {
    match role {
        _ if role >= needed => Ok(role),
        Role::ReadOnly => Err(Denial::Forbidden("the token is read-only")),
        _ => Err(Denial::Forbidden("only a daemon with the cluster's certificate may call this")),
    }
}

/// The role that a gRPC method needs, if any. A method that is not named here needs the highest of its service.
pub(crate) fn role_for(path: &str) -> Option<Role> {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    Some(match (service, method) {
        ("grpc.health.v1.Health", _) => return None,
        ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _) => Role::ReadOnly,
        (
            "thalweg.v1.Cluster",
            "GetStatus" | "List" | "Watch" | "Logs" | "Why" | "Check" | "History" | "GetSavepoint" | "ListSnapshots"
            | "GetSeries" | "GetProgram" | "Describe" | "FollowLeader",
        ) => Role::ReadOnly,
        ("thalweg.v1.Cluster", _) | ("thalweg.v1.Exchange", "Collect") => Role::Admin,
        _ => Role::Daemon,
    })
}
