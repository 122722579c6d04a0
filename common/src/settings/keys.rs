//! Every setting, with its older spellings and its default. docs/settings.md lists the same.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Entry, Key, Scope};
use crate::key_group::MAX_KEY_GROUPS;
use crate::resources::{SlotGroup, parse_cores, parse_resource_plan};
use crate::units::{parse_bool, parse_duration, parse_size};
use crate::{Error, Result, Zone};

macro_rules! keys {
    ($($(#[$doc:meta])* $scope:ident $key:ident: $type:ty = $name:literal $(| $alias:literal)*, $parse:expr, $default:expr;)*) => {
        $($(#[$doc])* pub const $key: Key<$type> = Key { name: $name, parse: $parse, default: || $default };)*

        pub(super) const ALL: &[Entry] = &[$(Entry {
            name: $name,
            aliases: &[$($alias),*],
            scope: Scope::$scope,
            check: |text| ($key.parse)(text).map(drop),
        }),*];
    };
}

keys! {
    /// Subtasks of each operator that has no parallelism of its own.
    Dynamic PARALLELISM: u32 = "parallelism.default" | "table.exec.resource.default-parallelism",
        |text| number(text, 1, MAX_KEY_GROUPS), 1;
    /// Time from the start of one checkpoint to the start of the next.
    Dynamic CHECKPOINT_INTERVAL: Duration = "execution.checkpointing.interval", at_least_10_ms, Duration::from_secs(10);
    /// Time after which a checkpoint counts as failed.
    Dynamic CHECKPOINT_TIMEOUT: Duration = "execution.checkpointing.timeout", at_least_10_ms, Duration::from_secs(600);
    /// Least time from the end of one checkpoint to the start of the next.
    Dynamic CHECKPOINT_MIN_PAUSE: Duration = "execution.checkpointing.min-pause", parse_duration, Duration::ZERO;
    /// Where checkpoints are stored. Without it, in the JobManager's data directory.
    Job CHECKPOINT_DIR: Option<String> = "execution.checkpointing.dir" | "state.checkpoints.dir", some_text, None;
    /// Where savepoints are stored. Without it, under `savepoints` beside the checkpoints.
    Job SAVEPOINT_DIR: Option<String> = "execution.checkpointing.savepoint-dir" | "state.savepoints.dir", some_text, None;
    /// The snapshot that a new deployment starts from, where `--from` names none.
    Job RECOVERY_PATH: Option<String> = "execution.state-recovery.path" | "execution.savepoint.path", some_text, None;
    /// Completed checkpoints that are kept.
    Job CHECKPOINTS_RETAINED: u32 = "execution.checkpointing.num-retained" | "state.checkpoints.num-retained",
        |text| number(text, 1, 1000), 1;
    /// Checkpoints that may fail in a row before the job recovers.
    Job TOLERABLE_FAILED_CHECKPOINTS: u32 = "execution.checkpointing.tolerable-failed-checkpoints",
        |text| number(text, 0, u32::MAX), 3;
    /// The number of key groups, which is the highest parallelism.
    Job KEY_GROUPS: u32 = "pipeline.max-parallelism", |text| number(text, 1, MAX_KEY_GROUPS), 1024;
    /// The deployment's name, where `run` is given none.
    Job PIPELINE_NAME: Option<String> = "pipeline.name", some_text, None;
    /// The queue whose quota the job's slots count against. Without it, `default`.
    Job QUEUE: Option<String> = "pipeline.queue", some_text, None;
    /// Jobs that wait get their slots in the order of this, highest first.
    Job PRIORITY: u32 = "pipeline.priority", |text| number(text, 0, 1000), 0;
    /// Whether a failure restarts only the regions that it affects.
    Job REGIONAL_FAILOVER: bool = "jobmanager.execution.failover-strategy", is_regional, true;
    /// When a job recovers, and when it gives up. Without it, at once and then as under `exponential-delay`.
    Job RESTART_STRATEGY: Option<RestartStrategy> = "restart-strategy.type" | "restart-strategy",
        |text| restart_strategy(text).map(Some), None;
    /// How often a job recovers under `fixed-delay`.
    Job RESTART_ATTEMPTS: u32 = "restart-strategy.fixed-delay.attempts", |text| number(text, 0, u32::MAX), 1;
    /// The wait before each of those recoveries.
    Job RESTART_DELAY: Duration = "restart-strategy.fixed-delay.delay", parse_duration, Duration::from_secs(1);
    /// The failures that `failure-rate` allows within its interval.
    Job RESTART_MAX_FAILURES: u32 = "restart-strategy.failure-rate.max-failures-per-interval",
        |text| number(text, 1, u32::MAX), 1;
    /// That interval.
    Job RESTART_RATE_INTERVAL: Duration = "restart-strategy.failure-rate.failure-rate-interval",
        at_least_10_ms, Duration::from_secs(60);
    /// The wait before each recovery under `failure-rate`.
    Job RESTART_RATE_DELAY: Duration = "restart-strategy.failure-rate.delay", parse_duration, Duration::from_secs(1);
    /// What each wait of `exponential-delay` is multiplied by.
    Job RESTART_MULTIPLIER: f64 = "restart-strategy.exponential-delay.backoff-multiplier",
        |text| real(text, 1.0, 1000.0), 1.5;
    /// The share of a wait by which it may be longer or shorter.
    Job RESTART_JITTER: f64 = "restart-strategy.exponential-delay.jitter-factor", |text| real(text, 0.0, 1.0), 0.1;
    /// The time without a failure after which the waits start afresh.
    Job RESTART_RESET_THRESHOLD: Duration = "restart-strategy.exponential-delay.reset-backoff-threshold",
        at_least_10_ms, Duration::from_secs(3600);
    /// How often a job recovers before they do.
    Job RESTART_ATTEMPTS_BEFORE_RESET: u32 = "restart-strategy.exponential-delay.attempts-before-reset-backoff",
        |text| number(text, 1, u32::MAX), u32::MAX;
    /// The first wait before a recovery.
    Job RESTART_INITIAL_BACKOFF: Duration = "restart-strategy.exponential-delay.initial-backoff",
        parse_duration, Duration::from_secs(1);
    /// The longest wait before a recovery.
    Job RESTART_MAX_BACKOFF: Duration = "restart-strategy.exponential-delay.max-backoff",
        parse_duration, Duration::from_secs(60);
    /// The session time zone.
    Job LOCAL_TIME_ZONE: Zone = "table.local-time-zone", |text| Zone::parse(text.trim()), Zone::UTC;
    /// How long a `GROUP BY` keeps a key after its last change. Zero means for ever.
    Job STATE_TTL: Duration = "table.exec.state.ttl", parse_duration, Duration::ZERO;
    /// How many bytes a second each subtask migrates of the state that nothing reads, after an edit of the SQL.
    Job MIGRATION_RATE: u64 = "state.migration.rate", at_least_1_kib, 32 << 20;
    /// Silence after which a source split stops holding the watermark back. Zero means never.
    Job SOURCE_IDLE_TIMEOUT: Duration = "table.exec.source.idle-timeout", parse_duration, Duration::ZERO;
    /// Whether the rows of a changelog source may repeat, so that each key's row must be kept.
    Job CDC_EVENTS_DUPLICATE: bool = "table.exec.source.cdc-events-duplicate", parse_bool, false;
    /// Whether keeping the last row by event time may skip a version that the same batch replaces.
    Job COMPACT_DEDUPLICATION: bool = "table.exec.deduplicate.mini-batch.compact-changes-enabled", parse_bool, false;
    /// When all rows of a sink's key are kept, so that a retraction never removes a newer one.
    Job UPSERT_MATERIALIZE: Usage = "table.exec.sink.upsert-materialize", usage, Usage::Auto;
    /// When rows are shuffled by a sink's primary key.
    Job SINK_KEYED_SHUFFLE: Usage = "table.exec.sink.keyed-shuffle", usage, Usage::Auto;
    /// When upserts reach a sink without transactions only once a checkpoint covers them.
    Job WRITE_AFTER_CHECKPOINT: Usage = "table.exec.sink.write-after-checkpoint", usage, Usage::Auto;
    /// Whether an `INSERT` must say `ON CONFLICT` if the query's key is not the table's.
    Job REQUIRE_ON_CONFLICT: bool = "table.exec.sink.require-on-conflict", parse_bool, false;
    /// Whether a sink leaves out a row with a NULL in a `NOT NULL` column, instead of failing.
    Job DROP_NULLS: bool = "table.exec.sink.not-null-enforcer", |text| one_of(text, [("ERROR", false), ("DROP", true)]), false;
    /// What a sink does with strings and bytes that do not have their column's length.
    Job LENGTH_ENFORCER: LengthEnforcer = "table.exec.sink.type-length-enforcer", length_enforcer, LengthEnforcer::Ignore;
    /// How far into nested values those two reach.
    Job NESTED_ENFORCER: NestedEnforcer = "table.exec.sink.nested-constraint-enforcer", nested_enforcer, NestedEnforcer::Ignore;
    /// Whether a plan that could break a retraction is mended or refused, instead of run as it is.
    Job GUARD_RETRACTIONS: bool = "table.optimizer.non-deterministic-update.strategy", resolves, true;
    /// Whether the uses of one table in a job share one read of it.
    Job REUSE_SOURCES: bool = "table.optimizer.reuse-source-enabled", parse_bool, true;
    /// Whether equal parts of a job's queries are computed once.
    Job REUSE_SUB_PLANS: bool = "table.optimizer.reuse-sub-plan-enabled", parse_bool, true;
    /// Whether a Kafka source goes on when the messages that it was to read next are gone.
    Job KAFKA_SKIP_LOST_OFFSETS: bool = "kafka.skip-lost-offsets", parse_bool, false;
    /// Whether a Kafka sink goes on when a checkpoint's transaction can no longer be committed.
    Job KAFKA_SKIP_LOST_TRANSACTIONS: bool = "kafka.skip-lost-transactions", parse_bool, false;
    /// Each group of operators' parallelism, CPU and memory, in place of `parallelism.default`.
    Job RESOURCE_PLAN: Option<Vec<SlotGroup>> = "pipeline.resource-plan", |text| parse_resource_plan(text).map(Some), None;
    /// Whether the autoscaler watches the job.
    Job AUTOSCALER: bool = "job.autoscaler.enabled", parse_bool, false;
    /// Whether it acts on its decisions, or only shows them.
    Job AUTOSCALER_ACTS: bool = "job.autoscaler.scaling.enabled", parse_bool, true;
    /// How long it ignores a job that has just started or been rescaled.
    Job AUTOSCALER_STABILIZATION: Duration = "job.autoscaler.stabilization.interval", parse_duration, Duration::from_secs(60);
    /// How long it watches for each decision.
    Job AUTOSCALER_WINDOW: Duration = "job.autoscaler.metrics.window", at_least_10_ms, Duration::from_secs(180);
    /// The share of time for which it wants the busiest operator to be busy.
    Job AUTOSCALER_TARGET: f64 = "job.autoscaler.utilization.target" | "job.autoscaler.target.utilization", share, 0.7;
    /// The share below which it scales in. Without it, 0.3 under the target.
    Job AUTOSCALER_LOW: Option<f64> = "job.autoscaler.utilization.min", |text| share(text).map(Some), None;
    /// The share above which it scales out. Without it, halfway from the target to 1.
    Job AUTOSCALER_HIGH: Option<f64> = "job.autoscaler.utilization.max", |text| share(text).map(Some), None;
    /// The time in which it wants a backlog to be worked off. Zero ignores the backlog's size.
    Job AUTOSCALER_CATCH_UP: Duration = "job.autoscaler.catch-up.duration", parse_duration, Duration::from_secs(1800);
    /// The least parallelism that it chooses.
    Job AUTOSCALER_LEAST: u32 = "job.autoscaler.vertex.min-parallelism", |text| number(text, 1, MAX_KEY_GROUPS), 1;
    /// The greatest parallelism that it chooses.
    Job AUTOSCALER_MOST: u32 = "job.autoscaler.vertex.max-parallelism", |text| number(text, 1, MAX_KEY_GROUPS), 200;
    /// Time between a TaskManager's heartbeats.
    Daemon HEARTBEAT_INTERVAL: Duration = "heartbeat.interval", at_least_10_ms, Duration::from_secs(1);
    /// Silence after which a TaskManager counts as lost.
    Daemon HEARTBEAT_TIMEOUT: Duration = "heartbeat.timeout", at_least_10_ms, Duration::from_secs(10);
    /// A TaskManager's slots, where `--slots` is not given.
    Daemon TASK_SLOTS: u32 = "taskmanager.numberOfTaskSlots", |text| number(text, 1, MAX_KEY_GROUPS), 1;
    /// The host name under which others reach a TaskManager, if not the one that it listens on.
    Daemon TASKMANAGER_HOST: Option<String> = "taskmanager.host", some_text, None;
    /// The cores that a TaskManager offers to resource plans, in millionths. Without it, the machine's.
    Daemon TASKMANAGER_CPU: Option<u64> = "taskmanager.cpu.cores", |text| parse_cores(text).map(Some), None;
    /// How long a TaskManager that is told to stop waits for its work to be moved.
    Daemon DRAIN_TIMEOUT: Duration = "taskmanager.drain-timeout", parse_duration, Duration::from_secs(60);
    /// A TaskManager's memory budget. Without it, a share of the machine or cgroup.
    Daemon TASKMANAGER_MEMORY: Option<u64> = "taskmanager.memory.process.size", |text| parse_size(text).map(Some), None;
    /// The most of that budget that keyed state may take.
    Daemon STATE_MEMORY: Option<u64> = "taskmanager.memory.state.max", |text| parse_size(text).map(Some), None;
    /// The most slots that the jobs of each queue may hold.
    Daemon QUEUES: BTreeMap<String, u32> = "scheduler.queues", quotas, BTreeMap::new();
    /// How long a YARN container beyond the session's own is kept without work.
    Daemon IDLE_CONTAINER_TIMEOUT: Duration = "resourcemanager.taskmanager-timeout", parse_duration, Duration::from_secs(30);
    /// A PEM file with the daemon's certificate and those that sign it.
    Daemon TLS_CERTIFICATE: Option<String> = "security.tls.certificate", some_text, None;
    /// A PEM file with its private key.
    Daemon TLS_KEY: Option<String> = "security.tls.key", some_text, None;
    /// A PEM file with the authority whose certificates belong to the cluster.
    Daemon TLS_AUTHORITY: Option<String> = "security.tls.ca", some_text, None;
    /// The name that every daemon's certificate has, in place of its own host's.
    Daemon TLS_SERVER_NAME: Option<String> = "security.tls.server-name", some_text, None;
    /// A file with a role and a token on each line.
    Daemon TOKENS_FILE: Option<String> = "security.tokens-file", some_text, None;
    /// The folders and URLs under which jobs may read and write. Without it, any.
    Daemon ALLOWED_PATHS: Option<Vec<String>> = "security.allowed-paths", |text| Ok(Some(list(text))), None;
    /// The variables and files that jobs may refer to as secrets. Without it, any.
    Daemon ALLOWED_SECRETS: Option<Vec<String>> = "security.allowed-secrets", |text| Ok(Some(list(text))), None;
    /// More host names under which a browser may reach the HTTP port.
    Daemon ALLOWED_HOSTS: Vec<String> = "security.allowed-hosts", |text| Ok(list(text)), Vec::new();
}

/// Flink separates a list by semicolons, and people by commas.
fn list(text: &str) -> Vec<String> {
    text.split([';', ',']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn quotas(text: &str) -> Result<BTreeMap<String, u32>> {
    let mut quotas = BTreeMap::new();
    for item in list(text) {
        let parts = item.split_once(['=', ':']).filter(|(name, _)| !name.trim().is_empty());
        let (name, slots) = parts.ok_or_else(|| Error::user(format!("'{item}' is not of the form QUEUE=SLOTS")))?;
        if quotas.insert(name.trim().to_owned(), number(slots, 0, u32::MAX)?).is_some() {
            return Err(Error::user(format!("the queue '{}' is given twice", name.trim())));
        }
    }
    Ok(quotas)
}

/// When the planner adds a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Never.
    None,
    /// Where the results need it.
    Auto,
    /// Wherever it can.
    Force,
}

/// What a sink does with a value that is too long, or too short for a `CHAR` or a `BINARY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LengthEnforcer {
    /// It writes it as it is.
    Ignore,
    /// It cuts or pads it.
    TrimPad,
    /// It fails.
    Error,
}

/// Within which values a sink enforces `NOT NULL` and lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NestedEnforcer {
    /// None.
    Ignore,
    /// Rows.
    Rows,
    /// Rows, arrays and maps.
    RowsAndCollections,
}

/// Flink's rules for when a job recovers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestartStrategy {
    /// Never.
    None,
    /// A number of times, each after the same wait.
    FixedDelay,
    /// Until failures come too often.
    FailureRate,
    /// After waits that grow.
    ExponentialDelay,
}

fn restart_strategy(text: &str) -> Result<RestartStrategy> {
    match text.trim().to_lowercase().as_str() {
        "none" | "off" | "disable" => Ok(RestartStrategy::None),
        "fixed-delay" | "fixeddelay" => Ok(RestartStrategy::FixedDelay),
        "failure-rate" | "failurerate" => Ok(RestartStrategy::FailureRate),
        "exponential-delay" | "exponentialdelay" => Ok(RestartStrategy::ExponentialDelay),
        _ => Err(Error::user(format!("'{text}' is not one of none, fixed-delay, failure-rate, exponential-delay"))),
    }
}

fn is_regional(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "region" => Ok(true),
        "full" => Ok(false),
        _ => Err(Error::user(format!("'{text}' is not one of region, full"))),
    }
}

fn one_of<T: Copy, const N: usize>(text: &str, choices: [(&str, T); N]) -> Result<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|&(_, value)| value);
    chosen.ok_or_else(|| Error::user(format!("'{text}' is not one of {}", choices.map(|(name, _)| name).join(", "))))
}

