//! `thalweg explain`.

use serde_json::json;
use thalweg_common::{Error, Result};

use crate::client::Client;
use crate::output::Format;
use crate::script::ScriptFlags;

pub async fn explain(flags: &ScriptFlags, mut named_cluster: Option<Client>, format: Format) -> Result<()> {
    let jobs: Vec<_> = flags.compile_for(named_cluster.as_mut()).await?.jobs.iter().map(thalweg_sql::explain).collect();
    if jobs.is_empty() {
        return Err(Error::user("the script has no job to explain; `thalweg run` prints what its statements answer"));
    }
    let text = |job| format!("{}\n", ToString::to_string(job).trim_end());
    format.print(&json!({ "jobs": jobs }), || jobs.iter().map(text).collect::<Vec<_>>().join("\n"))
}
