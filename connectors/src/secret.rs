//! Secrets in a table's options.
//!
//! `${env:NAME}` and `${file:/path}` are references. A plan holds only the reference, and the process
//! that connects resolves it each time. A secret that is written out is masked wherever it is shown.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use thalweg_common::{Error, Result};
use thalweg_plan::TableSpec;

/// What is shown in place of a secret.
pub const MASK: &str = "******";
/// Enough for any key or chain of certificates.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A key that contains one of these holds a secret.
const SECRET_WORDS: &[&str] =
    &["password", "secret", "token", "jaas.config", "user-info", "user.info", "key.pem", "keystore.key", "credential"];
/// Unless it ends in one of these.
const HARMLESS_ENDINGS: &[&str] = &["source", ".url", ".location"];

pub(crate) enum Reference<'a> {
    Variable(&'a str),
    File(&'a str),
}

/// The references in `text`, and where they are. Any other `${` is ordinary text, as a password may hold it.
pub(crate) fn references(text: &str) -> Result<Vec<(Range<usize>, Reference<'_>)>, String> {
    let mut found: Vec<(Range<usize>, Reference<'_>)> = Vec::new();
    for (start, _) in text.match_indices("${") {
        let Some((kind @ ("env" | "file"), rest)) = text[start + 2..].split_once(':') else { continue };
        let (name, _) = rest.split_once('}').ok_or_else(|| format!("a reference '${{{kind}:' lacks its '}}'"))?;
        let reference = match kind {
            _ if name.contains("${") => return Err("one reference cannot hold another".to_owned()),
            "env" if name.is_empty() || name.contains(['=', '\0']) => {
                return Err("a reference needs a variable's name, as in ${env:DB_PASSWORD}".to_owned());
            }
            "env" => Reference::Variable(name),
            _ if Path::new(name).is_absolute() => Reference::File(name),
            _ => return Err("a reference needs an absolute path, as in ${file:/run/secrets/db}".to_owned()),
        };
        found.push((start..start + "${:}".len() + kind.len() + name.len(), reference));
    }
    Ok(found)
}

impl Reference<'_> {
    fn resolve(&self) -> Result<String> {
        match self {
            Self::Variable(name) => std::env::var(name).map_err(|_| {
                Error::user(format!("the environment variable {name} is not set in this process, or is not UTF-8"))
            }),
            Self::File(path) => {
                let unreadable =
                    |why: &dyn std::fmt::Display| Error::user(format!("cannot read the secret in {path}: {why}"));
                let mut text = String::new();
                let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
                if read.map_err(|error| unreadable(&error))? as u64 > MAX_FILE_BYTES {
                    return Err(unreadable(&"the file is larger than 1 MiB"));
                }
                // Editors add these, and they are no part of the secret.
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }
}

/// Checks the form of the references in an option's value, with no I/O.
pub fn check(text: &str) -> Result<(), String> {
    references(text).map(drop)
}

/// Whether an option's value has a reference in it.
pub fn has_reference(text: &str) -> bool {
    references(text).is_ok_and(|found| !found.is_empty())
}

/// An option's value with its references replaced. The result belongs in no message, log or stored form.
pub fn resolve(text: &str) -> Result<String> {
    let (mut resolved, mut done) = (String::new(), 0);
    for (range, reference) in references(text).map_err(Error::user)? {
        resolved += &text[done..range.start];
        resolved += &reference.resolve()?;
        done = range.end;
    }
    Ok(resolved + &text[done..])
}

/// Whether an option's whole value is a secret.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_harmless = key.starts_with("fields.") || HARMLESS_ENDINGS.iter().any(|ending| key.ends_with(ending));
    !is_harmless && SECRET_WORDS.iter().any(|word| key.contains(word))
}

/// The secrets in an option's value: all of it, or the password in a URL or in a JAAS entry.
fn secrets_in<'a>(key: &str, value: &'a str) -> Vec<&'a str> {
    let mut secrets = Vec::from_iter(is_secret(key).then_some(value));
    let authority = value.split_once("://").and_then(|(_, rest)| Some(rest.rsplit_once('@')?.0));
    secrets.extend(authority.and_then(|user| Some(user.split_once(':')?.1)));
    for (start, word) in value.to_ascii_lowercase().match_indices("password=") {
        let rest = &value[start + word.len()..];
        secrets.extend(match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split(quote).next(),
            _ => rest.split(['&', ';', ' ']).next(),
        });
    }
    let is_reference =
        |text: &str| references(text).is_ok_and(|found| found.iter().any(|(at, _)| at.len() == text.len()));
    secrets.retain(|secret| !secret.is_empty() && !is_reference(secret));
    secrets
}

/// An option's value as it may be shown.
pub fn masked(key: &str, value: &str) -> String {
    secrets_in(key, value).into_iter().fold(value.to_owned(), |shown, secret| shown.replace(secret, MASK))
}

/// `text` without the secrets of a table's options, written out or referred to. It is for messages that
/// may quote a library or a server.
pub fn hide(options: &BTreeMap<String, String>, text: &str) -> String {
    let mut secrets = Vec::new();
    for (key, value) in options {
        secrets.extend(secrets_in(key, value).into_iter().map(str::to_owned));
        if has_reference(value)
            && let Ok(resolved) = resolve(value)
        {
            secrets.extend(secrets_in(key, &resolved).into_iter().map(str::to_owned));
        }
    }
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.iter().fold(text.to_owned(), |text, secret| replace_word(&text, secret))
}

/// An error without the secrets of any of the tables.
pub fn hide_in<'a>(tables: impl IntoIterator<Item = &'a TableSpec>, error: &Error) -> Error {
    let message = tables.into_iter().fold(error.to_string(), |message, table| hide(&table.options, &message));
    Error::new(error.kind(), message)
}

/// Masks `secret` where it is not part of a longer word, so that a short one does not shred the text.
fn replace_word(text: &str, secret: &str) -> String {
    const LONG_BYTES: usize = 8;
    let (mut shown, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_inside =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= LONG_BYTES || !is_inside {
            shown += &text[done..start];
            shown += MASK;
            done = end;
        }
    }
    shown + &text[done..]
}
