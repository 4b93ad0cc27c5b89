//! An OIDC token endpoint on loopback. Its client ids decide what is wrong with the token.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use openssl::ssl::{SslAcceptor, SslMethod, SslStream};
use serde_json::json;

use super::PASSWORD;
use crate::support::Identity;

pub const ISSUER: &str = "walfeed-tests";
pub const AUDIENCE: &str = "kafka";

pub struct Issuer {
    pub url: String,
    /// The JWKS that brokers check its tokens against.
    pub key_set: String,
}

impl Issuer {
    pub fn start(identity: &Identity) -> Issuer {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_certificate(&identity.certificate).unwrap();
        tls.set_private_key(&identity.key).unwrap();
        let tls = tls.build();
        let [key, unlisted] = [(); 2].map(|()| Rsa::generate(2048).unwrap());
        let [n, e] = [key.n(), key.e()].map(|number| URL_SAFE_NO_PAD.encode(number.to_vec()));
        let key_set = json!({"keys": [{"kty": "RSA", "kid": "one", "n": n, "e": e}]}).to_string();
        let keys = [key, unlisted].map(|key| PKey::from_rsa(key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/token", listener.local_addr().unwrap());
        // A client that exits may leave before its answer.
        std::thread::spawn(move || {
            let sockets = listener.incoming().flatten().flat_map(|socket| tls.accept(socket));
            sockets.for_each(|socket| drop(answer(socket, &keys)));
        });
        Issuer { url, key_set }
    }
}

/// How each of its tokens begins.
pub fn token_header() -> String {
    URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256","kid":"one"}"#)
}

fn answer(
    mut socket: SslStream<TcpStream>,
    [key, unlisted]: &[PKey<Private>; 2],
) -> io::Result<()> {
    let mut request = BufReader::new(&mut socket);
    let head: Vec<_> =
        (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    request.read_exact(&mut vec![0; header("Content-Length: ").parse().unwrap_or(0)])?;
    let credentials = STANDARD.decode(header("Authorization: Basic ")).unwrap_or_default();
    let (status, body) = match String::from_utf8_lossy(&credentials).split_once(':') {
        Some(("wrong-key", PASSWORD)) => ("200 OK", token(unlisted, AUDIENCE)),
        Some(("wrong-audience", PASSWORD)) => ("200 OK", token(key, "other")),
        Some(("walfeed", PASSWORD)) => ("200 OK", token(key, AUDIENCE)),
        _ => ("401 Unauthorized", json!({"error": "invalid_client"}).to_string()),
    };
    let head = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    write!(socket, "HTTP/1.0 {status}\r\n{head}\r\n\r\n{body}")
}

fn token(key: &PKey<Private>, audience: &str) -> String {
    let now = jiff::Timestamp::now().as_second();
    let claims =
        json!({"sub": "admin", "iss": ISSUER, "aud": audience, "iat": now, "exp": now + 3600});
    let signed = format!("{}.{}", token_header(), URL_SAFE_NO_PAD.encode(claims.to_string()));
    let mut signer = Signer::new(MessageDigest::sha256(), key).unwrap();
    let signature = URL_SAFE_NO_PAD.encode(signer.sign_oneshot_to_vec(signed.as_bytes()).unwrap());
    json!({"access_token": format!("{signed}.{signature}")}).to_string()
}
