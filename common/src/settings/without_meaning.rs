//! Flink's settings that we do not read. Each is harmless and warned of, or would change results and is refused.

use crate::{Error, Result};

/// Each reason, with the keys that it holds for. A name that ends in a dot stands for every key under it.
///
/// Beside keys that we read there is no such name, so that a misspelt one is still an error.
const HARMLESS: &[(&str, &str)] = &[
    (
        "there is no JVM; taskmanager.memory.process.size is the one memory budget",
        "env. jobmanager.memory. taskmanager.memory. taskmanager.jvm-exit-on-oom taskmanager.debug. \
         table.exec.resource.external-buffer-memory table.exec.resource.hash-agg.memory \
         table.exec.resource.hash-join.memory table.exec.resource.sort.memory",
    ),
    (
        "there is no JVM, and connectors, formats and functions are built in",
        "classloader. plugin. python. pipeline.jars pipeline.classpaths pipeline.cached-files \
         pipeline.global-job-parameters pipeline.closure-cleaner-level pipeline.generic-types pipeline.force-avro \
         pipeline.force-kryo pipeline.force-kryo-avro pipeline.serialization-config table.generated-code. \
         table.resources.download-dir table.exec.operator-fusion-codegen.enabled table.exec.async-scalar. \
         table.exec.async-table. table.exec.async-ml-predict. table.exec.async-vector-search. table.optimizer.ptf.",
    ),
    (
        "there is one state backend, and its checkpoints are always incremental",
        "state.backend state.backend. state.changelog. state.storage. state.latency-track. state.size-track. \
         state.checkpoint-storage state.checkpoint.cleaner. state.checkpoints.create-subdir dstl. \
         execution.checkpointing.storage execution.checkpointing.incremental execution.checkpointing.create-subdir \
         execution.checkpointing.cleaner. execution.checkpointing.file-merging. execution.checkpointing.local-backup. \
         execution.checkpointing.snapshot-compression execution.checkpointing.data-inline-threshold \
         execution.checkpointing.write-buffer-size execution.state-recovery.from-local execution.async-state. \
         table.exec.async-state.enabled table.exec.rank.topn-cache-size pipeline.cep.sharedbuffer.",
    ),
    (
        "rows always travel in batches, and aggregates combine them before a shuffle",
        "table.exec.mini-batch. table.exec.deduplicate.mini-batch. table.exec.window-agg.buffer-size-limit \
         table.optimizer.agg-phase-strategy table.optimizer.distinct-agg. table.optimizer.incremental-agg-enabled \
         execution.buffer-timeout execution.buffer-timeout.",
    ),
    (
        "it tunes a part of Flink's runtime that Thalweg does not have",
        "akka. pekko. blob. client. cluster. slot. slotmanager. resourcemanager. task. heartbeat.rpc-failure-threshold \
         taskmanager.network. taskmanager.runtime. taskmanager.load-balance.mode taskmanager.slot.timeout \
         taskmanager.registration.timeout source.reader. jobmanager.scheduler jobmanager.adaptive-scheduler. \
         scheduler-mode jobmanager.execution.attempts-history-size pipeline.object-reuse pipeline.operator-chaining \
         pipeline.operator-chaining. pipeline.vertex-description-mode pipeline.vertex-name-include-index-prefix \
         pipeline.watermark-alignment. table.exec.simplify-operator-name-enabled table.exec.sink.rowtime-inserter \
         table.exec.sink.upsert-materialize-strategy. table.exec.interval-join.min-cleanup-interval \
         table.exec.deduplicate.insert-update-after-sensitive-enabled table.exec.unbounded-over.version \
         table.exec.delta-join.",
    ),
    (
        "it chooses among Flink's plans for the same result",
        "table.optimizer.join-reorder-enabled table.optimizer.bushy-join-reorder-threshold table.optimizer.multi-join. \
         table.optimizer.delta-join. table.optimizer.reuse-sink-enabled table.optimizer.source. table.optimizer.sql2rel. \
         table.optimizer.reuse-optimize-block-with-digest-enabled table.optimizer.union-all-as-breakpoint-enabled",
    ),
    (
        "it belongs to Flink's batch mode",
        "execution.batch. execution.batch-shuffle-mode execution.batch-state-backend.enabled execution.sorted-inputs. \
         jobmanager.adaptive-batch-scheduler. slow-task-detector. table.exec.sort. table.exec.spill-compression. \
         table.exec.local-hash-agg. table.exec.disabled-operators table.optimizer.join.broadcast-threshold \
         table.optimizer.adaptive-broadcast-join. table.optimizer.dynamic-filtering. table.optimizer.runtime-filter. \
         table.optimizer.multiple-input-enabled table.optimizer.skewed-join-optimization.",
    ),
    ("state is found by what its operator computes", "pipeline.auto-generate-uids table.exec.uid. table.plan."),
    ("a lookup join asks for all the keys of a batch at once", "table.exec.async-lookup."),
    ("a watermark follows every batch", "pipeline.auto-watermark-interval"),
    (
        "barriers are always aligned",
        "execution.checkpointing.unaligned execution.checkpointing.unaligned. \
         execution.checkpointing.aligned-checkpoint-timeout execution.checkpointing.alignment-timeout",
    ),
    ("one checkpoint runs at a time", "execution.checkpointing.max-concurrent-checkpoints"),
    ("checkpoints are always exactly-once", "execution.checkpointing.mode"),
    ("the last checkpoint is always kept", "execution.checkpointing.externalized-checkpoint-retention"),
    (
        "checkpoints go on at one interval until the job ends",
        "execution.checkpointing.interval-during-backlog execution.checkpointing.checkpoints-after-tasks-finish \
         execution.checkpointing.checkpoints-after-tasks-finish.enabled",
    ),
    (
        "a job copies the savepoint that it starts from, and never deletes it",
        "execution.state-recovery.claim-mode execution.savepoint-restore-mode",
    ),
    ("it belongs to Flink's SQL client or gateway", "sql-client. sql-gateway. table.display.max-column-width"),
    ("`run` waits for the job and `submit` does not", "table.dml-sync execution.attached"),
    (
        "a job runs on the cluster that --jobmanager names, or on an embedded one",
        "execution.target execution.shutdown-on-attached-exit kubernetes.",
    ),
    ("the flags of `thalweg yarn session` and `run -m yarn-cluster` describe an application", "yarn."),
    (
        "addresses are given by --listen, --http and --jobmanager",
        "jobmanager.rpc. jobmanager.bind-host taskmanager.bind-host taskmanager.rpc. taskmanager.data.port \
         taskmanager.data.bind-port rest. web.",
    ),
    ("a daemon keeps its files under --data-dir", "io.tmp.dirs process. taskmanager.state.local.root-dirs"),
    (
        "metrics are at /metrics of --http, and ended jobs stay in `thalweg list`",
        "metrics. traces. historyserver. jobmanager.archive.",
    ),
];

