//! The transforms that rename topics.

use toml::{Table, Value};

use super::{Kind, Lane, Step};
use crate::import::Import;
use crate::import::glob::is_literal;
use crate::shape::Rewrite;

impl Import {
    pub(super) fn regex_router(
        &mut self,
        step: &Step,
        lanes: Vec<&mut Lane>,
        rest: Vec<&mut Lane>,
    ) {
        let names = ["regex", "replacement"].map(|option| step.setting(option));
        self.route(step, names, Table::new(), (lanes, rest));
    }

    pub(super) fn table_router(
        &mut self,
        step: &Step,
        field: &str,
        mut lanes: Vec<&mut Lane>,
        rest: Vec<&mut Lane>,
    ) {
        let mut route = Table::new();
        let is_unique = self.flag(&step.setting("key.enforce.uniqueness")) != Some(false);
        route.insert("key_field".into(), field.into());
        for (theirs, ours) in
            [("name", "key_field"), ("regex", "key_from"), ("replacement", "key_to")]
        {
            let value = self.literal(&step.setting(&format!("key.field.{theirs}")));
            route.extend(value.map(|value| (ours.into(), value.into())));
        }
        if !is_unique {
            route = Table::from_iter([("rename_schemas".into(), true.into())]);
        }
        self.discard(&step.name, ".logical.*.cache.size");
        let has_schemas = step.converters.key.has_schemas() || step.converters.value.has_schemas();
        let name = step.setting("schema.name.adjustment.mode");
        let own = self.choice(&name, "none avro avro_unicode").unwrap_or("none").replace('_', "-");
        if has_schemas
            && self.file.get("debezium", "schema_names").and_then(Value::as_str).unwrap_or("none")
                != own
        {
            self.refuse(&name, "it differs from the connector's, and walfeed has one for both");
        }

        let names = ["topic.regex", "topic.replacement"].map(|option| step.setting(option));
        let regex = self.left.get(&names[0]).cloned().unwrap_or_default();
        for lane in lanes.iter_mut().filter(|lane| lane.matches(regex.trim()) != Some(false)) {
            let is_flat = lane.options.contains_key("flat") && step.converters.value.has_schemas();
            if is_flat || lane.outbox.is_some() || lane.options.contains_key("key_form") {
                self.refuse(&step.setting("type"), "it follows a transform that has changed the key or the value's schema: put it first");
            }
            lane.is_altered |= is_unique && matches!(lane.kind, Kind::Tables(_));
        }
        self.route(step, names, route, (lanes, rest));
    }

    /// A route applies to every topic, so the `rest`, which a predicate spares, must not match it.
    fn route(
        &mut self,
        step: &Step,
        names: [String; 2],
        mut route: Table,
        (lanes, rest): (Vec<&mut Lane>, Vec<&mut Lane>),
    ) {
        let [from, to] = names.each_ref().map(|name| self.literal(name).unwrap_or_default());
        let rewrite = match Rewrite::new(&from, &to) {
            Ok(rewrite) if !from.is_empty() && !to.is_empty() => rewrite,
            Ok(_) => {
                return self.refuse(&names[0], "it needs both an expression and a replacement");
            }
            Err(why) => return self.refuse(&names[0], why),
        };
        for lane in rest.iter().filter(|lane| lane.matches(&from) != Some(false)) {
            match lane.kind {
                Kind::Messages(None) => self.file.note("If the database emits logical messages, a route renames their topic too."),
                _ => self.refuse(&step.setting("predicate"), format!("a route has no predicate, and this one may match `{}` too: narrow its expression", lane.topic)),
            }
        }
        for lane in lanes.into_iter().filter(|lane| lane.matches(&from) != Some(false)) {
            let renamed = rewrite.apply(&lane.topic).filter(|_| is_literal(&lane.topic));
            (lane.topic, lane.is_routed) = (renamed.unwrap_or("*".into()), true);
        }
        route.extend([("from".into(), from.into()), ("to".into(), to.into())]);
        self.file.push(&["topics"], "routes", route);
    }

    /// Lets the setting `name` give a lane other topics, which every route will see.
    pub(super) fn retarget(&mut self, name: &str, lane: &mut Lane, topic: String) {
        lane.topic = topic;
        let routes = self.file.get("topics", "routes").and_then(Value::as_array);
        let mut expressions =
            routes.into_iter().flatten().filter_map(|route| route.get("from")?.as_str());
        if lane.is_routed || expressions.any(|regex| lane.matches(regex) != Some(false)) {
            self.refuse(
                name,
                "a router comes before it, and walfeed's routes come last: change their order",
            );
        }
    }
}
