//! The page at `/`, and the report that it polls.

mod report;

use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};

use super::Health;
use report::History;

pub fn routes(health: &Arc<Health>) -> Router<Arc<Health>> {
    let (history, health) = (Arc::new(History::default()), health.clone());
    let recorder = (history.clone(), health.clone());
    tokio::spawn(async move { recorder.0.record(&recorder.1).await });
    Router::new().route("/page.json", get(async move || Json(history.report(&health))))
}
