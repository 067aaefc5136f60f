//! One connection for queries, each with a deadline.

use std::time::Duration;

use logwake_core::{Error, Result};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{
    BinaryProtocol, BinlogStream, BinlogStreamRequest, Conn, DriverError, QueryResult, Row, Value,
};

use super::{Failure, Target};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A session of a copy waits while others read.
pub(super) const IDLE_SECONDS: usize = 7 * 86_400;

/// Whatever the server's or the user's defaults are. Each dialect skips the other's comments.
const SETTINGS: &str =
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1,
    sql_quote_show_create = 1, sql_big_selects = 1, sql_select_limit = 18446744073709551615,
    lock_wait_timeout = 60, net_write_timeout = 3600
    /*!80000 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */
    /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */";

pub(crate) struct Session {
    connection: Conn,
    timeout: Duration,
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = mysql_async::Result<T>>,
) -> Result<T, Failure> {
    Ok(tokio::time::timeout(limit, work).await.map_err(|_| Failure::Silent(limit))??)
}

impl Session {
    pub async fn connect(target: &Target) -> Result<Self> {
        let options = target.options.clone().pass(target.password.get().await?);
        let login = async {
            let mut connection = match Conn::new(options.clone()).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if !target.requires_tls =>
                {
                    Conn::new(options.ssl_opts(None)).await?
                }
                outcome => outcome?,
            };
            if let Some(statements) = &target.initial_statements {
                connection.query_drop(statements).await?;
            }
            connection.query_drop(format!("{SETTINGS}, wait_timeout = {IDLE_SECONDS}")).await?;
            Ok(connection)
        };
        let connection = within(CONNECT_TIMEOUT, login).await.map_err(|failure| failure.at_login(target))?;
        Ok(Self { connection, timeout: target.query_timeout })
    }

    /// For what goes by places in the log. Only a new run finds its place on another server.
    pub async fn connect_to_same_server(target: &Target) -> Result<Self> {
        let mut session = Self::connect(target).await?;
        if let Some((variable, own)) = &target.identity
            && session.value::<String>(&format!("concat(@@global.{variable})")).await? != *own
        {
            return Err(Error::retry("its address now leads to another server"));
        }
        Ok(session)
    }

    pub async fn execute(&mut self, statements: &str) -> Result<(), Failure> {
        within(self.timeout, self.connection.query_drop(statements)).await
    }

    pub async fn rows<T: FromRow>(&mut self, query: &str) -> Result<Vec<T>, Failure> {
        let rows = self.raw_rows(query).await?.into_iter();
        rows.map(|row| T::from_row_opt(row).map_err(|_| Failure::Garbled)).collect()
    }

    pub async fn value<T: FromRow>(&mut self, expression: &str) -> Result<T, Failure> {
        self.rows(&format!("SELECT {expression}")).await?.pop().ok_or(Failure::Garbled)
    }

    /// For results whose columns differ between versions. NULL is the empty text.
    pub async fn texts(&mut self, query: &str) -> Result<Vec<Vec<String>>, Failure> {
        let text = |value| match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        Ok(self
            .raw_rows(query)
            .await?
            .into_iter()
            .map(|row| row.unwrap().into_iter().map(text).collect())
            .collect())
    }

    async fn raw_rows(&mut self, query: &str) -> Result<Vec<Row>, Failure> {
        within(self.timeout, self.connection.query(query)).await
    }

    /// The names of the columns that `query` returns, without running it.
    pub async fn column_names(&mut self, query: &str) -> Result<Vec<String>, Failure> {
        let statement = within(self.timeout, self.connection.prep(query)).await?;
        Ok(statement.columns().iter().map(|column| column.name_str().into_owned()).collect())
    }

    /// Starts a query whose values arrive in binary, for [`read_rows`](Self::read_rows).
    pub async fn start_query(&mut self, query: &str) -> Result<(), Failure> {
        within(self.timeout, self.connection.exec_iter(query, ())).await.map(drop)
    }

    /// Gives rows to `take` for as long as that wants more. True at the end of the result.
    pub async fn read_rows(
        &mut self,
        mut take: impl FnMut(Row) -> Result<bool> + Send,
    ) -> Result<bool, Failure> {
        let mut result = QueryResult::<BinaryProtocol>::new(&mut self.connection);
        let read = async {
            while let Some(row) = result.next().await? {
                match take(row) {
                    Ok(true) => {}
                    other => return Ok(other),
                }
            }
            Ok(Ok(true))
        };
        Ok(within(self.timeout, read).await??)
    }

    pub async fn into_log(self, request: BinlogStreamRequest<'_>) -> Result<BinlogStream, Failure> {
        within(self.timeout, self.connection.get_binlog_stream(request)).await
    }
}
