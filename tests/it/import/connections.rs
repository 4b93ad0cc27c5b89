//! Servers and credentials: references stay, and secrets are never shown.

use super::*;

#[test]
fn references_stay_and_secrets_become_references() {
    assert_imports(&[
        (
            "database.user=${file:secrets:user}
            database.password=${vault:secrets:password}
            database.port=${PORT}
            database.sslmode=require
            slot.name=cdc_${env:STAGE}
            worker:config.providers=vault
            worker:config.providers.vault.class=org.apache.kafka.common.config.provider.FileConfigProvider",
            "postgres = 'host=127.0.0.1 port=${env:PORT} dbname=shop user=${file:secrets:user} sslmode=require password=${file:secrets:password}'
            slot = 'cdc_${env:STAGE}'",
        ),
        (
            "database.user=${secrets:kafka/shop:user}\ndatabase.password=${dir:./:secrets}",
            "postgres = 'host=127.0.0.1 dbname=shop user=${env:DATABASE_USER} password=${file:./secrets}'",
        ),
        ("database.hostname=[::1]\ndatabase.dbname=my shop", "postgres = \"host=::1 dbname='my shop'\""),
    ]);
    for password in
        ["hunter2${env:REST}", "${env:PASSWORD:-hunter2}", "${PASSWORD:-hunter2}", "'hunter2\\"]
    {
        let text = printed(import(&format!("database.password={password}")));
        assert_holds(
            &text,
            "postgres = 'host=127.0.0.1 dbname=shop password=${env:DATABASE_PASSWORD}'",
        );
        assert!(text.contains("Set the variable DATABASE_PASSWORD"));
    }
}

#[test]
fn the_producer_s_settings_take_librdkafka_s_names() {
    assert_imports(&[
        (
            r#"worker:bootstrap.servers=SASL_SSL://127.0.0.1:9092, 127.0.0.1:9093
            worker:security.protocol=SASL_SSL
            worker:sasl.mechanism=PLAIN
            worker:sasl.jaas.config=a.PlainLoginModule required username="worker" password="hunter2";
            worker:producer.ssl.truststore.location=trust.jks
            worker:producer.ssl.truststore.password=hunter2
            worker:producer.ssl.endpoint.identification.algorithm=
            worker:producer.linger.ms=50
            worker:group.id=connect
            producer.override.compression.type=zstd
            producer.override.sasl.jaas.config=a.PlainLoginModule required password="\" username=hunter2" username='cdc';"#,
            "kafka = '127.0.0.1:9092,127.0.0.1:9093'
            [kafka_properties]
            'security.protocol' = 'sasl_ssl'
            'sasl.username' = 'cdc'
            'sasl.password' = '${env:KAFKA_PASSWORD}'
            'ssl.ca.location' = '${env:KAFKA_CA_FILE}'
            'ssl.endpoint.identification.algorithm' = 'none'
            'compression.type' = 'zstd'
            'linger.ms' = 'unset'",
        ),
        (
            r#"worker:security.protocol=SASL_PLAINTEXT
            worker:sasl.mechanism=SCRAM-SHA-256
            worker:sasl.jaas.config=a.ScramLoginModule required password="a" username=hunter2" username="cdc";"#,
            "kafka_properties.'sasl.username' = '${env:KAFKA_USER}'",
        ),
        (
            r#"worker:security.protocol=SASL_PLAINTEXT
            worker:sasl.mechanism=OAUTHBEARER
            worker:sasl.oauthbearer.token.endpoint.url=https://127.0.0.1/token
            worker:sasl.jaas.config=a.OAuthBearerLoginModule required clientId="cdc" clientSecret="${file:secrets:password}" scope="kafka";"#,
            "[kafka_properties]
            'sasl.oauthbearer.method' = 'oidc'
            'sasl.oauthbearer.client.id' = 'cdc'
            'sasl.oauthbearer.client.secret' = '${file:secrets:password}'
            'sasl.oauthbearer.scope' = 'kafka'",
        ),
        (
            "worker:security.protocol=SSL
            worker:ssl.keystore.type=PEM
            worker:ssl.keystore.location=both.pem",
            "kafka_properties = { 'ssl.certificate.location' = 'both.pem', 'ssl.key.location' = 'both.pem' }",
        ),
        (
            "worker:security.protocol=SSL\nproducer.override.bootstrap.servers=127.0.0.1:9094",
            "kafka = '127.0.0.1:9094'\nkafka_properties = 'unset'",
        ),
    ]);
}

#[test]
fn a_converter_comes_whole_from_the_connector_or_from_the_worker() {
    assert_imports(&[
        ("value.converter=JSON", "encoding = 'json-with-schema'\nkey_encoding = 'json'"),
        ("value.converter.schemas.enable=true", "encoding = 'json'\nkey_encoding = 'unset'"),
        ("worker:value.converter.replace.null.with.default=false", "debezium.null_as_default = false"),
        (
            "key.converter=STRING
            value.converter=AVRO
            value.converter.schema.registry.url=https://cdc:hunter2@x,y@127.0.0.1:8081
            value.converter.auto.register.schemas=false
            value.converter.value.subject.name.strategy=io.confluent.kafka.serializers.subject.RecordNameStrategy",
            "encoding = 'avro'
            table.'*.*'.key_form = 'struct-string'
            [registry]
            url = 'https://127.0.0.1:8081'
            user = 'cdc'
            password = '${env:REGISTRY_PASSWORD}'
            register = false
            subjects = 'record'",
        ),
        (
            "value.converter=AVRO
            value.converter.schema.registry.url=http://127.0.0.1:8081
            value.converter.basic.auth.credentials.source=USER_INFO
            value.converter.basic.auth.user.info=${env:KEY}:${file:secrets:password}",
            "registry = { user = '${env:KEY}', password = '${file:secrets:password}' }",
        ),
    ]);
}

#[test]
fn a_connection_that_cannot_be_matched_is_refused_without_its_values() {
    assert_refuses(&[
        ("database.dbname=shop?password=hunter2", "database.dbname"),
        ("database.hostname=cdc:hunter2@127.0.0.1", "database.hostname"),
        ("database.url=jdbc:postgresql://127.0.0.1/shop?password=hunter2", "database.url"),
        ("database.sslmode=hunter2", "database.sslmode"),
        ("worker:bootstrap.servers=cdc:hunter2@127.0.0.1", "worker:bootstrap.servers"),
        (
            "worker:producer.partitioner.class=org.example.ByTenant",
            "worker:producer.partitioner.class",
        ),
        ("worker:producer.vendor.token=hunter2", "worker:producer.vendor.token"),
        (
            "worker:security.protocol=SASL_SSL\nworker:sasl.mechanism=GSSAPI",
            "worker:sasl.mechanism",
        ),
        ("worker:header.converter=JSON", "worker:header.converter"),
        ("worker:value.converter.decimal.format=NUMERIC", "worker:value.converter.decimal.format"),
        ("value.converter=io.apicurio.registry.utils.converter.AvroConverter", "value.converter"),
        ("value.converter=STRING", "value.converter"),
        (
            "value.converter=AVRO\nvalue.converter.schema.registry.url=http://127.0.0.1/?key=hunter2",
            "value.converter.schema.registry.url",
        ),
    ]);
}
