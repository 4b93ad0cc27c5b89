//! The `[debezium]` section: the connector's settings that bear on its records, with its defaults.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Debezium {
    pub decimal: DecimalMode,
    pub time: TimeMode,
    pub binary: BinaryMode,
    pub interval: IntervalMode,
    pub hstore: HstoreMode,
    pub money_fraction_digits: u8,
    pub unknown_types: bool,
    pub placeholder: String,
    /// Unless the user chooses, a null that Debezium would replace is a loss.
    pub null_as_default: Option<bool>,
    pub allow_loss: bool,

    pub heartbeat_ms: u32,
    pub heartbeat_topic: Option<String>,
    pub context_headers: bool,
    pub partition_root: bool,
    pub schema_names: NameMode,
    pub field_names: NameMode,
}

impl Default for Debezium {
    fn default() -> Self {
        let (decimal, time, binary, interval, hstore) = Default::default();
        Self {
            decimal,
            time,
            binary,
            interval,
            hstore,
            money_fraction_digits: 2,
            unknown_types: false,
            placeholder: "__debezium_unavailable_value".into(),
            null_as_default: None,
            allow_loss: false,

            heartbeat_ms: 0,
            heartbeat_topic: None,
            context_headers: true,
            partition_root: false,
            schema_names: NameMode::None,
            field_names: NameMode::None,
        }
    }
}

impl Debezium {
    /// None if the placeholder is said to be in hex, and is not.
    pub fn placeholder_bytes(&self) -> Option<Vec<u8>> {
        match self.placeholder.strip_prefix("hex:") {
            Some(hex) => const_hex::decode(hex).ok(),
            None => Some(self.placeholder.clone().into()),
        }
    }
}

/// An enum of words, of which the first is the default.
macro_rules! choice {
    ($name:ident: $default:ident $(, $other:ident)*) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            #[default]
            $default,
            $($other),*
        }
    };
}
pub(super) use choice;

choice!(DecimalMode: Precise, Double, String);
choice!(TimeMode: Adaptive, AdaptiveTimeMicroseconds, Connect, Isostring, Microseconds, Nanoseconds);
choice!(BinaryMode: Bytes, Base64, Base64UrlSafe, Hex);
choice!(IntervalMode: Numeric, String);
choice!(HstoreMode: Json, Map);
choice!(NameMode: None, Avro, AvroUnicode);