/// Keys that are accepted only with the value that describes what the engine does anyway.
const ONLY_AS: &[(&str, &str)] = &[
    ("execution.runtime-mode", "streaming"),
    ("execution.savepoint.ignore-unclaimed-state", "false"),
    ("execution.state-recovery.ignore-unclaimed-state", "false"),
    ("pipeline.sources.pause-until-first-checkpoint", "false"),
    ("table.builtin-catalog-name", "default_catalog"),
    ("table.builtin-database-name", "default_database"),
    ("table.catalog-store.kind", "generic_in_memory"),
    ("table.dynamic-table-options.enabled", "true"),
    ("table.exec.emit.early-fire.enabled", "false"),
    ("table.exec.emit.late-fire.enabled", "false"),
    ("table.exec.legacy-cast-behaviour", "disabled"),
    ("table.legacy-nested-row-nullability", "false"),
    ("table.rtas-ctas.atomicity-enabled", "false"),
    ("table.sql-dialect", "default"),
];

/// Keys that a user relies on, each with what to do instead.
const NOT_YET: &[(&str, &str)] = &[
    ("; JobManagers elect their leader among --peers", "high-availability high-availability. zookeeper."),
    ("; S3 is set up by the AWS_* variables of the daemons", "s3. presto.s3. fs.s3a."),
    ("; a resource plan gives operators their own parallelism", "pipeline.jobvertex-parallelism-overrides"),
    (
        "; TLS is set up from PEM files by security.tls.certificate, .key and .ca",
        "security.ssl. taskmanager.data.ssl.enabled",
    ),
    (
        "",
        "execution.savepoint. execution.state-recovery. execution.job-listeners fs. job.autoscaler. security. \
         table.catalog-store. table.column-expansion-strategy table.exec.emit. table.exec.hive. table.secret-store.",
    ),
];

/// The words that a table has for a key.
fn words_for(table: &[(&'static str, &str)], key: &str) -> Option<&'static str> {
    let covers = |name: &str| if name.ends_with('.') { key.starts_with(name) } else { key == name };
    table.iter().find(|(_, names)| names.split(' ').any(covers)).map(|(words, _)| *words)
}

/// The verdict on a key that is Flink's: a warning, nothing to say, or a refusal. `None` for any other key.
pub(super) fn judge(key: &str, value: &str) -> Option<Result<Option<String>>> {
    if let Some(reason) = words_for(HARMLESS, key) {
        return Some(Ok(Some(format!("setting '{key}' has no effect: {reason}"))));
    }
    if let Some((_, only)) = ONLY_AS.iter().find(|(name, _)| *name == key) {
        return Some(if value.trim().eq_ignore_ascii_case(only) {
            Ok(None)
        } else {
            Err(Error::user(format!("setting '{key}' = '{value}' is not supported yet; only '{only}' is")))
        });
    }
    let advice = match words_for(NOT_YET, key)? {
        "" => crate::suggest::did_you_mean(key, super::keys::ALL.iter().map(|entry| entry.name)),
        advice => advice.to_owned(),
    };
    Some(Err(Error::user(format!("setting '{key}' is not supported yet{advice}"))))
}

/// Whole keys, as candidates for a suggestion.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let names = HARMLESS.iter().flat_map(|(_, names)| names.split(' ')).chain(ONLY_AS.iter().map(|(name, _)| *name));
    names.filter(|name| !name.ends_with('.'))
}
