//! The file of tokens. It is read again when it changes, so that a token is added or revoked with no restart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};
use thalweg_common::{Error, Result, text_file};

use crate::Role;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MIN_TOKEN_BYTES: usize = 16;
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// By the hash of the token, so that the time of a look-up tells nothing of it.
type Roles = HashMap<[u8; 32], Role>;

pub(crate) struct Tokens {
    path: PathBuf,
    known: Mutex<Known>,
}

struct Known {
    roles: Roles,
    read_at: Instant,
    failure: Option<Error>,
}

impl Tokens {
    /// Also returns the first admin token.
    pub fn open(path: &Path) -> Result<(Self, Option<String>)> {
        let entries = read(path)?;
        let admin = entries.iter().find(|(role, _)| *role == Role::Admin).map(|(_, token)| token.clone());
        let known = Known { roles: hashed(entries), read_at: Instant::now(), failure: None };
        Ok((Self { path: path.to_owned(), known: Mutex::new(known) }, admin))
    }

    pub fn role_of(&self, token: &str) -> Option<Role> {
        self.current().roles.get(&hash(token)).copied()
    }

    pub fn open_session(&self, token: &str, until_s: i64) -> Option<String> {
        self.role_of(token).map(|_| session(&hash(token), until_s))
    }

    pub fn role_of_session(&self, given: &str, now_s: i64) -> Option<Role> {
        let until_s = given.split_once('.')?.0.parse().ok().filter(|until_s| now_s < *until_s)?;
        self.current().roles.iter().find(|(key, _)| hash(&session(key, until_s)) == hash(given)).map(|(_, role)| *role)
    }

    fn current(&self) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock();
        if known.read_at.elapsed() >= REREAD_INTERVAL {
            known.read_at = Instant::now();
            let failure = read(&self.path).map(|entries| known.roles = hashed(entries)).err();
            if let Some(error) = failure.as_ref().filter(|_| failure != known.failure) {
                tracing::warn!(%error, "the tokens stay as they were");
            }
            known.failure = failure;
        }
        known
    }
}

/// Both parts have a fixed length, so a plain hash signs them.
fn session(key: &[u8; 32], until_s: i64) -> String {
    let signature = Sha256::new().chain_update(key).chain_update(until_s.to_be_bytes()).finalize();
    signature.iter().fold(format!("{until_s}."), |text, byte| format!("{text}{byte:02x}"))
}

fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn hashed(entries: Vec<(Role, String)>) -> Roles {
    entries.into_iter().map(|(role, token)| (hash(&token), role)).collect()
}

fn read(path: &Path) -> Result<Vec<(Role, String)>> {
    parse(&text_file::read(path, MAX_FILE_BYTES)?).map_err(|error| error.at(path.display()))
}

/// No message quotes a line, which may be a token.
fn parse(text: &str) -> Result<Vec<(Role, String)>> {
    let mut entries: Vec<(Role, String)> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let wrong = |why: &str| Err(Error::user(format!("line {number}: {why}")));
        let (role, token) = match line.split_whitespace().take_while(|it| !it.starts_with('#')).collect::<Vec<_>>()[..]
        {
            [] => continue,
            ["admin", token] => (Role::Admin, token),
            ["read-only", token] => (Role::ReadOnly, token),
            _ => return wrong("expected 'admin TOKEN' or 'read-only TOKEN'"),
        };
        if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return wrong("a token has at least 16 printable ASCII characters; `openssl rand -hex 24` makes one");
        }
        if entries.iter().any(|(_, earlier)| earlier == token) {
            return wrong("an earlier line has the same token");
        }
        entries.push((role, token.to_owned()));
    }
    if entries.is_empty() { Err(Error::user("the file has no token")) } else { Ok(entries) }
}

/// A client's token, from a file that has nothing else.
pub fn read_token(path: &Path) -> Result<String> {
    match text_file::read(path, MAX_FILE_BYTES)?.split_whitespace().collect::<Vec<_>>()[..] {
        [token] => Ok(token.to_owned()),
        _ => Err(Error::user(format!("{} must hold one token and nothing else", path.display()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    #[test]
    fn a_file_reads_as_people_save_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = format!("\u{feff}# staff\r\n\r\n  read-only\t{TOKEN}r  # dashboards\r\nadmin {TOKEN}");
        std::fs::write(&file, text).unwrap();
        let (tokens, admin) = Tokens::open(file.path()).unwrap();
        assert_eq!(admin.as_deref(), Some(TOKEN));
        let roles = [TOKEN, &format!("{TOKEN}r"), "admin", ""].map(|token| tokens.role_of(token));
        assert_eq!(roles, [Some(Role::Admin), Some(Role::ReadOnly), None, None]);

        let session = tokens.open_session(TOKEN, 100).unwrap();
        let asked = [(&*session, 99), (&session, 100), (&session.replace("100.", "200."), 99), (TOKEN, 0)];
        assert_eq!(
            asked.map(|(session, now_s)| tokens.role_of_session(session, now_s)),
            [Some(Role::Admin), None, None, None]
        );
        assert_eq!(tokens.role_of(&session), None);
    }

    #[test]
    fn a_wrong_line_is_named_and_not_quoted() {
        for line in [TOKEN, "root 0123456789abcdefg", "admin 0123456789", "read-only 0123456789abcdef"] {
            let message = parse(&format!("admin {TOKEN}\n{line}")).unwrap_err().to_string();
            assert!(message.starts_with("line 2: ") && !message.contains("0123"), "{message}");
        }
    }
}
