//! Confines a server that is not ours, from before its first instruction.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{FIRST_USER, system};
use crate::{Folder, process};

/// After the roles, the console's nginx and the API.
const USER: u32 = FIRST_USER + 7;

/// The user and group that a server would become. `None` as for [`super::Role::user`].
pub fn user() -> Option<u32> {
    Some(USER).filter(|&user| process::is_root() && system::has_user(user))
}

/// Makes `command` run as [`user`]. Under Landlock it also binds no port, and opens only its libraries and these folders.
pub fn hold(command: &mut Command, readable: &[&Folder], writable: &Folder) -> io::Result<()> {
    let enter = system::server_entrance(user(), command.get_program().as_ref(), readable, writable)?;
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}
