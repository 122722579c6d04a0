//! From a script to a job: compile it, find its splits, store its first snapshot, and put it to Raft.
//!
//! Whatever would make the job fail at once is found here, where the client hears of it.

use std::sync::Arc;

use thalweg_common::settings::{self, Scope, keys};
use thalweg_common::{CheckpointId, Clock, Epoch, Error, JobId, Refusal, Result, Settings};
use thalweg_compat::Report;
use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{Node, Shape};
use thalweg_proto::{Plan, SubmitReply, SubmitRequest, to_status};
use thalweg_snapshot::{JobState, Location, Snapshot};
use thalweg_sql::{CompileOptions, CompiledJob, CompiledScript};
use thalweg_storage::Storage;
use tonic::Status;

use super::check;
use super::cluster::request_id_or_new;
use crate::core::{Checkpoint, Command, Program, Submission};
use crate::driver::{self, LeaderHandle};

const MAX_NAME_CHARS: usize = 200;

/// What the cluster gives every script.
pub struct Environment<'a> {
    pub defaults: &'a Settings,
    pub functions: Vec<FunctionSignature>,
}

impl<'a> Environment<'a> {
    pub async fn of(leader: &LeaderHandle, defaults: &'a Settings) -> Result<Self, Status> {
        Ok(Self { defaults, functions: leader.ask(|view| Ok(view.leader.offered_functions())).await? })
    }
}

pub async fn submit(
    leader: &LeaderHandle,
    defaults: &Settings,
    mut request: SubmitRequest,
) -> Result<SubmitReply, Status> {
    request.request_id = request_id_or_new(&request.request_id);
    let existing = async || {
        let (name, request_id) = (request.name.clone(), request.request_id.clone());
        leader.ask(move |view| Ok(view.state.check_submission(&name, &request_id)?.map(|job| job.id.to_string()))).await
    };
    let mut reply = SubmitReply::default();
    if existing().await?.is_none() {
        let cluster = Environment::of(leader, defaults).await?;
        let job = compile(&request, cluster, &mut reply.warnings).await.map_err(invalid)?;
        let SubmitRequest { name, request_id, script, working_dir, from_snapshot, allow_partial, .. } = request.clone();
        let from_snapshot =
            from_snapshot.or_else(|| job.settings.get(&keys::RECOVERY_PATH)).filter(|_| !request.preview);
        let program = Program { script, working_dir, plan: Arc::new(job.plan), settings: job.settings };
        let origin = from_snapshot.map(|url| Origin { url, is_settled: false, allow_partial });
        let report = create(leader, NewJob { name, request_id, program, continues_deployment: false }, origin).await?;
        reply.compatibility = report.map(check::compatibility);
    }
    Ok(SubmitReply { job_id: existing().await?.unwrap_or_default(), ..reply })
}

pub async fn explain(leader: &LeaderHandle, defaults: &Settings, request: SubmitRequest) -> Result<Plan, Status> {
    let (cluster, mut warnings) = (Environment::of(leader, defaults).await?, Vec::new());
    let job = compile(&request, cluster, &mut warnings).await.map_err(invalid)?;
    leader.policy.admit(&job.plan, &job.settings).map_err(to_status)?;
    let columns = job.plan.collector().iter().flat_map(|node| &node.schema.fields).map(|it| it.name.clone()).collect();
    Ok(Plan { text: thalweg_sql::explain(&job).to_string(), columns, warnings })
}

/// The status of an error in the request itself.
pub fn invalid(error: Error) -> Status {
    to_status(error.because(Refusal::Invalid))
}

async fn compile(request: &SubmitRequest, cluster: Environment<'_>, warnings: &mut Vec<String>) -> Result<CompiledJob> {
    let name = &request.name;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(Error::user(format!("a deployment's name must have 1 to {MAX_NAME_CHARS} printable characters")));
    }
    let mut defaults = Settings::default();
    defaults.set_all(request.client_time_zone.iter().map(|zone| (keys::LOCAL_TIME_ZONE.name, zone)), warnings)?;
    defaults = defaults.overlaid(cluster.defaults);
    defaults.set_all(&request.defaults, warnings)?;
    let mut overrides = Settings::default();
    overrides.set_all(&request.overrides, warnings)?;

    let (file_name, working_dir) = (request.file_name.clone(), request.working_dir.clone().map(Into::into));
    let options = CompileOptions { file_name, defaults, overrides, working_dir, functions: cluster.functions };
    let compile = if request.preview { thalweg_sql::compile_preview } else { thalweg_sql::compile };
    compile_one(compile, &request.script, options, request.job_index, warnings).await
}

