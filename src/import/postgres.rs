//! The pipeline's names, the database, and the slot that is taken over.

use std::net::Ipv6Addr;

use super::Import;
use super::references::{has_reference, replace_references};
use crate::postgres::connect::syntax;

/// The JDBC driver's parameters that libpq has too, with libpq's name and what each may hold.
const PARAMETERS: [(&str, &str, &str); 8] = [
    ("hostname", "host", "._-,:[]"),
    ("port", "port", ""),
    ("dbname", "dbname", "._-$ "),
    ("user", "user", "._-@$+ "),
    ("sslmode", "sslmode", "-"),
    ("sslrootcert", "sslrootcert", PATH),
    ("sslcert", "sslcert", PATH),
    ("sslkey", "sslkey", PATH),
];
pub(super) const PATH: &str = "._-/\\:~@ ";
const LONGEST_NAME: usize = 40;

impl Import {
    /// Returns the pipeline's name and the topic prefix.
    pub(super) fn names(&mut self) -> (String, String) {
        let setting = self.current(&["topic.prefix", "database.server.name"]);
        let prefix = self.plain(&setting, "TOPIC_PREFIX", "._-").unwrap_or_else(|| {
            self.give_up(&setting, "it is missing");
            String::new()
        });
        let given = [self.take("name"), Some(prefix.clone())];
        let name = given.into_iter().flatten().find(|name| !has_reference(name));
        let suffix = if self.rehearsal { "-rehearsal" } else { "" };
        let name = name.map(|name| pipeline_name(&(name + suffix))).unwrap_or_else(|| {
            self.give_up("name", "the pipeline is named after the connector, so give that a name");
            String::new()
        });
        self.file.set("name", name.as_str());
        self.file.set("topic_prefix", prefix.as_str());
        (name, prefix)
    }

    /// The driver takes its parameters under either prefix.
    fn driver(&mut self, parameter: &str) -> String {
        self.current(&[format!("database.{parameter}"), format!("driver.{parameter}")])
    }

    pub(super) fn postgres(&mut self) {
        let mut pairs = Vec::new();
        let name = self.driver("sslmode");
        if self.left.get(&name).is_some_and(|mode| !has_reference(mode)) {
            let mode = self.choice(&name, "disable allow prefer require verify-ca verify-full");
            self.left.extend(mode.map(|mode| (name, mode.into())));
        }
        let variable = |parameter: &str| format!("DATABASE_{}", parameter.to_uppercase());
        for (parameter, ours, allowed) in PARAMETERS {
            let name = self.driver(parameter);
            match self.plain(&name, &variable(parameter), allowed) {
                Some(host) if ours == "host" => {
                    pairs.push((ours.to_owned(), self.host(&name, &host)))
                }
                Some(value) => pairs.push((ours.to_owned(), value)),
                None if ["host", "dbname"].contains(&ours) => self.give_up(&name, "it is missing"),
                None => {}
            }
        }
        for parameter in ["password", "sslpassword"] {
            let name = self.driver(parameter);
            pairs.extend(
                self.secret(&name, &variable(parameter)).map(|value| (parameter.into(), value)),
            );
        }
        let has = |pairs: &[(String, String)], name| pairs.iter().any(|(has, _)| has == name);
        let name = self.driver("ssl");
        if self.flag(&name) == Some(true) && !has(&pairs, "sslmode") {
            pairs.push(("sslmode".into(), "verify-full".into()));
        }
        let name = self.driver("sslfactory");
        let factories = "org.postgresql.ssl.LibPQFactory org.postgresql.ssl.DefaultJavaSSLFactory org.postgresql.ssl.NonValidatingFactory";
        if self.choice(&name, factories).is_some_and(|class| class.contains("DefaultJava")) {
            self.file.note("Java's trust store is not read. Add sslrootcert=system, or a PEM file, to `postgres`.");
        }
        let name = self.driver("targetServerType");
        self.choice(&name, "primary master any");
        self.file.set("postgres", syntax::join(&pairs));
    }

    fn host(&mut self, name: &str, host: &str) -> String {
        let host = host.trim_matches(['[', ']']);
        if replace_references(host, "").contains(':') && host.parse::<Ipv6Addr>().is_err() {
            self.give_up(
                name,
                "it holds a port: give the hosts alone, with commas, and database.port",
            );
        }
        host.into()
    }

    pub(super) fn slot(&mut self) {
        if self.take("plugin.name").is_none_or(|plugin| !plugin.eq_ignore_ascii_case("pgoutput")) {
            self.give_up("plugin.name", "only a slot of pgoutput can be taken over, and the default is decoderbufs: move the connector to pgoutput first");
        }
        let slot = self.text("slot.name", "SLOT_NAME").unwrap_or("debezium".into());
        let publication = self.text("publication.name", "PUBLICATION_NAME");
        if !self.rehearsal {
            self.file.set("slot", slot);
            self.file.set("adopt_slot", true);
        }
        self.file.set("publications", vec![publication.unwrap_or("dbz_publication".into())]);
        self.file.set("snapshot", "never");

        if self.flag("slot.drop.on.stop") == Some(true) {
            self.refuse("slot.drop.on.stop", "stopping the connector would drop the slot, and lose changes: set it to false there first");
        }
        self.choice("snapshot.mode", "initial no_data never when_needed exported schema_only");
        let made =
            self.choice("publication.autocreate.mode", "all_tables disabled filtered no_tables");
        if made == Some("filtered") {
            self.file.note("walfeed does not alter the publication. Add a new table with ALTER PUBLICATION … ADD TABLE.");
        }
        if self.choice("slot.stream.params", "origin=any origin=none") == Some("origin=none") {
            self.file.set("origin", "none");
        }
    }
}

/// A name that loses letters keeps a hash of the whole, so that two pipelines never share a state topic.
fn pipeline_name(connector: &str) -> String {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let name = connector.replace(|c| !is_kept(c), "-").to_lowercase();
    if name.len() <= LONGEST_NAME && connector.is_ascii() {
        return name;
    }
    let hash = const_hex::encode(&openssl::sha::sha256(connector.as_bytes())[..3]);
    format!("{name:.0$}-{hash}", LONGEST_NAME - hash.len() - 1)
}
