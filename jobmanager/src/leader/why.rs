//! Why a job shows no output: each thing that holds rows back, in the order in which they meet it.

use thalweg_plan::{Node, OperatorKind};
use thalweg_proto::reason::Kind;
use thalweg_proto::{Deployment, DeploymentState, Operator, Reason};

use super::Leader;
use crate::core::Job;

/// A chain that works for this share of its time has little to spare.
const SATURATED: f64 = 0.8;
const BACKPRESSURED: f64 = 0.3;
const SKEWED: f64 = 1.5;

impl Leader {
    pub fn explain(&self, job: &Job, now_ms: i64) -> Vec<Reason> {
        let status = self.describe_job(job);
        let of_job = |kind: Kind, text| Reason { kind: kind.into(), operator: String::new(), text };
        if !matches!(status.state(), DeploymentState::Running | DeploymentState::Updating) {
            let causes = [status.detail.as_str(), status.error.as_deref().unwrap_or_default()];
            let causes: String = causes.iter().filter(|it| !it.is_empty()).map(|it| format!("; {it}")).collect();
            return vec![of_job(Kind::NotRunning, format!("it is {}{causes}", status.state().as_str_name()))];
        }
        let mut reasons = Vec::new();
        for (node, operator) in job.plan.nodes.iter().zip(&status.operators) {
            let found = [
                (Kind::NoInput, no_input(operator)),
                (Kind::BadRows, bad_rows(operator)),
                (Kind::Watermark, held_watermark(job, node, operator)),
                (Kind::Window, next_window(operator)),
                (Kind::LateRows, late_rows(operator)),
                (Kind::NoResults, no_results(&status, node, operator)),
                (Kind::Bottleneck, bottleneck(&status, operator)),
                (Kind::Commit, awaited_commit(&status, node, operator, now_ms)),
            ];
            let reason = |(kind, text): (Kind, Option<String>)| {
                Some(Reason { kind: kind.into(), operator: operator.name.clone(), text: text? })
            };
            reasons.extend(found.into_iter().filter_map(reason));
        }
        if let Some(count @ 1..) = self.coordinators.get(&job.id).map(|it| it.checkpoints.failures_in_a_row) {
            let last = job.last_checkpoint_failure.as_deref().unwrap_or_default();
            let text = format!("the last {count} checkpoints failed, so nothing is committed: {last}");
            reasons.push(of_job(Kind::CheckpointsFail, text));
        }
        if reasons.is_empty() {
            let rate: f64 = status.operators.iter().filter(|it| it.is_sink).map(|it| it.rows_per_second).sum();
            reasons.push(of_job(Kind::Flowing, format!("nothing is held back; it writes {rate:.0} rows a second")));
        }
        reasons
    }
}

fn rows(operator: &Operator) -> u64 {
    operator.counters.map_or(0, |counters| counters.rows)
}

fn counted(rows: u64) -> String {
    format!("{rows} row{}", if rows == 1 { "" } else { "s" })
}

fn time(epoch_ms: i64) -> String {
    chrono::DateTime::from_timestamp_millis(epoch_ms).map_or_else(|| epoch_ms.to_string(), |time| time.to_string())
}

