//! Reading Avro records as a consumer would: with the registry's schemas and Apache's Java library.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::kafka::JVM_FLAGS;
use super::scratch::{installed, lock};
use super::{Process, Record, Registry, Scratch, Signal};

struct Java {
    requests: PipeWriter,
    answers: BufReader<PipeReader>,
    schemas: HashMap<u32, String>,
    _process: Process,
    files: Scratch,
}

static JAVA: LazyLock<Mutex<Java>> = LazyLock::new(|| {
    let files = Scratch::new("avro");
    let source = files.write("AvroOracle.java", include_str!("AvroOracle.java"));
    let registry = installed("TEST_REGISTRY");
    let jars = ["*", "lib/org.apache.avro.avro-1.11.1.jar"].map(|jar| registry.join(jar));
    let jars =
        std::env::join_paths([installed("TEST_DEBEZIUM_LIBS").join("*")].iter().chain(&jars));
    let ((input, requests), (answers, output)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let mut command = Command::new("java");
    command
        .args(JVM_FLAGS)
        .arg("-cp")
        .arg(jars.unwrap())
        .arg(source)
        .stdin(input)
        .stdout(output)
        .stderr(std::fs::File::create(files.join("log")).unwrap());
    let _process = Process::spawn(&mut command, Signal::SIGKILL);
    let answers = BufReader::new(answers);
    Mutex::new(Java { requests, answers, schemas: HashMap::new(), _process, files })
});

/// The id of the schema that `bytes` were written with.
#[track_caller]
pub fn schema_id(bytes: &[u8]) -> u32 {
    assert_eq!(bytes[0], 0, "not in Confluent's wire format: {bytes:?}");
    u32::from_be_bytes(bytes[1..5].try_into().unwrap())
}

/// A key or a value as JSON, with unions unwrapped. A `reader` is a consumer's own schema.
#[track_caller]
pub fn read_avro(bytes: &[u8], reader: Option<&Value>) -> Value {
    let (id, mut java) = (schema_id(bytes), lock(&JAVA));
    let one_line = || Registry::shared().schema(id).replace(['\n', '\t'], " ");
    let writer = java.schemas.entry(id).or_insert_with(one_line).clone();
    let reader = reader.map_or(writer.clone(), Value::to_string);
    java.ask(&["read", &writer, &reader, &STANDARD.encode(&bytes[5..])])
}

/// The schema and the datum that Connect's Avro converter makes of JSON with an embedded schema.
#[track_caller]
pub fn convert_to_avro(json: &[u8]) -> (String, Vec<u8>) {
    let answer = lock(&JAVA).ask(&["convert", str::from_utf8(json).unwrap()]);
    let [schema, datum]: [String; 2] = serde_json::from_value(answer).unwrap();
    (schema, STANDARD.decode(datum).unwrap())
}

impl Java {
    #[track_caller]
    fn ask(&mut self, words: &[&str]) -> Value {
        let mut answer = String::new();
        let _ = writeln!(self.requests, "{}", words.join("\t"));
        self.answers.read_line(&mut answer).unwrap();
        let Ok(answer) = serde_json::from_str(&answer) else {
            panic!("{answer:?} to {words:?}\n{}", self.files.read("log"))
        };
        answer
    }
}

impl Record {
    /// The value, or JSON's null for a tombstone.
    #[track_caller]
    pub fn avro(&self) -> Value {
        self.value.as_deref().map_or(Value::Null, |bytes| read_avro(bytes, None))
    }

    /// The key, or JSON's null if there is none.
    #[track_caller]
    pub fn key_avro(&self) -> Value {
        self.key.as_deref().map_or(Value::Null, |bytes| read_avro(bytes, None))
    }
}
