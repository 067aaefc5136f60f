//! The HTTP routes: metrics and probes.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use logwake_core::{Error, Phase, Result, Status};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde_json::json;
use tokio::net::TcpListener;

type Pipelines = Arc<[Arc<Status>]>;

pub struct Api {
    listener: TcpListener,
    metrics: PrometheusHandle,
}

impl Api {
    /// Takes the address, and becomes the process's recorder of metrics.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            Error::config(format!("cannot listen on {address}: {error}"))
                .with_remedy("choose another address with --listen")
        })?;
        let metrics = PrometheusBuilder::new()
            .install_recorder()
            .map_err(|error| Error::stop(format!("cannot record metrics: {error}")))?;
        tracing::info!("listening on http://{}", listener.local_addr().unwrap_or(address));
        Ok(Self { listener, metrics })
    }

    /// Serves until it is dropped.
    pub async fn serve(self, pipelines: Vec<Arc<Status>>) {
        let Self { listener, metrics } = self;
        let render = async move || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render());
        let routes = Router::new()
            .route("/metrics", get(render))
            .route("/healthz", get(health))
            .route("/readyz", get(readiness))
            .fallback(not_found)
            .with_state(pipelines.into());
        if let Err(error) = axum::serve(listener, routes).await {
            tracing::error!("the HTTP server ended: {error}");
        }
    }
}

/// Bad only after a failure for good: a restart does not help with an outage that is waited for.
async fn health(State(pipelines): State<Pipelines>) -> impl IntoResponse {
    report(&pipelines, |status| status.phase() != Phase::Failed)
}

/// Good only while changes flow to every sink.
async fn readiness(State(pipelines): State<Pipelines>) -> impl IntoResponse {
    report(&pipelines, |status| status.phase() != Phase::Starting && status.trouble().is_none())
}

fn report(pipelines: &Pipelines, is_good: fn(&Status) -> bool) -> (StatusCode, Json<serde_json::Value>) {
    let is_good = pipelines.iter().all(|status| is_good(status));
    let is_troubled = pipelines.iter().any(|status| status.trouble().is_some());
    let (code, word) = match (is_good, is_troubled) {
        (true, false) => (StatusCode::OK, "ok"),
        (true, true) => (StatusCode::OK, "degraded"),
        (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
    };
    let describe = |status: &Arc<Status>| json!({ "id": status.pipeline(), "state": status.phase().name(), "trouble": status.trouble() });
    (code, Json(json!({ "status": word, "pipelines": pipelines.iter().map(describe).collect::<Vec<_>>() })))
}

async fn not_found() -> impl IntoResponse {
    let problem = json!({ "title": "Not Found", "status": 404, "detail": "the routes are /metrics, /healthz and /readyz" });
    (StatusCode::NOT_FOUND, [(header::CONTENT_TYPE, "application/problem+json")], problem.to_string())
}
