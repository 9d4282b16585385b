//! Globs over paths, and whether two of them have a path in common.
//!
//! `?` is one character, `*` any number and `[a-z]` or `[!a-z]` one of a set, all within one name.
//! A name `**` is any number of names. A backslash makes the next character plain.

use std::ops::RangeInclusive;

/// Bytes that are not UTF-8 are characters of their own, above all others.
const FIRST_RAW_BYTE: u32 = 0x11_0000;
const ANY: RangeInclusive<u32> = 0..=FIRST_RAW_BYTE + 255;

/// One element of a sequence: of characters in a name, or of names in a path.
#[derive(Clone, Debug, PartialEq)]
enum Piece<T> {
    One(T),
    AnyNumber,
}

type Set = Vec<RangeInclusive<u32>>;
type Name = Vec<Piece<Set>>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Glob(Vec<Piece<Name>>);

impl Glob {
    /// `text` is relative to the checkout's top. The error completes "the glob …".
    pub(super) fn parse(text: &[u8], covers_below: bool) -> Result<Self, &'static str> {
        let piece = |name: &[u8]| match name {
            b"**" => Ok(Piece::AnyNumber),
            _ => parse_name(name).map(Piece::One),
        };
        let below = covers_below.then_some(Ok(Piece::AnyNumber));
        names(text).map(piece).chain(below).collect::<Result<_, _>>().map(Self)
    }

    /// The glob that matches `path`, whatever characters it has.
    pub(super) fn exactly(path: &[u8], covers_below: bool) -> Self {
        let name = |name| characters(name).map(|one| Piece::One(vec![one..=one])).collect();
        Self(
            names(path)
                .map(name)
                .map(Piece::One)
                .chain(covers_below.then_some(Piece::AnyNumber))
                .collect(),
        )
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let sets_meet = |one: &Set, other: &Set| {
            one.iter()
                .any(|a| other.iter().any(|b| a.start().max(b.start()) <= a.end().min(b.end())))
        };
        meet(&self.0, &other.0, |one, other| meet(one, other, sets_meet))
    }
}

pub(super) fn is_special(byte: u8) -> bool {
    b"*?[{\\".contains(&byte)
}

/// `path` as a glob that matches only itself.
pub(super) fn escape(path: &[u8]) -> Vec<u8> {
    path.iter()
        .flat_map(|&byte| is_special(byte).then_some(b'\\').into_iter().chain([byte]))
        .collect()
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn characters(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let raw = chunk.invalid().iter().map(|&byte| FIRST_RAW_BYTE + u32::from(byte));
        chunk.valid().chars().map(u32::from).chain(raw)
    })
}

fn parse_name(name: &[u8]) -> Result<Name, &'static str> {
    let (all, mut pieces): (Vec<u32>, _) = (characters(name).collect(), Vec::new());
    let mut rest = all.as_slice();
    while let Some((&first, after)) = rest.split_first() {
        rest = after;
        pieces.push(match char::from_u32(first) {
            Some('*') => Piece::AnyNumber,
            Some('?') => Piece::One(vec![ANY]),
            Some('[') => Piece::One(parse_set(&mut rest)?),
            Some('{') => return Err("has a `{`, which is not expanded"),
            Some('\\') => {
                let &plain = rest.split_off_first().ok_or("ends a name with a backslash")?;
                Piece::One(vec![plain..=plain])
            }
            _ => Piece::One(vec![first..=first]),
        });
    }
    Ok(pieces)
}

