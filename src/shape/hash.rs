//! The keyed hash of a value.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use openssl::hash::{MessageDigest, hash};
use sha2::Sha256;

use crate::error::{Error, Result};

/// A shorter key could be found by trying, and every value with it.
const SHORTEST_KEY: usize = 16;
const DIGESTS: [&str; 6] = ["MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512"];

pub struct HashKey {
    hmac: Hmac<Sha256>,
    salted: Option<Salted>,
    /// Tells one key and algorithm from another, and gives away no more than any hash does.
    pub fingerprint: String,
}

/// Debezium's hashes: a digest of a salt and the value.
struct Salted {
    salt: Vec<u8>,
    digest: MessageDigest,
    /// Its first version digests the string as Java serializes it.
    serialized: bool,
}

impl HashKey {
    pub fn new(key: &[u8], algorithm: Option<&str>) -> Result<Self> {
        let algorithm = algorithm.unwrap_or("hmac-sha256").to_uppercase();
        let salted = (algorithm != "HMAC-SHA256").then(|| Salted::new(key, &algorithm));
        let salted = salted.transpose()?;
        if key.is_empty() || salted.is_none() && key.len() < SHORTEST_KEY {
            return Err(Error::usage(format!("the hash key has fewer than {SHORTEST_KEY} bytes"))
                .with_fix("make one with `openssl rand -hex 32`"));
        }
        let hmac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        let mut this = Self { hmac, salted, fingerprint: String::new() };
        this.fingerprint = const_hex::encode(&this.derive(&algorithm)[..4]);
        Ok(this)
    }

    /// A key for another purpose. No column's hash can be the same, as no text holds a zero byte.
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        self.hmac.clone().chain_update([0]).chain_update(purpose).finalize().into_bytes().into()
    }

    pub fn is_debeziums(&self) -> bool {
        self.salted.is_some()
    }

    /// Calls `then` with the hash in hexadecimal.
    pub fn hex<T>(&self, value: &[u8], then: impl FnOnce(&[u8]) -> T) -> T {
        match &self.salted {
            None => {
                let code = self.hmac.clone().chain_update(value).finalize().into_bytes().into();
                then(const_hex::Buffer::<32>::new().format(&code).as_bytes())
            }
            Some(salted) => then(salted.hex(value).as_bytes()),
        }
    }
}

impl Salted {
    fn new(salt: &[u8], algorithm: &str) -> Result<Self> {
        let known = algorithm.split_once(':').and_then(|(version, name)| {
            let nth = ["DEBEZIUM-V1", "DEBEZIUM-V2"].iter().position(|known| *known == version)?;
            let name = DIGESTS.iter().find(|known| **known == name)?.replace('-', "");
            let digest = MessageDigest::from_name(&name).filter(|d| hash(*d, salt).is_ok())?;
            Some(Self { salt: salt.into(), digest, serialized: nth == 0 })
        });
        known.ok_or_else(|| {
            Error::usage("the setting hash_algorithm has a value that it cannot take").with_fix(
                format!(
                    "give it hmac-sha256, or debezium-v1: or debezium-v2: and then one of {}",
                    DIGESTS.join(", ")
                ),
            )
        })
    }

    fn hex(&self, value: &[u8]) -> String {
        let mut input = self.salt.clone();
        match self.serialized {
            true => serialize(&String::from_utf8_lossy(value), &mut input),
            false => input.extend_from_slice(value),
        }
        const_hex::encode(hash(self.digest, &input).expect("the digest was tried"))
    }
}

/// A stream's magic and version, a tag, a length, and each UTF-16 unit as if it were a character.
fn serialize(text: &str, out: &mut Vec<u8>) {
    let mut units = Vec::with_capacity(text.len());
    for unit in text.encode_utf16() {
        let six = |shift: u16| 0x80 | (unit >> shift & 0x3F) as u8;
        match unit {
            1..0x80 => units.push(unit as u8),
            0 | 0x80..0x800 => units.extend([0xC0 | (unit >> 6) as u8, six(0)]),
            _ => units.extend([0xE0 | (unit >> 12) as u8, six(6), six(0)]),
        }
    }
    out.extend([0xAC, 0xED, 0, 5]);
    match u16::try_from(units.len()) {
        Ok(length) => out.extend([0x74].into_iter().chain(length.to_be_bytes())),
        Err(_) => out.extend([0x7C].into_iter().chain((units.len() as u64).to_be_bytes())),
    }
    out.append(&mut units);
}

impl fmt::Debug for HashKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<key {}>", self.fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_that_of_rfc_4231() {
        let key = HashKey::new(&[0x0b; 20], None).unwrap();
        assert_eq!(
            key.hex(b"Hi There", <[u8]>::to_vec),
            b"b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7"
        );
    }
}
