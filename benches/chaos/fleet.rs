//! Three walfeed instances with one configuration, restarted as an orchestrator would.

use std::sync::{Mutex, MutexGuard};

use crate::journal;
use crate::support::*;
use crate::world::{NAME, TIMEOUT};

pub struct Fleet {
    postgres: String,
    kafka: String,
    flags: Vec<String>,
    /// A fault holds the lock for as long as its instance is frozen or down.
    instances: Vec<Mutex<Instance>>,
}

pub struct Instance {
    pub walfeed: Walfeed,
    http: String,
}

impl Instance {
    /// Empty until it listens.
    fn health(&self) -> String {
        try_http_get(&self.http, "/healthz").map(|(_, body)| body).unwrap_or_default()
    }

    fn leads(&self) -> bool {
        let health = self.health();
        health.starts_with("streaming") || health.starts_with("stalled")
    }
}

impl Fleet {
    pub fn start(postgres: String, kafka: String, flags: Vec<String>) -> Fleet {
        let mut fleet = Fleet { postgres, kafka, flags, instances: Vec::new() };
        for _ in 0..3 {
            let http = format!("127.0.0.1:{}", free_port());
            fleet.instances.push(Mutex::new(Instance { walfeed: fleet.spawn(&http), http }));
        }
        fleet
    }

    pub fn command(&self, subcommand: &str) -> Invocation {
        Walfeed::command(&[subcommand, "--name", NAME]).args(&[
            "--postgres",
            &self.postgres,
            "--kafka",
            &self.kafka,
        ])
    }

    pub fn run(&self, http: &str) -> Invocation {
        self.command("run")
            .args(&["--table", "public.*", "--insert-only", "public.ledger", "--http", http])
            .args(&["--timeout-seconds", &TIMEOUT.as_secs().to_string()])
            .args(&self.flags.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn spawn(&self, http: &str) -> Walfeed {
        let walfeed = self.run(http).spawn();
        journal::follow(&walfeed);
        walfeed
    }

    /// Replaces an instance that has ended.
    pub fn restart(&self, instance: &mut Instance) {
        journal::collect(instance.walfeed.id());
        instance.walfeed = self.spawn(&instance.http);
    }

    fn unharmed(&self) -> impl Iterator<Item = MutexGuard<'_, Instance>> {
        self.instances.iter().filter_map(|instance| instance.try_lock().ok())
    }

    pub fn is_streaming(&self) -> bool {
        self.assert_sound();
        self.unharmed().any(|instance| instance.leads())
    }

    pub fn is_catching_up(&self) -> bool {
        let metrics =
            |instance: MutexGuard<'_, Instance>| try_http_get(&instance.http, "/metrics").ok();
        self.unharmed()
            .filter_map(metrics)
            .any(|(_, text)| text.contains("\nwalfeed_catching_up 1"))
    }

    /// The leader, or while there is none, an instance that may be about to lead.
    pub fn victim(&self) -> MutexGuard<'_, Instance> {
        eventually("an instance to strike", || {
            let leader = self.unharmed().find(|instance| instance.leads());
            leader
                .or_else(|| self.unharmed().find(|instance| instance.health() != "standby\n"))
                .or_else(|| self.unharmed().next())
        })
    }

    /// No fault here is a reason to exit, or to ask for an operator.
    pub fn assert_sound(&self) {
        for mut instance in self.unharmed() {
            let (pid, health) = (instance.walfeed.id(), instance.health());
            assert!(instance.walfeed.is_running(), "walfeed {pid} exited by itself");
            assert!(!health.starts_with("stopped"), "walfeed {pid} {health}");
        }
    }

    pub fn while_stopped(&self, work: impl FnOnce()) {
        let mut instances: Vec<_> = self.instances.iter().map(|one| one.lock().unwrap()).collect();
        instances.iter().for_each(|instance| instance.walfeed.signal(Signal::SIGTERM));
        instances.iter_mut().for_each(|instance| _ = instance.walfeed.wait());
        work();
        instances.iter_mut().for_each(|instance| self.restart(instance));
    }
}
