//! Parsers and emitters for the formats that cross the wire.
pub mod block_page;
pub mod checksum;
pub mod community_id;
pub mod frame;
pub mod packet;
pub mod pcap;
pub mod pcapng;
pub mod tcp;
pub mod vxlan;

pub mod hello;
pub mod name;
pub mod proxy;
pub mod starttls;
#[cfg(test)]
mod testing;

pub use hello::{ClientHello, HelloError, HelloReader, MAX_HELLO, Opening, classify, looks_like_hello};
pub use name::{Host, escape};
pub use proxy::{Dialect, HttpBody, Negotiation, Refusal, Request, Step};
