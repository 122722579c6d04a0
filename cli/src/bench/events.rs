//! The events, as a function of their number. The generator's SQL computes the same, so the right counts are known.

use std::collections::BTreeMap;

pub const CAMPAIGNS: u64 = 100;
pub const ADS: u64 = 10 * CAMPAIGNS;
pub const WINDOW_MS: i64 = 10_000;
/// Each kind of id is one of these and twelve digits, which makes a UUID.
pub const AD_PREFIX: &str = "ad000000-0000-4000-8000-";
const CAMPAIGN_PREFIX: &str = "ca000000-0000-4000-8000-";

/// The constants of the MINSTD generator, which scatter the numbers.
pub const MULTIPLIER: u64 = 48_271;
pub const MODULUS: u64 = 2_147_483_647;

/// By the window's start and the campaign's number.
pub type Counts = BTreeMap<(i64, u64), u64>;

pub fn ad_id(number: u64) -> String {
    format!("{AD_PREFIX}{number:012}")
}

pub fn campaign_id(number: u64) -> String {
    format!("{CAMPAIGN_PREFIX}{number:012}")
}

pub fn campaign_of(ad: u64) -> u64 {
    ad % CAMPAIGNS
}

/// The views in each window that these events close. The last event of each partition moves its watermark for the last time.
pub fn expected_counts(start_ms: i64, load: u64, events: u64, partitions: u32) -> Counts {
    let due_ms = |number: u64| start_ms + (number * 1000).div_ceil(load) as i64;
    let watermark_ms = events.checked_sub(partitions.into()).map_or(start_ms, |number| due_ms(number) - 1);
    let (mut counts, mut first) = (Counts::new(), 0);
    let mut window_ms = start_ms - start_ms.rem_euclid(WINDOW_MS);
    while window_ms + WINDOW_MS - 1 <= watermark_ms {
        let (end, mut views) =
            ((window_ms + WINDOW_MS - 1 - start_ms) as u64 * load / 1000 + 1, [0; CAMPAIGNS as usize]);
        for scattered in (first..end).map(|number| number % MODULUS * MULTIPLIER % MODULUS) {
            views[campaign_of(scattered % ADS) as usize] += u64::from((scattered / ADS).is_multiple_of(3));
        }
        counts.extend(
            (0..).zip(views).filter(|(_, views)| *views > 0).map(|(campaign, views)| ((window_ms, campaign), views)),
        );
        (first, window_ms) = (end, window_ms + WINDOW_MS);
    }
    counts
}

/// For each partition, a key that Kafka's default partitioner sends there.
pub fn partition_keys(partitions: u32) -> Vec<String> {
    let mut keys = BTreeMap::new();
    for key in (0_u64..).map(|number| number.to_string()) {
        keys.entry((murmur2(key.as_bytes()) & 0x7fff_ffff) % partitions).or_insert(key);
        if keys.len() == partitions as usize {
            break;
        }
    }
    keys.into_values().collect()
}

fn murmur2(bytes: &[u8]) -> u32 {
    let mix = |word: u32| word.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| mix(u32::from_le_bytes(*word)));
    let mut hash = words.fold(0x9747_b28c ^ bytes.len() as u32, |hash, word| mix(hash) ^ mix(word ^ (word >> 24)));
    if !tail.is_empty() {
        hash = mix(hash ^ tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte)));
    }
    hash = mix(hash ^ (hash >> 13));
    hash ^ (hash >> 15)
}
