//! What the boot loader will do. This alone decides which slot boots; the records in /cfg only describe the slots.

mod entries;
mod gptboot;
mod slot_image;
mod systemd_boot;

pub use gptboot::Gptboot;
pub use systemd_boot::SystemdBoot;

use crate::disk::Partition;
use crate::error::Result;
use crate::slot::Slot;

/// How the loader regards a slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// It boots, unless the other is armed.
    Default,
    /// It boots next, once.
    Armed,
    /// It has had its one boot.
    Spent,
    /// It does not boot, but the loader has what it needs to arm it.
    Standby,
    /// The loader knows nothing of it.
    Absent,
}

/// Every change is durable when it returns. One that is cut short leaves a slot that boots, and can be made again.
pub trait Loader {
    fn mark(&self, slot: Slot) -> Result<Mark>;

    /// Arms a slot whose first `size` bytes were just written and checked.
    fn arm_new(&self, slot: Slot, partition: &mut Partition, size: u64) -> Result<()>;

    /// Arms a slot on standby.
    fn arm_again(&self, slot: Slot) -> Result<()>;

    /// Takes the one boot from an armed slot.
    fn spend(&self, slot: Slot) -> Result<()>;

    /// Writes nothing if the slot is the default already, and nothing is left of an earlier change.
    fn make_default(&self, slot: Slot) -> Result<()>;

    /// Keeps a slot from being booted.
    fn clear(&self, slot: Slot) -> Result<()>;
}
