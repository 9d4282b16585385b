//! Running a command on one actor's changes, apart from everyone else's.

use std::process::{Command, ExitStatus};

use super::Checkout;
use crate::barrier::Level;
use crate::guard::tools;
use crate::trial::{self, blame};
use crate::{Diagnosis, Result, TryOptions};

impl Checkout {
    /// Runs `command` on HEAD plus the caller's uncommitted changes, in a side tree, and returns how
    /// it ended. It starts in this path's counterpart there, and has the streams that it was given.
    /// The checkout stays as it is.
    ///
    /// ```no_run
    /// use interlock::{Checkout, TryOptions};
    ///
    /// let mut tests = std::process::Command::new("cargo");
    /// tests.arg("test");
    /// let status = Checkout::at(".").try_command(tests, TryOptions::new().actor("ann"))?;
    /// # Ok::<(), interlock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict) if the changes rewrite another's uncommitted lines,
    /// and [`Invalid`](crate::ErrorKind::Invalid) if actors are named and have none.
    pub fn try_command(&self, command: Command, options: TryOptions) -> Result<ExitStatus> {
        let request = self.patient(Level::Edit, None, "try")?;
        tools::command::catch_up(&request);
        trial::run(&request, command, &options)
    }

    /// Finds whose uncommitted changes make `command` fail, and which of their steps. It runs several
    /// times in a side tree, with a notice for each. Of `command`, the program, the arguments and the
    /// added or removed variables count.
    ///
    /// # Errors
    ///
    /// If the command cannot be started with everyone's changes.
    pub fn try_blame(&self, command: &Command) -> Result<Diagnosis> {
        let request = self.patient(Level::Edit, None, "try --blame")?;
        tools::command::catch_up(&request);
        blame::blame(&request, command)
    }
}
