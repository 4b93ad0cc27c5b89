//! One request to one server. Requests are rare, so each has a connection of its own, and reads the
//! certificates' files anew.

use std::error::Error as _;
use std::fs;
use std::path::Path;
use std::pin::Pin;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue, USER_AGENT};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{self, Ssl, SslConnector, SslMethod, SslVersion};
use openssl::x509::X509VerifyResult;
use openssl::x509::store::X509StoreBuilder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::settings::{Address, Settings, unusable};
use crate::error::{Error, Result};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// Several times the schema of the widest table that PostgreSQL allows.
const LONGEST_ANSWER: usize = 16 << 20;

/// Makes a POST if there is a `body`, and otherwise a GET.
pub(super) async fn exchange(
    (settings, address): (&Settings, &Address),
    authorization: Option<&HeaderValue>,
    path: &str,
    body: Option<&Bytes>,
) -> Result<(StatusCode, Bytes)> {
    let mut request = Request::builder()
        .method(if body.is_some() { Method::POST } else { Method::GET })
        .uri(format!("{}{path}", address.path))
        .header(HOST, &address.authority)
        .header(USER_AGENT, concat!("walfeed/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, format!("{MEDIA_TYPE}, application/json"))
        .header(CONTENT_TYPE, MEDIA_TYPE);
    if let Some(authorization) = authorization {
        request = request.header(AUTHORIZATION, authorization);
    }
    let request = request
        .body(Full::new(body.cloned().unwrap_or_default()))
        .map_err(|error| Error::operator(format!("cannot form a request: {error}")))?;

    let tls = address.tls.then(|| prepare(settings, &address.host)).transpose()?;
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(broken)?;
    match tls {
        Some(tls) => send(secure(tls, socket).await?, request).await,
        None => send(socket, request).await,
    }
}

async fn send(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> Result<(StatusCode, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(failed)?;
    let answer = async move {
        let (head, body) = sender.send_request(request).await.map_err(failed)?.into_parts();
        let body = Limited::new(body, LONGEST_ANSWER).collect().await.map_err(broken)?;
        Ok((head.status, body.to_bytes()))
    };
    // The connection ends once the sender is dropped. If it fails before the request is on its
    // way, only it knows why.
    match tokio::join!(answer, connection) {
        (Err(_), Err(error)) => Err(failed(error)),
        (answer, _) => answer,
    }
}

fn prepare(settings: &Settings, host: &str) -> Result<Ssl> {
    let mut tls = SslConnector::builder(SslMethod::tls_client())?;
    tls.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    if let Some(path) = &settings.ca_file {
        // In place of the system's authorities, not beside them.
        tls.set_cert_store(X509StoreBuilder::new()?.build());
        load("ca_file", path, |_| tls.set_ca_file(path))?;
    }
    if let (Some(certificate), Some(key)) = (&settings.cert_file, &settings.key_file) {
        load("cert_file", certificate, |_| tls.set_certificate_chain_file(certificate))?;
        load("key_file", key, |pem| {
            // The empty password keeps OpenSSL from asking for one on the terminal.
            tls.set_private_key(&*PKey::private_key_from_pem_passphrase(pem, b"")?)?;
            tls.check_private_key()
        })?;
    }
    Ok(tls.build().configure()?.into_ssl(host)?)
}

fn load(
    setting: &str,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<(), ErrorStack>,
) -> Result<()> {
    let bytes = fs::read(path).map_err(|error| unusable(setting, path, error))?;
    parse(&bytes).map_err(|stack| unusable(setting, path, reason(&stack)))
}

async fn secure(tls: Ssl, socket: TcpStream) -> Result<SslStream<TcpStream>> {
    let mut stream = SslStream::new(tls, socket)?;
    let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
    Err(match stream.ssl().verify_result() {
        X509VerifyResult::OK => refused(&error).unwrap_or_else(|| broken(error)),
        verdict => Error::operator(format!("its certificate is not trusted: {verdict}")).with_fix(
            "set registry.ca_file to the authority that signed it, and use a host name that it holds",
        ),
    })
}

/// The error for TLS that failed for another cause than a cut connection.
fn refused(error: &ssl::Error) -> Option<Error> {
    let reason = error.ssl_error().map(reason).filter(|reason| !reason.contains("eof"))?;
    Some(Error::operator(format!("TLS failed: {reason}")).with_fix(
        "check that this port speaks TLS; if it wants a client certificate, set registry.cert_file \
         and registry.key_file to one that it trusts",
    ))
}

/// Under TLS 1.3 a client learns that its certificate was refused only when it reads.
fn failed(error: hyper::Error) -> Error {
    if error.is_parse() {
        return Error::operator("what answers there does not speak HTTP")
            .with_fix("check the port, and whether registry.url should begin with https://");
    }
    let mut sources = std::iter::successors(error.source(), |&source| source.source());
    let io = sources.find_map(|source| source.downcast_ref::<std::io::Error>());
    let tls = io.and_then(|io| io.get_ref()?.downcast_ref::<ssl::Error>());
    tls.and_then(refused).unwrap_or_else(|| io.map_or_else(|| broken(&error), broken))
}

fn reason(stack: &ErrorStack) -> &'static str {
    stack.errors().iter().find_map(|error| error.reason()).unwrap_or("no reason given")
}

pub(super) fn broken(why: impl std::fmt::Display) -> Error {
    Error::transient(why.to_string()).with_fix("check the registry, the network and registry.url")
}
