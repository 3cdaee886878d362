//! Linux and FreeBSD behind one interface.
#![allow(unsafe_code)]

pub mod control;
#[cfg(target_os = "freebsd")]
pub mod drive;
mod folder;
pub mod ktls;
mod link;
pub mod links;
pub mod net;
pub mod netmap;
#[cfg(target_os = "linux")]
pub mod nic;
pub mod process;
pub mod ring;
pub mod sandbox;
pub mod shared;
pub mod stack;
mod sys;
pub mod words;

pub use folder::{Entry, Folder};
pub use link::{Link, MAX_DESCRIPTORS, MAX_MESSAGE, SendError, link_pair};
