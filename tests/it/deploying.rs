//! What is in `deploy/` and `docker/`, put before the tools that will read it. No container is run.

mod chart;
mod cluster;
mod compose;
mod monitoring;
mod pod;
mod rollout;
mod systemd;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A tool that runs in the repository, and sees none of the developer's clusters or engines.
fn tool(name: &str, home: &Scratch) -> Command {
    let path = std::env::var_os("TEST_DEPLOY_PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    let mut command = Command::new(found.unwrap_or_else(|| {
        panic!("{name} is missing. Run ./dev test, or see the tools in docs/deploying.md")
    }));
    command.current_dir(ROOT).env_clear().env("PATH", path).env("HOME", home.path());
    command.env("KUBECONFIG", home.join("kubeconfig"));
    command.env("DOCKER_HOST", format!("unix://{}", home.join("no-engine").display()));
    command
}

/// Its standard output, or its standard error if it fails.
fn try_output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
fn json_from(command: &mut Command) -> Value {
    serde_json::from_str(&try_output(command).unwrap()).unwrap()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).expect(path)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The items of an array that may be absent.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
