//! The read-only HTTP server.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::Health;
use crate::error::{Error, Result};

pub async fn serve(address: &str, health: Arc<Health>) -> Result<()> {
    let failed = |error| {
        Error::usage(format!("cannot listen on {address}: {error}"))
            .with_fix("give --http a free host:port, or off")
    };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!(
        "serving health and metrics at http://{}",
        listener.local_addr().map_err(failed)?
    );
    let routes = Router::new().route("/healthz", get(healthz)).route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listener, routes.with_state(health)).into_future());
    Ok(())
}

async fn healthz(State(health): State<Arc<Health>>) -> impl IntoResponse {
    match health.verdict() {
        Ok(phase) => (StatusCode::OK, format!("{phase}\n")),
        Err(trouble) => (StatusCode::SERVICE_UNAVAILABLE, format!("{trouble}\n")),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        health.metrics(),
    )
}
