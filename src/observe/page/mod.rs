//! The page at `/`, and the report that it polls. The page is one document that loads nothing.

mod report;

use std::sync::Arc;

use axum::http::header;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Health;
use report::History;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("format.js"),
    include_str!("plot.js"),
    include_str!("page.js")
);

pub fn routes(health: &Arc<Health>) -> Router<Arc<Health>> {
    let history = Arc::new(History::default());
    tokio::spawn(history.clone().record(health.clone()));
    let health = health.clone();
    let report =
        async move || ([(header::CACHE_CONTROL, "no-store")], Json(history.report(&health)));
    Router::new().route("/", get(page)).route("/page.json", get(report))
}

async fn page() -> impl IntoResponse {
    let hash = |text: &str| BASE64_STANDARD.encode(openssl::sha::sha256(text.as_bytes()));
    // With trusted types, the browser itself refuses to parse any string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        hash(SCRIPT),
        hash(STYLE)
    );
    let html = include_str!("index.html").replace("{style}", STYLE).replace("{script}", SCRIPT);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(html))
}
