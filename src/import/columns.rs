//! Which columns are published, masked, and part of the key.

use regex_lite::Regex;

use super::Import;
use super::glob::{self, covers, is_literal, overlap, pruned, split};
use super::tables::Tables;

const HASHES: &str = "MD5 SHA-1 SHA-224 SHA-256 SHA-384 SHA-512";

/// A glob over `schema.table`, and one over a column's name.
type Column = (String, String);

/// What `globs` match of the captured tables' columns. A column's name is taken to hold no dot.
fn columns(globs: &[String], tables: &Tables) -> Vec<Column> {
    let ways = globs.iter().flat_map(|glob| split(glob, 3)).filter(|names| !names[2].contains('.'));
    let all = glob::merged(pruned(ways.map(|names| names.join("."))));
    let all = all.iter().filter_map(|glob| glob.rsplit_once('.'));
    all.filter(|(table, _)| tables.meet(table)).map(|(t, c)| (t.into(), c.into())).collect()
}

impl Import {
    pub(super) fn columns(&mut self, tables: &Tables) {
        let excluded = self.filter("column", "exclude").1;
        let excluded = columns(&excluded.unwrap_or_default(), tables);
        for (table, column) in &excluded {
            self.file.push(&["table", table], "exclude_columns", column.as_str());
        }
        let (name, included) = self.filter("column", "include");
        if let Some(globs) = &included {
            self.allow_lists(&name, &columns(globs, tables), tables);
        }
        if !self.masks(tables).is_empty() || !excluded.is_empty() || included.is_some() {
            self.file.note(
                "Column rules are stricter than Debezium's. A mask also covers columns that are not text. \
                 `walfeed check` refuses a rule on a key column, and a rule or section that matches \
                 nothing, which can then be deleted.",
            );
        }
        self.keys(tables);
    }

    fn allow_lists(&mut self, name: &str, columns: &[Column], tables: &Tables) {
        for table in &tables.included {
            let own: Vec<_> =
                columns.iter().filter(|(of, _)| overlap(of, table)).cloned().collect();
            if own.iter().any(|(of, column)| column == "*" && covers(of, table)) {
                continue;
            }
            if own.is_empty() || own.iter().any(|(of, _)| !covers(of, table)) {
                self.refuse(name, format!("it does not say which columns each table of `{table}` keeps: name the tables, and columns of each"));
                continue;
            }
            let names = pruned(own.into_iter().map(|(_, column)| column));
            self.file.put(&["table", table], "columns", names);
        }
    }

    /// Returns the masked columns.
    fn masks(&mut self, tables: &Tables) -> Vec<Column> {
        let pattern = r"^column\.(?:(truncate\.to|mask\.with)\.(\d{1,4})\.chars|mask\.hash\.(v2\.)?([^.]+)\.with\.salt\.(.+))$";
        let pattern = Regex::new(pattern).expect("it is valid");
        let (mut masked, mut first_hash) = (Vec::<Column>::new(), None);
        for name in self.under("column.") {
            let Some(found) = pattern.captures(&name) else { continue };
            let part = |group| found.get(group).map_or("", |part| part.as_str());
            let list = glob::expressions(&self.literal(&name).unwrap_or_default());
            let globs: Vec<_> = list.iter().flat_map(|regex| self.globs(&name, regex)).collect();
            let own = columns(&globs, tables);
            let is_shared = |(a, b): (&Column, &Column)| overlap(&a.0, &b.0) && overlap(&a.1, &b.1);
            if own.iter().any(|a| masked.iter().any(|b| is_shared((a, b)))) {
                self.refuse(
                    &name,
                    "another rule masks one of its columns too: keep one of the two",
                );
            }
            let length: u16 = part(2).parse().unwrap_or_default();
            if part(1).is_empty() && !own.is_empty() {
                self.hashing(&name, (part(3), part(4)), &mut first_hash);
            }
            for (table, column) in &own {
                match part(1) {
                    "truncate.to" => {
                        self.file.put(&["table", table, "truncate"], column, u32::from(length))
                    }
                    "mask.with" => self.file.put(
                        &["table", table, "redact"],
                        column,
                        "*".repeat(length.into()),
                    ),
                    _ => self.file.push(&["table", table], "hash", column.as_str()),
                }
            }
            masked.extend(own);
        }
        masked
    }

    fn hashing(
        &mut self,
        name: &str,
        (version, algorithm): (&str, &str),
        first: &mut Option<String>,
    ) {
        if first.replace(name.into()).is_some() {
            return self.refuse(
                name,
                "a pipeline has one salt and one algorithm, so all hashes take the first",
            );
        }
        let Some(algorithm) = HASHES.split(' ').find(|known| known.eq_ignore_ascii_case(algorithm))
        else {
            return self.give_up(name, format!("its algorithm is none of {HASHES}"));
        };
        let version = if version.is_empty() { "v1" } else { "v2" };
        let salt = self.ask_for("HASH_SALT", "the salt in the name of column.mask.hash");
        self.file.set("hash_key", salt);
        self.file.set("hash_algorithm", format!("debezium-{version}:{algorithm}"));
    }

    /// Debezium joins each table's expression to each column's with an unescaped dot.
    fn keys(&mut self, tables: &Tables) {
        let name = "message.key.columns";
        let mut keys: Vec<Column> = Vec::new();
        for entry in
            self.literal(name).unwrap_or_default().split(';').filter(|e| !e.trim().is_empty())
        {
            let Some((table, list)) = entry.split_once(':') else {
                return self.refuse(name, "it is not of the form schema.table:column,column;…");
            };
            for column in list.split(',') {
                let globs = self.globs(name, &format!("{}.{}", table.trim(), column.trim()));
                let mut own = columns(&globs, tables);
                // Debezium would put several in the table's order.
                if own.iter().any(|(_, column)| !is_literal(column) || *column != own[0].1) {
                    self.refuse(name, format!("`{table}.{column}` can match several columns: name each table and column"));
                    own.clear();
                }
                keys.extend(own);
            }
        }
        for (table, column) in &keys {
            if let Some((other, _)) =
                keys.iter().find(|(other, _)| other != table && overlap(other, table))
            {
                self.refuse(
                    name,
                    format!("both `{table}` and `{other}` give a table its key: keep one"),
                );
            }
            self.file.push(&["table", table], "key", column.as_str());
        }
    }
}
