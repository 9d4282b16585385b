//! Other people's bytes, made safe to show in a terminal or to paste into a shell.

use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

/// One line of text: control codes, direction overrides and invalid UTF-8 become escapes, and the
/// password of a store's URL becomes stars.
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
    if shown.contains("postgres") { without_passwords(&shown) } else { shown }
}

fn without_passwords(line: &str) -> String {
    let hide = |word: &str| {
        let schemes = ["postgres://", "postgresql://"];
        let Some(start) = schemes.iter().find_map(|name| Some(word.find(name)? + name.len()))
        else {
            return word.to_owned();
        };
        let mut word = word.to_owned();
        if let Some(at) = word.find("password=").map(|at| at + "password=".len()) {
            word.replace_range(at..word[at..].find('&').map_or(word.len(), |end| at + end), "***");
        }
        if let Some((user, _)) = word.get(start..).and_then(|rest| rest.rsplit_once('@'))
            && let Some(colon) = user.find(':')
        {
            word.replace_range(start + colon + 1..start + user.len(), "***");
        }
        word
    };
    line.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}

/// A path as one line of text.
pub(crate) fn path(path: impl AsRef<Path>) -> String {
    text(path.as_ref().as_os_str().as_bytes())
}

/// One word for a POSIX shell, byte for byte.
pub(crate) fn shell_word(word: &[u8]) -> Vec<u8> {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./:@%+,=".contains(byte);
    // Zsh replaces `=name` with the path of that command.
    if word.first().is_some_and(|&first| first != b'=') && word.iter().all(plain) {
        return word.to_vec();
    }
    let pieces: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}

/// A word or path for a hint that the user pastes.
pub(crate) fn pasteable(word: impl AsRef<std::ffi::OsStr>) -> String {
    pasteable_bytes(word.as_ref().as_bytes())
}

/// The same, for a path or ref as Git spells it.
pub(crate) fn pasteable_bytes(word: &[u8]) -> String {
    text(shell_word(word))
}

/// A command line for a message.
pub(crate) fn command_line<W: AsRef<std::ffi::OsStr>>(
    words: impl IntoIterator<Item = W>,
) -> String {
    let words: Vec<String> = words.into_iter().map(pasteable).collect();
    words.join(" ")
}

/// The first few paths, for one line of a message.
pub(crate) fn some_of<P: AsRef<[u8]>>(paths: impl IntoIterator<Item = P>) -> String {
    const MOST: usize = 8;
    let mut paths = paths.into_iter();
    let shown: Vec<String> = paths.by_ref().take(MOST).map(text).collect();
    match paths.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A number with its noun, such as `1 file` or `2 files`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
    fn passwords_of_stores_are_hidden() {
        assert_eq!(
            text("x --store=postgres://u:a@b/c@h:1/d y"),
            "x --store=postgres://u:***@h:1/d y"
        );
        assert_eq!(text("postgresql://h?password=s@:&a=b"), "postgresql://h?password=***&a=b");
        assert_eq!(text("postgres://u@h:5432/d"), "postgres://u@h:5432/d");
    }

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(
            command_line(["git", "a b", "it's", "", "$HOME", "a=b", "=ls"]),
            r"git 'a b' 'it'\''s' '' '$HOME' a=b '=ls'"
        );
    }
}