/// Takes what follows a `[`.
fn parse_set(rest: &mut &[u32]) -> Result<Set, &'static str> {
    let is = |character: &u32, any_of: &str| any_of.chars().any(|one| u32::from(one) == *character);
    let negated = rest.first().is_some_and(|first| is(first, "!^"));
    let inside = &rest[negated.into()..];
    // A `]` that comes first is a member.
    let end =
        inside.iter().skip(1).position(|one| is(one, "]")).ok_or("has a `[` without `]`")? + 1;
    let (mut members, mut set) = (&inside[..end], Set::new());
    *rest = &inside[end + 1..];
    while let Some(&low) = members.split_off_first() {
        match *members {
            [dash, high, ..] if is(&dash, "-") && high < low => return Err("has a reversed range"),
            [dash, high, ..] if is(&dash, "-") => {
                set.push(low..=high);
                members = &members[2..];
            }
            _ => set.push(low..=low),
        }
    }
    if !negated {
        return Ok(set);
    }
    set.sort_by_key(|range| *range.start());
    let (mut gaps, mut next) = (Set::new(), 0);
    for range in set {
        gaps.extend((next < *range.start()).then(|| next..=range.start() - 1));
        next = next.max(range.end() + 1);
    }
    gaps.push(next..=*ANY.end());
    Ok(gaps)
}

/// Whether some sequence matches both. It takes time in proportion to the product of their lengths.
fn meet<T>(one: &[Piece<T>], other: &[Piece<T>], can_agree: impl Fn(&T, &T) -> bool) -> bool {
    // `row[j]`: some sequence leads to the current piece of `one` and to piece `j` of `other`.
    let mut row = vec![false; other.len() + 1];
    row[0] = true;
    for i in 0..=one.len() {
        let mut next = vec![false; other.len() + 1];
        for j in 0..=other.len() {
            if !row[j] {
                continue;
            }
            match (one.get(i), other.get(j)) {
                (None, None) => return true,
                (Some(Piece::One(a)), Some(Piece::One(b))) => next[j + 1] |= can_agree(a, b),
                // A run either ends, or takes in the other side's piece.
                (Some(Piece::AnyNumber), _) | (_, Some(Piece::AnyNumber)) => {
                    next[j] = true;
                    row.get_mut(j + 1).into_iter().for_each(|reached| *reached = true);
                }
                _ => {}
            }
        }
        if !next.contains(&true) {
            break;
        }
        row = next;
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn glob(text: &str) -> Glob {
        Glob::parse(text.as_bytes(), false).unwrap()
    }

    #[test]
    fn overlaps_are_found_between_patterns() {
        for (one, other, expected) in [
            ("src/**", "**/*.rs", true),
            ("**/*.rs", "**/*.md", false),
            ("*.rs", "src/a.rs", false),
            ("a*", "*z", true),
            ("src/**", "src", true),
            ("src/**", "srcs/a", false),
            ("a/**/b", "a/b", true),
            ("[a-f]*", "[!a-z]*", false),
            ("[]x]", "]", true),
            ("?", "é", true),
            ("\\*", "a", false),
        ] {
            assert_eq!(glob(one).overlaps(&glob(other)), expected, "{one} {other}");
            assert_eq!(glob(other).overlaps(&glob(one)), expected, "{other} {one}");
        }
        assert!(glob("?.c").overlaps(&Glob::exactly(b"\xe9.c", false)));
        assert_eq!(
            Glob::parse(&escape(b"[id]/{*}\\"), false),
            Ok(Glob::exactly(b"[id]/{*}\\", false))
        );
        for text in ["[a", "[]", "[!", "a\\", "{a,b}", "[z-a]"] {
            assert!(Glob::parse(text.as_bytes(), false).is_err(), "{text}");
        }
    }

    fn matches(pattern: &[u8], name: &[u8]) -> bool {
        match (pattern, name) {
            ([b'*', rest @ ..], _) => (0..=name.len()).any(|skip| matches(rest, &name[skip..])),
            ([first, rest @ ..], [letter, more @ ..]) => {
                (*first == b'?' || first == letter) && matches(rest, more)
            }
            _ => pattern.is_empty() && name.is_empty(),
        }
    }

    fn pattern() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(b"ab?*".to_vec()), 1..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn two_names_overlap_just_when_a_search_finds_a_match(one in pattern(), other in pattern()) {
            let spell = |code: u32| (0..code.ilog2()).map(|bit| b'a' + (code >> bit & 1) as u8).collect();
            let found = (2..512).map(spell).any(|name: Vec<u8>| matches(&one, &name) && matches(&other, &name));
            let parse = |text| Glob::parse(text, false).unwrap();
            prop_assert_eq!(parse(&one).overlaps(&parse(&other)), found);
        }
    }
}
