//! The settings for an audit trail.

use std::sync::Arc;

use super::settings::Settings;
use crate::error::{Error, Result};
use crate::shape::HashKey;

impl Settings {
    /// It reads the key's file.
    pub fn hash_key(&self) -> Result<Option<Arc<HashKey>>> {
        let key = match (&self.hash_key, &self.hash_key_file) {
            (Some(key), None) => key.clone().into_bytes(),
            (None, Some(path)) => {
                let mut key = std::fs::read(path).map_err(|error| {
                    Error::usage(format!("cannot read hash_key_file {}: {error}", path.display()))
                        .with_fix("check the path, and that walfeed may read the file")
                })?;
                while key.pop_if(|last| b"\r\n".contains(last)).is_some() {}
                key
            }
            (Some(_), Some(_)) => {
                return Err(Error::usage("both hash_key and hash_key_file are set")
                    .with_fix("leave out one of the two"));
            }
            (None, None) => {
                let hashes = self.table.values().any(|options| !options.hash.is_empty());
                return match hashes || self.hash_algorithm.is_some() {
                    true => Err(Error::usage("hashing needs a key").with_fix(
                        "set hash_key_file to a file made with `openssl rand -hex 32 > FILE`",
                    )),
                    false => Ok(None),
                };
            }
        };
        HashKey::new(&key, self.hash_algorithm.as_deref()).map(|key| Some(Arc::new(key)))
    }
}
