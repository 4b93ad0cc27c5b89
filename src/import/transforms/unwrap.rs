//! The transforms that take a row out of its envelope, or a column out of its key.

use super::{Kind, Lane, Step};
use crate::import::Import;
use crate::import::source::items;

/// What a delete becomes, and whether the tombstone after it is kept.
type Deletes = (&'static str, bool);

/// The fields of the envelope and of its `source` that a bare name can mean.
const FIELDS: &str =
    "op ts_ms ts_us ts_ns version connector name snapshot db sequence schema table txId lsn xmin
    origin origin_lsn id total_order data_collection_order before after source transaction";

impl Import {
    pub(super) fn unwrap(&mut self, step: &Step, lanes: Vec<&mut Lane>) {
        let deletes = self.deletes(step);
        let added =
            ["fields", "headers"].map(|place| (format!("add_{place}"), self.added(step, place)));
        let route = step.setting("route.by.field");
        let column = self.literal(&route);
        let fills = step.setting("replace.null.with.default");
        if self.flag(&fills) != Some(false)
            && deletes.0 == "rewrite"
            && !step.converters.value.fills_nulls
        {
            self.refuse(
                &fills,
                "it puts defaults in place of nulls, and the converter does not: set both alike",
            );
        }
        self.take(&step.setting("drop.fields.from.key"));
        self.take(&step.setting("drop.fields.keep.schema.compatible"));

        for lane in lanes.into_iter().filter(|lane| lane.has_envelope()) {
            flatten(lane, step, deletes);
            for (option, list) in added.iter().filter(|(_, list)| !list.is_empty()) {
                lane.set(option, list.clone());
            }
            if let Some(column) = &column {
                self.retarget(&route, lane, "*".into());
                lane.set("topic", format!("{{column:{column}}}"));
                self.file.note(format!("A row whose {column} changes is deleted from its old topic and created in the new one. {column} has to be in the replica identity."));
            }
        }
    }

    fn deletes(&mut self, step: &Step) -> Deletes {
        let modes = "tombstone drop rewrite rewrite-with-tombstone delete-to-tombstone";
        let mode = self.choice(&step.setting("delete.tombstone.handling.mode"), modes);
        let older = self.choice(&step.setting("delete.handling.mode"), "drop rewrite none");
        let drops = self.flag(&step.setting("drop.tombstones"));
        if mode.is_none() {
            self.file.note(match older.is_some() || drops.is_some() {
                true => "delete.handling.mode and drop.tombstones are applied. Debezium 3.7 ignores them, and writes a null value for a delete: that is flat_deletes = \"null\".",
                false => "A delete becomes a null value, as in Debezium 3.7. Older versions dropped it: that is flat_deletes = \"drop\".",
            });
        }
        match (mode, older, drops) {
            (Some("tombstone"), ..) | (None, None, None) => ("null", false),
            (Some("delete-to-tombstone"), ..) => ("tombstone", false),
            (Some("rewrite-with-tombstone"), ..) => ("rewrite", true),
            (Some(mode), ..) => (mode, false),
            (None, Some("drop") | None, Some(false)) if step.streams.tombstones => {
                ("tombstone", false)
            }
            (None, Some("drop") | None, _) => ("drop", false),
            (None, Some("none"), _) => ("null", drops == Some(false)),
            (None, Some(_), _) => ("rewrite", drops == Some(false)),
        }
    }

    /// `place` is `fields` or `headers`.
    fn added(&mut self, step: &Step, place: &str) -> Vec<String> {
        let name = step.setting(&format!("add.{place}"));
        let prefix = self.left.remove(&format!("{name}.prefix")).unwrap_or("__".into());
        let list = self.literal(&name).unwrap_or_default();
        let spelled = |item: &str| {
            let (field, alias) =
                item.split_once(':').map_or((item, None), |(field, alias)| (field, Some(alias)));
            // Debezium passes over a field that its envelope does not have.
            let last = field.strip_prefix("source.").unwrap_or(field);
            (last.contains('.') || FIELDS.split_whitespace().any(|known| known == last)).then(
                || match alias {
                    None if prefix == "__" => field.to_owned(),
                    _ => format!(
                        "{field} as {prefix}{}",
                        alias.map_or(field.replace('.', "_"), String::from)
                    ),
                },
            )
        };
        items(&list).filter_map(spelled).collect()
    }

    pub(super) fn extract_value(&mut self, step: &Step, lanes: Vec<&mut Lane>) {
        // It leaves the row's schema optional, and makes a null of a truncate.
        let is_like_flat = self.extracted(step) == "after"
            && !step.converters.value.has_schemas()
            && !step.streams.operations.contains(&"truncate");
        for lane in lanes {
            match lane.kind {
                Kind::Messages(_) | Kind::Other(_) if lane.outbox.is_none() => lane.is_altered = true,
                _ if is_like_flat && lane.has_envelope() => {
                    flatten(lane, step, ("null", true));
                }
                _ => self.refuse(&step.setting("field"), "of a value, walfeed can extract only the envelope's `after`, without schemas or truncates"),
            }
        }
    }

    pub(super) fn extract_key(&mut self, step: &Step, lanes: Vec<&mut Lane>) {
        let field = self.extracted(step);
        for lane in lanes {
            let is_whole = !lane.options.contains_key("key_form") && !lane.is_altered;
            match lane.kind {
                Kind::Messages(_) | Kind::Other(_) if lane.outbox.is_none() => {
                    lane.is_altered = true
                }
                _ if is_whole && lane.outbox.is_none() => {
                    lane.set("key_form", "bare");
                    self.file.note(format!("A bare key has to be one column. If `walfeed check` finds more, give the table key = [\"{field}\"]."));
                }
                _ => self.refuse(
                    &step.setting("field"),
                    "another transform has changed the key before it",
                ),
            }
        }
    }

    fn extracted(&mut self, step: &Step) -> String {
        self.choice(&step.setting("field.syntax.version"), "V1 V2");
        self.choice(&step.setting("replace.null.with.default"), "true false");
        self.literal(&step.setting("field")).unwrap_or_default()
    }
}

fn flatten(lane: &mut Lane, step: &Step, (deletes, keeps_tombstone): Deletes) {
    lane.set("flat", true);
    lane.set("flat_deletes", deletes);
    let tombstones = keeps_tombstone && step.streams.tombstones;
    lane.options.remove("tombstones");
    if tombstones || deletes == "rewrite" {
        lane.set("tombstones", tombstones);
    }
    // The transform drops truncates.
    if let Some(toml::Value::Array(operations)) = lane.options.get_mut("operations") {
        operations.retain(|operation| operation.as_str() != Some("truncate"));
    }
}
