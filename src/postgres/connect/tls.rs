//! TLS with libpq's meanings. Its files are read at each connection, so they can be rotated.

use std::fmt::Display;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{
    self, Ssl, SslContextBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion,
};
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509Ref, X509VerifyResult};
use tokio::io::BufReader;
use tokio_openssl::SslStream;

use super::parameters::{Parameters, invalid};
use super::socket::Socket;
use super::{failure, server_name};
use crate::error::{Error, Result};

/// The server makes a record of each message; without a buffer each would cost two reads.
const READ_AHEAD: usize = 64 << 10;

/// `sslmode`, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: &[(&str, Mode)] = &[
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

const VERSIONS: &[(&str, SslVersion)] = &[
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

/// A file that the user named must be there; one in `~/.postgresql` is used if it is.
struct File {
    named: Option<PathBuf>,
    default: Option<PathBuf>,
}

impl File {
    fn path(&self) -> Option<&Path> {
        self.named.as_deref().or_else(|| self.default.as_deref().filter(|path| path.exists()))
    }
}

pub(super) struct Tls {
    pub mode: Mode,
    /// Start with the handshake, without asking the server first (PostgreSQL 17 and later).
    pub direct: bool,
    system_roots: bool,
    roots: File,
    revoked: File,
    revoked_directory: Option<String>,
    certificate: Option<File>,
    key: File,
    key_password: String,
    sni: bool,
    min_version: SslVersion,
    max_version: Option<SslVersion>,
}

impl Tls {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let system_roots = parameters.get("sslrootcert") == Some("system");
        let default = if system_roots { Mode::VerifyFull } else { Mode::Prefer };
        let mode = parameters.choice("sslmode", MODES)?.unwrap_or(default);
        if system_roots && mode != Mode::VerifyFull {
            // Anyone can get a certificate from a public authority, so only its name proves a thing.
            return Err(invalid("sslmode", "verify-full with sslrootcert=system"));
        }
        let negotiations = [("postgres", false), ("direct", true)];
        let direct = parameters.choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if direct && mode < Mode::Require {
            return Err(invalid("sslmode", "require or stronger with sslnegotiation=direct"));
        }
        let file = |name, default| File {
            named: parameters.get(name).map(PathBuf::from),
            default: parameters.in_home(".postgresql").map(|directory| directory.join(default)),
        };
        let min_version = parameters.choice("ssl_min_protocol_version", VERSIONS)?;
        Ok(Self {
            mode,
            direct,
            system_roots,
            roots: file("sslrootcert", "root.crt"),
            revoked: file("sslcrl", "root.crl"),
            revoked_directory: parameters.get("sslcrldir").map(str::to_owned),
            certificate: (parameters.get("sslcertmode") != Some("disable"))
                .then(|| file("sslcert", "postgresql.crt")),
            key: file("sslkey", "postgresql.key"),
            key_password: parameters.get("sslpassword").unwrap_or_default().to_owned(),
            sni: parameters.number("sslsni")? != Some(0),
            min_version: min_version.unwrap_or(SslVersion::TLS1_2),
            max_version: parameters.choice("ssl_max_protocol_version", VERSIONS)?,
        })
    }

    /// Reads the files and sets up one connection to `host`.
    pub fn prepare(&self, host: &str) -> Result<Ssl> {
        let mut context = SslContextBuilder::new(SslMethod::tls_client())?;
        // An asynchronous write may be resumed from another place in memory.
        context.set_mode(
            ssl::SslMode::ACCEPT_MOVING_WRITE_BUFFER | ssl::SslMode::ENABLE_PARTIAL_WRITE,
        );
        context.set_min_proto_version(Some(self.min_version))?;
        context.set_max_proto_version(self.max_version)?;
        context.set_alpn_protos(b"\x0apostgresql")?;
        self.trust(&mut context)?;
        self.identify(&mut context)?;

        let mut ssl = Ssl::new(&context.build())?;
        if self.sni && host.parse::<IpAddr>().is_err() {
            ssl.set_hostname(host)?;
        }
        Ok(ssl)
    }

    /// As in libpq, the chain is verified in every mode once there are roots to verify it with.
    fn trust(&self, context: &mut SslContextBuilder) -> Result<()> {
        if self.system_roots {
            context.set_default_verify_paths()?;
        } else if let Some(path) = self.roots.path() {
            load("sslrootcert", path, |_| context.set_ca_file(path))?;
        } else if self.mode >= Mode::VerifyCa
            || self.revoked.named.is_some()
            || self.revoked_directory.is_some()
        {
            return Err(Error::operator("there is no root certificate to verify the server with")
                .with_fix(
                    "set sslrootcert to the file of the authority that signed the server's \
                     certificate, or to \"system\" for a public one",
                ));
        } else {
            return Ok(());
        }
        context.set_verify(SslVerifyMode::PEER);

        let store = context.cert_store_mut();
        let revoked = self.revoked.path();
        if let Some(path) = revoked {
            load("sslcrl", path, |_| {
                store.add_lookup(X509Lookup::file())?.load_crl_file(path, SslFiletype::PEM)
            })?;
        }
        if let Some(directory) = &self.revoked_directory {
            store.add_lookup(X509Lookup::hash_dir())?.add_dir(directory, SslFiletype::PEM)?;
        }
        if revoked.is_some() || self.revoked_directory.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        Ok(())
    }

    fn identify(&self, context: &mut SslContextBuilder) -> Result<()> {
        let Some(path) = self.certificate.as_ref().and_then(File::path) else { return Ok(()) };
        load("sslcert", path, |_| context.set_certificate_chain_file(path))?;
        let key = self.key.path().ok_or_else(|| {
            Error::operator(format!("the client certificate {} has no key", path.display()))
                .with_fix("set sslkey to the file of its private key")
        })?;
        // Even an empty password keeps OpenSSL from asking for one on the terminal.
        let password = self.key_password.as_bytes();
        load("sslkey", key, |bytes| {
            let key = PKey::private_key_from_der(bytes)
                .or_else(|_| PKey::private_key_from_pkcs8_passphrase(bytes, password))
                .or_else(|_| PKey::private_key_from_pem_passphrase(bytes, password))?;
            context.set_private_key(&key)?;
            context.check_private_key()
        })
        .map_err(|error| {
            error.with_fix("give the readable key of sslcert, and its sslpassword if it has one")
        })
    }

    /// Shakes hands and checks the server. Also gives what SCRAM binds the channel with.
    pub async fn secure(
        &self,
        ssl: Ssl,
        socket: Socket,
        host: &str,
    ) -> Result<(Socket, Option<Vec<u8>>)> {
        let mut stream = SslStream::new(ssl, BufReader::with_capacity(READ_AHEAD, socket))?;
        if let Err(error) = Pin::new(&mut stream).connect().await {
            let verifies = stream.ssl().verify_mode().contains(SslVerifyMode::PEER);
            return Err(match stream.ssl().verify_result() {
                verdict if verifies && verdict != X509VerifyResult::OK => untrusted(verdict),
                _ => failure::handshake(&error),
            });
        }
        if self.direct && stream.ssl().selected_alpn_protocol() != Some(b"postgresql") {
            return Err(failure::not_postgres());
        }
        let certificate = stream.ssl().peer_certificate().ok_or_else(failure::not_postgres)?;
        if self.mode == Mode::VerifyFull {
            server_name::verify(&certificate, host)?;
        }
        Ok((Box::new(stream), end_point(&certificate)))
    }
}

/// Reads the file first, since the system says better than OpenSSL why it cannot be opened.
fn load<T>(
    parameter: &str,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, ErrorStack>,
) -> Result<T> {
    let unusable = |why: &dyn Display| {
        Error::operator(format!("cannot use {} as {parameter}: {why}", path.display()))
            .with_fix(format!("set {parameter} to a PEM file that walfeed can read"))
    };
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    parse(&bytes).map_err(|stack| unusable(&failure::reason(&stack)))
}

fn untrusted(verdict: X509VerifyResult) -> Error {
    Error::operator(format!("the server's certificate is not trusted: {verdict}")).with_fix(
        "set sslrootcert to the file of the authority that signed it; have it reissued if it has \
         expired or was revoked",
    )
}

/// RFC 5929's `tls-server-end-point`: the certificate under its signature's hash, SHA-256 at least.
fn end_point(certificate: &X509Ref) -> Option<Vec<u8>> {
    let digest =
        match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            other => MessageDigest::from_nid(other)?,
        };
    Some(certificate.digest(digest).ok()?.to_vec())
}
