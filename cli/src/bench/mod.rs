//! `thalweg bench yahoo`: the Yahoo Streaming Benchmark, as operators run it to size a cluster.
//!
//! A [`trial`] runs the two jobs of [`scripts`] over the [`events`], and checks the counts in the Redis [`layout`].

mod events;
mod layout;
mod report;
mod scripts;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use thalweg_common::units::parse_duration;
use thalweg_common::{Error, Result};

use self::layout::Redis;
use self::trial::{Outcome, Trial};
use crate::client::Client;
use crate::client_flags::ClientFlags;
use crate::commands::describe;
use crate::embedded::EmbeddedCluster;
use crate::process::StopSignals;
use crate::setting_flags::{Layers, SettingFlags, address, count, key_and_value};
use crate::yarn;

const MAX_LOAD: u64 = 1 << 30;
/// A search ends once it knows the highest load to within this share.
const SEARCH_PRECISION: f64 = 0.1;

#[derive(Subcommand)]
pub enum Benchmark {
    /// Write ad events to Kafka, count the views per campaign and window into Redis, and check every count
    Yahoo(YahooFlags),
}

#[derive(Args)]
pub struct YahooFlags {
    /// Kafka's brokers
    #[arg(long, value_name = "HOST:PORT[,...]")]
    kafka: String,

    /// A property of Kafka's clients, as in a table's properties.*; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    kafka_property: Vec<(String, String)>,

    /// The Redis server; its password, if any, is in THALWEG_REDIS_PASSWORD
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    redis: String,

    /// The topic's partitions; several are tried in turn
    #[arg(long, value_name = "N[,...]", value_delimiter = ',', value_parser = count(), default_value = "1")]
    partitions: Vec<u32>,

    /// Events a second; several are tried in turn
    #[arg(long, value_name = "N[,...]", value_delimiter = ',', value_parser = clap::value_parser!(u64).range(1..=MAX_LOAD), default_value = "100000")]
    load: Vec<u64>,

    /// The topic, which is made if it is missing [default: ad-event<partitions>]
    #[arg(long)]
    topic: Option<String>,

    /// How long each trial lasts; a bare number is seconds
    #[arg(long, value_name = "DURATION", value_parser = seconds, default_value = "240s")]
    time: Duration,

    /// The counting job's parallelism [default: the partitions]
    #[arg(short, long, value_name = "N", value_parser = count())]
    parallelism: Option<u32>,

    /// The generator's parallelism [default: the partitions]
    #[arg(long, value_name = "N", value_parser = count())]
    generator_parallelism: Option<u32>,

    /// Rescale the counting job to this parallelism halfway through
    #[arg(long, value_name = "N", value_parser = count())]
    rescale: Option<u32>,

    /// Search, from --load on, for the highest load that is sustained
    #[arg(long)]
    find_max: bool,

    /// A load is sustained if the 99th percentile of the latency, and the backlog at the end, are within this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "2s")]
    max_latency: Duration,

    /// Draw the latencies into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    /// TaskManagers of the cluster that it starts, embedded or with -m yarn-cluster [default: 1]
    #[arg(short = 'n', long, value_name = "N", value_parser = count())]
    taskmanagers: Option<u32>,

    /// The slots of each [default: as many as are needed]
    #[arg(short, long, value_name = "N", value_parser = count())]
    slots: Option<u32>,

    #[command(flatten)]
    settings: SettingFlags,
}

fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| parse_duration(text))?;
    let wrong = || Error::user("a trial lasts from 11 s, in which one window closes, to 24 h");
    (11..=86_400).contains(&time.as_secs()).then_some(time).ok_or_else(wrong)
}

impl YahooFlags {
    fn kafka_options(&self) -> BTreeMap<String, String> {
        let given = self.kafka_property.iter().cloned().chain([("bootstrap.servers".to_owned(), self.kafka.clone())]);
        given.map(|(key, value)| (format!("properties.{key}"), value)).collect()
    }

    fn trial(&self, partitions: u32, load: u64) -> Trial {
        Trial {
            partitions,
            load,
            time: self.time,
            topic: self.topic.clone().unwrap_or_else(|| format!("ad-event{partitions}")),
            parallelism: self.parallelism.unwrap_or(partitions),
            generator_parallelism: self.generator_parallelism.unwrap_or(partitions),
            rescale: self.rescale,
            max_latency: self.max_latency,
        }
    }

    /// The most slots that any trial needs, if the flags agree with each other.
    fn needed_slots(&self) -> Result<u32> {
        if self.topic.is_some() && self.partitions.len() > 1 {
            return Err(Error::user("one --topic cannot have several numbers of partitions; leave it out"));
        }
        if self.find_max && self.load.len() > 1 {
            return Err(Error::user("--find-max starts from one --load"));
        }
        let needed = |&partitions: &u32| match self.trial(partitions, 1) {
            Trial { generator_parallelism: generators, .. } if generators > partitions => Err(Error::user(format!(
                "the generator's parallelism of {generators} is above the {partitions} partitions; each partition has \
                 one writer, so that its events are in order"
            ))),
            trial => {
                Ok((2 * partitions).max(trial.generator_parallelism + trial.parallelism.max(self.rescale.unwrap_or(0))))
            }
        };
        self.partitions.iter().map(needed).try_fold(0, |most, needed| Ok(needed?.max(most)))
    }

