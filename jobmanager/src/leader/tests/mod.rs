//! The core and the leader together, with TaskManagers that exist only as their reports.

mod regions;

use std::collections::BTreeMap;
use std::sync::Arc;

use thalweg_common::{CheckpointId, Error, JobId, Settings};
use thalweg_plan::{OperatorKind, Shape};
use thalweg_proto::downward::Message;
use thalweg_proto::order::Kind;
use thalweg_proto::{Acknowledge, DeploymentState, JobReport, Register, Report, TaskReport, acknowledge};

use super::{Action, Heartbeat, Leader, SessionId};
use crate::core::{Change, Checkpoint, ClusterState, Command, Job, Phase, Submission, Update};

/// Three chains at parallelism 1, 2 and 1: the source, a stateless one, and the sink.
const SCRIPT: &str = "
    SET 'execution.checkpointing.interval' = '1s';
    SET 'execution.checkpointing.timeout' = '5s';
    SET 'parallelism.default' = '2';
    CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'scan.parallelism' = '1');
    CREATE TABLE void (n INT) WITH (
        'connector' = 'filesystem', 'path' = '/nowhere', 'format' = 'csv', 'sink.parallelism' = '1');
    INSERT INTO void SELECT n + 1 FROM numbers;";
const HEARTBEAT: Heartbeat = Heartbeat { interval_ms: 1000, timeout_ms: 1_000_000 };

fn submission(script: &str) -> Submission {
    let compiled = thalweg_sql::compile(script, &thalweg_sql::CompileOptions::default()).unwrap().jobs.remove(0);
    let (plan, settings): (_, Settings) = (Arc::new(compiled.plan), compiled.settings);
    Submission {
        working_dir: None,
        id: JobId("id".into()),
        name: "job".into(),
        request_id: "request".into(),
        script: script.into(),
        shape: Shape::of(&plan, &settings).unwrap(),
        plan,
        settings,
        storage_url: "/nowhere".into(),
        first_snapshot: Checkpoint { id: CheckpointId(0), file: "first".into(), completed_at_ms: 0 },
        split_counts: BTreeMap::new(),
        origin_url: None,
        continues_deployment: false,
    }
}

struct Rig {
    state: ClusterState,
    leader: Leader,
    now_ms: i64,
}

impl Rig {
    /// The job, running on TaskManagers 0 and 1 with one slot each.
    fn running() -> Self {
        Self::of(SCRIPT)
    }

    fn of(script: &str) -> Self {
        let mut rig = Self {
            state: ClusterState::default(),
            leader: Leader::new(HEARTBEAT, &ClusterState::default(), 0),
            now_ms: 0,
        };
        for _repeat in 0..2 {
            rig.state.apply(Command::Submit(Box::new(submission(script)))).unwrap();
        }
        assert_eq!(rig.state.jobs.len(), 1);
        (0..2).for_each(|worker| rig.register(worker, Report::default()));
        rig.pass(0);
        rig.report_running();
        rig
    }

    fn job(&self) -> &Job {
        self.state.job_named("job").unwrap()
    }

    fn register(&mut self, worker: u64, report: Report) {
        let register = Register { id: worker.to_string(), slots: 1, report: Some(report), ..Register::default() };
        self.leader.on_register(&self.state, SessionId(worker), register, self.now_ms);
    }

    fn report_of(&self, worker: u64, failure: Option<Error>) -> Report {
        let (job, layout) = (self.job(), &self.job().execution().unwrap().layout);
        let tasks = layout.tasks().filter(|(_, slot)| slot.taskmanager.0 == worker.to_string()).map(|(chain, slot)| {
            let failure = failure.clone().map(Into::into);
            TaskReport { chain: chain.0, slot: slot.id.0, layout: layout.version.0, failure, ..TaskReport::default() }
        });
        let jobs =
            vec![JobReport { job: job.id.to_string(), epoch: job.epoch.0, tasks: tasks.collect(), refusal: None }];
        Report { jobs, ..Report::default() }
    }

    fn report(&mut self, worker: u64, failure: Option<Error>) {
        let report = self.report_of(worker, failure);
        self.leader.on_report(&self.state, SessionId(worker), report, self.now_ms);
    }

    fn report_running(&mut self) {
        (0..2).for_each(|worker| self.report(worker, None));
        self.pass(0);
    }

    fn ask_for(&mut self, change: Change) {
        for effect in self.state.apply(self.job().command(change, self.now_ms)).unwrap() {
            self.leader.on_effect(self.state.job_named("job").unwrap(), effect, self.now_ms);
        }
    }

