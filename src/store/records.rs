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

    /// The clocks that claims were timed on, apart from `own`. A server has only one clock.
    fn other_clocks(&mut self, _own: &[u8]) -> Result<Vec<ClockReading>> {
        Ok(Vec::new())
    }

    /// Records what lets callers on other clocks read this one.
    fn record_clock(&mut self, _own: &ClockReading) -> Result<()> {
        Ok(())
    }
}

/// The name of a clock, and its time in milliseconds.
pub(crate) struct ClockReading {
    pub(crate) clock: Vec<u8>,
    pub(crate) now: u64,
}

/// An open transaction.
pub(crate) struct Transaction<'a> {
    pub(crate) connection: &'a mut dyn Connection,
    pub(crate) namespace: &'a [u8],
    /// Milliseconds on the store's clock, read after the transaction got its turn.
    pub(crate) now: u64,
    /// Names that clock. A time can only be compared with the clock that it was read on.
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

    pub(crate) fn own_clock(&self) -> ClockReading {
        ClockReading { clock: self.clock.clone(), now: self.now }
    }

    /// Every clock that a claim may be timed on. The transaction's own comes first.
    pub(crate) fn clocks(&mut self) -> Result<Vec<ClockReading>> {
        let mut clocks = vec![self.own_clock()];
        clocks.extend(self.connection.other_clocks(&self.clock)?);
        Ok(clocks)
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    // Far beyond any lease, and safe to add to a clock.
    duration.as_millis().min(1 << 53) as u64
}
