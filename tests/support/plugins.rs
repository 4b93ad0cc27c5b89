//! Two pipelines, one for each plugin, that read the same WAL and must publish the same.

use serde_json::{Value, json};

use super::{Database, Invocation, Kafka, Pipeline, Record, Walfeed};

pub const PLUGINS: [&str; 2] = ["pgoutput", "test_decoding"];

pub struct BothPlugins {
    pub db: Database,
    /// In the order of [`PLUGINS`].
    pub pipelines: [Pipeline; 2],
    args: Vec<String>,
    config: String,
}

impl BothPlugins {
    pub fn new() -> BothPlugins {
        BothPlugins::on(Database::new())
    }

    pub fn on(db: Database) -> BothPlugins {
        let pipelines = PLUGINS.map(|_| Pipeline::on(db.on(db.postgres()), &Kafka::shared()));
        BothPlugins { db, pipelines, args: Vec::new(), config: String::new() }
    }

    /// Sets the arguments and the config file of later runs. `{name}` in the file is the pipeline's.
    pub fn configure(&mut self, args: &[&str], config: &str) {
        self.args = args.iter().map(|arg| arg.to_string()).collect();
        self.config = config.into();
    }

    #[must_use = "the processes are killed when this is dropped"]
    #[track_caller]
    pub fn start(&self) -> [Walfeed; 2] {
        let mut both = self.commands().map(Invocation::spawn);
        both.iter_mut().for_each(|walfeed| _ = walfeed.wait_for_log("streaming from"));
        both
    }

    #[track_caller]
    pub fn catch_up(&self) -> [Walfeed; 2] {
        self.catch_up_exits_with(0)
    }

    #[track_caller]
    pub fn catch_up_exits_with(&self, code: i32) -> [Walfeed; 2] {
        let mut both = self.commands().map(|command| command.arg("--until-caught-up").spawn());
        both.iter_mut().for_each(|walfeed| walfeed.expect_exit(code));
        both
    }

    /// The [`brief`] events of a table in `public`, on which the plugins must agree.
    #[track_caller]
    pub fn events(&self, table: &str) -> Vec<Value> {
        self.events_in(&format!("public.{table}"))
    }

    /// The same for any topic, named without its prefix.
    #[track_caller]
    pub fn events_in(&self, topic: &str) -> Vec<Value> {
        let [first, second] = self.records_in(topic).map(|records| brief(&records));
        for (first, second) in first.iter().zip(&second) {
            assert_eq!(first, second, "pgoutput and test_decoding differ in {topic}");
        }
        assert_eq!(first.len(), second.len(), "the plugins differ in the length of {topic}");
        first
    }

    pub fn records_in(&self, topic: &str) -> [Vec<Record>; 2] {
        self.pipelines.each_ref().map(|it| it.kafka.read(&format!("{}.{topic}", it.name)))
    }

    /// Waits until each plugin has published at least `count` events of a table in `public`.
    #[track_caller]
    pub fn wait_for_events(&self, table: &str, count: usize) {
        self.pipelines.iter().for_each(|pipeline| _ = pipeline.wait_for_events(table, count));
    }

    fn commands(&self) -> [Invocation; 2] {
        [0, 1].map(|nth| {
            let pipeline = &self.pipelines[nth];
            let mut args = vec!["--plugin", PLUGINS[nth], "--config", "walfeed.toml"];
            args.extend(self.args.iter().map(String::as_str));
            let config = self.config.replace("{name}", &pipeline.name);
            pipeline.run_command(&args).file("walfeed.toml", config)
        })
    }
}

/// Each event as `[op, key, before, after]`, followed by `unchanged` if it has that. A tombstone
/// is `["tombstone", key]`.
pub fn brief(records: &[Record]) -> Vec<Value> {
    let one = |record: &Record| match (record.key_json(), record.json()) {
        (key, Value::Null) => json!(["tombstone", key]),
        (key, event) => {
            let parts = [&event["op"], &key, &event["before"], &event["after"]];
            parts.into_iter().chain(event.get("unchanged")).cloned().collect()
        }
    };
    records.iter().map(one).collect()
}
