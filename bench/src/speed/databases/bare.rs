//! A replication client that does nothing but notice commits.

use anyhow::{Context, ensure};
use bytes::BytesMut;
use futures::StreamExt;
use levee_tests::logged_database::{Dialect, LoggedDatabase};
use mysql_async::binlog::EventType;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Row};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub enum BareStream {
    Postgres(BufReader<TcpStream>),
    Mariadb(Box<BinlogStream>),
}

impl BareStream {
    pub async fn open(database: &LoggedDatabase) -> anyhow::Result<Self> {
        if database.dialect == Dialect::Mariadb {
            let mut connection = Conn::from_url(format!("{}?prefer_socket=false", database.url())).await?;
            let status: Row = connection.query_first("SHOW MASTER STATUS").await?.context("the binary log is off")?;
            let (file, position) = status.get::<String, _>(0).zip(status.get(1)).context("no position")?;
            let request = BinlogStreamRequest::new(2).with_filename(file.as_bytes()).with_pos(position);
            return Ok(Self::Mariadb(Box::new(connection.get_binlog_stream(request).await?)));
        }
        database.execute("DROP PUBLICATION IF EXISTS bare; CREATE PUBLICATION bare FOR TABLE item").await;
        let (mut socket, mut out) = (BufReader::new(TcpStream::connect(database.address).await?), BytesMut::new());
        let slot = format!("bare{}", rand::random::<u32>());
        frontend::startup_message([("user", "postgres"), ("database", "shop"), ("replication", "database")], &mut out)?;
        socket.write_all(&out.split()).await?;
        for query in [
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput"),
            format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 (proto_version '1', publication_names 'bare')"),
        ] {
            // A query that arrives while the slot is being created is taken for a standby's reply.
            while message(&mut socket).await?.0 != b'Z' {}
            frontend::query(&query, &mut out)?;
            socket.write_all(&out.split()).await?;
        }
        while message(&mut socket).await?.0 != b'W' {}
        Ok(Self::Postgres(socket))
    }

    pub async fn next_commit(&mut self) -> anyhow::Result<()> {
        loop {
            let is_commit = match self {
                Self::Postgres(socket) => {
                    let (_, body) = message(socket).await?;
                    body.first() == Some(&b'w') && body.get(25) == Some(&b'C')
                }
                Self::Mariadb(stream) => {
                    stream.next().await.context("the stream has ended")??.header().event_type()
                        == Ok(EventType::XID_EVENT)
                }
            };
            if is_commit {
                return Ok(());
            }
        }
    }
}

async fn message(socket: &mut BufReader<TcpStream>) -> anyhow::Result<(u8, Vec<u8>)> {
    let (tag, length) = (socket.read_u8().await?, socket.read_u32().await?);
    let mut body = vec![0; length as usize - 4];
    socket.read_exact(&mut body).await?;
    ensure!(tag != b'E', "PostgreSQL says: {}", String::from_utf8_lossy(&body));
    Ok((tag, body))
}
