//! From a commit to a `read_committed` consumer, under a steady load; and a pipeline at rest.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Message;

use crate::debezium;
use crate::measure::cpu;
use crate::rig::{Rig, drop_slots};
use crate::support::*;
use crate::topics::Topics;
use crate::workloads::pgbench;

const TABLE: &str = "CREATE TABLE pings (id bigserial PRIMARY KEY, sent bigint, note text)";
/// The row's clock is read just before its commit, so the commit's own flush counts for everyone.
const PING: &str = "INSERT INTO pings (sent, note)
    VALUES (extract(epoch FROM clock_timestamp()) * 1e6, repeat(md5(random()::text), 6));";

struct Course<'a> {
    rig: &'a Rig<'a>,
    db: Database,
    topics: Topics,
}

pub fn all(rig: &Rig) {
    let db = rig.database();
    db.execute(TABLE);
    let course = Course { rig, topics: Topics::create(&rig.kafka, &db, ["pings"].into_iter()), db };
    println!("\nlatency: one insert in each of 1000 transactions a second");
    println!("  {:<32}{:>9}{:>9}{:>12}  p99 of each run", "", "p50 ms", "p99 ms", "CPU, cores");
    for delivery in ["exactly-once", "at-least-once"] {
        let names = ["walfeed", "Debezium"].map(|reader| format!("{reader}, {delivery}"));
        let worker = rig.options.wants(&names[1]).then(|| course.worker(delivery));
        let mut results = [Vec::new(), Vec::new()];
        for run in 0..=rig.options.runs {
            let ours = rig.options.wants(&names[0]).then(|| course.walfeed(delivery));
            let theirs = worker.as_ref().map(|worker| course.debezium(worker));
            // The first run warms the JVMs.
            for (all, new) in results.iter_mut().zip([ours, theirs]).filter(|_| run > 0) {
                all.extend(new);
            }
        }
        names.iter().zip(results).for_each(|(name, runs)| report(name, runs));
    }
    course.rest();
}

/// The median and the 99th percentile in milliseconds, and the share of a core.
type Figures = [f64; 3];

fn report(name: &str, mut runs: Vec<Figures>) {
    let each: Vec<_> = runs.iter().map(|run| format!("{:.1}", run[1])).collect();
    runs.sort_by(|a, b| a[1].total_cmp(&b[1]));
    if let Some([p50, p99, cores]) = runs.get(runs.len() / 2) {
        println!("  {name:<32}{p50:>9.1}{p99:>9.1}{cores:>12.2}  {}", each.join(" "));
    }
}

impl Course<'_> {
    fn worker(&self, delivery: &str) -> Connect {
        let worker = debezium::worker(self.rig);
        match delivery {
            "exactly-once" => {
                worker.distributed().property("exactly.once.source.support", "enabled").start()
            }
            _ => self.rig.connect.get_or_init(|| worker.start()).clone(),
        }
    }

    fn command(&self, name: &str, delivery: &str) -> Invocation {
        let flags = ["--table", "public.pings", "--snapshot", "never", "--delivery", delivery];
        self.rig.walfeed(&self.db, &self.db.url(), name, "").args(&flags)
    }

    fn walfeed(&self, delivery: &str) -> Figures {
        let mut walfeed = self.command(&unique_name("live"), delivery).spawn();
        walfeed.wait_for_log("streaming from");
        let figures = self.under_load(walfeed.id());
        walfeed.terminate();
        drop_slots(&self.db, "");
        figures
    }

    fn debezium(&self, worker: &Connect) -> Figures {
        let properties =
            debezium::properties(&self.db, &unique_name("live"), debezium::FOR_LATENCY);
        let connector = Connector::create(worker, properties);
        connector.wait_until_streaming(&self.db);
        let pid = worker.process().id();
        let figures = self.under_load(pid);
        drop(connector);
        drop_slots(&self.db, "");
        figures
    }

    /// The first fifth of the events is left out.
    fn under_load(&self, pid: u32) -> Figures {
        // pgbench runs as the server's user, who can read this directory.
        let (events, path) =
            (self.rig.options.scaled(2500) * 4, self.db.postgres().socket_dir().join("ping.sql"));
        std::fs::write(&path, PING).unwrap();
        let script = format!("--file={}", path.display());
        let each = format!("--transactions={}", events / 4);
        let load =
            ["--no-vacuum", "--protocol=prepared", "--client=4", "--rate=1000", &each, &script];
        let from = self.topics.ends(&self.topics.names);
        let (mut delays, cpu_before, began) = (Vec::new(), cpu(pid)[0], Instant::now());
        thread::scope(|scope| {
            let db = &self.db;
            scope.spawn(|| pgbench(db, "on", &load));
            self.topics.read(&from, events, |message| {
                let now = jiff::Timestamp::now().as_microsecond();
                let event: serde_json::Value =
                    serde_json::from_slice(message.payload().unwrap()).unwrap();
                delays.push(now - event["after"]["sent"].as_i64().unwrap());
            });
        });
        let cores = (cpu(pid)[0] - cpu_before) / began.elapsed().as_secs_f64();
        assert_eq!(delays.len() as u64, events);
        let mut delays = delays.split_off(delays.len() / 5);
        delays.sort_unstable();
        let percentile = |nth: usize| delays[delays.len() * nth / 100] as f64 / 1000.0;
        [percentile(50), percentile(99), cores]
    }

    fn rest(&self) {
        let name = unique_name("rest");
        self.command(&name, "exactly-once").arg("--until-caught-up").exits_with(0);
        self.db.execute(PING);
        let consumer = self.topics.consumer(&self.topics.ends(&self.topics.names));
        let began = Instant::now();
        let walfeed = self.command(&name, "exactly-once").spawn();
        eventually("the first event", || consumer.poll(Duration::from_millis(100))?.ok().map(drop));
        println!(
            "  from walfeed's start to its first event: {:.2} s",
            began.elapsed().as_secs_f64()
        );
        thread::sleep(Duration::from_secs(1));
        let (before, seconds) = (cpu(walfeed.id())[0], self.rig.options.scaled(20));
        thread::sleep(Duration::from_secs(seconds));
        let share = (cpu(walfeed.id())[0] - before) / seconds as f64;
        println!("  idle for {seconds} s: {:.2}% of a core", share * 100.0);
    }
}
