//! Avro, against Apicurio Registry, read by Apache's Java library.

mod connecting;
mod debezium;
mod events;
mod gateway;
mod options;
mod subjects;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::*;

/// A pipeline with a config file.
struct Feed {
    pipeline: Pipeline,
    files: Scratch,
}

impl Feed {
    /// Writes Avro, with `registry` as the rest of its `[registry]` section and whatever follows that.
    fn new(registry: &str) -> Feed {
        Feed::at(&Registry::shared().url(), registry)
    }

    fn at(url: &str, registry: &str) -> Feed {
        let feed = Feed { pipeline: Pipeline::new(), files: Scratch::new("avro") };
        feed.configure(url, registry);
        feed
    }

    fn configure(&self, url: &str, registry: &str) {
        let config = format!("encoding = 'avro'\n[registry]\nurl = '{url}'\n{registry}");
        self.files.write("walfeed.toml", config.replace("$NAME", &self.name));
    }

    /// Adds settings that belong to no section.
    fn prepend(&self, settings: &str) {
        self.files
            .write("walfeed.toml", format!("{settings}\n{}", self.files.read("walfeed.toml")));
    }

    fn config(&self) -> String {
        format!("--config={}", self.files.join("walfeed.toml").display())
    }

    #[track_caller]
    fn sync(&self) -> Walfeed {
        self.catch_up(&[&self.config()])
    }

    #[track_caller]
    fn with_kites(self) -> Feed {
        self.db.execute("CREATE TABLE kites (id int PRIMARY KEY, colour text)");
        self.sync();
        self
    }

    fn subject(&self, part: &str) -> String {
        format!("{}-{part}", self.topic("kites"))
    }

    /// The new rows on the topic of `kites`.
    fn kites(&self) -> Vec<Value> {
        let mut events: Vec<_> = self.records("kites").iter().map(Record::avro).collect();
        events.sort_by_key(|event| event["id"].as_str().map(String::from));
        events.iter().map(|event| event["after"].clone()).collect()
    }
}

impl Deref for Feed {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

fn absent() -> Value {
    json!({"absent": true})
}
