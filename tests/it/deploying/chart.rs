//! What the chart renders and refuses, without a cluster.

use super::{read, tool, try_output};
use crate::support::*;

/// The example's values, with those of its pipeline `shop` changed by `--set`. A leading `/` names the top.
fn render(changes: &[&str]) -> Result<String, String> {
    let home = Scratch::new("helm");
    let mut helm = tool("helm", &home);
    helm.args(["template", "walfeed", "deploy/chart", "--values=deploy/kubernetes/values.yaml"]);
    for change in changes {
        let path = change.strip_prefix('/').map_or(format!("pipelines.shop.{change}"), Into::into);
        helm.args(["--set", &path]);
    }
    try_output(&mut helm)
}

#[test]
fn the_plain_manifests_and_the_version_are_current() {
    let rendered = render(&[]).unwrap();
    assert!(
        rendered.trim() == read("deploy/kubernetes/walfeed.yaml").trim(),
        "run ./dev manifests"
    );
    let version = format!("appVersion: {}\n", env!("CARGO_PKG_VERSION"));
    assert!(read("deploy/chart/Chart.yaml").contains(&version));

    let home = Scratch::new("helm");
    let lint = ["lint", "--strict", "deploy/chart", "--values=deploy/kubernetes/values.yaml"];
    Process::run(tool("helm", &home).args(lint));
}

#[test]
fn values_that_would_break_a_guarantee_or_leak_a_secret_are_refused() {
    let cases: &[(&[&str], &str)] = &[
        (&["/image="], "image is required"),
        (&["config.delivery=at-least-once"], "takes one replica"),
        (&["/defaults.config.delivery=at-least-once"], "takes one replica"),
        (&["config.delivery=At-Least-Once"], "delivery"),
        (&["env[0].name=WALFEED_DELIVERY"], "env has WALFEED_DELIVERY"),
        (&["config.snapshot=only"], "as a Job"),
        (&["config.postgres=postgres://app:hunter2@db/shop"], "holds a password"),
        (&["config.postgres=host=db password=hunter2"], "holds a password"),
        (&["config.kafka_properties.sasl.password=hunter2"], "holds a secret"),
        (&[r"config.kafka_properties.ssl\.key\.pem=hunter2"], "holds a secret"),
        (&["config.http=off"], "http"),
        (&["config.scratch_dir=/tmp"], "scratch_dir"),
        (&["replica=2"], "replica"),
        (&["/pipelines.Shop.replicas=1"], "Shop"),
        (&["/pipelines.a_b.replicas=1", "/pipelines.a-b.replicas=1"], "share its slot"),
        (&["/prometheusRule.enabled=true"], "needs serviceMonitor"),
    ];
    for (changes, complaint) in cases {
        let error = render(changes).expect_err(complaint);
        assert!(error.contains(complaint) && !error.contains("hunter2"), "{changes:?}: {error}");
    }
}

#[test]
fn zero_false_and_null_override_a_default() {
    let rendered = render(&[
        "/defaults.config.streaming=true",
        "config.streaming=false",
        "replicas=0",
        "/podSecurityContext.runAsUser=null",
    ]);
    let rendered = rendered.unwrap();
    assert!(rendered.contains("replicas: 0") && rendered.contains("streaming = false"));
    assert!(!rendered.contains("runAsUser"));
}
