//! Which releases may work together. A daemon tells with each call what it speaks, and the oldest that it understands.

use thalweg_common::ENGINE_VERSION;
use tonic::metadata::AsciiMetadataValue;

/// Raised by any change to the internal services, to Raft's commands or to plans that an older daemon would misread.
pub const PROTOCOL_VERSION: u32 = 1;
const OLDEST_UNDERSTOOD: u32 = 1;

pub(crate) const PROTOCOL_METADATA: &str = "thalweg-protocol";

pub(crate) fn announcement() -> AsciiMetadataValue {
    let text = format!("{PROTOCOL_VERSION} {OLDEST_UNDERSTOOD} {ENGINE_VERSION}");
    text.parse().expect("numbers and a crate's version are ASCII")
}

/// Refuses a daemon that either side could misread. One that announces nothing speaks the first protocol.
pub(crate) fn check(announced: Option<&str>) -> Result<(), String> {
    let mut words = announced.unwrap_or("1 1").split(' ');
    let mut number = || words.next()?.parse::<u32>().ok();
    let (speaks, oldest) = number().zip(number()).ok_or("the caller's protocol version cannot be read")?;
    if speaks >= OLDEST_UNDERSTOOD && PROTOCOL_VERSION >= oldest {
        return Ok(());
    }
    Err(format!(
        "release {} (protocol {speaks}) cannot work with release {ENGINE_VERSION} (protocol {PROTOCOL_VERSION}); \
         upgrade through the releases between them",
        words.next().unwrap_or("unknown")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_must_understand_the_other() {
        assert_eq!(check(announcement().to_str().ok()), Ok(()));
        assert_eq!((check(None), check(Some("2 1 0.2.0"))), (Ok(()), Ok(())));
        assert!(check(Some("3 2 0.3.0")).unwrap_err().starts_with("release 0.3.0 (protocol 3) cannot work"));
        assert!(check(Some("0 0")).is_err() && check(Some("new")).is_err());
    }
}
