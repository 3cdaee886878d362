//! The inline loop on a virtual clock, across a wire whose faults come from a seed.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod carrying;
mod failing;
mod rig;
mod verdicts;
