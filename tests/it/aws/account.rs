//! Stands in for IAM: issues made-up credentials as EKS and STS do, and judges tokens.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use openssl::ssl::{SslAcceptor, SslMethod};
use serde_json::json;

use super::signature::Presigned;
use crate::support::*;

pub const REGION: &str = "xx-test-1";
/// Every secret here begins with it.
const SECRET: &str = "Qz9";
const POD_TOKEN: &str = "Qz9-pod-token";

/// The keys of every account, so that one broker can serve all tests.
static KEYS: Mutex<Vec<Key>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Key {
    pub id: String,
    pub secret: String,
    session: Option<String>,
    pub expires: Timestamp,
    pub principal: String,
    account: String,
    /// The tokens that it has signed in with.
    uses: Vec<String>,
    /// How often it was shown after it had expired.
    late: usize,
}

/// The key behind a token that is valid now. Its `expires` is the token's.
pub fn admit(token: &str, request: &Presigned<'_>, service: &str) -> Option<Key> {
    let (mut keys, id) = (KEYS.lock().unwrap(), request.key_id()?);
    let key = keys.iter_mut().find(|key| key.id == id)?;
    let expires = request.verify(&key.secret, REGION, service)?.min(key.expires);
    if expires <= Timestamp::now() {
        key.late += 1;
        return None;
    }
    key.uses.push(token.into());
    (request.get("X-Amz-Security-Token") == key.session).then(|| Key { expires, ..key.clone() })
}

/// The TLS side of a server on loopback.
pub fn acceptor(authority: &Authority) -> SslAcceptor {
    let identity = authority.issue("server", &["127.0.0.1"]);
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate(&identity.certificate).unwrap();
    tls.set_private_key(&identity.key).unwrap();
    tls.build()
}

pub struct Account {
    name: String,
    url: String,
    sts_url: String,
    authority: Authority,
    /// Of temporary credentials, in seconds.
    life: i64,
    pub down: AtomicBool,
    /// Each set of credentials has a session name of its own.
    pub renames: AtomicBool,
}

impl Account {
    pub fn new(life: i64) -> Arc<Account> {
        let [listener, sts] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let sts_url = format!("https://{}", sts.local_addr().unwrap());
        let authority = Authority::new();
        let tls = acceptor(&authority);
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (name, down, renames) = (unique_name("account"), false.into(), false.into());
        let account = Arc::new(Account { name, url, sts_url, authority, life, down, renames });
        let server = account.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|socket| drop(server.answer(socket)));
        });
        let server = account.clone();
        std::thread::spawn(move || {
            let sockets = sts.incoming().flatten().flat_map(|socket| tls.accept(socket));
            sockets.for_each(|socket| drop(server.answer(socket)));
        });
        account
    }

    /// Whatever is not meant for loopback would end at this account's own port.
    pub fn confine(&self, command: Invocation) -> Invocation {
        ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
            .iter()
            .fold(command, |command, name| command.env(name, &self.url))
            .env("NO_PROXY", "127.0.0.1")
    }

    /// As under EKS Pod Identity or ECS.
    pub fn in_container(&self, command: Invocation) -> Invocation {
        self.confine(command)
            .file("pod-token", POD_TOKEN)
            .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod-token")
            .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/credentials", self.url))
            .env("AWS_REGION", REGION)
    }

    /// As with an IAM role for a Kubernetes service account.
    pub fn by_web_identity(&self, command: Invocation) -> Invocation {
        self.confine(command)
            .file("pod-token", POD_TOKEN)
            .env("AWS_WEB_IDENTITY_TOKEN_FILE", "pod-token")
            .env("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/walfeed")
            .env("AWS_ENDPOINT_URL_STS", &self.sts_url)
            .file("sts.pem", self.authority.certificate_pem())
            .env("SSL_CERT_FILE", "sts.pem")
            .env("AWS_REGION", REGION)
    }

    pub fn by_variables(&self, command: Invocation) -> Invocation {
        let key = self.issue(false);
        self.confine(command)
            .env("AWS_ACCESS_KEY_ID", key.id)
            .env("AWS_SECRET_ACCESS_KEY", key.secret)
            .env("AWS_REGION", REGION)
    }

    pub fn issue(&self, temporary: bool) -> Key {
        let id = unique_name("key");
        let expires = Timestamp::from_second(Timestamp::now().as_second() + self.life).unwrap();
        let key = Key {
            secret: format!("{SECRET}/secret+{id}"),
            session: temporary.then(|| format!("{SECRET}/session+{id}==")),
            expires: if temporary { expires } else { Timestamp::MAX },
            principal: if self.renames.load(SeqCst) { id.clone() } else { self.name.clone() },
            account: self.name.clone(),
            uses: Vec::new(),
            late: 0,
            id,
        };
        KEYS.lock().unwrap().push(key.clone());
        key
    }

    pub fn revoke_all(&self) {
        KEYS.lock().unwrap().retain(|key| key.account != self.name);
    }

    pub fn keys(&self) -> Vec<Key> {
        KEYS.lock().unwrap().iter().filter(|key| key.account == self.name).cloned().collect()
    }

    /// Waits until every credential issued so far has expired.
    pub fn outlive_keys(&self) {
        let last = self.keys().iter().map(|key| key.expires).max().unwrap();
        eventually("the credentials to expire", || Timestamp::now() > last);
    }

    pub fn sign_ins(&self) -> usize {
        self.keys().iter().map(|key| key.uses.len()).sum()
    }

    pub fn expired_tokens(&self) -> usize {
        self.keys().iter().map(|key| key.late).sum()
    }

    #[track_caller]
    pub fn assert_no_secret_in(&self, log: &str) {
        let tokens = self.keys().into_iter().flat_map(|key| key.uses);
        let beginnings = tokens.map(|token| token[..60].to_owned());
        let others = [SECRET, "X-Amz-Signature"].map(String::from);
        for secret in beginnings.chain(others).collect::<std::collections::BTreeSet<_>>() {
            assert_eq!(log.lines().find(|line| line.contains(&secret)), None);
        }
    }

    fn answer(&self, mut socket: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(&mut socket);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let mut request = head.join("\n");
        reader.take(length.map_or(0, |n| n.parse().unwrap())).read_to_string(&mut request)?;
        let (status, body) = if self.down.load(SeqCst) || !request.contains(POD_TOKEN) {
            ("403 Forbidden", json!({"Code": "AccessDenied", "Message": "no"}).to_string())
        } else {
            ("200 OK", self.issue(true).as_answer_to(&request))
        };
        write!(socket, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    }
}

impl Key {
    fn as_answer_to(&self, request: &str) -> String {
        let Key { id, secret, session, expires, .. } = self;
        let (action, session) = ("AssumeRoleWithWebIdentity", session.as_ref().unwrap());
        if !request.contains(action) {
            let expires = expires.to_string();
            return json!({
                "AccessKeyId": id, "SecretAccessKey": secret, "Token": session, "Expiration": expires
            })
            .to_string();
        }
        format!(
            "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId>\
             <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{session}</SessionToken>\
             <Expiration>{expires}</Expiration></Credentials></{action}Result></{action}Response>"
        )
    }
}