    fn ask_for_parallelism(&mut self, parallelism: &str) {
        let mut desired = self.job().desired.clone();
        desired.set("parallelism.default", parallelism).unwrap();
        let update = Update { request_id: "update".into(), desired, keys: Vec::new(), cause: "update".into() };
        self.ask_for(self.leader.plan_update(self.job(), update).unwrap());
    }

    /// Acknowledges for every task that must.
    fn acknowledge(&mut self, checkpoint: u64) {
        self.acknowledge_with(&Acknowledge { checkpoint, ..Acknowledge::default() });
    }

    fn acknowledge_with(&mut self, news: &Acknowledge) {
        let job = self.job().clone();
        let tasks = job.execution().unwrap().layout.tasks();
        for (chain, slot) in tasks.filter(|(chain, _)| job.plan.chain_has(*chain, OperatorKind::acknowledges)) {
            let outcome = Some(acknowledge::Outcome::StateJson("{}".into()));
            let (job, epoch, chain, slot) = (job.id.to_string(), job.epoch.0, chain.0, slot.id.0);
            let acknowledge = Acknowledge { job, epoch, chain, slot, outcome, ..news.clone() };
            self.leader.on_acknowledge(&self.state, acknowledge, self.now_ms);
        }
    }

    /// Lets time pass and makes every decision that is due. Returns the orders, as `worker: order`.
    fn pass(&mut self, ms: i64) -> Vec<String> {
        self.now_ms += ms;
        self.leader.on_tick(&self.state, self.now_ms);
        let mut orders = Vec::new();
        loop {
            for action in self.leader.take_actions() {
                match action {
                    Action::WriteSnapshot { job, id, .. } => self.leader.on_snapshot_written(&job, id, Ok(())),
                    Action::Send(SessionId(worker), Message::Order(order)) => orders.push(match order.kind.unwrap() {
                        Kind::Trigger(trigger) => format!("{worker}: trigger {}", trigger.barrier),
                        Kind::Commit(commit) => format!("{worker}: commit {}", commit.checkpoint),
                        Kind::Deploy(deploy) => format!("{worker}: deploy {}", deploy.snapshot),
                        Kind::Release(_) => format!("{worker}: release {}", order.epoch),
                        Kind::Retain(retain) => format!("{worker}: retain {}", retain.tasks.len()),
                        _ => continue,
                    }),
                    _ => {}
                }
            }
            let job = self.job().clone();
            let Some(change) = self.leader.next_change(&job, self.now_ms) else { return orders };
            for effect in self.state.apply(job.command(change, self.now_ms)).unwrap() {
                self.leader.on_effect(&self.state.jobs[&job.id], effect, self.now_ms);
            }
        }
    }
}

#[test]
fn barriers_go_to_sources_and_notices_to_sinks_and_no_stateless_task_is_awaited() {
    let mut rig = Rig::running();
    assert!(rig.pass(999).is_empty());
    assert_eq!(rig.pass(1), ["0: trigger 1"]);
    rig.acknowledge(1);
    assert_eq!(rig.pass(0), ["0: commit 1"]);
}

#[test]
fn a_task_that_does_not_subscribe_is_told_only_of_the_checkpoint_that_it_asks_for() {
    let mut rig = Rig::running();
    for job in rig.state.jobs.values_mut() {
        for node in &mut Arc::make_mut(&mut job.plan).nodes {
            match &mut node.kind {
                OperatorKind::Sink(sink) => sink.commits_nothing = true,
                OperatorKind::Source(source) => source.asks_for_checkpoints = true,
                _ => {}
            }
        }
    }
    for (checkpoint, awaits_notice) in [(1, false), (2, true), (3, false)] {
        rig.pass(1000);
        rig.acknowledge_with(&Acknowledge { checkpoint, awaits_notice, ..Acknowledge::default() });
        assert_eq!(rig.pass(0), Vec::from_iter(awaits_notice.then_some("0: commit 2")));
    }
    rig.pass(1000);
    rig.acknowledge_with(&Acknowledge { checkpoint: 4, drained: true, ..Acknowledge::default() });
    assert_eq!((rig.pass(0), rig.job().has_ended()), (vec!["0: commit 4".to_owned()], false));
}

#[test]
fn an_acknowledgement_that_comes_after_the_timeout_completes_nothing() {
    let mut rig = Rig::running();
    rig.pass(1000);
    assert_eq!(rig.pass(5000), ["0: trigger 2"]);
    rig.acknowledge(1);
    assert!(rig.pass(0).is_empty());
    assert_eq!((rig.job().checkpoints_completed, rig.job().checkpoints_failed), (0, 1));
}

