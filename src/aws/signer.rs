//! A token is a presigned request that is never sent. The server has IAM check its signature.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Token;
use super::credentials::{Identity, Source};
use crate::error::{Error, Result};

/// The longest that either service accepts.
const LIFETIME: Duration = Duration::from_secs(900);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Its clones share their credentials.
#[derive(Clone)]
pub struct Signer(Arc<Source>);

impl Signer {
    /// `patience` is how long to wait for credentials. None are looked for before the first token.
    pub fn new(region: Option<&str>, patience: Duration) -> Result<Self> {
        let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
        if region.is_some_and(|name| name.is_empty() || !name.chars().all(allowed)) {
            return Err(Error::usage("aws_region is not the name of a region")
                .with_fix("write it as in eu-west-1"));
        }
        Ok(Self(Arc::new(Source::new(region, patience))))
    }

    /// The password of `user` at one RDS or Aurora endpoint.
    pub async fn rds(&self, host: &str, port: u16, user: &str) -> Result<Token> {
        rds(&self.0.identity().await?, SystemTime::now(), (host, port), user)
    }

    /// An OAUTHBEARER token for any MSK cluster of the region.
    pub async fn msk(&self) -> Result<Token> {
        msk(&self.0.identity().await?, SystemTime::now())
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Signer")
    }
}

fn rds(who: &Identity, now: SystemTime, (host, port): (&str, u16), user: &str) -> Result<Token> {
    let (host, user) = (host.to_lowercase(), utf8_percent_encode(user, RESERVED));
    presign(who, now, "rds-db", format!("{host}:{port}/?Action=connect&DBUser={user}"))
}

fn msk(who: &Identity, now: SystemTime) -> Result<Token> {
    let request = format!("kafka.{}.amazonaws.com/?Action=kafka-cluster%3AConnect", who.region);
    let Token { text, expires } = presign(who, now, "kafka-cluster", request)?;
    // As in AWS's own signers, the user agent is added after signing.
    let url = format!("https://{text}&User-Agent=walfeed%2F{}", env!("CARGO_PKG_VERSION"));
    Ok(Token { text: URL_SAFE_NO_PAD.encode(url), expires })
}

/// Appends Signature Version 4 to `request`, which is a URL with a query and without a scheme.
fn presign(who: &Identity, now: SystemTime, service: &str, mut request: String) -> Result<Token> {
    let mut settings = SigningSettings::default();
    settings.expires_in = Some(LIFETIME);
    settings.signature_location = SignatureLocation::QueryParams;
    let identity = who.credentials.clone().into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&who.region)
        .name(service)
        .time(now)
        .settings(settings)
        .build()
        .expect("every field is given");
    let url = format!("https://{request}");
    let signed = SignableRequest::new("GET", url, std::iter::empty(), SignableBody::empty())
        .and_then(|signable| sign(signable, &parameters.into()))
        .map_err(|error| {
            Error::operator(format!("cannot sign an IAM token: {error}"))
                .with_fix("check the AWS region, and that the host is the endpoint's DNS name")
        })?;
    for (name, value) in signed.output().params() {
        request += &format!("&{name}={}", utf8_percent_encode(value, RESERVED));
    }
    // A token is worth nothing once the credentials that signed it have expired.
    let expires = who.credentials.expiry().into_iter().fold(now + LIFETIME, SystemTime::min);
    Ok(Token { text: request, expires })
}

/// The expected tokens were made by botocore 1.43.11, from the same made-up keys and time.
#[cfg(test)]
mod tests {
    use aws_credential_types::Credentials;

    use super::*;

    const SESSION: &str = "made/up+session=";

    /// 2026-01-02T03:04:05Z.
    fn now() -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_323_045)
    }

    fn identity(session: Option<&str>, expiry: Option<SystemTime>) -> Identity {
        let session = session.map(String::from);
        let credentials = Credentials::new("MADEUPKEY", "made/up+secret", session, expiry, "test");
        Identity { credentials, region: "eu-west-1".into() }
    }

    /// The order of the parameters is free.
    #[track_caller]
    fn assert_signed(token: &str, request: &str, service: &str, rest: &str) {
        let expected = format!(
            "{request}&X-Amz-Algorithm=AWS4-HMAC-SHA256\
             &X-Amz-Credential=MADEUPKEY%2F20260102%2Feu-west-1%2F{service}%2Faws4_request\
             &X-Amz-Date=20260102T030405Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host&{rest}"
        );
        let [found, expected] = [token, &expected].map(|url| {
            let mut parts: Vec<_> = url.split('&').collect();
            parts[1..].sort_unstable();
            parts
        });
        assert_eq!(found, expected);
    }

    #[test]
    fn an_rds_token_is_the_one_that_aws_makes() {
        let token = rds(&identity(None, None), now(), ("shop.example.com", 5432), "walfeed");
        assert_signed(
            &token.unwrap().text,
            "shop.example.com:5432/?Action=connect&DBUser=walfeed",
            "rds-db",
            "X-Amz-Signature=112924152e4235ffe5f3c97ce5348e0c69995430b889c1d0260ce25bc8a7893a",
        );

        let who = identity(Some(SESSION), None);
        assert_signed(
            &rds(&who, now(), ("Shop.Example.com", 443), "a b+é&=@~").unwrap().text,
            "shop.example.com:443/?Action=connect&DBUser=a%20b%2B%C3%A9%26%3D%40~",
            "rds-db",
            "X-Amz-Security-Token=made%2Fup%2Bsession%3D\
             &X-Amz-Signature=efec7d25d1a64e646dff7057de03cdfa6b27df56ca1fc98261227303fabfb982",
        );
    }

    #[test]
    fn an_msk_token_is_the_one_that_aws_makes() {
        let token = msk(&identity(Some(SESSION), None), now()).unwrap();
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token.text).unwrap()).unwrap();
        assert_signed(
            url.split_once("&User-Agent=walfeed%2F").unwrap().0,
            "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect",
            "kafka-cluster",
            "X-Amz-Security-Token=made%2Fup%2Bsession%3D\
             &X-Amz-Signature=a18fa6778013a4b69992a4727f233814203682b9b557e91bf55cec4e3373980f",
        );
    }

    #[test]
    fn a_token_expires_no_later_than_its_credentials() {
        let expires = |expiry| msk(&identity(None, expiry), now()).unwrap().expires;
        assert_eq!(expires(None), now() + LIFETIME);
        assert_eq!(expires(Some(now() + LIFETIME * 2)), now() + LIFETIME);
        assert_eq!(expires(Some(now() + LIFETIME / 2)), now() + LIFETIME / 2);
    }
}
