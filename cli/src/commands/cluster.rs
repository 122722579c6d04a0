//! `thalweg cluster` and `thalweg drain`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use thalweg_common::{Error, Result};
use thalweg_proto::{
    ChangeMembersRequest, ClusterDescription, DescribeRequest, DrainRequest, JobManager, Queue, TaskManager,
};

use super::backup;
use crate::client::Client;
use crate::output::{self, Format};
use crate::setting_flags::address;

#[derive(Subcommand)]
pub enum Action {
    /// Make a JobManager that was started with --join a member
    Add {
        /// Its --listen address
        #[arg(value_name = "HOST:PORT", value_parser = address)]
        address: String,
    },
    /// Take a JobManager out of the cluster, whether or not it is up
    Remove {
        /// Its --listen address
        #[arg(value_name = "HOST:PORT", value_parser = address)]
        address: String,
    },
    /// Put a JobManager that was started with --join in the place of a member
    Replace {
        /// The member's address
        #[arg(value_parser = address)]
        old: String,
        /// The newcomer's address
        #[arg(value_parser = address)]
        new: String,
    },
    /// Write the deployments, with their scripts, settings and history, to a file
    Backup {
        /// The file, which is replaced if it exists
        file: PathBuf,
        /// Read this JobManager's own copy, which needs no leader and may be behind
        #[arg(long, value_name = "HOST:PORT", value_parser = address)]
        from_member: Option<String>,
    },
    /// Add a backup's deployments, each stopped at the newest checkpoint in its storage
    Restore {
        /// The backup
        file: PathBuf,
    },
}

pub async fn describe(client: &mut Client) -> Result<ClusterDescription> {
    client.call(DescribeRequest {}, |mut stub, request| async move { stub.describe(request).await }).await
}

pub async fn cluster(action: Option<Action>, mut client: Client, format: Format) -> Result<()> {
    let cluster = match action {
        None => describe(&mut client).await?,
        Some(Action::Add { address }) => change_members(Some(address), None, client).await?,
        Some(Action::Remove { address }) => change_members(None, Some(address), client).await?,
        Some(Action::Replace { old, new }) => change_members(Some(new), Some(old), client).await?,
        Some(Action::Backup { file, from_member }) => return backup::backup(&file, from_member, client, format).await,
        Some(Action::Restore { file }) => return backup::restore(&file, client, format).await,
    };
    print(cluster, format)
}

async fn change_members(add: Option<String>, remove: Option<String>, mut client: Client) -> Result<ClusterDescription> {
    // The cluster cannot tell a mistyped address from a request that is repeated.
    let members = describe(&mut client).await?.jobmanagers;
    if let Some(stranger) = remove.as_ref().filter(|address| !members.contains(address)) {
        return Err(Error::user(format!("{stranger} is not a member; the members are {}", members.join(", "))));
    }
    let request = ChangeMembersRequest { add, remove };
    let cluster = client.call(request, |mut stub, request| async move { stub.change_members(request).await }).await?;
    let count = cluster.jobmanagers.len();
    if count.is_multiple_of(2) {
        output::note(format_args!("warning: {count} JobManagers outlast no more failures than {}", count - 1));
    }
    Ok(cluster)
}

fn print(cluster: ClusterDescription, format: Format) -> Result<()> {
    let ClusterDescription { leader, jobmanagers, taskmanagers, term, members, queues, version } = cluster;
    let role = |member: &JobManager| member.role().as_str_name().to_lowercase();
    let to_json = |it: &TaskManager| {
        json!({
            "id": it.id,
            "address": it.address,
            "slots": it.slots,
            "free_slots": it.free_slots,
            "draining": it.draining,
            "cpu": it.cpu,
            "free_cpu": it.free_cpu,
            "memory_bytes": it.memory_bytes,
            "free_memory_bytes": it.free_memory_bytes,
            "offers": it.offers,
            "version": it.version,
        })
    };
    let workers: Vec<_> = taskmanagers.iter().map(to_json).collect();
    let roles: Vec<_> = members.iter().map(|it| json!({ "address": it.address, "role": role(it) })).collect();
    let queue = |Queue { name, quota, used_slots, waiting_jobs }: &Queue| json!({ "name": name, "quota": quota, "used_slots": used_slots, "waiting_jobs": waiting_jobs });
    let json = json!({
        "leader": leader,
        "jobmanagers": jobmanagers,
        "taskmanagers": workers,
        "term": term,
        "members": roles,
        "queues": queues.iter().map(queue).collect::<Vec<_>>(),
        "version": version,
    });
    format.print(&json, || {
        let managers = members.iter().map(|member| [member.address.clone(), role(member)]);
        let workers = taskmanagers.into_iter().map(|it| {
            let free = if it.draining { "draining".to_owned() } else { it.free_slots.to_string() };
            [
                it.id,
                it.address,
                it.slots.to_string(),
                free,
                it.cpu.to_string(),
                output::size(it.memory_bytes),
                it.version,
            ]
        });
        let queues = queues.into_iter().map(|it| {
            let quota = it.quota.map_or_else(|| "none".to_owned(), |quota| quota.to_string());
            [it.name, quota, it.used_slots.to_string(), it.waiting_jobs.to_string()]
        });
        output::headed(["JOBMANAGER", "ROLE"], managers)
            + "\n"
            + &output::headed(["TASKMANAGER", "ADDRESS", "SLOTS", "FREE", "CPU", "MEMORY", "VERSION"], workers)
            + "\n"
            + &output::headed(["QUEUE", "QUOTA", "USED", "WAITING"], queues)
    })
}

pub async fn drain(request: DrainRequest, mut client: Client, format: Format) -> Result<()> {
    let undo = request.undo;
    let reply = client.call(request, |mut stub, request| async move { stub.drain(request).await }).await?;
    format.print(&json!({ "taskmanager": reply.taskmanager, "draining": !undo, "moved": reply.moved }), || {
        let moved = reply.moved.iter().map(|name| ("Moved", Some(name.clone())));
        output::facts(moved.chain([(if undo { "In service" } else { "Drained" }, Some(reply.taskmanager.clone()))]))
    })
}
