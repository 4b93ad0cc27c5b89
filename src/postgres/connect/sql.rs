//! A SQL connection: tokio-postgres, on a session that the connector has already started.

use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls};

use super::Server;
use super::failure::{self, Report};
use super::server::Started;
use super::socket::Socket;
use crate::error::{Error, Result};

/// Dropping it closes the socket at once, whatever is pending.
pub struct Sql {
    // Declared, and so dropped, before `ended`: the task then finds a goodbye to send.
    client: Client,
    ended: watch::Receiver<Option<Error>>,
    warning: Arc<OnceLock<Error>>,
    server: Server,
    version: u32,
    parameters: HashMap<String, String>,
}

impl Sql {
    pub(super) async fn new(server: Server, started: Started) -> Result<Self> {
        let Started { wire, parameters, .. } = started;
        let version = parameters
            .get("server_version")
            .and_then(|version| version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
            .ok_or_else(|| failure::not_postgres().context(&server))?;

        let greeting = [GREETING, &wire.buffer].concat().into();
        let handover = Handover { socket: wire.socket, greeting, started: false };
        let mut config = Config::new();
        // Without a user the library would look up the process's, which a container may lack.
        config.user("unused").ssl_mode(SslMode::Disable);
        let (client, connection) = config.connect_raw(handover, NoTls).await?;

        let (end, ended) = watch::channel(None);
        let warning = Arc::new(OnceLock::new());
        let running = run(connection, warning.clone());
        tokio::spawn(async move {
            let mut running = pin!(running);
            tokio::select! {
                biased;
                // One last turn says goodbye if that takes no waiting, and spares the server's log.
                () = end.closed() => drop(running.now_or_never()),
                why = &mut running => drop(end.send(Some(why))),
            }
        });
        Ok(Self { client, ended, warning, server, version, parameters })
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The server's major version.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// A setting as the server reported it at start-up, such as `server_encoding`.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The first warning of the session. One is known before the answer that follows it.
    pub fn first_warning(&self) -> Option<Error> {
        self.warning.get().cloned()
    }

    /// Waits until the connection has ended, and says why. It is cancel-safe.
    ///
    /// If a query was running, the server's last words went to that instead.
    pub async fn closed(&self) -> Error {
        let mut ended = self.ended.clone();
        let why = ended.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.unwrap_or_else(failure::closed)
    }
}

impl Deref for Sql {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl fmt::Debug for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sql({})", self.server)
    }
}

async fn run(
    mut connection: Connection<Handover, NoTlsStream>,
    warning: Arc<OnceLock<Error>>,
) -> Error {
    loop {
        match poll_fn(|context| connection.poll_message(context)).await {
            Some(Ok(AsyncMessage::Notice(notice))) => {
                let report = Report::from(&notice);
                if report.is_warning {
                    warning.get_or_init(|| Report::from(&notice).into());
                }
                report.log();
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => return error.into(),
            None => return failure::closed(),
        }
    }
}

/// AuthenticationOk, then ReadyForQuery.
const GREETING: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";

/// Lets tokio-postgres go through a start-up of its own, which it cannot be told to leave out.
///
/// What it writes before its first read goes nowhere, and it reads that all went well.
struct Handover {
    socket: Socket,
    greeting: Bytes,
    started: bool,
}

impl AsyncRead for Handover {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.greeting.is_empty() {
            return Pin::new(&mut self.socket).poll_read(context, out);
        }
        self.started = true;
        let length = self.greeting.len().min(out.remaining());
        out.put_slice(&self.greeting[..length]);
        self.greeting.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Handover {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.started {
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
