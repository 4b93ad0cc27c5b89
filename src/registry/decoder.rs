//! Records in Confluent's wire format, read back as JSON.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Registry;
use crate::encode::avro::{Reader, split_head};
use crate::error::Result;

pub struct Decoder {
    registry: Registry,
    /// `None` for an id that the registry lacks, or whose schema cannot be read.
    readers: HashMap<u32, Option<Reader>>,
}

impl Decoder {
    pub fn new(registry: Registry) -> Self {
        Self { registry, readers: HashMap::new() }
    }

    /// Appends a key or a value as JSON. Gives `false`, and appends nothing, for what is not Avro.
    pub async fn json(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let Some((id, body)) = split_head(bytes) else { return Ok(false) };
        let reader = match self.readers.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(self.registry.schema(id).await?.as_deref().and_then(Reader::new))
            }
        };
        Ok(reader.as_ref().is_some_and(|reader| reader.json(body, out)))
    }
}
