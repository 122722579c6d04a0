//! `thalweg check`, and how a verdict is shown.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use thalweg_common::{Error, Result};
use thalweg_compat::Saved;
use thalweg_proto::{CheckRequest, Compatibility, OperatorCompatibility, Verdict};
use thalweg_sql::CompiledJob;

use super::start::state;
use crate::client::Client;
use crate::output::{self, Format};
use crate::script::{self, ScriptFlags};
use crate::setting_flags::JobFlags;

#[derive(Args)]
#[command(override_usage = "thalweg check NAME [FILE] [--from SNAPSHOT]\n       thalweg check --old OLD.sql NEW.sql")]
pub struct CheckFlags {
    /// The deployment; with --old, the new script
    #[arg(value_name = "NAME")]
    subject: String,

    /// The new script; without it, only the settings and the engine's version are checked
    #[arg(conflicts_with = "old")]
    file: Option<PathBuf>,

    /// The script that the state is of, in place of a deployment; needs no cluster
    #[arg(long, value_name = "OLD.sql")]
    pub old: Option<PathBuf>,

    /// latest, a retained checkpoint's number, or a snapshot's path or URL
    #[arg(long, value_name = "SNAPSHOT", value_parser = state, conflicts_with = "old")]
    from: Option<String>,

    #[command(flatten)]
    settings: JobFlags,
}

pub async fn check(flags: CheckFlags, client: impl Future<Output = Result<Client>>, format: Format) -> Result<()> {
    let CheckFlags { subject, file, old, from, settings } = flags;
    let compatibility = match old {
        Some(old) => between(&old, subject.as_ref(), &settings)?,
        None => {
            let (edit, settings) = (file.as_deref().map(script::edit).transpose()?, settings.read_for_deployment()?);
            ask(&mut client.await?, CheckRequest { name: subject, edit, settings, from: from.unwrap_or_default() })
                .await?
        }
    };
    output::warn_all(&compatibility.warnings);
    print(&compatibility, format)?;
    match compatibility.verdict() {
        Verdict::FullyCompatible => Ok(()),
        verdict => Err(Error::user(format!("the state is {}", verdict.as_str_name()))),
    }
}

pub async fn ask(client: &mut Client, request: CheckRequest) -> Result<Compatibility> {
    client.call(request, |mut stub, request| async move { stub.check(request).await }).await
}

fn between(old: &Path, new: &Path, settings: &JobFlags) -> Result<Compatibility> {
    let only_job = |file: &Path| {
        let jobs = ScriptFlags::new(file.to_owned(), settings.clone()).compile()?.jobs;
        let refusal = |jobs: Vec<_>| {
            let (file, count) = (file.display(), jobs.len());
            Error::user(format!("{file} has {count} jobs and a deployment is one; put the INSERTs in a STATEMENT SET"))
        };
        <[CompiledJob; 1]>::try_from(jobs).map_err(refusal)
    };
    let ([old], [new]) = (only_job(old)?, only_job(new)?);
    let succession = thalweg_compat::check(Saved::at_stop(&old.plan, &old.settings), &new.plan, &new.settings);
    Ok(thalweg_jobmanager::compatibility(succession.report))
}

pub fn print(compatibility: &Compatibility, format: Format) -> Result<()> {
    format.print(&to_json(compatibility), || to_text(compatibility))
}

pub fn to_json(compatibility: &Compatibility) -> Value {
    let operator = |it: &OperatorCompatibility| {
        json!({
            "name": it.name,
            "verdict": it.verdict().as_str_name(),
            "reason": it.reason,
            "columns_without_state": it.columns_without_state,
        })
    };
    json!({
        "verdict": compatibility.verdict().as_str_name(),
        "advice": compatibility.advice,
        "operators": compatibility.operators.iter().map(operator).collect::<Value>(),
    })
}

pub fn to_text(compatibility: &Compatibility) -> String {
    let operators = compatibility.operators.iter().map(|it| {
        let verdict = match it.verdict() {
            Verdict::FullyCompatible => "full".to_owned(),
            Verdict::PartiallyCompatible => "partial".to_owned(),
            other => other.as_str_name().to_lowercase(),
        };
        [it.name.clone(), verdict, it.columns_without_state.join(", "), it.reason.clone()]
    });
    let table = output::headed(["OPERATOR", "VERDICT", "WITHOUT STATE", "REASON"], operators);
    format!("{}\n\n{table}\n{}\n", compatibility.verdict().as_str_name(), compatibility.advice)
}

/// Says what lacks history in a job that has gone on with its user's consent.
pub fn warn_of_gaps(compatibility: Option<&Compatibility>) {
    let operators = compatibility.into_iter().flat_map(|it| &it.operators);
    for operator in operators.filter(|it| it.verdict() != Verdict::FullyCompatible) {
        output::note(format_args!("warning: {}: {}", operator.name, operator.reason));
    }
}
