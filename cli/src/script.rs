//! A script file with its flags: read, compiled here for early errors, and made into requests.

use std::path::{Path, PathBuf};

use clap::Args;
use thalweg_common::settings::keys;
use thalweg_common::{Error, Result, Settings, Zone, text_file};
use thalweg_plan::custom::FunctionSignature;
use thalweg_proto::{Edit, SubmitRequest};
use thalweg_sql::{Answer, CompileOptions, CompiledJob, CompiledScript, MAX_SCRIPT_BYTES};

use crate::client::{Client, new_request_id};
use crate::commands::describe;
use crate::output;
use crate::setting_flags::{JobFlags, Layers};

#[derive(Args, Debug)]
pub struct ScriptFlags {
    /// A Flink SQL script or the plan of a dataflow, or - for standard input
    pub file: PathBuf,

    /// The plan of the program's own dataflow, in place of the file's text.
    #[arg(skip)]
    pub text: Option<String>,

    #[command(flatten)]
    settings: JobFlags,
}

pub struct Script {
    pub jobs: Vec<CompiledJob>,
    pub answers: Vec<Answer>,
    pub submitter: Submitter,
    /// The file's name without its folder and extension.
    pub stem: String,
    /// Those already printed, which the cluster will give again.
    pub warnings: Vec<String>,
    text: String,
}

/// All beside its text that a script is compiled with, here and again on the cluster.
pub struct Submitter {
    pub layers: Layers,
    file_name: String,
    working_dir: PathBuf,
    zone: String,
    functions: Vec<FunctionSignature>,
}

fn read(file: &Path) -> Result<(&Path, String)> {
    let path = if file.as_os_str() == "-" { "/dev/stdin".as_ref() } else { file };
    Ok((path, text_file::read(path, MAX_SCRIPT_BYTES)?))
}

fn working_dir() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::io("find the working directory", &error))
}

/// A script for a deployment that exists. Only the cluster can compile it, since it has the deployment's settings.
pub fn edit(file: &Path) -> Result<Edit> {
    let ((path, script), working_dir) = (read(file)?, Some(working_dir()?.to_string_lossy().into_owned()));
    Ok(Edit { script, file_name: path.display().to_string(), working_dir })
}

impl ScriptFlags {
    pub fn new(file: PathBuf, settings: JobFlags) -> Self {
        Self { file, text: None, settings }
    }

    pub fn compile(&self) -> Result<Script> {
        let (submitter, text) = self.read()?;
        Script::compile(submitter, text)
    }

    /// Compiles it with the functions of a cluster, which is asked only if the script may create one.
    pub async fn compile_for(&self, cluster: Option<&mut Client>) -> Result<Script> {
        let (mut submitter, text) = self.read()?;
        if let Some(client) = cluster.filter(|_| text.to_ascii_uppercase().contains("FUNCTION")) {
            submitter.learn_functions(client).await?;
        }
        Script::compile(submitter, text)
    }

    fn read(&self) -> Result<(Submitter, String)> {
        let layers = self.settings.read()?;
        let (path, text) = self.text.clone().map_or_else(|| read(&self.file), |text| Ok((&*self.file, text)))?;
        Ok((Submitter::new(layers, path.display().to_string())?, text))
    }
}

impl Script {
    fn compile(submitter: Submitter, text: String) -> Result<Self> {
        let CompiledScript { jobs, answers, warnings } = thalweg_sql::compile(&text, &submitter.compile_options()?)?;
        output::warn_all(&warnings);
        let stem = Path::new(&submitter.file_name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { jobs, answers, submitter, stem, warnings, text })
    }

    /// The request that deploys one of the script's jobs; with no index, its only one.
    pub fn request(&self, name: &str, job_index: Option<usize>) -> SubmitRequest {
        self.submitter.request(name, &self.text, job_index)
    }
}

impl Submitter {
    pub fn new(layers: Layers, file_name: String) -> Result<Self> {
        Ok(Self {
            layers,
            file_name,
            working_dir: working_dir()?,
            zone: client_zone(),
            functions: thalweg_expr::custom::offered(),
        })
    }

    /// Takes a cluster's functions in place of those of this process.
    pub async fn learn_functions(&mut self, client: &mut Client) -> Result<()> {
        let offered = describe(client).await?.taskmanagers.into_iter().flat_map(|it| it.functions_json);
        self.functions = offered.filter_map(|json| serde_json::from_str(&json).ok()).collect();
        Ok(())
    }

    pub fn compile_options(&self) -> Result<CompileOptions> {
        let mut defaults = Settings::default();
        defaults.set(keys::LOCAL_TIME_ZONE.name, &self.zone)?;
        Ok(CompileOptions {
            file_name: self.file_name.clone(),
            defaults: defaults.overlaid(&self.layers.file),
            overrides: self.layers.flags.clone(),
            working_dir: Some(self.working_dir.clone()),
            functions: self.functions.clone(),
        })
    }

    pub fn request(&self, name: &str, script: &str, job_index: Option<usize>) -> SubmitRequest {
        SubmitRequest {
            name: name.to_owned(),
            script: script.to_owned(),
            file_name: self.file_name.clone(),
            // A file may be the cluster's own, with the daemons' settings in it too.
            defaults: self.layers.file.for_jobs().to_map(),
            overrides: self.layers.flags.to_map(),
            working_dir: Some(self.working_dir.to_string_lossy().into_owned()),
            job_index: job_index.map(|index| index as u32),
            request_id: new_request_id(),
            from_snapshot: None,
            allow_partial: false,
            preview: false,
            client_time_zone: Some(self.zone.clone()),
        }
    }
}

/// The zone of `TZ`, or else the machine's.
fn client_zone() -> String {
    let from_variable = std::env::var("TZ").ok().map(|name| name.trim_start_matches(':').to_owned());
    let names = from_variable.into_iter().chain(iana_time_zone::get_timezone().ok());
    names.into_iter().find(|name| Zone::parse(name).is_ok()).unwrap_or_else(|| "UTC".to_owned())
}
