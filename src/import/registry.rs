//! The settings of Confluent's AvroConverter.

use regex_lite::Regex;

use super::Import;

use super::source::{class_name, shown};

/// Settings that change the schemas or their ids, and the values that change nothing.
const ONLY: [(&str, &str); 6] = [
    ("connect.meta.data", "true"),
    ("scrub.invalid.names", "false"),
    ("use.latest.version", "false"),
    ("normalize.schemas", "false true"),
    // It is about enums and packages, which Debezium's schemas do not have.
    ("enhanced.avro.schema.support", "false true"),
    ("bearer.auth.credentials.source", "STATIC_TOKEN"),
];

impl Import {
    /// `converter` is the setting that names the converter of `part`, the key or the value.
    pub(super) fn registry(&mut self, part: &str, converter: &str) {
        let sub = |name: &str| format!("{converter}.{name}");
        for (name, harmless) in ONLY {
            self.choice(&sub(name), harmless);
        }
        let url = sub("schema.registry.url");
        let mut user_info = self.take_user_info(&url).map(|info| (url.clone(), info));
        match self.plain(&url, "REGISTRY_URL", "._-:/,[] ") {
            Some(address) => self.share(&url, "url", address),
            None => self.give_up(&url, "it is missing"),
        }
        let source = self.choice(&sub("basic.auth.credentials.source"), "USER_INFO URL");
        let info = self
            .current(&[sub("basic.auth.user.info"), sub("schema.registry.basic.auth.user.info")]);
        if let (Some(value), Some("USER_INFO")) = (self.take(&info), source) {
            user_info = Some((info, value));
        }
        if let Some((name, info)) = user_info {
            self.sign_in(&name, &info);
        }
        let name = sub("bearer.auth.token");
        if let Some(token) = self.secret(&name, "REGISTRY_TOKEN") {
            self.share(&name, "token", token);
        }
        for (store, keys, variable) in [
            ("truststore", &["ca_file"][..], "REGISTRY_CA_FILE"),
            ("keystore", &["cert_file", "key_file"], "REGISTRY_KEY_FILE"),
        ] {
            let [kind, place] = ["type", "location"]
                .map(|part| sub(&format!("schema.registry.ssl.{store}.{part}")));
            if let Some(path) = self.pem_file(&kind, &place, variable) {
                keys.iter().for_each(|key| self.share(&place, key, path.as_str()));
            }
        }
        let name = sub("auto.register.schemas");
        let register = self.flag(&name).unwrap_or(true);
        self.share(&name, "register", register);
        self.subjects(part, converter);
    }

    /// Keys and values have one registry.
    fn share(&mut self, name: &str, key: &str, value: impl Into<toml::Value>) {
        let value = value.into();
        if self
            .file
            .section(&["registry"])
            .insert(key.into(), value.clone())
            .is_some_and(|before| before != value)
        {
            self.refuse(
                name,
                "it differs from the key converter's, and walfeed has one registry for both",
            );
        }
    }

    /// Takes `user:password@` out of each address in the setting `name`.
    fn take_user_info(&mut self, name: &str) -> Option<String> {
        let urls = self.left.get_mut(name)?;
        let pattern = Regex::new(r"://(.*)@").expect("it is valid");
        let info = pattern.captures(urls)?[1].to_owned();
        // Of several addresses this keeps the last, as a password may hold a comma.
        *urls = pattern.replace(urls, "://").into();
        Some(info)
    }

    fn sign_in(&mut self, name: &str, info: &str) {
        let mut depth = 0;
        let parts = info.split_once(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ':' && depth == 0
        });
        let (user, password) = match parts.filter(|(user, _)| !user.contains('%')) {
            Some((user, password)) => (
                self.keep(name, user, "REGISTRY_USER"),
                self.hide(name, password, "REGISTRY_PASSWORD"),
            ),
            None => {
                let part = |side| format!("what is {side} the colon in {}", shown(name));
                (
                    self.ask_for("REGISTRY_USER", &part("before")),
                    self.ask_for("REGISTRY_PASSWORD", &part("after")),
                )
            }
        };
        self.share(name, "user", user);
        self.share(name, "password", password);
    }

    fn subjects(&mut self, part: &str, converter: &str) {
        let name = format!("{converter}.{part}.subject.name.strategy");
        let strategy = match self.take(&name).as_deref().map(class_name) {
            None | Some("TopicNameStrategy") => "topic",
            Some("RecordNameStrategy") => "record",
            Some("TopicRecordNameStrategy") => "topic-record",
            Some(_) => return self.refuse(&name, "walfeed has only Confluent's three strategies"),
        };
        self.file.put(
            &["registry"],
            if part == "key" { "key_subjects" } else { "subjects" },
            strategy,
        );
        self.discard(converter, ".*.subject.name.strategy");
    }
}
