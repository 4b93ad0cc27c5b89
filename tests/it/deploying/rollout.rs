//! A release's life on a real API server, with the real binary as its pods.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::pod::Pod;
use super::{items, tool};
use crate::positions::with_kites;
use crate::support::*;

fn values(pipeline: &Pipeline) -> Value {
    let url = pipeline.db.url() + "?sslmode=verify-full&sslrootcert=/run/secrets/tls/ca.crt";
    json!({
        "image": "walfeed:test",
        "serviceMonitor": {"enabled": true},
        "prometheusRule": {"enabled": true, "without": ["WalfeedLagging"]},
        "dashboard": {"enabled": true},
        "defaults": {
            "replicas": 2,
            "config": {"kafka": pipeline.kafka.bootstrap(), "tables": ["public.*"]},
        },
        "pipelines": {
            &pipeline.name: {
                "config": {
                    "postgres": url,
                    "kafka_properties": {"linger.ms": 1},
                    "topics": {"partitions": 2, "config": {"retention.ms": 31_536_000_000_u64}},
                    "table": {"public.kites": {"key": ["id"]}},
                },
                "secrets": {
                    "postgresPassword": {"name": "login", "key": "password"},
                    "kafkaProperties": {"client.rack": {"name": "login", "key": "rack"}},
                    "mounts": {"tls": "authority"},
                },
            },
            "logs": {
                "replicas": 1,
                "config": {"delivery": "at-least-once", "shutdown_seconds": 90, "scratch_limit_mb": 100},
                "nodeSelector": {"disk": "ssd"},
                "tolerations": [{"key": "batch", "operator": "Exists"}],
                "priorityClassName": "high",
                "podLabels": {"team": "data"},
                "env": [{"name": "WALFEED_LOG", "value": "debug"}],
                "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
                "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
            },
        },
    })
}

#[test]
fn a_release_streams_through_an_outage_a_new_password_and_an_upgrade() {
    let authority = Authority::new();
    let identity = authority.issue("postgres", &["127.0.0.1"]);
    let postgres = Postgres::builder()
        .tls(identity.certificate_pem(), identity.key_pem())
        .hba("host all all 127.0.0.1/32 scram-sha-256")
        .start();
    let pipeline = with_kites(Pipeline::on(postgres.database(), &Kafka::shared()));
    let cluster = Cluster::start();
    let set_secret =
        |password| cluster.put_secret("login", json!({"password": password, "rack": "a"}));
    let set_password =
        |p| postgres.execute(&format!("ALTER ROLE {} PASSWORD '{p}'", pipeline.db.name()));
    let insert_arrives = |id| {
        pipeline.db.execute(&format!("INSERT INTO kites VALUES ({id})"));
        assert_eq!(pipeline.wait_for_events("kites", id).len(), id);
    };
    let certificate = String::from_utf8(authority.certificate_pem()).unwrap();
    cluster.put_secret("authority", json!({"ca.crt": certificate}));
    set_secret("first");

    let mut values = values(&pipeline);
    cluster.release(&values);
    cluster.accepts("deploy/kubernetes/walfeed.yaml");
    let name = format!("deployment/cdc-{}", pipeline.name.replace('_', "-"));
    let deployment = cluster.get(&name);
    each_pod_is_built_around_its_settings(&cluster, &deployment);
    the_rules_load_and_watch_only_this_release(&cluster);

    // A pod that cannot sign in halts a rollout, and is not restarted.
    let old = Pod::create(&cluster, &deployment);
    let mut leader = old.start();
    leader.wait_for_log("password");
    assert!(old.passes("livenessProbe") && !old.passes("readinessProbe"));
    set_password("first");
    eventually("the pod to be ready", || old.passes("readinessProbe"));
    insert_arrives(1);
    assert_eq!(pipeline.kafka.partition_count(&pipeline.topic("kites")), 2);
    assert_eq!(
        pipeline.kafka.topic_config(&pipeline.topic("kites"), "retention.ms"),
        "31536000000"
    );
    old.exec(&["status"]).exits_with(0);

    set_password("second");
    postgres.stop_fast();
    eventually("the outage to show", || http_get(&old.address, "/healthz").0 == 503);
    assert!(old.passes("livenessProbe") && old.passes("readinessProbe"));
    set_secret("second");
    old.sync_volumes(&cluster);
    postgres.start();
    insert_arrives(2);

    values["pipelines"][&pipeline.name]["config"]["kafka_properties"]["linger.ms"] = json!(2);
    cluster.release(&values);
    let upgraded = cluster.get(&name);
    assert_ne!(upgraded["spec"]["template"], deployment["spec"]["template"]);
    assert_eq!(cluster.get("deployment/cdc-logs")["metadata"]["generation"], 1);
    let new = Pod::create(&cluster, &upgraded);
    let _standby = new.start();
    eventually("the standby to be ready", || new.passes("readinessProbe"));
    assert!(leader.terminate().success());
    insert_arrives(3);
}

fn each_pod_is_built_around_its_settings(cluster: &Cluster, fenced: &Value) {
    assert_eq!(fenced["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    let labels = &fenced["spec"]["template"]["metadata"]["labels"];
    let selects =
        |selector: &Value| selector.as_object().unwrap().iter().all(|(k, v)| labels[k] == *v);
    let (budgets, services) = (cluster.get("poddisruptionbudgets"), cluster.get("services"));
    assert_eq!(items(&budgets["items"]).count(), 1);
    assert!(selects(&budgets["items"][0]["spec"]["selector"]["matchLabels"]));
    assert_eq!(items(&services["items"]).filter(|s| selects(&s["spec"]["selector"])).count(), 1);

    let unfenced = cluster.get("deployment/cdc-logs");
    assert_eq!(unfenced["spec"]["strategy"]["type"], "Recreate");
    let pod = &unfenced["spec"]["template"]["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 100);
    assert_eq!(pod["volumes"][1]["emptyDir"]["sizeLimit"], "164Mi");
    assert_eq!(pod["containers"][0]["resources"]["requests"]["ephemeral-storage"], "164Mi");
}

fn the_rules_load_and_watch_only_this_release(cluster: &Cluster) {
    let (home, spec) = (Scratch::new("rules"), cluster.get("prometheusrule/cdc")["spec"].take());
    let file = home.write("rules.json", spec.to_string());
    Process::run(tool("promtool", &home).args(["check", "rules", &file]));
    for rule in items(&spec["groups"][0]["rules"]) {
        let expression = super::text(&rule["expr"]);
        assert!(
            expression.contains("{namespace=\"feeds\", job=") && expression.contains("cdc-logs")
        );
        assert_ne!(rule["alert"], "WalfeedLagging");
    }
}