fn span(millis: i64) -> String {
    match millis as f64 / 1000.0 {
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

fn no_input(source: &Operator) -> Option<String> {
    let is_silent = source.lag_rows == Some(0) && source.rows_per_second == 0.0 && source.backpressured < BACKPRESSURED;
    is_silent.then(|| match rows(source) {
        0 => "it has read no rows; check where it points, and where it starts to read".to_owned(),
        rows => format!("it has read {}, and none in the last seconds", counted(rows)),
    })
}

fn bad_rows(source: &Operator) -> Option<String> {
    let count = source.counters?.bad_rows;
    let sample = source.bad_row_sample.first().map(|row| format!(", such as {row}")).unwrap_or_default();
    (count > 0).then(|| format!("{} could not be read{sample}", counted(count)))
}

fn held_watermark(job: &Job, node: &Node, source: &Operator) -> Option<String> {
    let has_watermark = matches!(&node.kind, OperatorKind::Source(spec) if spec.watermark.is_some());
    let has_use_for_it = job.plan.nodes.iter().any(|other| other.kind.is_keyed());
    let slowest = source.splits.first().filter(|_| has_watermark && has_use_for_it)?;
    if slowest.idle {
        return Some("all its splits are idle, and only a new row moves the watermark on".to_owned());
    }
    let (id, furthest) = (&slowest.id, source.splits.iter().filter_map(|split| split.watermark_ms).max());
    let holds = match (slowest.watermark_ms, furthest) {
        (None, _) => format!("{id} has had no row, so there is no watermark yet"),
        (Some(own), Some(furthest)) if furthest > own => {
            format!("{id} holds the watermark at {}, {} behind the furthest split", time(own), span(furthest - own))
        }
        (Some(own), _) => return Some(format!("{id} has brought the watermark to {}", time(own))),
    };
    Some(match slowest.lag_rows {
        0 if furthest.is_some() => format!("{holds}; if it stays silent, set table.exec.source.idle-timeout"),
        0 => holds,
        lag => format!("{holds}; it has {} to catch up on", counted(lag)),
    })
}

fn next_window(operator: &Operator) -> Option<String> {
    let due_ms = operator.next_window_ms?;
    let now = operator.watermark_ms.map_or_else(
        || "it has no watermark yet".to_owned(),
        |watermark_ms| format!("the watermark is {} short of that", span(due_ms.saturating_sub(watermark_ms))),
    );
    Some(format!("its next window ends at {}, and {now}", time(due_ms.saturating_add(1))))
}

fn late_rows(operator: &Operator) -> Option<String> {
    let count = operator.counters?.late_rows;
    (count > 0)
        .then(|| format!("it has dropped {} as late; a longer WATERMARK delay would keep such rows", counted(count)))
}

fn no_results(status: &Deployment, node: &Node, operator: &Operator) -> Option<String> {
    let taken: u64 = operator.inputs.iter().map(|input| rows(&status.operators[*input as usize])).sum();
    let is_stuck = taken > 0 && rows(operator) == 0 && !operator.is_sink && operator.next_window_ms.is_none();
    let cause = match node.kind {
        OperatorKind::Calc { .. } => "none has met its condition",
        OperatorKind::Join(_) | OperatorKind::LookupJoin(_) => "none has found a match, or the watermark is awaited",
        OperatorKind::Defer { .. } => "it keeps them until a checkpoint has completed",
        OperatorKind::Feedback { .. } => return None,
        _ => "it waits for more rows, or for time to pass",
    };
    is_stuck.then(|| format!("it has had {} and passed none on: {cause}", counted(taken)))
}

fn bottleneck(status: &Deployment, operator: &Operator) -> Option<String> {
    let busiest = status.operators.iter().filter(|it| it.id == it.chain).max_by(|a, b| a.busy.total_cmp(&b.busy))?;
    let holds_up = |other: &Operator| other.backpressured >= BACKPRESSURED || other.lag_rows > Some(0);
    if busiest.id != operator.id || operator.busy < SATURATED || !status.operators.iter().any(holds_up) {
        return None;
    }
    let chained = status.operators.iter().filter(|it| it.chain == operator.id && it.id != operator.id);
    let chained: String = chained.map(|it| format!(", with {}", it.name)).collect();
    let advice = match operator.skew {
        _ if operator.is_fixed => "its parallelism is fixed".to_owned(),
        skew @ SKEWED.. => {
            format!("one subtask has {skew:.1} times the mean of the rows, so a few keys or splits dominate")
        }
        _ => "`thalweg update -p` gives it more subtasks".to_owned(),
    };
    Some(format!("it is the bottleneck{chained}: busy {:.0}% of the time; {advice}", operator.busy * 100.0))
}

fn awaited_commit(status: &Deployment, node: &Node, sink: &Operator, now_ms: i64) -> Option<String> {
    let (OperatorKind::Sink(spec), count @ 1..) = (&node.kind, sink.uncommitted_rows) else { return None };
    let checkpoints = status.checkpoints.as_ref()?;
    let due_ms = checkpoints.latest_at_ms.unwrap_or(status.submitted_at_ms) + checkpoints.interval_ms as i64;
    let when = match checkpoints.under_way {
        true => "the checkpoint that is under way".to_owned(),
        false => format!("the next checkpoint, in about {}", span((due_ms - now_ms).max(0))),
    };
    let rolls = spec.table.options.keys().any(|key| key.starts_with("sink.rolling-policy."));
    let files = if rolls { ", and for files to roll" } else { "" };
    Some(format!("it has written {} and not committed yet, which waits for {when}{files}", counted(count)))
}
