//! `thalweg why` and `thalweg logs`.

use std::time::Duration;

use serde_json::{Value, json};
use thalweg_common::Result;
use thalweg_proto::{DeploymentName, LogEntry, Reason};

use crate::client::Client;
use crate::output::{self, Format, Reader};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

pub async fn why(name: String, mut client: Client, format: Format) -> Result<()> {
    let reasons = client.call(DeploymentName { name }, |mut stub, it| async move { stub.why(it).await }).await?.reasons;
    let to_json = |it: &Reason| json!({ "kind": it.kind().as_str_name(), "operator": it.operator, "text": it.text });
    format.print(&json!({ "reasons": reasons.iter().map(to_json).collect::<Value>() }), || {
        let line = |Reason { operator, text, .. }: &Reason| match operator.as_str() {
            "" => output::printable(text) + "\n",
            operator => output::printable(&format!("{operator}: {text}")) + "\n",
        };
        reasons.iter().map(line).collect()
    })
}

pub async fn logs(name: &str, follow: bool, mut client: Client, format: Format) -> Result<()> {
    let mut shown = Vec::new();
    loop {
        // Before the entries, so that the last ones are among them.
        let is_last = !follow || client.status(name).await?.state().has_ended();
        let request = DeploymentName { name: name.to_owned() };
        let entries = client.call(request, |mut stub, it| async move { stub.logs(it).await }).await?.entries;
        let news: String = entries.iter().filter(|entry| !shown.contains(*entry)).map(|it| line(it, format)).collect();
        if output::write(&news)? == Reader::Gone || is_last {
            return Ok(());
        }
        shown = entries;
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
}

fn line(entry: &LogEntry, format: Format) -> String {
    let (LogEntry { at_ms, taskmanager, text, .. }, level) = (entry, entry.level().as_str_name());
    let source = if taskmanager.is_empty() { "jobmanager" } else { taskmanager };
    match format {
        Format::Json => format!("{}\n", json!({ "at_ms": at_ms, "level": level, "source": source, "text": text })),
        Format::Table => output::printable(&format!("{}  {level:7}  {source}  {text}", output::time(*at_ms))) + "\n",
    }
}
