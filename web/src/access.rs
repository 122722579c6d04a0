//! What every HTTP request passes: the check of its host and its origin, and that of its caller's role.

use std::net::IpAddr;

use axum::Extension;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use thalweg_common::Clock;
use thalweg_proto::{Guard, Peer, Role, Security};
use tonic::{Code, Status};

use crate::Front;
use crate::console::session::{self, SIGN_IN};
use crate::console::{Trouble, Viewer};
use crate::rest::Failure;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub struct Door {
    pub guard: Guard,
    pub uses_tls: bool,
    hosts: Vec<String>,
}

impl Door {
    pub fn new(security: &Security, front: Option<&Front>) -> Self {
        Self {
            guard: security.guard.clone(),
            uses_tls: security.dialer.uses_tls(),
            hosts: front.map(|front| front.hosts.clone()).unwrap_or_default(),
        }
    }

    /// The caller's role, where one is needed.
    fn admit(&self, peer: Peer, request: &Request) -> Result<Option<Role>, Status> {
        let (path, headers) = (request.uri().path(), request.headers());
        if matches!(path, "/health" | "/healthz" | "/ready" | "/readyz") {
            return Ok(None);
        }
        let (token, is_reading) = (Guard::bearer(headers), request.method().is_safe());
        // A page of another site has no token to show, and scrapers use any name.
        if (token.is_none() || !self.guard.takes_tokens()) && path != "/metrics" {
            self.check_host(headers)?;
        }
        if !is_reading && is_from_another_site(headers) {
            return Err(Status::permission_denied("a page of another site may change nothing here"));
        }
        if matches!(path, SIGN_IN | "/sign-out") || path.starts_with("/assets/") {
            return Ok(None);
        }
        let needed = if is_reading { Role::ReadOnly } else { Role::Admin };
        let admitted = self.guard.admit(peer, token, needed).or_else(|denial| match session::of(headers) {
            Some(session) if token.is_none() => {
                self.guard.admit_session(session, Clock::system().now_ms() / 1000, needed)
            }
            _ => Err(denial),
        });
        Ok(Some(admitted?))
    }

    /// Another site's name can be made to lead here, and its pages would then count as this server's own.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Status> {
        let Some(given) = headers.get(header::HOST) else { return Ok(()) };
        let is_ours = |authority: Authority| {
            let host = authority.host().trim_matches(['[', ']']);
            let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
            host.parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
        };
        let refusal = || Status::permission_denied("this host name is not in security.allowed-hosts");
        Authority::try_from(given.as_bytes()).is_ok_and(is_ours).then_some(()).ok_or_else(refusal)
    }
}

/// Browsers say where a request comes from, and no page can change that. Other clients say nothing.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    }
}

pub async fn guard(
    State(door): State<Door>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut response = match door.admit(peer, &request) {
        Ok(role) => {
            let is_signed_in = door.guard.takes_tokens() && session::of(request.headers()).is_some();
            request.extensions_mut().insert(Viewer { can_change: role >= Some(Role::Admin), is_signed_in });
            next.run(request).await
        }
        Err(refusal) if !wants_a_page(request.headers()) => Failure(refusal).into_response(),
        Err(refusal) if refusal.code() == Code::Unauthenticated && door.guard.takes_tokens() => {
            session::ask_to_sign_in(&request)
        }
        Err(refusal) => Trouble(Viewer::default(), refusal).into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

pub async fn not_found(Extension(viewer): Extension<Viewer>, headers: HeaderMap) -> Response {
    let refusal = Status::not_found("nothing is served at this path");
    if wants_a_page(&headers) { Trouble(viewer, refusal).into_response() } else { Failure(refusal).into_response() }
}
