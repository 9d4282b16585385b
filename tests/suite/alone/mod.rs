//! One actor's lines, apart from everyone else's in the checkout: tried, blamed, committed and landed.

mod blaming;
mod hooks;
mod landing;
mod pool;
mod trying;

use crate::support::{Dir, Outcome, Run as _, project};

/// Ann and Bob have changed neighbouring lines of `f`, and each has a new file. So has the user.
fn shared() -> Dir {
    let repo = project();
    share(&repo);
    repo
}

fn share(repo: &Dir) {
    repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "2", "B");
    ["ann", "bob"]
        .iter()
        .for_each(|name| repo.edit_as(name, name, &format!("echo {name} > {name}")));
    repo.write("notes", "mine\n");
}

/// Prints `f` on one line, and the other files' names.
const LOOK: &str = "echo $(tr -d '\\n' < f) $(ls -d ann bob notes 2> /dev/null)";

impl Dir {
    /// `interlock try OPTIONS -- sh -c SCRIPT` as `actor`.
    fn tries(&self, actor: &str, options: &str, script: &str) -> Outcome {
        self.wrap(&format!("try {options}"), script).env("INTERLOCK_ACTOR", actor).run()
    }

    /// Its files, its index, its refs and its stashes.
    fn everything(&self) -> String {
        self.snapshot() + &self.sh("git symbolic-ref HEAD; git show-ref; git stash list").ok()
    }
}
