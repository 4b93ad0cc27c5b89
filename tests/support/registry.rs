//! A real schema registry, Apicurio's, through its Confluent-compatible API.

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::http::try_http;
use super::kafka::JVM_FLAGS;
use super::scratch::installed;
use super::{Process, Scratch, Signal, eventually, free_port};

/// What comes before `/subjects`.
pub const REGISTRY_PATH: &str = "/apis/ccompat/v6";

pub struct Registry {
    port: u16,
    _process: Process,
    _files: Scratch,
}

impl Registry {
    /// Its subjects are backward compatible, as Confluent's are by default. Do it no harm.
    pub fn shared() -> &'static Registry {
        static SHARED: OnceLock<Registry> = OnceLock::new();
        SHARED.get_or_init(Registry::start)
    }

    fn start() -> Registry {
        let (port, files) = (free_port(), Scratch::new("registry"));
        let mut command = Command::new("java");
        command
            .current_dir(files.path())
            .args(JVM_FLAGS)
            .arg(format!("-Djava.io.tmpdir={}", files.path().display()))
            // Two new subjects at once can collide in its in-memory database, so it takes turns.
            .arg("-Dquarkus.thread-pool.max-threads=1")
            .args(["-Dquarkus.http.host=127.0.0.1", &format!("-Dquarkus.http.port={port}"), "-jar"])
            .arg(installed("TEST_REGISTRY").join("registry.jar"));
        let mut process = Process::spawn_logged(&mut command, &files.join("log"), Signal::SIGKILL);
        let rule = json!({"compatibility": "BACKWARD"}).to_string();
        eventually("the schema registry to start", || {
            assert!(process.status().is_none(), "the registry ended:\n{}", files.read("log"));
            let path = format!("{REGISTRY_PATH}/config");
            try_http(&format!("127.0.0.1:{port}"), "PUT", &path, &rule).is_ok_and(|a| a.0 == 200)
        });
        Registry { port, _process: process, _files: files }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{REGISTRY_PATH}", self.port)
    }

    /// The status and the body of the answer.
    pub fn call(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        let address = format!("127.0.0.1:{}", self.port);
        try_http(&address, method, &format!("{REGISTRY_PATH}{path}"), body).expect(path)
    }

    #[track_caller]
    fn expect(&self, method: &str, path: &str, body: &str) -> Value {
        let (status, answer) = self.call(method, path, body);
        assert_eq!(status, 200, "{method} {path}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    pub fn register(&self, subject: &str, schema: &str) -> u32 {
        let body = json!({"schema": schema}).to_string();
        self.expect("POST", &format!("/subjects/{subject}/versions"), &body)["id"].as_u64().unwrap()
            as u32
    }

    #[track_caller]
    pub fn delete(&self, subject: &str) {
        self.expect("DELETE", &format!("/subjects/{subject}"), "");
    }

    #[track_caller]
    pub fn schema(&self, id: u32) -> String {
        self.expect("GET", &format!("/schemas/ids/{id}"), "")["schema"].as_str().unwrap().into()
    }

    /// The subjects that begin with `prefix`, sorted.
    pub fn subjects(&self, prefix: &str) -> Vec<String> {
        let mut all: Vec<String> =
            serde_json::from_value(self.expect("GET", "/subjects", "")).unwrap();
        all.retain(|subject| subject.starts_with(prefix));
        all.sort();
        all
    }

    /// A subject's schemas, oldest first.
    #[track_caller]
    pub fn versions(&self, subject: &str) -> Vec<Value> {
        let path = format!("/subjects/{subject}/versions");
        let versions = self.expect("GET", &path, "");
        let fetch = |version| self.expect("GET", &format!("{path}/{version}"), "");
        let parse = |found: Value| serde_json::from_str(found["schema"].as_str().unwrap()).unwrap();
        versions.as_array().unwrap().iter().map(fetch).map(parse).collect()
    }
}
