//! A connection string, checked and completed: where to connect, as whom, and how safely.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use super::authenticate::Policy;
use super::parameters::{Parameters, invalid};
use super::password::Passwords;
use super::socket::{DEFAULT_SOCKET_DIRECTORY, Host, TcpOptions};
use super::target::{self, Target};
use super::tls::Tls;
use super::{Session, Sql};
use crate::aws::Signer;
use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 5432;

/// One database on one or more hosts. It prints as `app@db1:5432,db2:5432/shop`, never a secret.
#[derive(Clone)]
pub struct Endpoint(pub(super) Arc<Config>);

pub(super) struct Config {
    pub hosts: Vec<Host>,
    pub target: Target,
    pub user: String,
    pub database: String,
    pub options: Option<String>,
    pub application_name: Option<String>,
    pub passwords: Passwords,
    /// Signs tokens that take the place of every password.
    pub iam: Option<Signer>,
    pub policy: Policy,
    pub tls: Tls,
    pub tcp: TcpOptions,
    connect_timeout: Option<Duration>,
}

impl Endpoint {
    /// Reads a libpq URL or `key=value` string, which may be empty, and completes it from the
    /// `PG*` variables. The content of `password_file` outranks every other password.
    pub fn parse(text: &str, password_file: Option<PathBuf>) -> Result<Endpoint> {
        // A value that is not UTF-8 must fail where it is used, and not pass for an unset one.
        let variables = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        Self::parse_with(text, password_file, &variables)
    }

    /// Like [`parse`](Self::parse), with `variables` in place of the process's environment.
    pub fn parse_with(
        text: &str,
        password_file: Option<PathBuf>,
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Endpoint> {
        let parameters = Parameters::gather(text, variables)?;
        let owned = |name| parameters.get(name).map(str::to_owned);
        let hosts = hosts(&parameters)?;
        let user = owned("user").map_or_else(whoami::username, Ok).map_err(|error| {
            Error::usage(format!(
                "no PostgreSQL user is given, and this process has no name: {error}"
            ))
            .with_fix("name one, as in postgres://user@host/database")
        })?;
        let connect_timeout = parameters.number("connect_timeout")?.map(|seconds| match seconds {
            0 => Duration::MAX,
            _ => Duration::from_secs(seconds.into()),
        });
        Ok(Endpoint(Arc::new(Config {
            target: Target::new(&parameters, hosts.len())?,
            hosts,
            database: owned("dbname").unwrap_or_else(|| user.clone()),
            user,
            options: owned("options"),
            application_name: owned("application_name"),
            passwords: Passwords::new(&parameters, password_file),
            iam: None,
            policy: Policy::new(&parameters)?,
            tls: Tls::new(&parameters)?,
            tcp: TcpOptions::new(&parameters)?,
            connect_timeout,
        })))
    }

    /// Tries the hosts in order, and connects to the first that suits `target_session_attrs`.
    pub async fn connect(&self, session: &Session) -> Result<Sql> {
        target::find(self, session).await
    }

    /// Runs one step of connecting to one address, under the user's or else the session's timeout.
    pub(super) async fn in_time<T>(
        &self,
        session: &Session,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.0.connect_timeout.unwrap_or(session.timeout);
        tokio::time::timeout(limit, step).await.unwrap_or_else(|_| {
            Err(Error::transient(format!("no answer within {limit:?}")).with_fix(
                "check the host and port, and any firewall on the way; connect_timeout sets the wait",
            ))
        })
    }
}

/// Pairs the lists `host`, `hostaddr` and `port`. An empty item stands for the default.
fn hosts(parameters: &Parameters) -> Result<Vec<Host>> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| parameters.list(name));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(invalid("hostaddr", "one address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(invalid("port", "one port, or one for each host"));
    }
    let host = |index: usize| {
        let [name, address, port] =
            [names.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                .map(|item| item.copied().filter(|item| !item.is_empty()));
        let port =
            port.map_or(Some(DEFAULT_PORT), |port| port.parse().ok().filter(|&port| port > 0));
        let port = port.ok_or_else(|| {
            invalid("port", "a number from 1 to 65535, as in postgres://user:password@host:5432/db")
        })?;
        let ip = address.map(str::parse::<IpAddr>).transpose();
        let ip = ip.map_err(|_| invalid("hostaddr", "a numeric IP address"))?;
        let name = name.or(address).unwrap_or(DEFAULT_SOCKET_DIRECTORY);
        if !name.starts_with(['/', '@']) && name.contains('@') {
            return Err(invalid("host", "only a host name, an IP address or a socket's directory"));
        }
        Ok(Host { name: name.to_owned(), ip, port })
    };
    (0..count).map(host).collect()
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.0.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}@{}/{}", self.0.user, hosts.join(","), self.0.database)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint({self})")
    }
}