/// The job of a script with this index; without one, its only job.
pub async fn compile_one(
    compile: fn(&str, &CompileOptions) -> Result<CompiledScript>,
    script: &str,
    mut options: CompileOptions,
    index: Option<u32>,
    warnings: &mut Vec<String>,
) -> Result<CompiledJob> {
    if options.file_name.is_empty() {
        "script".clone_into(&mut options.file_name);
    }
    let script = script.to_owned();
    let compiled = tokio::task::spawn_blocking(move || compile(&script, &options));
    let compiled = compiled.await.map_err(Error::internal)??;
    warnings.extend(compiled.warnings);

    let count = compiled.jobs.len();
    let index = index.or((count == 1).then_some(0));
    let mut job = index.and_then(|index| compiled.jobs.into_iter().nth(index as usize)).ok_or_else(|| {
        Error::user(format!("the script has {count} jobs and a deployment is one; put the INSERTs in a STATEMENT SET"))
    })?;
    let for_daemons = job.settings.iter().filter(|(key, _)| settings::scope(key) == Some(Scope::Daemon));
    warnings
        .extend(for_daemons.map(|(key, _)| format!("setting '{key}' has no effect on a job; give it to the daemon")));
    job.settings = job.settings.for_jobs();
    Ok(job)
}

/// A compiled job that has no storage yet.
pub struct NewJob {
    pub name: String,
    pub request_id: String,
    pub program: Program,
    pub continues_deployment: bool,
}

/// A snapshot to go on from.
pub struct Origin {
    pub url: String,
    /// Whether all the output that it covers is known to be written.
    pub is_settled: bool,
    pub allow_partial: bool,
}

/// Creates a job that starts with no state, or from a snapshot. Returns how well that fits.
pub async fn create(leader: &LeaderHandle, mut job: NewJob, origin: Option<Origin>) -> Result<Option<Report>, Status> {
    let id = JobId(uuid::Uuid::new_v4().simple().to_string());
    leader.policy.admit(&job.program.plan, &job.program.settings).map_err(to_status)?;
    let mut inherited = None;
    if let Some(origin) = origin {
        let location = Location::parse(&origin.url);
        let root_url = location.root_url.clone();
        leader.policy.admit_storage(&root_url).map_err(to_status)?;
        leader.ask(move |view| view.state.check_origin(&root_url)).await?;
        let snapshot = location.read().await.map_err(to_status)?;
        if !origin.is_settled {
            // Its sinks' last commits are repeated.
            leader.policy.admit_tables(&snapshot.plan).map_err(to_status)?;
        }
        let succession = check::of_snapshot(&snapshot, origin.is_settled, &job.program);
        succession.report.admit(origin.allow_partial).map_err(to_status)?;
        job.program.plan = Arc::new(succession.plan);
        inherited = Some((Inheritance { location, snapshot, is_settled: origin.is_settled }, succession.report));
    } else {
        // Its plan may have replaced another, whose state it is to go without.
        Arc::make_mut(&mut job.program.plan).ancestry.heirs.clear();
    }
    leader.settle_before_replacing(&job.name, job.continues_deployment).await?;
    let (inheritance, report) = inherited.unzip();
    let submission = store_first_snapshot(id, job, inheritance).await.map_err(to_status)?;
    leader.propose(|_| Ok(Command::Submit(Box::new(submission)))).await.map(|()| report)
}

struct Inheritance {
    location: Location,
    snapshot: Snapshot,
    is_settled: bool,
}

async fn store_first_snapshot(id: JobId, job: NewJob, inheritance: Option<Inheritance>) -> Result<Submission> {
    let NewJob { name, request_id, program: Program { script, working_dir, plan, settings }, continues_deployment } =
        job;
    let shape = Shape::of(&plan, &settings)?;
    let folder = settings.get(&keys::CHECKPOINT_DIR).unwrap_or_default();
    Storage::open(&folder)?;
    let storage_url = format!("{}/{id}", folder.trim_end_matches('/'));

    // Ids go on from the origin's, so that no new segment gets the name of an inherited one.
    let (first, mut state, origin_url) = match inheritance {
        Some(Inheritance { location, mut snapshot, is_settled }) => {
            if !is_settled {
                driver::finish_commits(&snapshot, &plan, &settings, &id).await?;
            }
            snapshot.pass_to(&plan);
            driver::add_new_splits(&mut snapshot.state, &plan, &settings).await?;
            (snapshot.id, snapshot.state, Some(location.root_url))
        }
        None => (CheckpointId::default(), JobState::default(), None),
    };
    for (source, splits) in driver::first_splits(&plan, &settings).await? {
        state.operator_mut(&plan.node(source).state_id).splits = splits;
    }
    let snapshot = Snapshot::new(first, Clock::system().now_ms(), plan.clone(), settings.clone(), state);
    let file = thalweg_snapshot::file_name(first, Epoch::default());
    snapshot.write(&Storage::open(&storage_url)?, &file).await?;

    let splits_of = |node: &Node| snapshot.operator(&node.state_id).map_or(0, |state| state.splits.len() as u64);
    Ok(Submission {
        split_counts: plan.sources().map(|(node, _)| (node.id, splits_of(node))).collect(),
        origin_url: origin_url.filter(|_| !snapshot.segments().is_empty()),
        first_snapshot: Checkpoint { id: first, file, completed_at_ms: snapshot.taken_at_ms },
        id,
        name,
        request_id,
        script,
        working_dir,
        plan,
        settings,
        storage_url,
        shape,
        continues_deployment,
    })
}
