//! Which tables are captured.

use super::Import;
use super::glob::{self, covers, intersect, overlap, pruned};

/// PostGIS's own table, which Debezium never captures.
const BUILT_IN: &str = "*.spatial_ref_sys";

pub struct Tables {
    /// Globs over `schema.table`.
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

impl Tables {
    /// Whether `glob` can match a captured table.
    pub fn meet(&self, glob: &str) -> bool {
        self.included.iter().any(|included| overlap(included, glob))
            && !self.excluded.iter().any(|excluded| covers(excluded, glob))
    }
}

impl Import {
    /// The globs of `regex`, which is part of the setting `name`.
    pub(super) fn globs(&mut self, name: &str, regex: &str) -> Vec<String> {
        glob::globs(regex).unwrap_or_else(|| {
            self.refuse(name, format!("no globs match exactly what `{regex}` does: list the names, or use only .* and (a|b)"));
            Vec::new()
        })
    }

    /// The name under which the filter `subject` is set, and its globs. `way` is `include` or `exclude`.
    pub(super) fn filter(&mut self, subject: &str, way: &str) -> (String, Option<Vec<String>>) {
        let older = if way == "include" { "whitelist" } else { "blacklist" };
        let name = self.current(&[format!("{subject}.{way}.list"), format!("{subject}.{older}")]);
        let list = self.literal(&name);
        if list.is_some() && name.ends_with(older) {
            self.file.note(format!("{name} is applied. Debezium 2.0 and later ignore it."));
        }
        let all = list.map(|list| glob::expressions(&list));
        let globs = all.map(|all| all.iter().flat_map(|regex| self.globs(&name, regex)).collect());
        (name, globs)
    }

    pub(super) fn tables(&mut self) -> Tables {
        let as_tables =
            |globs: Vec<String>| pruned(globs.iter().flat_map(|glob| glob::tables(glob)));
        let (name, tables) = self.filter("table", "include");
        let tables = tables.map_or(vec!["*.*".into()], as_tables);
        let schemas = self.filter("schema", "include").1.unwrap_or(vec!["*".into()]);
        let within = |(table, schema): (&String, &String)| {
            let (own, table) = table.split_once('.').unwrap_or_default();
            intersect(schema, own).iter().map(|both| format!("{both}.{table}")).collect::<Vec<_>>()
        };
        let pairs =
            tables.iter().flat_map(|table| schemas.iter().map(move |schema| (table, schema)));
        let mut included = pruned(pairs.flat_map(within));

        let mut excluded = as_tables(self.filter("table", "exclude").1.unwrap_or_default());
        let schemas = self.filter("schema", "exclude").1.unwrap_or_default();
        excluded.extend(schemas.iter().map(|schema| format!("{schema}.*")));
        if self.flag("table.ignore.builtin") != Some(false) {
            excluded.push(BUILT_IN.into());
        }
        included.retain(|glob| !excluded.iter().any(|wide| covers(wide, glob)));
        excluded.retain(|glob| included.iter().any(|included| overlap(included, glob)));
        if included.is_empty() {
            self.give_up(
                &name,
                "no table is left of it: each entry has to match schema.table as a whole",
            );
        }

        self.file.set("ignore_case", true);
        self.file.set("tables", included.clone());
        if !excluded.is_empty() {
            self.file.set("exclude_tables", excluded.clone());
        }
        Tables { included, excluded }
    }
}
