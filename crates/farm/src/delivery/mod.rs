//! Telling people. `ledger` decides what to send and writes it to the outbox, `courier` empties the
//! outbox, and `send` carries out one notice.

mod courier;
mod ledger;
mod notice;
mod send;

pub(crate) use courier::Courier;
pub(crate) use send::still_open;