    fn check_room(&self, slots: u32, whose: &str) -> Result<()> {
        let (needed, partitions) = (self.needed_slots()?, self.partitions.iter().max().unwrap_or(&1));
        let refusal = || {
            Error::user(format!(
                "the generator and the counting job run side by side and need {needed} slots, but {whose} {slots}; with \
                 {partitions} partitions, keep partitions <= TaskManagers x slots / 2"
            ))
        };
        (needed <= slots).then_some(()).ok_or_else(refusal)
    }
}

pub async fn bench(Benchmark::Yahoo(flags): Benchmark, cluster: &ClientFlags) -> Result<()> {
    let (needed, layers, mut signals) = (flags.needed_slots()?, flags.settings.read()?, StopSignals::catch()?);
    let taskmanagers = flags.taskmanagers.unwrap_or(1);
    let slots = flags.slots.unwrap_or(needed.div_ceil(taskmanagers));
    let starts_one = cluster.jobmanager.is_empty() || cluster.starts_an_application();
    let named = if starts_one { None } else { Some(cluster.connect().await?) };
    match named.clone() {
        None => {
            flags.check_room(taskmanagers * slots, &format!("{taskmanagers} TaskManagers of {slots} slots have"))?
        }
        Some(_) if flags.taskmanagers.or(flags.slots).is_some() => {
            return Err(Error::user("-n and -s describe a new cluster, and one is named"));
        }
        // It grows as needed.
        Some(client) if client.application.is_some() => {}
        Some(mut client) => {
            let free = describe(&mut client).await?.taskmanagers.iter().map(|it| it.free_slots).sum();
            flags.check_room(free, "those free in the cluster are")?;
        }
    }
    let redis = Redis::connect(&flags.redis)?;
    for trial in flags.partitions.iter().map(|partitions| flags.trial(*partitions, 1)) {
        let present =
            thalweg_connectors::create_kafka_topic(&flags.kafka_options(), &trial.topic, trial.partitions).await?;
        if present != trial.partitions {
            let topic = trial.topic;
            return Err(Error::user(format!(
                "the topic '{topic}' has {present} partitions; give --partitions {present}, or another --topic"
            )));
        }
    }

    let (mut embedded, mut application) = (None, None);
    let client = match named {
        Some(client) => client,
        None if cluster.starts_an_application() => {
            let wanted = yarn::session_of("Yahoo Streaming Benchmark", taskmanagers, slots, layers.merged());
            let client = yarn::start(wanted, &mut signals).await?.client;
            application.clone_from(&client.application);
            client
        }
        None => Client::of_embedded(
            &embedded.insert(EmbeddedCluster::temporary(taskmanagers * slots, &layers).await?).jobmanager,
        )?,
    };
    let mut stand = Stand { client, redis, kafka: flags.kafka_options(), layers, signals };
    let outcomes = all_trials(&flags, &mut stand).await;
    if let Some(cluster) = embedded {
        cluster.shut_down().await;
    }
    if let Some(id) = application {
        yarn::kill(&id).await?;
    }
    report::print(&outcomes?, flags.find_max, flags.plot.as_deref(), cluster.output)
}

/// What trials run on.
struct Stand {
    client: Client,
    redis: Redis,
    kafka: BTreeMap<String, String>,
    layers: Layers,
    signals: StopSignals,
}

async fn all_trials(flags: &YahooFlags, stand: &mut Stand) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for &partitions in &flags.partitions {
        for &first in &flags.load {
            let (mut next, mut highest, mut too_high) = (Some(first), 0, None);
            while let Some(load) = next {
                let outcome = flags.trial(partitions, load).run(stand).await?;
                if outcome.is_sustained {
                    highest = load
                } else {
                    too_high = Some(load)
                }
                next = next_load(highest, too_high).filter(|_| flags.find_max);
                outcomes.push(outcome);
            }
        }
    }
    Ok(outcomes)
}

/// Doubles the load until it is too high, and then halves the gap.
fn next_load(highest: u64, too_high: Option<u64>) -> Option<u64> {
    match too_high {
        None => Some(2 * highest).filter(|load| *load <= MAX_LOAD),
        Some(too_high) => {
            let is_known = (too_high - highest) as f64 <= (highest as f64 * SEARCH_PRECISION).max(100.0);
            (!is_known).then_some(highest.midpoint(too_high))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_ends_near_the_limit_from_above_or_below() {
        for first in [1000, 10_000_000] {
            let (mut next, mut highest, mut too_high) = (Some(first), 0, None);
            while let Some(load) = next {
                if load <= 345_000 {
                    highest = load
                } else {
                    too_high = Some(load)
                }
                next = next_load(highest, too_high);
            }
            assert!((313_000..=345_000).contains(&highest), "{highest}");
        }
    }
}
