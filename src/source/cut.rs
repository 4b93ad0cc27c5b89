//! A cut: sessions that see exactly the transactions that committed before one position of the WAL.

use std::time::Duration;

use crate::change::{Lsn, Plugin};
use crate::error::{Error, Result};
use crate::postgres::connect::{Server, Sql};
use crate::postgres::rows::Reader;
use crate::postgres::session::Connector;
use crate::postgres::slot::{self, Created, Purpose};

pub struct Cut {
    pub position: Lsn,
    pub readers: Vec<Reader>,
    /// A session outside the snapshot, to watch the readers from.
    pub watcher: Sql,
}

impl Cut {
    /// Takes a cut with a temporary slot, which is gone again when this returns.
    pub async fn take(connector: &Connector, server: &Server, readers: usize) -> Result<Cut> {
        let watcher = connector.connect_to(server).await?;
        let mut connection = connector.replicate(&watcher).await?;
        let name = format!("walfeed_read_{}", connection.pid());
        let created =
            slot::create(&watcher, &mut connection, (&name, Plugin::Pgoutput), Purpose::Cut)
                .await?;
        Cut::import(connector, watcher, &created, readers).await
    }

    /// The cut at the start of a slot whose connection has not been used since it was `created`.
    pub async fn import(
        connector: &Connector,
        watcher: Sql,
        created: &Created,
        readers: usize,
    ) -> Result<Cut> {
        let snapshot = created
            .snapshot
            .as_deref()
            .ok_or_else(|| Error::operator("the server exported no snapshot"))?;
        let patience = (connector.timeout * 4).max(Duration::from_secs(60));
        let reader = async || {
            Reader::import(connector.connect_beside(&watcher).await?, snapshot, patience).await
        };
        let readers = futures_util::future::try_join_all((0..readers).map(|_| reader())).await?;
        Ok(Cut { position: created.position, readers, watcher })
    }
}
