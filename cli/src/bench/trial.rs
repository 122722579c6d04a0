//! One run at one load.

use std::time::Duration;

use serde::Serialize;
use thalweg_common::settings::keys;
use thalweg_common::{Clock, Error, Result};
use thalweg_proto::{Deployment, DeploymentState, UpdateRequest};
use tokio::time::{self, Instant};

use super::events::{Counts, WINDOW_MS, campaign_id, expected_counts};
use super::layout::Windows;
use super::{Stand, scripts};
use crate::client::new_request_id;
use crate::commands::{Patience, follow};
use crate::output;
use crate::script::Submitter;

const POLL: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// How long after its time a trial may take to catch up, beyond the latency that is allowed.
const GRACE: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize)]
pub struct Trial {
    pub partitions: u32,
    pub load: u64,
    #[serde(skip)]
    pub time: Duration,
    pub topic: String,
    pub parallelism: u32,
    pub generator_parallelism: u32,
    pub rescale: Option<u32>,
    #[serde(skip)]
    pub max_latency: Duration,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub trial: Trial,
    pub events: u64,
    /// Read by the counting job, over the time that it took.
    pub events_per_second: u64,
    /// The counts that were checked, and those that had not come when the trial ended.
    pub counts: usize,
    pub missing_counts: usize,
    /// From each window's end to the writing of each of its counts, in order.
    #[serde(skip)]
    pub latencies_ms: Vec<i64>,
    pub pause_ms: Option<f64>,
    #[serde(rename = "sustained")]
    pub is_sustained: bool,
}

impl Outcome {
    pub fn percentile_ms(&self, percent: usize) -> Option<i64> {
        self.latencies_ms.get((self.latencies_ms.len() * percent).div_ceil(100).saturating_sub(1)).copied()
    }
}

fn rows_read(job: &Deployment) -> u64 {
    job.operators.iter().filter(|it| it.inputs.is_empty()).filter_map(|it| it.counters).map(|it| it.rows).sum()
}

impl Trial {
    pub fn events(&self) -> u64 {
        self.load * self.time.as_secs()
    }

    pub async fn run(self, stand: &mut Stand) -> Result<Outcome> {
        let tag = uuid::Uuid::new_v4().as_fields().1;
        let names = ["counter", "generator"].map(|job| format!("yahoo-{job}-{tag:04x}"));
        let Stand { client, redis, kafka, layers, signals } = stand;
        let mut jobs = Jobs { client, redis, names: &names };
        let measured = async {
            jobs.redis.prepare()?;
            let submitter = Submitter::new(layers.clone(), "yahoo.sql".to_owned())?;
            // The counter is first, so that it has its place in the topic before any event is there.
            let scripts =
                [scripts::counter, scripts::generator].map(|script| script(&self, kafka, &jobs.redis.options));
            for ((name, script), parallelism) in
                names.iter().zip(scripts).zip([self.parallelism, self.generator_parallelism])
            {
                let mut request = submitter.request(name, &script, None);
                request.overrides = layers.flags.for_jobs().to_map();
                request.overrides.insert(keys::PARALLELISM.name.to_owned(), parallelism.to_string());
                jobs.client.call(request, |mut stub, request| async move { stub.submit(request).await }).await?;
                follow(jobs.client, name, Patience::ENDLESS, |state| state == DeploymentState::Running).await?;
            }
            self.measure(&mut jobs).await
        };
        let outcome = tokio::select! {
            outcome = measured => outcome,
            () = signals.received() => Err(Error::user("interrupted")),
        };
        for name in &names {
            // It may have ended, or never have begun.
            drop(client.cancel(name).await);
        }
        outcome
    }

    async fn measure(&self, jobs: &mut Jobs<'_>) -> Result<Outcome> {
        let (began, mut told, mut rescale, mut pause_ms) = (Instant::now(), Instant::now(), self.rescale, None);
        let mut expected: Option<(i64, Counts)> = None;
        loop {
            time::sleep(POLL).await;
            let [read, written] = jobs.progress().await?;
            if told.elapsed() >= PROGRESS_INTERVAL {
                told = Instant::now();
                let (Self { partitions, load, .. }, seconds) = (self, began.elapsed().as_secs());
                output::note(format_args!(
                    "{partitions} partitions, {load} events/s: {seconds} of {} s, {written} written, {read} read",
                    self.time.as_secs()
                ));
            }
            if let Some(parallelism) = rescale.take_if(|_| began.elapsed() >= self.time / 2) {
                pause_ms = jobs.rescale(parallelism).await?;
            }
            let is_overdue = began.elapsed() > self.time + self.max_latency + GRACE;
            if read < self.events() && !is_overdue {
                continue;
            }
            if expected.is_none() {
                let start_ms =
                    jobs.redis.start_ms()?.ok_or_else(|| Error::user("the generator has written nothing"))?;
                let elapsed_ms = Clock::system().now_ms() - start_ms;
                expected = Some((elapsed_ms, expected_counts(start_ms, self.load, self.events(), self.partitions)));
            }
            let (Some((elapsed_ms, expected)), windows) = (&expected, jobs.redis.windows()?) else { continue };
            check(&windows, expected)?;
            if windows.len() == expected.len() || is_overdue {
                // Within a heartbeat of the trial's time, all that is known is that it kept up.
                let has_kept_up = read >= self.events() && *elapsed_ms as u128 <= (self.time + 4 * POLL).as_millis();
                let events_per_second = if has_kept_up { self.load } else { read * 1000 / (*elapsed_ms).max(1) as u64 };
                return Ok(self.outcome(&windows, expected.len(), read, events_per_second, pause_ms));
            }
        }
    }

