//! The messages between roles. Each link carries one type each way, so these types are the whole table of who may
//! say what to whom. All roles run the same binary, so the encoding needs no version.

pub mod balancer;
mod constraints;
pub mod control;
pub mod fetcher;
pub mod lesson;
pub mod lookup;
pub mod monitor;
pub mod recorder;
pub mod signer;
pub mod staple;
pub mod streaming;
pub mod supervisor;
