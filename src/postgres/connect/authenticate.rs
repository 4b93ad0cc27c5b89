//! Proving who we are, by the methods that the user allows.
//!
//! The server chooses the method, and may be an impostor. So its choice is checked before the
//! password is even read, and its "OK" counts only where the exchange has earned it.

use bytes::{Buf, Bytes};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

use super::endpoint::Config;
use super::parameters::{Parameters, invalid};
use super::socket::Host;
use super::wire::{self, Wire};
use super::{failure, iam};
use crate::error::{Error, Result};

// The codes of the server's Authentication messages.
const OK: i32 = 0;
const CLEARTEXT: i32 = 3;
const MD5: i32 = 5;
const SASL: i32 = 10;
const SASL_CONTINUE: i32 = 11;
const SASL_FINAL: i32 = 12;

/// The words of `require_auth`.
const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Disable,
    Prefer,
    Require,
}

/// `channel_binding` and `require_auth`.
pub(super) struct Policy {
    binding: Binding,
    methods: Vec<&'static str>,
}

impl Policy {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let bindings = [
            ("disable", Binding::Disable),
            ("prefer", Binding::Prefer),
            ("require", Binding::Require),
        ];
        let binding = parameters.choice("channel_binding", &bindings)?.unwrap_or(Binding::Prefer);

        let listed = parameters.list("require_auth");
        let negated: Option<Vec<_>> = listed.iter().map(|word| word.strip_prefix('!')).collect();
        let (words, allowed) = negated.map_or((listed, true), |negated| (negated, false));
        if !words.iter().all(|word| METHODS.contains(word)) {
            let expected = format!("some of {}, all or none after a \"!\"", METHODS.join(", "));
            return Err(invalid("require_auth", &expected));
        }
        let methods = METHODS.into_iter().filter(|method| words.contains(method) == allowed);
        Ok(Self { binding, methods: methods.collect() })
    }

    fn permit(&self, method: &str, bound: bool) -> Result<()> {
        if self.binding == Binding::Require && !bound {
            return Err(Error::operator(format!(
                "channel_binding=require, but the server authenticates by {method:?} without it"
            ))
            .with_fix("connect over TLS, with a scram-sha-256 password and line in pg_hba.conf"));
        }
        if !self.methods.contains(&method) {
            return Err(Error::operator(format!(
                "the server authenticates by {method:?}, which require_auth does not allow"
            ))
            .with_fix("change the method in pg_hba.conf, or require_auth"));
        }
        Ok(())
    }
}

/// Answers the server from after the start-up message until it says "OK".
///
/// `end_point` is the hash of the server's certificate, if there is TLS.
pub(super) async fn authenticate(
    wire: &mut Wire,
    config: &Config,
    host: &Host,
    end_point: Option<Vec<u8>>,
) -> Result<()> {
    let password = |method, bound| {
        config.policy.permit(method, bound)?;
        config.passwords.find(host, &config.database, &config.user)
    };
    let (code, body) = request(wire, config).await?;
    match (code, &config.iam) {
        (OK, _) => return config.policy.permit("none", false),
        (CLEARTEXT, Some(signer)) => {
            config.policy.permit("password", false)?;
            let token = signer.rds(&host.name, host.port, &config.user).await?;
            wire.send(|out| frontend::password_message(token.text.as_bytes(), out)).await?;
            return expect(wire, config, OK).await.map(drop).map_err(iam::refused);
        }
        (MD5 | SASL, Some(_)) => return Err(iam::not_enabled(config)),
        (CLEARTEXT, None) => {
            let password = password("password", false)?;
            wire.send(|out| frontend::password_message(&password, out)).await?;
        }
        (MD5, None) => {
            let salt = body[..].try_into().map_err(|_| failure::malformed("a bad MD5 salt"))?;
            let hash = md5_hash(config.user.as_bytes(), &password("md5", false)?, salt);
            wire.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
        }
        (SASL, None) => {
            let offers = |mechanism| wire::strings(&body).any(|offer| offer == mechanism);
            let end_point = end_point.filter(|_| config.policy.binding != Binding::Disable);
            let (mechanism, binding) = match end_point {
                Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
                    (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                }
                _ if !offers(SCRAM_SHA_256) => return Err(unsupported()),
                // Saying that we could have bound lets the server notice a stripped offer.
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let password = password("scram-sha-256", mechanism == SCRAM_SHA_256_PLUS)?;
            scram(wire, config, mechanism, ScramSha256::new(&password, binding)).await?;
        }
        _ => return Err(unsupported()),
    }
    expect(wire, config, OK).await.map(drop)
}

async fn scram(
    wire: &mut Wire,
    config: &Config,
    mechanism: &str,
    mut scram: ScramSha256,
) -> Result<()> {
    let unproven = |error| {
        Error::operator(format!("the server did not prove that it knows the password: {error}"))
            .with_fix(failure::CONNECT_DIRECTLY)
    };
    wire.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
    scram.update(&expect(wire, config, SASL_CONTINUE).await?).map_err(unproven)?;
    wire.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    scram.finish(&expect(wire, config, SASL_FINAL).await?).map_err(unproven)
}

async fn request(wire: &mut Wire, config: &Config) -> Result<(i32, Bytes)> {
    let message = wire.receive(b"R").await?;
    let (_, mut body) = message.map_err(|report| report.refusal(&config.user, &config.database))?;
    let code = body.try_get_i32().map_err(|_| failure::malformed("a short request"))?;
    Ok((code, body))
}

async fn expect(wire: &mut Wire, config: &Config, wanted: i32) -> Result<Bytes> {
    match request(wire, config).await? {
        (code, body) if code == wanted => Ok(body),
        _ => Err(failure::malformed("a step of authentication is out of order")),
    }
}

fn unsupported() -> Error {
    Error::operator("the server asks for GSSAPI, SSPI, OAuth or another method that walfeed lacks")
        .with_fix("give this user a scram-sha-256 or cert line in pg_hba.conf")
}
