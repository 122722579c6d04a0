//! The sender's count of a link's credit, in bytes.
//!
//! The window covers about 50 ms of what the receiver has lately taken. That keeps a fast link
//! full, and keeps the queue in front of a barrier short when the receiver is slow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use thalweg_common::{Error, Result};

use super::Mailbox;

const COVERED: Duration = Duration::from_millis(50);
const MEASURED_OVER: Duration = Duration::from_millis(100);
const LEAST_WINDOW_BYTES: u64 = 32 << 10;
const GREATEST_WINDOW_BYTES: u64 = 4 << 20;
/// How soon a blocked sender notices that it is cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(10);

pub struct Credit {
    account: Mutex<Account>,
    returned: Condvar,
}

struct Account {
    in_flight_bytes: u64,
    window_bytes: u64,
    measured_bytes: u64,
    measured_since: Instant,
    used: bool,
    broken: Option<Error>,
    /// A sender that found no room, and waits elsewhere.
    to_wake: Option<Arc<Mailbox>>,
}

impl Credit {
    pub fn new(now: Instant) -> Self {
        let account = Account {
            in_flight_bytes: 0,
            window_bytes: LEAST_WINDOW_BYTES,
            measured_bytes: 0,
            measured_since: now,
            used: false,
            broken: None,
            to_wake: None,
        };
        Self { account: Mutex::new(account), returned: Condvar::new() }
    }

    /// Waits for room in the window. One message may overshoot it, so any size can be sent.
    pub fn take(&self, bytes: u64, check_cancelled: impl Fn() -> Result<()>) -> Result<()> {
        let mut account = self.account.lock();
        loop {
            if let Some(error) = &account.broken {
                return Err(error.clone());
            }
            if bytes == 0 || account.in_flight_bytes < account.window_bytes {
                account.in_flight_bytes += bytes;
                account.used = true;
                return Ok(());
            }
            check_cancelled()?;
            self.returned.wait_for(&mut account, CANCEL_CHECK);
        }
    }

    /// Takes credit whether or not there is any, for a sender that asks [`has_room`](Self::has_room) first.
    pub fn overdraw(&self, bytes: u64) -> Result<()> {
        let mut account = self.account.lock();
        (account.in_flight_bytes, account.used) = (account.in_flight_bytes + bytes, true);
        account.broken.clone().map_or(Ok(()), Err)
    }

    /// If there is none, `sender` is woken when credit comes back.
    pub fn has_room(&self, sender: &Arc<Mailbox>) -> bool {
        let mut account = self.account.lock();
        let has_room = account.in_flight_bytes < account.window_bytes || account.broken.is_some();
        account.to_wake = (!has_room).then(|| sender.clone());
        has_room
    }

    pub fn give_back(&self, bytes: u64, now: Instant) {
        let mut account = self.account.lock();
        account.in_flight_bytes = account.in_flight_bytes.saturating_sub(bytes);
        account.measured_bytes += bytes;
        let elapsed = now.saturating_duration_since(account.measured_since);
        if elapsed >= MEASURED_OVER {
            let covered_bytes = account.measured_bytes as f64 * COVERED.div_duration_f64(elapsed);
            account.window_bytes = (covered_bytes as u64).clamp(LEAST_WINDOW_BYTES, GREATEST_WINDOW_BYTES);
            (account.measured_bytes, account.measured_since) = (0, now);
        }
        self.returned.notify_one();
        let to_wake = account.to_wake.take();
        drop(account);
        to_wake.inspect(|sender| sender.wake());
    }

    /// Fails every later `take`. Returns whether anything was sent, and so may have been lost.
    pub fn break_off(&self, error: Error) -> bool {
        let mut account = self.account.lock();
        account.broken = Some(error);
        self.returned.notify_one();
        account.used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn would_block(credit: &Credit, bytes: u64) -> bool {
        credit.take(bytes, || Err(Error::fenced("cancelled"))).is_err()
    }

    #[test]
    fn a_full_window_blocks_rows_but_no_barrier() {
        let start = Instant::now();
        let credit = Credit::new(start);
        assert!(!would_block(&credit, 10 * LEAST_WINDOW_BYTES));
        assert!(would_block(&credit, 1));
        assert!(!would_block(&credit, 0));
        credit.give_back(10 * LEAST_WINDOW_BYTES, start);
        assert!(!would_block(&credit, 1));
    }

    #[test]
    fn the_window_follows_what_the_receiver_takes() {
        let start = Instant::now();
        let credit = Credit::new(start);
        credit.give_back(2 << 20, start + MEASURED_OVER);
        assert_eq!(credit.account.lock().window_bytes, 1 << 20);
        credit.give_back(1 << 10, start + 2 * MEASURED_OVER);
        assert_eq!(credit.account.lock().window_bytes, LEAST_WINDOW_BYTES);
    }

    #[test]
    fn a_broken_link_tells_whether_it_lost_anything() {
        let (unused, used) = (Credit::new(Instant::now()), Credit::new(Instant::now()));
        used.take(0, || Ok(())).unwrap();
        assert!(!unused.break_off(Error::retryable("reset")));
        assert!(used.break_off(Error::retryable("reset")));
        assert_eq!(unused.take(0, || Ok(())), Err(Error::retryable("reset")));
    }
}
