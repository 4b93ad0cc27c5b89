//! The settings of the topics that are yet to be created.

use toml::Table;

use super::Import;
use super::source::items;

impl Import {
    pub(super) fn topic_creation(&mut self) {
        // Only the worker's counts, though connectors often carry it.
        self.take("topic.creation.enable");
        if self.flag("worker:topic.creation.enable") == Some(false) {
            return self.discard("topic.creation.", "*");
        }
        let defaults = self.topic_settings("default");
        if !defaults.is_empty() {
            self.file.section(&["topics"]).extend(defaults);
        }
        for group in items(&self.literal("topic.creation.groups").unwrap_or_default()) {
            let mut section = Table::new();
            for way in ["include", "exclude"] {
                let list = self.literal(&format!("topic.creation.{group}.{way}"));
                section
                    .extend(list.map(|list| (way.into(), items(&list).collect::<Vec<_>>().into())));
            }
            section.extend(self.topic_settings(group));
            if section.contains_key("include") {
                self.file.push(&["topics"], "groups", section);
            }
        }
        // What is left belongs to groups that are not listed.
        self.discard("topic.creation.", "*");
    }

    fn topic_settings(&mut self, group: &str) -> Table {
        let (prefix, mut section) = (format!("topic.creation.{group}."), Table::new());
        for (theirs, ours) in [("partitions", "partitions"), ("replication.factor", "replicas")] {
            // -1 leaves it to the broker.
            let count = self.number(&format!("{prefix}{theirs}")).filter(|count| *count > 0);
            section.extend(count.map(|count| (ours.into(), count.into())));
        }
        self.discard(&prefix, "include exclude");
        let mut config = Table::new();
        for name in self.under(&prefix) {
            let key = &name[prefix.len()..];
            let variable = format!("TOPIC_{group}_{key}").to_uppercase().replace(['.', '-'], "_");
            config.extend(self.text(&name, &variable).map(|value| (key.into(), value.into())));
        }
        section.extend((!config.is_empty()).then(|| ("config".into(), config.into())));
        section
    }
}
