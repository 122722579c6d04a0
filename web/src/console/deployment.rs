//! A deployment's overview, and the head that all its pages share.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use serde::Deserialize;
use thalweg_proto::{ConfigurationVersion, Deployment, DeploymentName, DeploymentState, Draft, Reason, StateSize};
use tonic::Status;

use super::actions::Action;
use super::chart::{self, Chart};
use super::deployments::Summary;
use super::graph::Graph;
use super::{Frame, Page, Viewer, render, show};
use crate::Front;
use crate::front::ask;

/// The steps of an update, each with the details of a status that belong to it.
const PHASES: [(&str, &[&str]); 4] = [
    ("Reserve slots", &[]),
    ("Warm up", &["warming", "building"]),
    ("Cut over", &["cutting", "switching"]),
    ("Checkpoint", &["taking", "trying"]),
];

#[derive(Default, Deserialize)]
pub struct Address {
    pub name: String,
    /// What has just been done to it.
    pub done: Option<Action>,
    #[serde(default)]
    pub edit: bool,
}

impl Address {
    pub fn of(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

pub struct Head {
    pub status: Deployment,
    pub job: Summary,
    pub script: String,
    pub draft: Draft,
    pub history: Vec<ConfigurationVersion>,
    pub page: &'static str,
    /// Each step of the update that is under way or has just ended, and whether it is `done`, `current` or neither.
    pub phases: Vec<(&'static str, &'static str)>,
    pub pause: Option<String>,
    /// State that is being loaded or migrated: what is done, the bytes that are, all bytes, and what is left.
    pub transfers: Vec<(&'static str, u64, u64, String)>,
}

impl Head {
    /// `page` is the part of its path after `/deployment`.
    pub async fn read(
        front: &Front,
        viewer: Viewer,
        address: &Address,
        page: &'static str,
    ) -> Result<(Frame, Self), Status> {
        let name = || DeploymentName { name: address.name.clone() };
        let (status, program) = (ask!(front, get_status, name())?, ask!(front, get_program, name())?);
        let history = ask!(front, history, name())?.versions;
        let timing =
            history.last().and_then(|last| last.timing).filter(|_| address.done.is_some_and(Action::is_an_update));
        let step = match status.state() {
            DeploymentState::Updating => {
                PHASES.iter().position(|(_, words)| words.iter().any(|it| status.detail.starts_with(it)))
            }
            _ => timing.map(|_| PHASES.len()),
        };
        let phase = |(index, (label, _)): (usize, &(&'static str, _))| {
            Some((*label, ["done", "current", "later"][(index.cmp(&step?) as isize + 1) as usize]))
        };
        let head = Self {
            job: Summary::of(&status),
            script: program.script,
            draft: program.draft.unwrap_or_default(),
            phases: PHASES.iter().enumerate().filter_map(phase).collect(),
            pause: timing.filter(|_| step == Some(PHASES.len())).map(|timing| show::pause(Some(timing))),
            transfers: transfers(&status),
            history,
            page,
            status,
        };
        let done = address.done.map(|action| format!("&done={}", action.word())).unwrap_or_default();
        let refresh = Some(show::link(page, &address.name) + &done);
        Ok((
            Frame {
                refresh,
                notice: address.done.map(|it| it.notice().to_owned()),
                ..Frame::new(&address.name, viewer)
            },
            head,
        ))
    }

    pub fn name(&self) -> DeploymentName {
        DeploymentName { name: self.job.name.clone() }
    }

    /// Each tab's label, its page, and whether it has saved changes.
    pub fn tabs(&self) -> [(&'static str, &'static str, bool); 5] {
        [
            ("Overview", "", false),
            ("Checkpoints", "/checkpoints", false),
            ("Events", "/events", false),
            ("Configuration", "/configuration", !self.draft.settings.is_empty()),
            ("SQL", "/sql", self.draft.script.is_some()),
        ]
    }
}

fn transfers(job: &Deployment) -> Vec<(&'static str, u64, u64, String)> {
    let sum = |of: fn(StateSize) -> u64| job.operators.iter().filter_map(|it| it.state).map(of).sum::<u64>();
    let left = [("Loading state", sum(|it| it.unloaded_bytes)), ("Migrating state", sum(|it| it.unmigrated_bytes))];
    let all = sum(|it| it.stored_bytes);
    let under_way = left.into_iter().filter(|(_, left)| *left > 0);
    under_way.map(|(label, left)| (label, all.saturating_sub(left), all, show::size(left as f64))).collect()
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    frame: Frame,
    head: Head,
    graph: Graph,
    charts: [Chart; 3],
    reasons: Vec<Reason>,
}

pub async fn overview(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "").await?;
    overview_of(&front, frame, head).await
}

pub async fn overview_of(front: &Front, frame: Frame, head: Head) -> Page {
    let (samples, reasons) = (ask!(front, get_series, head.name())?.samples, ask!(front, why, head.name())?.reasons);
    let (graph, charts) = (Graph::of(&head.status), chart::all(&samples, &head.history));
    Ok(render(&OverviewPage { frame, head, graph, charts, reasons }))
}
