//! The list of deployments, and what every page of one says of it.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use thalweg_proto::{Deployment, DeploymentState, DescribeRequest, ListRequest};

use super::create::PREVIEW_PREFIX;
use super::{Frame, Page, Viewer, render, show};
use crate::Front;
use crate::front::ask;

pub struct Summary {
    pub name: String,
    /// What follows the path in the address of any of its pages.
    pub query: String,
    pub state: &'static str,
    pub detail: String,
    pub parallelism: u32,
    pub throughput: String,
    pub lag: String,
    pub checkpoint: String,
    pub restarts: u64,
    pub is_running: bool,
    pub has_ended: bool,
}

impl Summary {
    pub fn of(job: &Deployment) -> Self {
        let (has_ended, nothing) = (job.state().has_ended(), || show::NOTHING.to_owned());
        let lag = job.operators.iter().filter_map(|it| it.lag_rows).reduce(u64::saturating_add);
        Self {
            name: job.name.clone(),
            query: format!("?name={}", show::encoded(&job.name)),
            state: job.state().as_str_name(),
            detail: job.detail.clone(),
            parallelism: job.parallelism,
            throughput: if has_ended { nothing() } else { format!("{} rows/s", show::count(job.rows_per_second())) },
            lag: lag.map_or_else(nothing, |rows| format!("{} rows", show::count(rows as f64))),
            checkpoint: job.checkpoints.as_ref().and_then(|it| it.latest_at_ms).map_or_else(nothing, show::ago),
            restarts: job.restarts,
            is_running: job.state() == DeploymentState::Running,
            has_ended,
        }
    }
}

#[derive(Template)]
#[template(path = "deployments.html")]
struct DeploymentsPage {
    frame: Frame,
    jobs: Vec<Summary>,
    totals: [(&'static str, String); 4],
}

pub async fn page(State(front): State<Front>, Extension(viewer): Extension<Viewer>) -> Page {
    let (mut jobs, cluster) =
        (ask!(front, list, ListRequest {})?.deployments, ask!(front, describe, DescribeRequest {})?);
    jobs.retain(|job| !(job.name.starts_with(PREVIEW_PREFIX) && job.state().has_ended()));
    jobs.sort_by_key(|job| job.state().has_ended());
    let count =
        |states: &[DeploymentState]| jobs.iter().filter(|job| states.contains(&job.state())).count().to_string();
    let (free, slots) =
        cluster.taskmanagers.iter().fold((0, 0), |(free, all), it| (free + it.free_slots, all + it.slots));
    let totals = [
        ("Running", count(&[DeploymentState::Running, DeploymentState::Updating])),
        ("Failed or recovering", count(&[DeploymentState::Failed, DeploymentState::Restarting])),
        ("Rows a second", show::count(jobs.iter().fold(0.0, |sum, job| sum + job.rows_per_second()))),
        ("Free slots", format!("{free} of {slots}")),
    ];
    let frame = Frame { refresh: Some("/".to_owned()), ..Frame::new("Deployments", viewer) };
    Ok(render(&DeploymentsPage { frame, jobs: jobs.iter().map(Summary::of).collect(), totals }))
}
