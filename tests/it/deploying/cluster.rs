//! A real Kubernetes API server on etcd. It validates, admits and stores objects, and runs nothing.

use std::process::Command;

use serde_json::{Value, json};

use super::{json_from, tool, try_output};
use crate::support::*;

pub struct Cluster {
    _servers: [Process; 2],
    home: Scratch,
}

impl Cluster {
    /// Its namespace `feeds` admits only pods that meet the restricted security standard.
    pub fn start() -> Cluster {
        let home = Scratch::new("kubernetes");
        let (port, log) = (free_port(), home.join("log"));
        let [store, peer] = [free_port(), free_port()].map(|p| format!("http://127.0.0.1:{p}"));
        let etcd = Process::spawn_logged(
            tool("etcd", &home)
                .args(["--listen-client-urls", &store, "--advertise-client-urls", &store])
                .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
                .args(["--initial-cluster", &format!("default={peer}"), "--data-dir"])
                .arg(home.join("etcd")),
            &log,
            Signal::SIGKILL,
        );

        let authority = Authority::new();
        let identity = authority.issue("kubernetes", &["127.0.0.1"]);
        let key = home.write("key", identity.key_pem());
        let token = format!("{:x}", rand::random::<u128>());
        let flags = [
            ("etcd-servers", store),
            ("bind-address", "127.0.0.1".into()),
            ("advertise-address", "127.0.0.1".into()),
            ("endpoint-reconciler-type", "none".into()),
            ("secure-port", port.to_string()),
            ("tls-cert-file", home.write("certificate", identity.certificate_pem())),
            ("tls-private-key-file", key.clone()),
            ("token-auth-file", home.write("tokens", format!("{token},test,1,system:masters"))),
            ("service-account-issuer", "test".into()),
            ("service-account-key-file", home.join("certificate").display().to_string()),
            ("service-account-signing-key-file", key),
        ];
        let mut server = Process::spawn_logged(
            tool("kube-apiserver", &home).args(flags.map(|(name, v)| format!("--{name}={v}"))),
            &log,
            Signal::SIGKILL,
        );
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "feeds"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": home.write("authority", authority.certificate_pem()),
            }}],
        });
        home.write("kubeconfig", kubeconfig.to_string());
        eventually("the API server to be ready", || {
            assert!(server.status().is_none(), "{}", home.read("log"));
            try_output(tool("kubectl", &home).args(["get", "--raw=/readyz"])).is_ok()
        });

        let cluster = Cluster { _servers: [server, etcd], home };
        cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "Namespace", "metadata":
                {"name": "feeds", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
            operator_kind("ServiceMonitor"),
            operator_kind("PrometheusRule"),
        ]}));
        Process::run(cluster.tool("kubectl").args([
            "wait",
            "--for=condition=Established",
            "crd",
            "--all",
        ]));
        cluster
    }

    pub fn tool(&self, name: &str) -> Command {
        tool(name, &self.home)
    }

    pub fn apply(&self, object: &Value) {
        let file = self.home.write("object.json", object.to_string());
        Process::run(self.tool("kubectl").args(["apply", "--validate=strict", "-f", &file]));
    }

    /// Takes `kind/name`.
    pub fn get(&self, object: &str) -> Value {
        json_from(self.tool("kubectl").args(["get", "--output=json", object]))
    }

    pub fn put_secret(&self, name: &str, data: Value) {
        let metadata = json!({"name": name});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    }

    /// Installs or upgrades the release `cdc`. Helm alone would pass over unknown fields.
    pub fn release(&self, values: &Value) {
        let file = self.home.write("values.json", values.to_string());
        Process::run(self.tool("helm").args([
            "upgrade",
            "--install",
            "cdc",
            "deploy/chart",
            "-f",
            &file,
        ]));
        let manifests = try_output(self.tool("helm").args(["get", "manifest", "cdc"])).unwrap();
        self.accepts(&self.home.write("release.yaml", manifests));
    }

    pub fn accepts(&self, file: &str) {
        let strictly = ["--dry-run=server", "--validate=strict", "-f", file];
        Process::run(self.tool("kubectl").arg("apply").args(strictly));
    }
}

/// Stands in for a definition of the Prometheus Operator's, and takes any content.
fn operator_kind(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
        "spec": {
            "group": "monitoring.coreos.com", "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
