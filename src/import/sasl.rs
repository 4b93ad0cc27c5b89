//! Signing in to Kafka. Java keeps the credentials in a JAAS string, which is never shown.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::Import;
use super::references::has_reference;
use super::source::{class_name, shown};

const OPTION: &str = r#"\s+([\w.]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)"#;

/// The handlers that come with Kafka, Strimzi and MSK.
const HANDLERS: [&str; 3] = [
    "OAuthBearerLoginCallbackHandler",
    "JaasClientOauthLoginCallbackHandler",
    "IAMClientCallbackHandler",
];

/// A part of the credentials.
struct Credential {
    /// librdkafka's name.
    ours: &'static str,
    /// The Java property that holds it, if no option of the JAAS string does.
    property: &'static str,
    options: &'static [&'static str],
    variable: &'static str,
    is_secret: bool,
}

const PASSWORD: &[Credential] = &[
    Credential {
        ours: "sasl.username",
        property: "sasl.username",
        options: &["username"],
        variable: "KAFKA_USER",
        is_secret: false,
    },
    Credential {
        ours: "sasl.password",
        property: "sasl.password",
        options: &["password"],
        variable: "KAFKA_PASSWORD",
        is_secret: true,
    },
];
const OAUTH: &[Credential] = &[
    Credential {
        ours: "sasl.oauthbearer.client.id",
        property: "sasl.oauthbearer.client.credentials.client.id",
        options: &["clientId", "oauth.client.id"],
        variable: "KAFKA_CLIENT_ID",
        is_secret: false,
    },
    Credential {
        ours: "sasl.oauthbearer.client.secret",
        property: "sasl.oauthbearer.client.credentials.client.secret",
        options: &["clientSecret", "oauth.client.secret"],
        variable: "KAFKA_CLIENT_SECRET",
        is_secret: true,
    },
];

/// The options of a JAAS string, if all of it is understood. Otherwise part of a password might pass for one.
fn options(jaas: &str) -> Option<BTreeMap<String, String>> {
    let regex = |pattern: &str| Regex::new(pattern).expect("it is valid");
    regex(&format!(r"^[\w.]+\s+required(?:{OPTION})*\s*;$")).find(jaas)?;
    let option =
        |found: regex_lite::Captures| (found[1].into(), found[2].trim_matches(['"', '\'']).into());
    Some(regex(OPTION).captures_iter(jaas).map(option).collect())
}

impl Import {
    pub(super) fn sasl(&mut self) {
        for kind in ["login", "client"] {
            let name = self.client(&format!("sasl.{kind}.callback.handler.class"));
            if self.take(&name).is_some_and(|class| !HANDLERS.contains(&class_name(&class))) {
                self.refuse(&name, "walfeed runs no Java class: set the way to sign in by hand");
            }
        }
        let [name, jaas] =
            ["sasl.mechanism", "sasl.jaas.config"].map(|property| self.client(property));
        if !self.left.contains_key(&name) {
            self.refuse(&name, "it is missing, which means Kerberos, and walfeed has none");
        }
        let mechanism =
            self.choice(&name, "PLAIN SCRAM-SHA-256 SCRAM-SHA-512 OAUTHBEARER AWS_MSK_IAM");
        let mut options = self.take(&jaas).and_then(|text| options(&text)).unwrap_or_default();
        match mechanism {
            None => return,
            Some("AWS_MSK_IAM") => {
                self.file.note("IAM needs a build with the feature aws, as in the container image, and credentials from AWS's usual places.");
                return self.file.set("kafka_auth", "aws-iam");
            }
            Some("OAUTHBEARER") => {
                self.credentials(OAUTH, &jaas, &mut options);
                self.token_endpoint(&jaas, &mut options);
            }
            Some(_) => self.credentials(PASSWORD, &jaas, &mut options),
        }
        self.property("sasl.mechanism", mechanism.map(String::from));
        if !options.is_empty() {
            self.refuse(
                &jaas,
                "it has options besides the credentials: set their equals under [kafka_properties]",
            );
        }
    }

    fn credentials(
        &mut self,
        parts: &[Credential],
        jaas: &str,
        options: &mut BTreeMap<String, String>,
    ) {
        for Credential { ours, property, options: names, variable, is_secret } in parts {
            let name = self.client(property);
            let in_jaas = names.iter().find_map(|option| options.remove(*option));
            let given = self.take(&name).map(|value| (name.as_str(), value));
            let value = match given.or(in_jaas.map(|value| (jaas, value))) {
                Some((name, value)) if *is_secret => self.hide(name, &value, variable),
                Some((name, value)) if has_reference(&value) || !value.contains('\\') => {
                    self.keep(name, &value, variable)
                }
                _ => self.ask_for(variable, &format!("the {} of {}", names[0], shown(jaas))),
            };
            self.property(ours, Some(value));
        }
    }

    fn token_endpoint(&mut self, jaas: &str, options: &mut BTreeMap<String, String>) {
        for (property, names, variable, allowed) in [
            (
                "sasl.oauthbearer.token.endpoint.url",
                &["oauth.token.endpoint.uri"][..],
                "KAFKA_TOKEN_URL",
                "._-:/",
            ),
            ("sasl.oauthbearer.scope", &["scope", "oauth.scope"], "KAFKA_SCOPE", "._-:/ "),
        ] {
            let name = self.client(property);
            self.left.extend(
                names
                    .iter()
                    .find_map(|option| options.remove(*option))
                    .map(|value| (name.clone(), value)),
            );
            let value = self.plain(&name, variable, allowed);
            self.property(property, value);
        }
        let extensions = options.extract_if(.., |name, _| name.starts_with("extension_"));
        if extensions.count() > 0 {
            let content =
                format!("the extension_ options of {}, as name=value,name=value", shown(jaas));
            let extensions = self.ask_for("KAFKA_SASL_EXTENSIONS", &content);
            self.property("sasl.oauthbearer.extensions", Some(extensions));
        }
        self.property("sasl.oauthbearer.method", Some("oidc".into()));
    }
}
