//! `thalweg script` and `thalweg draft`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use thalweg_common::{Error, Result};
use thalweg_proto::{DeploymentName, Draft, Program, SaveDraftRequest};

use crate::client::Client;
use crate::output::{self, Format};
use crate::script;
use crate::setting_flags::JobFlags;

#[derive(Args)]
pub struct DraftFlags {
    /// The deployment
    name: String,

    #[command(flatten)]
    settings: JobFlags,

    /// SQL to save
    #[arg(long, value_name = "FILE")]
    sql: Option<PathBuf>,

    /// Drop what was saved before
    #[arg(long)]
    discard: bool,
}

async fn read(name: &str, client: &mut Client) -> Result<Program> {
    client
        .call(DeploymentName { name: name.to_owned() }, |mut stub, it| async move { stub.get_program(it).await })
        .await
}

fn lines(script: &str) -> String {
    script.lines().map(|line| line.split('\t').map(output::printable).collect::<Vec<_>>().join("\t") + "\n").collect()
}

pub async fn script(name: &str, mut client: Client, format: Format) -> Result<()> {
    match read(name, &mut client).await?.script {
        script if script.is_empty() => Err(Error::user(format!("'{name}' has a plan and no SQL"))),
        script => format.print(&json!({ "script": script }), || lines(&script)),
    }
}

pub async fn draft(flags: DraftFlags, mut client: Client, format: Format) -> Result<()> {
    let before = read(&flags.name, &mut client).await?.draft.unwrap_or_default();
    let mut draft = if flags.discard { Draft::default() } else { before.clone() };
    draft.settings.extend(flags.settings.read_for_deployment()?);
    draft.script = flags.sql.as_deref().map(script::edit).transpose()?.map(|edit| edit.script).or(draft.script);
    if draft != before {
        let request = SaveDraftRequest { name: flags.name, draft: Some(draft) };
        draft = client
            .call(request, |mut stub, it| async move { stub.save_draft(it).await })
            .await?
            .draft
            .unwrap_or_default();
    }
    format.print(&json!({ "settings": draft.settings, "script": draft.script }), || {
        let settings = output::table(draft.settings.iter().map(|(key, value)| [key.clone(), value.clone()]));
        settings + &lines(draft.script.as_deref().unwrap_or_default())
    })
}
