//! Other people's bytes, made safe to show in a terminal or to paste into a shell.

use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

/// One line of text: control codes, direction overrides and invalid UTF-8 become escapes.
pub(crate) fn text(bytes: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            if steers_the_terminal(character) {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// A path as one line of text.
pub(crate) fn path(path: impl AsRef<Path>) -> String {
    text(path.as_ref().as_os_str().as_bytes())
}

/// One word for a POSIX shell, byte for byte.
pub(crate) fn shell_word(word: &[u8]) -> Vec<u8> {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./:@%+,=".contains(byte);
    if !word.is_empty() && word.iter().all(plain) {
        return word.to_vec();
    }
    let pieces: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}

/// A word or path for a hint that the user pastes.
pub(crate) fn pasteable(word: impl AsRef<std::ffi::OsStr>) -> String {
    text(shell_word(word.as_ref().as_bytes()))
}

/// A command line for a message.
pub(crate) fn command_line<W: AsRef<std::ffi::OsStr>>(
    words: impl IntoIterator<Item = W>,
) -> String {
    let words: Vec<String> = words.into_iter().map(pasteable).collect();
    words.join(" ")
}

fn steers_the_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_and_invalid_bytes_are_escaped() {
        assert_eq!(text(b"a\x1b[2J\n\xe9\xc3\xa9"), "a\\u{1b}[2J\\n\\xe9é");
        assert_eq!(text("\u{202e}x"), "\\u{202e}x");
    }

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(
            command_line(["git", "a b", "it's", "", "$HOME"]),
            r"git 'a b' 'it'\''s' '' '$HOME'"
        );
    }
}
