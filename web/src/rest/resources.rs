//! `resource-requirements`, which here is a dynamic update of the default parallelism.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::json;
use thalweg_common::settings::keys;
use thalweg_proto::{Deployment, UpdateRequest};

use super::{Answer, Failure, invalid, job_with_id, max_parallelism, parse, vertices};
use crate::Front;
use crate::front::ask;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    parallelism: Bounds,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Bounds {
    lower_bound: i64,
    upper_bound: i64,
}

pub async fn read(State(front): State<Front>, Path(id): Path<String>) -> Answer {
    let job = job_with_id(&front, &id).await?;
    let bounds = |most: u32| json!({ "parallelism": { "lowerBound": 1, "upperBound": most } });
    Ok(Json(vertices(&job).map(|(id, head)| (id, bounds(head.parallelism))).collect()))
}

pub async fn change(State(front): State<Front>, Path(id): Path<String>, body: Bytes) -> Answer {
    let job = job_with_id(&front, &id).await?;
    let Some((least, most)) = shared_bounds(&job, parse(&body)?)? else { return Ok(Json(json!({}))) };
    let update = |parallelism: u32, dry_run| UpdateRequest {
        name: job.name.clone(),
        settings: [(keys::PARALLELISM.name.to_owned(), parallelism.to_string())].into(),
        request_id: uuid::Uuid::new_v4().to_string(),
        dry_run,
        ..UpdateRequest::default()
    };
    // As in Flink, it takes as many slots as there are, within the bounds.
    let missing = ask!(front, update, update(most, true))?.plan.map_or(0, |plan| plan.missing_slots);
    ask!(front, update, update(most.saturating_sub(missing).max(least), false))?;
    Ok(Json(json!({})))
}

/// The bounds of the vertices that can be rescaled, if there are any.
fn shared_bounds(job: &Deployment, mut given: BTreeMap<String, Requirement>) -> Result<Option<(u32, u32)>, Failure> {
    let (limit, mut shared) = (max_parallelism(job), None);
    for (id, head) in vertices(job) {
        let wrong = |why: String| invalid(format!("vertex {id} ({}): {why}", head.name));
        let bounds = given.remove(&id).ok_or_else(|| wrong("it has no requirement".to_owned()))?.parallelism;
        let bound = |number, default| if number == -1 { Some(default) } else { u32::try_from(number).ok() };
        let (least, most) = (bound(bounds.lower_bound, 1).zip(bound(bounds.upper_bound, limit)))
            .filter(|&(least, most)| 1 <= least && least <= most && most <= limit)
            .ok_or_else(|| wrong(format!("its bounds must be in order, and from 1 to {limit} or -1")))?;
        match &mut shared {
            _ if head.is_fixed && (least..=most).contains(&head.parallelism) => {}
            _ if head.is_fixed => return Err(wrong(format!("its parallelism is fixed at {}", head.parallelism))),
            None => shared = Some((least, most)),
            Some((all_least, all_most)) if *all_most == most => *all_least = least.max(*all_least),
            Some((_, other)) => {
                return Err(wrong(format!("vertices share one parallelism, and another's upperBound is {other}")));
            }
        }
    }
    given.keys().next().map_or(Ok(shared), |id| Err(invalid(format!("the job has no vertex {id}"))))
}
