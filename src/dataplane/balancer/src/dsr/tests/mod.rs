//! Two workers on one port, on a virtual clock. `tests/balancer` has the same against real kernels and nginx.

mod checks;
mod flows;
mod neighbours;
mod rig;
