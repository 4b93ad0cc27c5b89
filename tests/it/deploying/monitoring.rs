//! The alert rules and the dashboard, against promtool and a real Prometheus that scrapes walfeed.

use std::fs::File;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{items, read, text, tool, try_output};
use crate::positions::with_kites;
use crate::support::*;

const RULES: &str = "deploy/chart/files/alerts.yaml";

#[test]
fn each_alert_fires_when_it_should() {
    let (home, cases) = (Scratch::new("promtool"), "tests/it/deploying/alerts.yaml");
    Process::run(tool("promtool", &home).args(["test", "rules", cases]));
    for alert in read(RULES).lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(read(cases).contains(alert), "{alert} has no test");
    }
}

#[test]
fn every_metric_that_a_rule_names_is_served_and_every_panel_has_data() {
    let postgres = Postgres::builder().setting("max_slot_wal_keep_size", "1GB").start();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
    let [target, address] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let _walfeed = pipeline.start(&["--http", &target]);
    pipeline.db.execute("INSERT INTO kites VALUES (1)");

    let home = Scratch::new("prometheus");
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [target]}]}],
    });
    let _prometheus = Process::spawn_logged(
        tool("prometheus", &home)
            .args(["--config.file", &home.write("config.yml", config.to_string())])
            .args(["--web.listen-address", &address, "--storage.tsdb.path"])
            .arg(home.join("data")),
        &home.join("log"),
        Signal::SIGKILL,
    );

    let rules = read(RULES);
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let metrics = words.filter(|word| word.starts_with("walfeed_") || word.starts_with("process_"));
    for query in metrics.map(String::from).chain(panel_queries(&pipeline.name)) {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        eventually(&format!("data for {query}"), || {
            let Ok((status, body)) = try_http_get(&address, &path) else { return false };
            assert_ne!(status, 400, "{body}");
            let answer: Value = serde_json::from_str(&body).unwrap_or_default();
            // -1 is what the dashboard shows for a pipeline that is down.
            items(&answer["data"]["result"]).any(|series| series["value"][1] != "-1")
        });
    }

    let metrics = File::open(home.write("metrics", classic(&http_get(&target, "/metrics").1)));
    try_output(tool("promtool", &home).args(["check", "metrics"]).stdin(metrics.unwrap())).unwrap();
}

/// With the variables filled in, as Grafana would.
fn panel_queries(name: &str) -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(&read("deploy/chart/files/dashboard.json")).unwrap();
    let variables =
        [("$__rate_interval", "1m"), ("$namespace", ".*"), ("$job", "any"), ("$name", name)];
    let targets =
        items(&dashboard["panels"]).flat_map(|panel| panel["targets"].as_array().unwrap());
    let fill =
        |query: &str| variables.iter().fold(query.to_owned(), |q, (from, to)| q.replace(from, to));
    targets.map(|target| fill(text(&target["expr"]))).collect()
}

/// promtool reads only the format from before OpenMetrics, which describes a counter under its `_total` name.
fn classic(metrics: &str) -> String {
    let counters =
        metrics.lines().filter_map(|l| l.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    counters.fold(metrics.into(), |text, name| {
        text.replace(&format!(" {name} "), &format!(" {name}_total "))
    })
}
