//! Signature Version 4 as a server checks it, sharing no code with the signer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use percent_encoding::percent_decode_str;

/// A presigned GET, without its scheme.
pub struct Presigned<'a> {
    pub host: &'a str,
    query: BTreeMap<&'a str, &'a str>,
}

impl<'a> Presigned<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (host, query) = url.split_once("/?")?;
        let query = query.split('&').map(|pair| pair.split_once('=')).collect::<Option<_>>()?;
        Some(Self { host, query })
    }

    pub fn get(&self, name: &str) -> Option<String> {
        Some(percent_decode_str(self.query.get(name)?).decode_utf8().ok()?.into())
    }

    pub fn key_id(&self) -> Option<String> {
        Some(self.get("X-Amz-Credential")?.split_once('/')?.0.into())
    }

    /// When it expires, if `secret` has signed it for this region and service.
    pub fn verify(&self, secret: &str, region: &str, service: &str) -> Option<Timestamp> {
        let time = self.get("X-Amz-Date")?;
        let scope = format!("{}/{region}/{service}/aws4_request", time.get(..8)?);
        let query: Vec<_> = (self.query.iter())
            .filter(|(name, _)| !["X-Amz-Signature", "User-Agent"].contains(name))
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let request =
            format!("GET\n/\n{}\nhost:{}\n\nhost\n{}", query.join("&"), self.host, digest(""));
        let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(&request));
        let steps = scope.split('/').chain([statement.as_str()]);
        let signature = steps.fold(format!("AWS4{secret}").into_bytes(), |key, text| {
            let key = PKey::hmac(&key).unwrap();
            let mut signer = Signer::new(MessageDigest::sha256(), &key).unwrap();
            signer.sign_oneshot_to_vec(text.as_bytes()).unwrap()
        });
        let signed = DateTime::strptime("%Y%m%dT%H%M%SZ", &time).ok()?;
        let signed = TimeZone::UTC.to_timestamp(signed).ok()?.as_second();
        let life = self.get("X-Amz-Expires")?.parse().ok().filter(|life: &i64| *life <= 900)?;
        let genuine = self.get("X-Amz-Signature")? == const_hex::encode(signature);
        Timestamp::from_second(signed + life).ok().filter(|_| genuine)
    }
}

fn digest(text: &str) -> String {
    const_hex::encode(sha256(text.as_bytes()))
}
