//! The jobs that are simulated: real plans, of which the model runs only the shape.

use std::sync::{Arc, LazyLock};

use thalweg_common::settings::keys;
use thalweg_common::{CheckpointId, Epoch, JobId, Settings};
use thalweg_plan::{JobPlan, Shape};

use super::outside::{KEY_GROUPS, Outside, Saved};
use super::world::World;
use crate::core::{Checkpoint, Command, Submission};

pub const MAX_PARALLELISM: usize = 3;

/// A keyed chain with its sink; a source whose splits are discovered; a stateless chain between two fixed ones; a
/// shuffle beside a chain with none; and two shuffles, of which one holds slots that the other leaves and comes back to.
const SCRIPTS: [&str; 5] = [
    "CREATE TABLE numbers (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n, 3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');
     CREATE TABLE counts (k BIGINT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = '/nowhere', 'format' = 'csv');
     INSERT INTO counts SELECT MOD(n, 7), COUNT(*) FROM TABLE(TUMBLE(TABLE numbers, DESCRIPTOR(ts), INTERVAL '1' SECOND))
     GROUP BY MOD(n, 7), window_start, window_end;",
    "CREATE TABLE numbers (n INT) WITH (
       'connector' = 'filesystem', 'path' = '/somewhere', 'format' = 'csv', 'source.monitor-interval' = '500ms');
     CREATE TABLE copies (n INT) WITH ('connector' = 'filesystem', 'path' = '/nowhere', 'format' = 'csv');
     INSERT INTO copies SELECT n FROM numbers;",
    "CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'scan.parallelism' = '1');
     CREATE TABLE sums (n INT) WITH (
       'connector' = 'filesystem', 'path' = '/nowhere', 'format' = 'csv', 'sink.parallelism' = '1');
     INSERT INTO sums SELECT n + 1 FROM numbers;",
    "CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen');
     CREATE TABLE others (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '7');
     CREATE TABLE counts (k BIGINT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = '/a', 'format' = 'debezium-json');
     CREATE TABLE copies (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '/b', 'format' = 'csv');
     EXECUTE STATEMENT SET BEGIN
       INSERT INTO counts SELECT n, COUNT(*) FROM numbers GROUP BY n;
       INSERT INTO copies SELECT n FROM others;
     END;",
    "CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen');
     CREATE TABLE others (n BIGINT) WITH ('connector' = 'datagen', 'scan.parallelism' = '3');
     CREATE TABLE counts (k BIGINT, n BIGINT) WITH ('connector' = 'filesystem', 'path' = '/a', 'format' = 'debezium-json');
     CREATE TABLE copies (n BIGINT) WITH (
       'connector' = 'filesystem', 'path' = '/b', 'format' = 'csv', 'sink.parallelism' = '1');
     EXECUTE STATEMENT SET BEGIN
       INSERT INTO counts SELECT n, COUNT(*) FROM numbers GROUP BY n;
       INSERT INTO copies SELECT n FROM others;
     END;",
];
const GROWING: usize = 1;

pub static PLANS: LazyLock<[Arc<JobPlan>; 5]> = LazyLock::new(|| {
    let compile = |script| thalweg_sql::compile(script, &thalweg_sql::CompileOptions::default());
    SCRIPTS.map(|script| Arc::new(compile(script).unwrap().jobs.remove(0).plan))
});

pub fn settings(pairs: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    settings.set_all(pairs.iter().copied(), &mut Vec::new()).unwrap();
    settings
}

pub fn submission(name: &str, plan: &Arc<JobPlan>, settings: Settings) -> Submission {
    let id = CheckpointId::default();
    Submission {
        working_dir: None,
        id: JobId(name.to_owned()),
        name: name.to_owned(),
        request_id: name.to_owned(),
        script: String::new(),
        shape: Shape::of(plan, &settings).unwrap(),
        plan: plan.clone(),
        settings,
        storage_url: "/nowhere".to_owned(),
        first_snapshot: Checkpoint { id, file: thalweg_snapshot::file_name(id, Epoch(0)), completed_at_ms: 0 },
        split_counts: plan.sources().map(|(source, _)| (source.id, 0)).collect(),
        origin_url: None,
        continues_deployment: false,
    }
}

pub fn submit_some(world: &mut World, tolerates_failed_checkpoints: bool) -> Vec<Command> {
    let count = 1 + world.below(3);
    let submit = |index: usize| {
        let script = world.below(SCRIPTS.len());
        let settings = settings(&[
            (keys::PARALLELISM.name, &(1 + world.below(MAX_PARALLELISM)).to_string()),
            (keys::KEY_GROUPS.name, &KEY_GROUPS.to_string()),
            (keys::CHECKPOINT_INTERVAL.name, ["200ms", "700ms"][world.below(2)]),
            (keys::CHECKPOINT_TIMEOUT.name, ["700ms", "3s"][world.below(2)]),
            (keys::CHECKPOINTS_RETAINED.name, ["1", "2"][world.below(2)]),
            (keys::TOLERABLE_FAILED_CHECKPOINTS.name, if tolerates_failed_checkpoints { "1000" } else { "1" }),
            (keys::REGIONAL_FAILOVER.name, if world.chance(0.9) { "region" } else { "full" }),
            (keys::RESTART_INITIAL_BACKOFF.name, "100ms"),
            (keys::RESTART_MAX_BACKOFF.name, "1s"),
        ]);
        let mut job = submission(&format!("j{index}"), &PLANS[script], settings);

        let mut outside = Outside::new([16, 40, 52][world.below(3)], script == GROWING);
        let first = Saved { splits: (0..outside.splits_at(0)).map(|split| (split, 0)).collect(), ..Saved::default() };
        job.split_counts.values_mut().for_each(|count| *count = outside.splits_at(0));
        outside.files.insert(job.first_snapshot.file.clone(), (job.first_snapshot.id, first));
        world.outside.insert(job.id.clone(), outside);
        Command::Submit(Box::new(job))
    };
    (0..count).map(submit).collect()
}
