//! A stored script as people may see it, and the way back from their edit of that.

use std::collections::BTreeMap;
use std::ops::Range;

use thalweg_common::{Error, Result};
use thalweg_connectors::secret::{MASK, masked};

use crate::text_without_secrets;

enum Piece<'a> {
    Comment,
    /// The text between the quotes of a value, in `'key' = 'value'` after `TABLE table`.
    Value {
        table: &'a str,
        key: &'a str,
    },
}

/// It needs no valid script, since a draft may be shown before anybody has compiled it.
fn pieces(script: &str) -> Vec<(Range<usize>, Piece<'_>)> {
    let (mut found, mut at, mut table, mut last) = (Vec::new(), 0, "", ["", ""]);
    while let Some(first) = script[at..].chars().next() {
        let rest = &script[at..];
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |it| from + it + end.len());
        let length = match first {
            '-' if rest.starts_with("--") => through(2, "\n"),
            '/' if rest.starts_with("/*") && !rest.starts_with("/*+") => through(2, "*/"),
            '`' => through(1, "`"),
            '\'' => {
                let mut end = through(1, "'");
                while rest[end..].starts_with('\'') {
                    end = through(end + 1, "'");
                }
                end
            }
            _ if first.is_alphanumeric() => {
                rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len())
            }
            _ => first.len_utf8(),
        };
        let (token, range) = (&rest[..length], at..at + length);
        at += length;
        if token.starts_with("--") || token.starts_with("/*") {
            found.push((range, Piece::Comment));
        } else if !first.is_whitespace() {
            if first == '\'' && length > 1 && token.ends_with('\'') && last[1] == "=" {
                found.push((range.start + 1..range.end - 1, Piece::Value { table, key: last[0].trim_matches('\'') }));
            }
            if ["TABLE", "EXISTS"].iter().any(|word| last[1].eq_ignore_ascii_case(word)) {
                table = token.trim_matches('`');
            }
            last = [last[1], token];
        }
    }
    found
}

fn rewritten(script: &str, mut rewrite: impl FnMut(&str, Piece) -> Result<String>) -> Result<String> {
    let (mut text, mut done) = (String::new(), 0);
    for (range, piece) in pieces(script) {
        text.extend([&script[done..range.start], &rewrite(&script[range.clone()], piece)?]);
        done = range.end;
    }
    Ok(text + &script[done..])
}

/// A script with stars in place of the secrets that it spells out. References to secrets stay.
pub fn script_without_secrets(script: &str) -> String {
    let shown = rewritten(script, |text, piece| match piece {
        Piece::Comment => Ok(text_without_secrets(text)),
        Piece::Value { key, .. } => Ok(masked(key, text)),
    });
    shown.unwrap_or_default()
}

/// An edit of a script that was shown so, with each secret taken from the same option of the first `earlier` that has it.
pub fn script_with_secrets_of(edited: &str, earlier: &[&str]) -> Result<String> {
    let mut uses = BTreeMap::<_, usize>::new();
    rewritten(edited, |text, piece| {
        let Piece::Value { table, key } = piece else { return Ok(text.to_owned()) };
        // A hint may give the same option again.
        let count = *uses.entry((table.to_owned(), key.to_owned())).and_modify(|count| *count += 1).or_default();
        if !text.contains(MASK) || masked(key, &text.replace(MASK, "secret")) != text {
            return Ok(text.to_owned());
        }
        let is_same = |other: &Piece| matches!(*other, Piece::Value { table: theirs, key: same } if (theirs, same) == (table, key));
        let original = earlier.iter().find_map(|script| {
            let (at, _) = pieces(script).into_iter().filter(|(_, other)| is_same(other)).nth(count)?;
            Some(&script[at]).filter(|value| masked(key, value) == text)
        });
        original.map(str::to_owned).ok_or_else(|| {
            Error::user(format!(
                "the option '{key}' of '{table}' has stars in place of a secret; write it, or a reference"
            ))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = "-- it's 'password' = 'hunter0'
        CREATE TABLE a (n INT) WITH ('password' /* c */ =
          'hunter''1', 'url' = 'jdbc:postgresql://db/x?password=hunter2&ssl=true', 'token' = '${env:T}');
        CREATE TABLE IF NOT EXISTS `b` (n INT) WITH ('password' = 'hunter3');
        SELECT * FROM a /*+ OPTIONS('password' = 'hunter4') */ WHERE s = '******'";

    #[test]
    fn no_secret_is_shown_and_references_are() {
        let shown = script_without_secrets(SCRIPT);
        assert!(
            !shown.contains("hunter") && shown.contains("${env:T}") && shown.contains("password=******&ssl"),
            "{shown}"
        );
    }

    #[test]
    fn an_excerpt_hides_a_secret_after_an_apostrophe_and_on_the_next_line() {
        for (text, shown) in [
            ("/* it's */ 'password' = 'a''b', 'user' = 'c'", "/* it's */ 'password' = '*''*', 'user' = 'c'"),
            ("'password' =\n  'ab',\n'user' = 'c'", "'password' =\n  '**',\n'user' = 'c'"),
            ("WHERE token = '=' AND b = 'c'", "WHERE token = '=' AND b = 'c'"),
        ] {
            assert_eq!(text_without_secrets(text), shown);
        }
    }

    #[test]
    fn an_edit_gets_each_tables_own_secrets_back() {
        let script = &SCRIPT[SCRIPT.find("CREATE").unwrap()..];
        let shown = script_without_secrets(script);
        assert_eq!(
            script_with_secrets_of(&shown.replace("INT", "BIGINT"), &[script]),
            Ok(script.replace("INT", "BIGINT"))
        );
        for edited in [shown.replace("`b`", "c"), shown.replace("//db", "//other")] {
            assert!(script_with_secrets_of(&edited, &[script]).unwrap_err().message().contains("has stars"));
        }
    }
}
