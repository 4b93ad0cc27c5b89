//! A record's value read back, whichever format wrote it. Values stay as they were spelled.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub struct Object<'a>(pub Vec<(Name<'a>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> serde::de::Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a row")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(
                self,
                mut map: A,
            ) -> Result<Object<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Object)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

#[derive(Default, Deserialize)]
pub struct Event<'a> {
    pub id: Option<&'a str>,
    pub op: &'a str,
    #[serde(borrow)]
    pub before: Option<Object<'a>>,
    #[serde(borrow)]
    pub after: Option<Object<'a>>,
    #[serde(borrow)]
    pub unchanged: Option<Vec<Name<'a>>>,
    #[serde(borrow)]
    pub source: Option<Source<'a>>,
}

#[derive(Deserialize)]
pub struct Source<'a> {
    #[serde(borrow)]
    pub schema: Name<'a>,
    #[serde(borrow)]
    pub table: Name<'a>,
}

/// What stands beside an embedded schema.
pub fn payload(json: &[u8]) -> Option<&[u8]> {
    #[derive(Deserialize)]
    struct WithSchema<'a> {
        #[serde(borrow)]
        payload: &'a RawValue,
    }
    Some(serde_json::from_slice::<WithSchema<'_>>(json).ok()?.payload.get().as_bytes())
}

impl<'a> Event<'a> {
    pub fn of_envelope(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    pub fn of_flat_row(json: &'a [u8]) -> Option<Self> {
        let row: Option<Object<'a>> = serde_json::from_slice(json).ok()?;
        let field =
            |wanted| Some(row.as_ref()?.0.iter().find(|(name, _)| name.0 == wanted)?.1.get());
        let unchanged = field("__unchanged").and_then(|names| serde_json::from_str(names).ok());
        let deleted = matches!(field("__deleted"), Some("true" | "\"true\""));
        Some(Self { after: row.filter(|_| !deleted), unchanged, ..Self::default() })
    }
}
