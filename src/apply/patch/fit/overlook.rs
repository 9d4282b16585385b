//! The differences that a lenient comparison of lines overlooks.

use std::borrow::Cow;

use crate::apply::patch::change::Format;

/// What a comparison of lines overlooks. Each level includes the ones before.
#[derive(Clone, Copy)]
pub(super) enum Overlook {
    Nothing,
    TrailingBlanks,
    Indentation,
    Typography,
}

impl Overlook {
    pub(super) const ALL: [Self; 4] =
        [Self::Nothing, Self::TrailingBlanks, Self::Indentation, Self::Typography];

    /// Returns the levels to try in turn. Only the envelope is lenient.
    pub(super) fn allowed_in(format: Format) -> &'static [Self] {
        &Self::ALL[..if format == Format::Envelope { 4 } else { 1 }]
    }

    pub(super) fn key(self, line: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Nothing => line.into(),
            Self::TrailingBlanks => line.trim_ascii_end().into(),
            Self::Typography if !line.is_ascii() => match str::from_utf8(line) {
                Ok(text) => String::from_iter(text.trim().chars().map(typed)).into_bytes().into(),
                Err(_) => line.trim_ascii().into(),
            },
            Self::Indentation | Self::Typography => line.trim_ascii().into(),
        }
    }
}

/// Returns the ASCII character that is typed for a typographic one.
pub(super) fn typed(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    }
}