    fn outcome(
        &self,
        windows: &Windows,
        expected: usize,
        events: u64,
        events_per_second: u64,
        pause_ms: Option<f64>,
    ) -> Outcome {
        let mut latencies_ms: Vec<_> =
            windows.iter().map(|((start_ms, _), (_, at_ms))| at_ms - start_ms - WINDOW_MS).collect();
        latencies_ms.sort_unstable();
        let (trial, counts, missing_counts) = (self.clone(), windows.len(), expected - windows.len());
        let outcome = Outcome {
            trial,
            events,
            events_per_second,
            counts,
            missing_counts,
            latencies_ms,
            pause_ms,
            is_sustained: false,
        };
        let is_prompt = outcome.percentile_ms(99).is_some_and(|p99| p99 <= self.max_latency.as_millis() as i64);
        let is_whole = missing_counts == 0 && events >= self.events();
        Outcome { is_sustained: is_prompt && is_whole && self.keeps_up(events_per_second), ..outcome }
    }

    /// A backlog may grow after the last window has closed, and then shows in no latency.
    fn keeps_up(&self, events_per_second: u64) -> bool {
        events_per_second as f64 * (self.time + self.max_latency).as_secs_f64() >= self.events() as f64
    }
}

fn check(windows: &Windows, expected: &Counts) -> Result<()> {
    let wrong = windows.iter().find(|(key, (seen, _))| expected.get(key) != Some(seen));
    let Some((key @ (start_ms, campaign), (seen, _))) = wrong else { return Ok(()) };
    Err(Error::user(format!(
        "campaign {} has {seen} views in the window from {start_ms}, and should have {}; does anything else write to the topic?",
        campaign_id(*campaign),
        expected.get(key).unwrap_or(&0)
    )))
}

struct Jobs<'a> {
    client: &'a mut crate::client::Client,
    redis: &'a mut super::Redis,
    /// The counter's and the generator's.
    names: &'a [String; 2],
}

impl Jobs<'_> {
    /// The events that each has read. A recovery ends the trial, whose figures would mean nothing.
    async fn progress(&mut self) -> Result<[u64; 2]> {
        let mut rows = [0; 2];
        for (name, rows) in self.names.iter().zip(&mut rows) {
            let job = self.client.status(name).await?;
            if job.restarts > 0 || (job.state().has_ended() && job.state() != DeploymentState::Finished) {
                return Err(Error::user(format!("{name} did not keep running: {}", job.error.unwrap_or_default())));
            }
            *rows = rows_read(&job);
        }
        Ok(rows)
    }

    async fn rescale(&mut self, parallelism: u32) -> Result<Option<f64>> {
        let settings = [(keys::PARALLELISM.name.to_owned(), parallelism.to_string())].into();
        let request =
            UpdateRequest { name: self.names[0].clone(), settings, request_id: new_request_id(), ..Default::default() };
        let reply = self.client.call(request, |mut stub, request| async move { stub.update(request).await }).await?;
        Ok(reply.timing.map(|timing| timing.pause_ms))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_that_leaves_a_backlog_is_not_sustained_although_its_counts_were_prompt() {
        let trial = Trial {
            partitions: 1,
            load: 300_000,
            time: Duration::from_secs(11),
            topic: String::new(),
            parallelism: 1,
            generator_parallelism: 1,
            rescale: None,
            max_latency: Duration::from_secs(2),
        };
        let windows = Windows::from_iter([((0, 0), (5, WINDOW_MS + 1761))]);
        let is_sustained = |rate| trial.outcome(&windows, 1, trial.events(), rate, None).is_sustained;
        assert_eq!([300_000, 217_391].map(is_sustained), [true, false]);
    }
}
