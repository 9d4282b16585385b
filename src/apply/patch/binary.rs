//! The data of a `GIT binary patch`: zlib in base 85, holding a whole file or a delta.

use std::io::{self, Read};

use flate2::read::ZlibDecoder;

use crate::git::convert::lines::Lines;

const ALPHABET: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const NO_DIGIT: u8 = u8::MAX;
const DIGITS: [u8; 256] = {
    let mut digits = [NO_DIGIT; 256];
    let mut value = 0;
    while value < ALPHABET.len() {
        digits[ALPHABET[value] as usize] = value as u8;
        value += 1;
    }
    digits
};

#[derive(Debug)]
pub(super) struct Binary<'a> {
    pub(super) is_delta: bool,
    /// What the data says that it inflates to.
    pub(super) size: usize,
    pub(super) lines: &'a [u8],
}

impl Binary<'_> {
    /// `None` if the data is damaged or not of its stated size.
    // Inlined, its state would cost every patch a dozen pages of stack.
    #[inline(never)]
    pub(super) fn inflate(&self) -> Option<Vec<u8>> {
        let packed = Base85 { lines: Lines::new(self.lines), decoded: io::Cursor::default() };
        let mut bytes = Vec::new();
        let mut inflater = ZlibDecoder::new(packed).take(self.size as u64 + 1);
        inflater.read_to_end(&mut bytes).ok()?;
        (bytes.len() == self.size).then_some(bytes)
    }
}

/// The bytes in a line of data, if it has the shape of one. Its first letter gives the count.
pub(super) fn line_length(line: &[u8]) -> Option<usize> {
    let (letter, digits) = line.split_first()?;
    let length = usize::from(match letter {
        b'A'..=b'Z' => letter - b'A' + 1,
        b'a'..=b'z' => letter - b'a' + 27,
        _ => return None,
    });
    (digits.len() == length.div_ceil(4) * 5).then_some(length)
}

struct Base85<'a> {
    lines: Lines<'a>,
    decoded: io::Cursor<Vec<u8>>,
}

impl Read for Base85<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            self.decoded.set_position(0);
            self.decoded.get_mut().clear();
            for line in self.lines.by_ref().take(512) {
                decode_line(line.text.trim_ascii_end(), self.decoded.get_mut())
                    .ok_or(io::ErrorKind::InvalidData)?;
            }
        }
        self.decoded.read(buffer)
    }
}

fn decode_line(line: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let end = out.len() + line_length(line)?;
    for group in line[1..].chunks(5) {
        let word = group.iter().try_fold(0_u32, |word, &letter| {
            let digit = Some(DIGITS[usize::from(letter)]).filter(|&digit| digit != NO_DIGIT)?;
            word.checked_mul(85)?.checked_add(digit.into())
        })?;
        out.extend_from_slice(&word.to_be_bytes());
    }
    out.truncate(end);
    Some(())
}

/// Instructions that build one file from pieces of another.
pub(super) struct Delta<'a> {
    old_size: usize,
    pub(super) new_size: usize,
    instructions: &'a [u8],
}

impl<'a> Delta<'a> {
    pub(super) fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        Some(Self {
            old_size: take_size(&mut bytes)?,
            new_size: take_size(&mut bytes)?,
            instructions: bytes,
        })
    }

    /// `None` if the delta is damaged or is for a file of another size.
    pub(super) fn apply(&self, old: &[u8]) -> Option<Vec<u8>> {
        // A dry run first, so that a false size never gets its memory.
        let mut size = 0_usize;
        self.for_each_piece(old, |piece| size = size.saturating_add(piece.len()))?;
        if (old.len(), size) != (self.old_size, self.new_size) {
            return None;
        }
        let mut new = Vec::with_capacity(size);
        self.for_each_piece(old, |piece| new.extend_from_slice(piece))?;
        Some(new)
    }

    fn for_each_piece(&self, old: &[u8], mut visit: impl FnMut(&[u8])) -> Option<()> {
        let mut rest = self.instructions;
        while let Some(&code) = rest.split_off_first() {
            visit(match code {
                0 => return None,
                1..0x80 => rest.split_off(..usize::from(code))?,
                _ => {
                    let offset = take_sparse(&mut rest, code & 0x0f)?;
                    let length = take_sparse(&mut rest, code >> 4 & 0x07)?;
                    old.get(offset..)?.get(..if length == 0 { 0x1_0000 } else { length })?
                }
            });
        }
        Some(())
    }
}

/// Seven bits a byte, lowest first.
fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    let mut size = 0_u64;
    for shift in (0..63).step_by(7) {
        let byte = bytes.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return size.try_into().ok();
        }
    }
    None
}

/// A little-endian number of which only the bytes flagged in `present` are stored.
fn take_sparse(bytes: &mut &[u8], present: u8) -> Option<usize> {
    (0..4).filter(|place| present >> place & 1 == 1).try_fold(0, |number, place| {
        Some(number | usize::from(*bytes.split_off_first()?) << (8 * place))
    })
}

#[cfg(test)]
pub(super) fn pack(bytes: &[u8]) -> String {
    let mut packed = Vec::new();
    flate2::read::ZlibEncoder::new(bytes, flate2::Compression::fast())
        .read_to_end(&mut packed)
        .unwrap();
    let mut lines = String::new();
    for group in packed.chunks(4) {
        let mut word = [0; 4];
        word[..group.len()].copy_from_slice(group);
        let digit = |place| ALPHABET[(u32::from_be_bytes(word) / 85_u32.pow(place) % 85) as usize];
        lines.push(char::from(b'A' + group.len() as u8 - 1));
        lines.extend((0..5).rev().map(digit).map(char::from));
        lines.push('\n');
    }
    lines
}
