use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use logwake_api::Api;
use logwake_core::{Error, ErrorKind, Finding, Pipeline, Result};

use super::console::Console;
use super::{Sinks, exit_code, file_name, progress, stop_on_signal};
use crate::assemble::Assembly;
use crate::storage::{DEFAULT_DATA_DIR, Storage};

#[derive(Args)]
pub(super) struct Run {
    /// Native YAML pipelines, Kafka Connect connector JSON, or .properties files
    #[arg(required = true, value_name = "FILE", value_parser = file_name)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    sinks: Sinks,
    /// Where checkpoints are kept; it must outlive the process
    #[arg(long, env = "LOGWAKE_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
    /// The address of /metrics, /healthz and /readyz
    #[arg(long, env = "LOGWAKE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("it must be HOST:PORT")
}

impl Run {
    pub async fn execute(self, console: &Console) -> Result<u8> {
        let stop = stop_on_signal()?;
        let pipelines = self.pipelines()?;
        let storage = Storage::open(&self.data_dir)?;
        let api = Api::bind(self.listen).await?;
        tokio::spawn(api.serve(pipelines.iter().map(|pipeline| pipeline.status.clone()).collect()));

        let run = async |pipeline: &Pipeline| {
            let ended = tokio::select! {
                ended = storage.run(pipeline, &stop) => ended,
                never = progress::show(&pipeline.status, console) => match never {},
            };
            let id = pipeline.status.pipeline();
            match &ended {
                Ok(()) => tracing::info!(pipeline = %id, "stopped"),
                Err(error) => tracing::error!(pipeline = %id, "failed: {error}"),
            }
            ended.map_or_else(|error| exit_code(&error), |()| 0)
        };
        let codes: Vec<u8> = pipelines.iter().map(run).collect::<FuturesUnordered<_>>().collect().await;
        // A pipeline that failed while others went on does not make a later stop unclean.
        let code = if stop.is_cancelled() { codes.last() } else { codes.iter().max() };
        Ok(code.copied().unwrap_or(0))
    }

    /// Nothing starts unless every file is right.
    fn pipelines(&self) -> Result<Vec<Pipeline>> {
        let (mut pipelines, mut problems) = (Vec::<Pipeline>::new(), Vec::new());
        for file in &self.files {
            let assembled = self.sinks.load(file).and_then(|definition| {
                let pipeline = Assembly::new(&definition, None).into_pipeline().and_then(|pipeline| {
                    let id = pipeline.status.pipeline();
                    match pipelines.iter().any(|other| other.status.pipeline() == id) {
                        true => Err(Error::config(format!("another pipeline has the id {id}"))),
                        false => Ok(pipeline),
                    }
                });
                pipeline.map_err(|error| error.about(file.display()))
            });
            match assembled {
                Ok(pipeline) => pipelines.push(pipeline),
                Err(error) => problems.push(error.into()),
            }
        }
        Finding::refuse_problems(&problems, ErrorKind::Config).map(|()| pipelines)
    }
}
