//! The lines that have Bash or Zsh start again through this program.

use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use bstr::ByteSlice as _;

use crate::printable;

/// The first argument with which a shell starts this program.
pub(crate) const COMMAND: &str = "trace-shell";

/// `INTERLOCK_SHELL` keeps the second start, and the shells below it, from coming here again. The words
/// come from the kernel, since a shell does not remember all of its options.
const LINES: &str = r#"if [ -z "${INTERLOCK_SHELL-}" ] && [ -x PROGRAM ] && [ -r /proc/self/cmdline ]; then
    if [ -n "${BASH_EXECUTION_STRING-}" ] && mapfile -d '' interlock_words 2>/dev/null </proc/self/cmdline; then
        INTERLOCK_SHELL=1 exec PROGRAM COMMAND "$BASH" "${interlock_words[@]}"
    elif [ -n "${ZSH_EXECUTION_STRING-}" ]; then
        eval 'interlock_words=("${${:-/proc/self/exe}:A}" "${(@0)"$(</proc/self/cmdline)"}")' &&
            shift -p interlock_words && INTERLOCK_SHELL=1 exec PROGRAM COMMAND "${interlock_words[@]}"
    fi
fi
"#;

pub(crate) fn lines(program: &Path) -> Vec<u8> {
    let program = printable::shell_word(program.as_os_str().as_bytes());
    LINES.replace("COMMAND", COMMAND).as_bytes().replace("PROGRAM", program)
}
