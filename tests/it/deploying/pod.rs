//! Does a kubelet's work for one pod, from the objects that the API server holds.
//!
//! Only two things differ from a container: mounts lie under a directory, and the port is a free one on loopback.

use std::fs;

use base64::prelude::*;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{items, text};
use crate::support::*;

pub struct Pod {
    spec: Value,
    root: Scratch,
    pub address: String,
}

impl Pod {
    /// Has the API server admit a pod of `deployment`, and mounts its volumes.
    pub fn create(cluster: &Cluster, deployment: &Value) -> Pod {
        let (mut pod, name) =
            (deployment["spec"]["template"].clone(), unique_name("pod").replace('_', "-"));
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) =
            (json!("v1"), json!("Pod"), json!(name));
        cluster.apply(&pod);
        let spec = cluster.get(&format!("pod/{name}"))["spec"].take();
        let pod =
            Pod { spec, root: Scratch::new("pod"), address: format!("127.0.0.1:{}", free_port()) };
        pod.sync_volumes(cluster);
        pod
    }

    fn container(&self) -> &Value {
        &self.spec["containers"][0]
    }

    pub fn sync_volumes(&self, cluster: &Cluster) {
        for mount in items(&self.container()["volumeMounts"]) {
            let volume = items(&self.spec["volumes"]).find(|v| v["name"] == mount["name"]).unwrap();
            let directory = self.root.join(&text(&mount["mountPath"])[1..]);
            fs::create_dir_all(&directory).unwrap();
            for (name, content) in self.files(cluster, volume) {
                fs::write(directory.join(".new"), content).unwrap();
                fs::rename(directory.join(".new"), directory.join(name)).unwrap();
            }
        }
    }

    fn files(&self, cluster: &Cluster, volume: &Value) -> Vec<(String, Vec<u8>)> {
        let data = |kind: &str, name: &Value| {
            cluster.get(&format!("{kind}/{}", text(name)))["data"].as_object().unwrap().clone()
        };
        let decode = |value: &Value| BASE64_STANDARD.decode(text(value)).unwrap();
        let mut files = Vec::new();
        if let Some(map) = volume.get("configMap") {
            for (name, content) in data("configmap", &map["name"]) {
                let listen =
                    format!("\"0.0.0.0:{}\"", self.container()["ports"][0]["containerPort"]);
                assert!(text(&content).contains(&listen), "it does not listen on {listen}");
                let content = text(&content).replace(&listen, &format!("{:?}", self.address));
                files.push((name, self.relocate(&content).into()));
            }
        }
        if let Some(secret) = volume.get("secret") {
            let keys = data("secret", &secret["secretName"]);
            files.extend(keys.into_iter().map(|(name, content)| (name, decode(&content))));
        }
        for source in items(&volume["projected"]["sources"]) {
            let keys = data("secret", &source["secret"]["name"]);
            for item in items(&source["secret"]["items"]) {
                files.push((text(&item["path"]).into(), decode(&keys[text(&item["key"])])));
            }
        }
        files
    }

    fn relocate(&self, setting: &str) -> String {
        let mounts =
            items(&self.container()["volumeMounts"]).map(|mount| text(&mount["mountPath"]));
        mounts.fold(setting.into(), |setting, path| {
            setting.replace(path, &format!("{}{path}", self.root.path().display()))
        })
    }

    /// As `kubectl exec POD -- walfeed ARGS`.
    pub fn exec(&self, args: &[&str]) -> Invocation {
        items(&self.container()["env"]).fold(Walfeed::command(args), |command, variable| {
            command.env(text(&variable["name"]), self.relocate(text(&variable["value"])))
        })
    }

    pub fn start(&self) -> Walfeed {
        self.exec(&items(&self.container()["args"]).map(text).collect::<Vec<_>>()).spawn()
    }

    /// Takes `livenessProbe` or `readinessProbe`.
    pub fn passes(&self, probe: &str) -> bool {
        let request = &self.container()[probe]["httpGet"];
        assert_eq!(request["port"], self.container()["ports"][0]["name"]);
        try_http_get(&self.address, text(&request["path"])).is_ok_and(|(status, _)| status == 200)
    }
}
