//! The benchmark's keys in Redis: the set `campaigns`, each ad's campaign, a hash of each campaign's windows, and a
//! hash for each window. No other key is touched.

use std::collections::BTreeMap;
use std::time::Duration;

use redis::{Connection, FromRedisValue, Pipeline};
use thalweg_common::{Error, Result};

use super::events::{ADS, CAMPAIGNS, ad_id, campaign_id, campaign_of};

/// Has the time of the first event.
pub const START_KEY: &str = "yahoo-start";
/// After a campaign's id, it names the list of its windows' starts.
pub const WINDOW_LIST: &str = ":windows";
const LIST_FIELD: &str = "windows";
const TIMEOUT: Duration = Duration::from_secs(10);

/// By the window's start and the campaign's number: its count, and when that was written.
pub type Windows = BTreeMap<(i64, u64), (u64, i64)>;

pub struct Redis {
    address: String,
    connection: Connection,
    /// Those of a table on it.
    pub options: BTreeMap<String, String>,
}

impl Redis {
    pub fn connect(address: &str) -> Result<Self> {
        let (host, port) = address.rsplit_once(':').unwrap_or_default();
        let connect = || {
            let connection = redis::Client::open(format!("redis://{address}"))?.get_connection_with_timeout(TIMEOUT)?;
            connection.set_read_timeout(Some(TIMEOUT)).map(|()| connection)
        };
        let connection = connect().map_err(|error| Error::user(format!("Redis at {address}: {error}")))?;
        let password = std::env::var("THALWEG_REDIS_PASSWORD").ok().filter(|password| !password.is_empty());
        let options = [("connector", "redis"), ("host", host.trim_matches(['[', ']'])), ("port", port)].into_iter();
        let options = options
            .chain(password.as_deref().map(|it| ("password", it)))
            .map(|(key, value)| (key.into(), value.into()));
        let mut redis = Self { address: address.to_owned(), connection, options: options.collect() };
        let mut greeting = redis::pipe();
        password.iter().for_each(|password| _ = greeting.cmd("AUTH").arg(password));
        redis.ask::<()>(greeting.cmd("PING")).map(|()| redis)
    }

    fn ask<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<T> {
        commands.query(&mut self.connection).map_err(|error| Error::user(format!("Redis at {}: {error}", self.address)))
    }

    /// The id of each window, by its start and its campaign.
    fn window_ids(&mut self) -> Result<BTreeMap<(i64, u64), String>> {
        let mut commands = redis::pipe();
        (0..CAMPAIGNS).for_each(|campaign| _ = commands.hgetall(campaign_id(campaign)));
        let hashes: Vec<BTreeMap<String, String>> = self.ask(&commands)?;
        let fields =
            (0..).zip(hashes).flat_map(|(campaign, hash)| hash.into_iter().map(move |field| (campaign, field)));
        Ok(fields.filter_map(|(campaign, (start, id))| Some(((start.parse().ok()?, campaign), id))).collect())
    }

    /// Removes the last trial's windows, and writes the campaigns and their ads.
    pub fn prepare(&mut self) -> Result<()> {
        let mut commands = redis::pipe();
        self.window_ids()?.values().map(String::as_str).chain([START_KEY]).for_each(|key| _ = commands.del(key));
        for id in (0..CAMPAIGNS).map(campaign_id) {
            let list = format!("{id}{WINDOW_LIST}");
            commands.del(&id).del(&list).sadd("campaigns", &id).hset(&id, LIST_FIELD, list);
        }
        (0..ADS).for_each(|ad| _ = commands.set(ad_id(ad), campaign_id(campaign_of(ad))));
        self.ask(&commands)
    }

    pub fn start_ms(&mut self) -> Result<Option<i64>> {
        self.ask(redis::pipe().get(START_KEY)).map(|(start_ms,)| start_ms)
    }

    pub fn windows(&mut self) -> Result<Windows> {
        let (ids, mut commands) = (self.window_ids()?, redis::pipe());
        if ids.is_empty() {
            return Ok(Windows::new());
        }
        ids.values().for_each(|id| _ = commands.cmd("HMGET").arg(id).arg("seen_count").arg("time_updated"));
        let hashes: Vec<(Option<u64>, Option<i64>)> = self.ask(&commands)?;
        Ok(ids.into_keys().zip(hashes).filter_map(|(key, (seen, at_ms))| Some((key, seen.zip(at_ms)?))).collect())
    }
}
