//! The read-only HTTP server.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::{Health, metrics, page};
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
    let routes = page::routes(&health)
        .route("/healthz", get(healthz))
        .route("/livez", get(livez))
        .route("/readyz", get(readyz))
        .route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes.with_state(health)).into_future());
    Ok(())
}

fn answer(good: bool, text: impl Display) -> (StatusCode, String) {
    (if good { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, format!("{text}\n"))
}

/// For alerts and people. A restart mends nothing that this reports.
async fn healthz(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let verdict = health.facts().verdict();
    answer(verdict.healthy, verdict)
}

async fn livez(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let alive = health.facts().condition.is_alive(Instant::now());
    answer(alive, if alive { "alive" } else { "the pipeline's thread is wedged" })
}

/// Once ready, always ready: an outage must not take the metrics out of service.
async fn readyz(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let facts = health.facts();
    if facts.condition.ready { answer(true, "ready") } else { answer(false, facts.verdict()) }
}

async fn scrape(State(health): State<Arc<Health>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        metrics::text(&health),
    )
}
