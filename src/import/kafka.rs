//! The producer's settings, from Java's names to librdkafka's.

use super::Import;
use super::postgres::PATH;
use super::source::{WORKER, shown};

/// The connector's own settings for its producer, the worker's for all producers, and the worker's for itself.
const OVERRIDE: &str = "producer.override.";
const PRODUCER: &str = "worker:producer.";

/// They tune Java's producer, or ask for what walfeed always does.
const TUNING: &str = "acks batch.size buffer.memory client.* connections.max.idle.ms delivery.timeout.ms
    enable.idempotence enable.metrics.push linger.ms max.block.ms max.in.flight.requests.per.connection
    max.request.size metadata.* metric.reporters metrics.* receive.buffer.bytes reconnect.backoff.*
    request.timeout.ms retries retry.backoff.* send.buffer.bytes socket.connection.setup.*
    transaction.timeout.ms confluent.monitoring.interceptor.* key.serializer value.serializer
    ssl.enabled.protocols ssl.protocol ssl.truststore.password ssl.keystore.password ssl.key.password
    sasl.login.connect.* sasl.login.read.* sasl.login.refresh.* sasl.login.retry.*";

impl Import {
    /// The name under which the producer gets `property`.
    pub(super) fn client(&mut self, property: &str) -> String {
        self.current(&[OVERRIDE, PRODUCER, WORKER].map(|place| format!("{place}{property}")))
    }

    pub(super) fn property(&mut self, name: &str, value: Option<String>) {
        if let Some(value) = value {
            self.file.put(&["kafka_properties"], name, value);
        }
    }

    pub(super) fn kafka(&mut self) {
        let brokers = self.left.get("worker:bootstrap.servers");
        let own = [OVERRIDE, PRODUCER]
            .iter()
            .find_map(|place| self.left.get(&format!("{place}bootstrap.servers")));
        if own.is_some() && own != brokers {
            // How the worker signs in to its own cluster says nothing of another.
            self.discard(WORKER, "security.* ssl.* sasl.*");
        }
        self.brokers();
        let name = self.client("security.protocol");
        let protocol =
            self.choice(&name, "plaintext ssl sasl_plaintext sasl_ssl").unwrap_or("plaintext");
        self.property("security.protocol", Some(protocol.into()).filter(|p| p != "plaintext"));
        for (is_used, unused) in
            [(protocol.ends_with("ssl"), "ssl.*"), (protocol.starts_with("sasl"), "sasl.*")]
        {
            for place in [OVERRIDE, PRODUCER, WORKER].into_iter().filter(|_| !is_used) {
                self.discard(place, unused);
            }
        }
        self.tls();
        if protocol.starts_with("sasl") {
            self.sasl();
        }

        self.discard(WORKER, "compression.type interceptor.classes partitioner.*");
        let name = self.client("compression.type");
        let codec = self.choice(&name, "none gzip snappy lz4 zstd");
        self.property("compression.type", codec.map(String::from));
        for (property, harmless) in [
            (
                "interceptor.classes",
                "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor",
            ),
            ("partitioner.class", "org.apache.kafka.clients.producer.internals.DefaultPartitioner"),
            ("partitioner.ignore.keys", "false"),
        ] {
            let name = self.client(property);
            self.choice(&name, harmless);
        }
        [OVERRIDE, PRODUCER].into_iter().for_each(|place| self.discard(place, TUNING));
        self.under(PRODUCER).iter().for_each(|name| self.unknown(name));
    }

    fn brokers(&mut self) {
        let name = self.client("bootstrap.servers");
        if let Some(list) = self.left.get_mut(&name) {
            // Java allows a protocol before each, and ignores it.
            let scheme = regex_lite::Regex::new(r"\s|\b[A-Za-z_]+://").expect("it is valid");
            *list = scheme.replace_all(list, "").into();
        }
        match self.plain(&name, "KAFKA_BROKERS", "._-,:[]") {
            Some(brokers) => self.file.set("kafka", brokers),
            None => self.file.note(
                "The brokers and the way to sign in are the worker's. Import again with --worker, or \
                 add `kafka` and [kafka_properties].",
            ),
        }
    }

    fn tls(&mut self) {
        for (theirs, ours, variable) in [
            ("ssl.ca.location", "ssl.ca.location", "KAFKA_CA_FILE"),
            ("ssl.certificate.location", "ssl.certificate.location", "KAFKA_CERTIFICATE_FILE"),
            ("ssl.key.location", "ssl.key.location", "KAFKA_KEY_FILE"),
        ] {
            let name = self.client(theirs);
            let path = self
                .take(&name)
                .map(|_| self.ask_for(variable, &format!("the path of a PEM file for {ours}")));
            self.property(ours, path);
        }
        let [kind, place] =
            ["type", "location"].map(|part| self.client(&format!("ssl.truststore.{part}")));
        let authorities = self.pem_file(&kind, &place, "KAFKA_CA_FILE");
        self.property("ssl.ca.location", authorities);

        let [kind, place] =
            ["type", "location"].map(|part| self.client(&format!("ssl.keystore.{part}")));
        let mut secrets = vec![
            ("ssl.truststore.certificates", "ssl.ca.pem", "KAFKA_CA"),
            ("ssl.keystore.certificate.chain", "ssl.certificate.pem", "KAFKA_CERTIFICATE"),
            ("ssl.keystore.key", "ssl.key.pem", "KAFKA_KEY"),
        ];
        let is = |kind: Option<&String>, word| {
            kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case(word))
        };
        if is(self.left.get(&kind), "PKCS12") {
            self.take(&kind);
            let store = self.plain(&place, "KAFKA_KEYSTORE_FILE", PATH);
            self.property("ssl.keystore.location", store);
            secrets.push((
                "ssl.keystore.password",
                "ssl.keystore.password",
                "KAFKA_KEYSTORE_PASSWORD",
            ));
        } else {
            if is(self.left.get(&kind), "PEM") {
                secrets.push(("ssl.key.password", "ssl.key.password", "KAFKA_KEY_PASSWORD"));
            }
            let identity = self.pem_file(&kind, &place, "KAFKA_KEY_FILE");
            self.property("ssl.certificate.location", identity.clone());
            self.property("ssl.key.location", identity);
        }
        for (theirs, ours, variable) in secrets {
            let name = self.client(theirs);
            let secret = self.secret(&name, variable);
            self.property(ours, secret);
        }
        let check = "ssl.endpoint.identification.algorithm";
        let name = self.client(check);
        let is_off = self.left.remove(&name).is_some_and(|value| value.trim().is_empty());
        self.property(check, is_off.then(|| "none".into()));
    }

    /// The path of the store whose type and location are the settings `kind` and `place`, as a PEM file.
    pub(super) fn pem_file(&mut self, kind: &str, place: &str, variable: &str) -> Option<String> {
        if self.take(kind).is_some_and(|kind| kind.eq_ignore_ascii_case("PEM")) {
            return self.plain(place, variable, PATH);
        }
        self.take(place)?;
        let content = format!(
            "the path of a PEM file with what is in {}, as walfeed reads no Java key store",
            shown(place)
        );
        Some(self.ask_for(variable, &content))
    }
}