#[test]
fn an_acknowledgement_that_comes_twice_stands_for_no_other_task_and_is_stored_once() {
    let mut rig = Rig::running();
    rig.pass(1000);
    let job = rig.job().clone();
    let (source, slot) = job.execution().unwrap().layout.tasks().next().unwrap();
    let outcome = Some(acknowledge::Outcome::StateJson(r#"{"sink": {"committables": [1]}}"#.into()));
    let (chain, slot) = (source.0, slot.id.0);
    let twice =
        Acknowledge { job: job.id.to_string(), epoch: 1, checkpoint: 1, chain, slot, outcome, ..Default::default() };
    (0..2).for_each(|_| rig.leader.on_acknowledge(&rig.state, twice.clone(), rig.now_ms));
    assert!(rig.pass(0).is_empty());
    rig.acknowledge(1);
    rig.acknowledge(1);
    let [Action::WriteSnapshot { snapshot, .. }] = rig.leader.peek_actions() else { panic!("not one snapshot") };
    assert_eq!(Vec::from_iter(snapshot.state.0.values().flat_map(|state| &state.committables)), [1]);
}

#[test]
fn metadata_that_is_stored_after_its_job_has_ended_is_cleaned_up() {
    let mut rig = Rig::running();
    rig.pass(1000);
    rig.acknowledge(1);
    rig.ask_for(Change::Cancel);
    rig.leader.take_actions();
    rig.leader.on_snapshot_written(&rig.job().id.clone(), CheckpointId(1), Ok(()));
    assert!(matches!(rig.leader.take_actions()[..], [Action::CleanUp(_)]));
}

#[test]
fn a_job_whose_strategy_allows_no_more_recoveries_fails_with_the_cause() {
    let mut rig = Rig::of(&format!("SET 'restart-strategy' = 'fixed-delay'; {SCRIPT}"));
    rig.report(1, Some(Error::retryable("a link broke")));
    assert_eq!([rig.pass(0).len(), rig.pass(999).len(), rig.pass(1).len()], [2, 0, 2]);
    rig.report_running();
    rig.pass(1000);
    rig.acknowledge(1);
    rig.pass(0);
    rig.report(1, Some(Error::retryable("the disk is full")));
    rig.pass(0);
    let status = rig.leader.describe_job(rig.job());
    let cause = "the disk is full (not restarted, as restart-strategy.fixed-delay.attempts is 1)";
    assert_eq!((status.state(), status.restarts, status.error()), (DeploymentState::Failed, 1, cause));
}

#[test]
fn an_order_that_a_taskmanager_cannot_read_fails_its_job_or_only_drops_an_update() {
    fn refuse(rig: &mut Rig, worker: u64) -> Vec<String> {
        let mut report = rig.report_of(worker, None);
        report.jobs[0].refusal = Some(Error::user("unknown setting").into());
        rig.leader.on_report(&rig.state, SessionId(worker), report, 0);
        rig.pass(0)
    }
    let mut rig = Rig::running();
    rig.register(2, Report::default());
    rig.ask_for_parallelism("3");
    assert_eq!(refuse(&mut rig, 2), ["0: retain 4", "1: retain 4", "2: retain 4"]);
    assert!(refuse(&mut rig, 2).is_empty() && rig.job().check_undisturbed().is_ok());
    assert_eq!(refuse(&mut rig, 1), ["0: release 1", "1: release 1"]);
    assert_eq!((rig.job().has_ended(), &rig.job().last_error), (true, &Some(Error::user("unknown setting"))));
}

#[test]
fn a_settlement_that_is_hurried_is_not_begun_twice() {
    let mut rig = Rig::running();
    rig.ask_for(Change::Cancel);
    let job = rig.job().clone();
    let mut begun_by_hurrying = |outcome: Option<Error>| {
        if let Some(error) = outcome {
            rig.leader.on_settled(&job, Err(error), 0);
        }
        rig.leader.take_actions();
        assert!(rig.leader.hurry_settlement(&job, 1));
        rig.leader.take_actions().len()
    };
    assert_eq!([None, Some(Error::retryable("Kafka is down")), None].map(&mut begun_by_hurrying), [0, 1, 0]);
}

#[test]
fn only_more_failed_checkpoints_in_a_row_than_are_tolerated_force_a_recovery() {
    let mut rig = Rig::running();
    (0..4).for_each(|_| drop(rig.pass(5000)));
    assert_eq!((rig.job().checkpoints_failed, rig.job().restarts), (3, 0));
    rig.pass(5000);
    assert_eq!(rig.job().restarts, 1);
}

#[test]
fn the_first_recovery_is_immediate_and_later_ones_back_off_until_a_checkpoint_completes() {
    fn fail(rig: &mut Rig) -> i64 {
        rig.report(1, Some(Error::retryable("the disk is full")));
        rig.pass(0);
        let wait_ms =
            if let Phase::Waiting { not_before_ms } = rig.job().phase { not_before_ms - rig.now_ms } else { 0 };
        rig.pass(wait_ms);
        rig.report_running();
        wait_ms
    }
    let mut rig = Rig::of(&format!("SET 'restart-strategy.exponential-delay.jitter-factor' = '0'; {SCRIPT}"));
    assert_eq!([(); 5].map(|()| fail(&mut rig)), [0, 1000, 1500, 2250, 3375]);
    rig.pass(1000);
    rig.acknowledge(1);
    rig.pass(0);
    assert_eq!(fail(&mut rig), 0);
}

#[test]
fn the_leader_settles_for_a_job_that_keeps_restarting() {
    fn is_settled_after_a_failure(rig: &mut Rig) -> bool {
        rig.report(1, Some(Error::retryable("the source is down")));
        rig.pass(0);
        rig.pass(0);
        let is_settling = rig.leader.is_settling(&rig.job().id);
        if let Phase::Waiting { not_before_ms } = rig.job().phase {
            rig.pass(not_before_ms - rig.now_ms);
        }
        rig.report_running();
        is_settling
    }
    let mut rig = Rig::running();
    assert_eq!([(); 4].map(|()| is_settled_after_a_failure(&mut rig)), [false, false, false, true]);
}

#[test]
fn a_users_error_ends_the_job_even_beside_one_that_could_be_retried() {
    let mut rig = Rig::running();
    rig.report(0, Some(Error::retryable("a link broke")));
    rig.report(1, Some(Error::user("division by zero")));
    assert_eq!(rig.pass(0), ["0: release 1", "1: release 1"]);
    assert_eq!((rig.job().has_ended(), &rig.job().last_error), (true, &Some(Error::user("division by zero"))));
}

#[test]
fn a_new_leader_adopts_the_tasks_and_repeats_the_last_notice() {
    let mut rig = Rig::running();
    rig.pass(1000);
    rig.acknowledge(1);
    rig.pass(0);

    rig.leader = Leader::new(HEARTBEAT, &rig.state, rig.now_ms);
    rig.register(0, rig.report_of(0, None));
    assert_eq!(rig.pass(5000), ["0: retain 4", "0: commit 1"]);
    rig.register(1, rig.report_of(1, None));
    assert_eq!((rig.pass(0).last().unwrap().as_str(), rig.job().restarts), ("0: trigger 2", 0));
}

#[test]
fn a_new_leader_begins_no_update_that_one_of_the_jobs_taskmanagers_would_miss() {
    let mut rig = Rig::running();
    rig.leader = Leader::new(HEARTBEAT, &rig.state, rig.now_ms);
    let mut desired = rig.job().desired.clone();
    desired.set("parallelism.default", "1").unwrap();
    let update = Update { request_id: "update".into(), desired, keys: Vec::new(), cause: "update".into() };
    for worker in 0..2 {
        assert!(rig.leader.plan_update(rig.job(), update.clone()).is_err());
        rig.register(worker, rig.report_of(worker, None));
    }
    assert!(rig.leader.plan_update(rig.job(), update).is_ok());
}

#[test]
fn a_taskmanager_that_comes_back_with_an_old_epoch_is_told_to_end_it() {
    let mut rig = Rig::running();
    let stale = rig.report_of(1, None);
    rig.leader.on_disconnect(&rig.state, SessionId(1), 0);
    assert_eq!(rig.pass(0), ["0: release 1"]);
    rig.register(1, stale);
    assert_eq!(rig.pass(0), ["1: release 1", "0: deploy first", "1: deploy first"]);
}

#[test]
fn a_job_and_one_that_needs_its_checkpoint_never_run_together() {
    let mut rig = Rig::running();
    let first = rig.job().clone();
    let second = Submission {
        id: JobId("second".into()),
        name: "second".into(),
        origin_url: Some(format!("file:///checkpoints/{}", first.id)),
        ..submission(SCRIPT)
    };
    let submit = || Command::Submit(Box::new(second.clone()));
    assert!(rig.state.apply(submit()).is_err());
    rig.state.apply(first.command(Change::Cancel, 0)).unwrap();
    rig.state.apply(submit()).unwrap();

    let resume = || first.command(Change::Resume { request_id: "again".into(), settings: first.settings.clone() }, 0);
    assert!(rig.state.apply(resume()).is_err());
    rig.leader.on_tick(&rig.state, 0);
    assert!(matches!(rig.leader.take_actions()[..], [Action::CopyOrigin(_), Action::Settle(_)]));
    rig.state.apply(rig.state.jobs[&second.id].command(Change::OriginCopied, 0)).unwrap();
    rig.state.apply(resume()).unwrap();
}
