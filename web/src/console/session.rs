//! Signing in. The cookie is derived from the token, so no JobManager keeps anything, and any of them accepts it.

use askama::Template;
use axum::Form;
use axum::extract::{Query, Request, State};
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use thalweg_common::Clock;

use super::{Frame, Viewer, render, show};
use crate::access::Door;

pub const SIGN_IN: &str = "/sign-in";
const NAME: &str = "thalweg_session=";
const LIFE_S: i64 = 12 * 3600;

pub fn of(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|value| value.to_str().ok()).flat_map(|it| it.split(';'));
    cookies.filter_map(|cookie| cookie.trim().strip_prefix(NAME)).next()
}

pub fn ask_to_sign_in(request: &Request) -> Response {
    let wanted = request.uri().path_and_query().filter(|_| request.method().is_safe());
    Redirect::to(&format!("{SIGN_IN}?next={}", show::encoded(wanted.map_or("/", |it| it.as_str())))).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Visit {
    token: String,
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    frame: Frame,
    next: String,
}

pub async fn form(State(door): State<Door>, Query(Visit { next, .. }): Query<Visit>) -> Response {
    if !door.guard.takes_tokens() {
        return Redirect::to("/").into_response();
    }
    render(&SignInPage { frame: Frame::new("Sign in", Viewer::default()), next })
}

pub async fn sign_in(State(door): State<Door>, Form(Visit { token, next }): Form<Visit>) -> Response {
    let Some(session) = door.guard.open_session(token.trim(), Clock::system().now_ms() / 1000 + LIFE_S) else {
        let error = Some("That is not one of this cluster's tokens.".to_owned());
        let frame = Frame { error, ..Frame::new("Sign in", Viewer::default()) };
        return (StatusCode::FORBIDDEN, render(&SignInPage { frame, next })).into_response();
    };
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let is_here = is_plain && next.starts_with('/') && !next.starts_with("//");
    with_cookie(&door, &session, LIFE_S, if is_here { &next } else { "/" })
}

pub async fn sign_out(State(door): State<Door>) -> Response {
    with_cookie(&door, "", 0, SIGN_IN)
}

fn with_cookie(door: &Door, session: &str, life_s: i64, next: &str) -> Response {
    let secure = if door.uses_tls { "; Secure" } else { "" };
    let cookie = format!("{NAME}{session}; Path=/; Max-Age={life_s}; HttpOnly; SameSite=Lax{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
