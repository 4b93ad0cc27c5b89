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
    _files: Scratch,
}

static JAVA: LazyLock<Mutex<Java>> = LazyLock::new(|| {
    let files = Scratch::new("avro");
    let source = files.write("AvroReader.java", include_str!("AvroReader.java"));
    let wanted = ["org.apache.avro.", "com.fasterxml.jackson.core.", "org.slf4j.slf4j-api"];
    let jars = std::fs::read_dir(installed("TEST_REGISTRY").join("lib")).unwrap().flatten();
    let jars =
        jars.filter(|jar| wanted.iter().any(|w| jar.file_name().to_string_lossy().starts_with(w)));
    let ((input, requests), (answers, output)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let mut command = Command::new("java");
    command
        .args(JVM_FLAGS)
        .arg("-cp")
        .arg(std::env::join_paths(jars.map(|jar| jar.path())).unwrap())
        .arg(source)
        .stdin(input)
        .stdout(output)
        .stderr(std::fs::File::create(files.join("log")).unwrap());
    let _process = Process::spawn(&mut command, Signal::SIGKILL);
    let answers = BufReader::new(answers);
    Mutex::new(Java { requests, answers, schemas: HashMap::new(), _process, _files: files })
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
    writeln!(java.requests, "{writer}\t{reader}\t{}", STANDARD.encode(&bytes[5..])).unwrap();
    let mut answer = String::new();
    java.answers.read_line(&mut answer).unwrap();
    serde_json::from_str(&answer).unwrap_or_else(|_| panic!("{answer:?} with the schema {writer}"))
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
