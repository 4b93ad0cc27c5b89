//! A process's health and metrics, as an orchestrator sees them.

use super::{Walfeed, eventually, http_get};

pub struct Probe {
    pub address: String,
}

impl Probe {
    /// The arguments that a process needs to be probed.
    pub const HTTP: &str = "--http=127.0.0.1:0";

    #[track_caller]
    pub fn of(walfeed: &mut Walfeed) -> Probe {
        let line = walfeed.wait_for_log("serving health");
        Probe { address: line.rsplit_once("http://").unwrap().1.to_owned() }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(&self.address, path)
    }

    /// Waits until `/healthz` has this status and contains `text`, and returns its body.
    #[track_caller]
    pub fn wait_for(&self, status: u16, text: &str) -> String {
        eventually(&format!("/healthz to say {status} {text:?}"), || {
            let (found, body) = self.get("/healthz");
            (found == status && body.contains(text)).then_some(body)
        })
    }

    /// Waits for a metric to be there, and rounds it up. `name` includes any labels.
    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        eventually(name, || self.try_metric(name)).ceil() as u64
    }

    pub fn try_metric(&self, name: &str) -> Option<f64> {
        let metrics = self.get("/metrics").1;
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.map(|value| value.parse().unwrap())
    }
}