fn usage(text: &str) -> Result<Usage> {
    one_of(text, [("NONE", Usage::None), ("AUTO", Usage::Auto), ("FORCE", Usage::Force)])
}

fn resolves(text: &str) -> Result<bool> {
    one_of(text, [("TRY_RESOLVE", true), ("IGNORE", false)])
}

fn length_enforcer(text: &str) -> Result<LengthEnforcer> {
    use LengthEnforcer::*;
    one_of(text, [("IGNORE", Ignore), ("TRIM_PAD", TrimPad), ("ERROR", Error)])
}

fn nested_enforcer(text: &str) -> Result<NestedEnforcer> {
    use NestedEnforcer::*;
    one_of(text, [("IGNORE", Ignore), ("ROWS", Rows), ("ROWS_AND_COLLECTIONS", RowsAndCollections)])
}

fn number(text: &str, least: u32, most: u32) -> Result<u32> {
    let number = text.trim().parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| Error::user(format!("'{text}' is not a whole number from {least} to {most}")))
}

fn real(text: &str, least: f64, most: f64) -> Result<f64> {
    let number = text.trim().parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| Error::user(format!("'{text}' is not a number from {least} to {most}")))
}

fn share(text: &str) -> Result<f64> {
    let share = text.trim().parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    share.ok_or_else(|| Error::user(format!("'{text}' is not a number above 0 and up to 1")))
}

fn at_least_10_ms(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    if duration < Duration::from_millis(10) {
        return Err(Error::user(format!("'{text}' is too short; the least is 10ms")));
    }
    Ok(duration)
}

fn at_least_1_kib(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    if bytes < 1024 {
        return Err(Error::user(format!("'{text}' is too little; the least is 1k")));
    }
    Ok(bytes)
}

fn some_text(text: &str) -> Result<Option<String>> {
    match text.trim() {
        "" => Err(Error::user("the value is empty")),
        text => Ok(Some(text.to_owned())),
    }
}
