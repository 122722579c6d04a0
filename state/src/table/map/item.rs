//! One entry of a map in memory. A short one needs no allocation, and so no cache miss of its own.

use std::cmp::Ordering;

const INLINE_BYTES: usize = 30;

/// The sub-key and the value.
enum Bytes {
    Inline { length: u8, bytes: [u8; INLINE_BYTES] },
    Boxed { head: u64, bytes: Box<[u8]> },
}

pub struct Item {
    bytes: Bytes,
    pub written_ms: i64,
    sub_length: u32,
    /// If not, it hides a stored entry, or records that there is none.
    pub present: bool,
    /// It has changed since the last flush.
    pub dirty: bool,
    /// A run may hold a value for the sub-key, so that a removal needs a tombstone.
    pub stored: bool,
}

impl Item {
    /// An entry that is neither dirty nor stored.
    #[inline]
    pub fn new(sub: &[u8], value: Option<&[u8]>, written_ms: i64) -> Self {
        let (present, value) = (value.is_some(), value.unwrap_or_default());
        let length = sub.len() + value.len();
        let bytes = if length <= INLINE_BYTES {
            let mut bytes = [0; INLINE_BYTES];
            bytes[..sub.len()].copy_from_slice(sub);
            bytes[sub.len()..length].copy_from_slice(value);
            Bytes::Inline { length: length as u8, bytes }
        } else {
            Bytes::Boxed { head: head_of(sub), bytes: [sub, value].concat().into_boxed_slice() }
        };
        Self { bytes, written_ms, sub_length: sub.len() as u32, present, dirty: false, stored: false }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Inline { length, bytes } => &bytes[..usize::from(*length)],
            Bytes::Boxed { bytes, .. } => bytes,
        }
    }

    #[inline]
    pub fn sub(&self) -> &[u8] {
        &self.bytes()[..self.sub_length as usize]
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.bytes()[self.sub_length as usize..]
    }

    #[inline]
    pub fn value_mut(&mut self) -> &mut [u8] {
        let bytes: &mut [u8] = match &mut self.bytes {
            Bytes::Inline { length, bytes } => &mut bytes[..usize::from(*length)],
            Bytes::Boxed { bytes, .. } => bytes,
        };
        &mut bytes[self.sub_length as usize..]
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes().len()
    }

    /// Reads both ends without a branch, to bring the entry into the CPU's cache.
    #[inline]
    pub fn touch(&self) -> usize {
        self.sub_length as usize ^ usize::from(matches!(self.bytes, Bytes::Inline { .. }))
    }

    /// `head` is the [`head_of`] `sub`.
    #[inline]
    pub fn compare(&self, head: u64, sub: &[u8]) -> Ordering {
        let own = match self.bytes {
            Bytes::Inline { .. } => head_of(self.sub()),
            Bytes::Boxed { head, .. } => head,
        };
        own.cmp(&head).then_with(|| self.sub().cmp(sub))
    }
}

/// The start of a sub-key, which settles most comparisons without a look at the rest.
#[inline]
pub fn head_of(sub: &[u8]) -> u64 {
    match sub.first_chunk() {
        Some(head) => u64::from_be_bytes(*head),
        None => sub.iter().zip((0..8).rev()).fold(0, |head, (&byte, place)| head | u64::from(byte) << (8 * place)),
    }
}
