//! One way to run SQL on either database, so that each rule about records is written once.

use std::time::Duration;

use crate::Result;

/// A parameter, or a column of a result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Value {
    Null,
    Number(i64),
    Bytes(Vec<u8>),
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

#[derive(Debug)]
pub(crate) struct Row(pub(crate) Vec<Value>);

impl Row {
    pub(crate) fn number(&self, column: usize) -> u64 {
        match self.0.get(column) {
            Some(&Value::Number(number)) => number.try_into().unwrap_or(0),
            _ => 0,
        }
    }

    pub(crate) fn bytes(&self, column: usize) -> &[u8] {
        match self.0.get(column) {
            Some(Value::Bytes(bytes)) => bytes,
            _ => &[],
        }
    }

    pub(crate) fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into_owned()
    }
}

/// Whom a transaction keeps out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    /// Nobody: it reads, or writes rows that are its caller's alone.
    Shared,
    /// Every other exclusive one in the namespace, so that reading, deciding and writing are one step.
    Exclusive,
}

pub(crate) trait Connection {
    fn query(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>>;
}

/// An open transaction.
pub(crate) struct Transaction<'a> {
    pub(crate) connection: &'a mut dyn Connection,
    pub(crate) namespace: &'a [u8],
    /// Milliseconds on the store's clock, read after the transaction got its turn.
    pub(crate) now: u64,
    /// Names that clock. Times that were read on another mean nothing.
    pub(crate) clock: Vec<u8>,
}

impl Transaction<'_> {
    /// In `sql`, `$1` is the namespace and `parameters` start at `$2`.
    pub(crate) fn query<const N: usize>(
        &mut self,
        sql: &str,
        parameters: [Value; N],
    ) -> Result<Vec<Row>> {
        let namespace = Value::from(self.namespace);
        self.connection.query(sql, std::iter::once(namespace).chain(parameters).collect())
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    // Far beyond any lease, and safe to add to a clock.
    duration.as_millis().min(1 << 53) as u64
}
