//! The daemons and the queues.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use serde::Deserialize;
use thalweg_proto::{ClusterDescription, DescribeRequest, DrainRequest, JobManager};

use super::{Frame, Page, Viewer, refused, render, show};
use crate::Front;
use crate::front::ask;

#[derive(Template)]
#[template(path = "cluster.html")]
struct ClusterPage {
    frame: Frame,
    cluster: ClusterDescription,
}

impl ClusterPage {
    fn role(&self, member: &JobManager) -> &'static str {
        match member.role().as_str_name() {
            "MEMBER" => "FOLLOWER",
            other => other,
        }
    }

    fn size(&self, bytes: &u64) -> String {
        show::size(*bytes as f64)
    }
}

async fn view(front: &Front, viewer: Viewer, error: Option<String>) -> Page {
    let frame = Frame { refresh: Some("/cluster".to_owned()), error, ..Frame::new("Cluster", viewer) };
    Ok(render(&ClusterPage { frame, cluster: ask!(front, describe, DescribeRequest {})? }))
}

pub async fn page(State(front): State<Front>, Extension(viewer): Extension<Viewer>) -> Page {
    view(&front, viewer, None).await
}

#[derive(Deserialize)]
pub struct Order {
    taskmanager: String,
    undo: bool,
}

pub async fn drain(State(front): State<Front>, Extension(viewer): Extension<Viewer>, Form(order): Form<Order>) -> Page {
    match ask!(front, drain, DrainRequest { taskmanager: order.taskmanager, undo: order.undo }) {
        Ok(_) => Ok(Redirect::to("/cluster").into_response()),
        Err(refusal) => refused(&refusal, view(&front, viewer, Some(refusal.message().to_owned())).await?),
    }
}
