//! Reads a subcommand's arguments as Git's option parser does: bundled letters, abbreviated and
//! negated long options, and values that look like options.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt as _;

#[derive(Debug, Default)]
pub(super) struct Arguments<'a> {
    options: Vec<(Name<'a>, Option<&'a [u8]>)>,
    pub(super) operands: Vec<&'a [u8]>,
    /// How many operands came before a `--`, if there was one.
    pub(super) separator: Option<usize>,
    /// How many words came before it, or else all.
    pub(super) end_of_options: usize,
}

#[derive(Clone, Copy, Debug)]
enum Name<'a> {
    Letter(u8),
    Long(&'a [u8]),
}

impl Name<'_> {
    /// `spellings` are separated by spaces. A long one also matches its abbreviations: one that is
    /// ambiguous makes Git refuse the whole command.
    fn is(self, spellings: &str) -> bool {
        spellings.split(' ').any(|spelling| match (self, spelling.as_bytes()) {
            (Self::Letter(letter), &[b'-', spelled]) => letter == spelled,
            (Self::Long(name), [b'-', b'-', spelled @ ..]) => {
                !name.is_empty() && spelled.starts_with(name)
            }
            _ => false,
        })
    }

    /// Whole words are likelier another option than an abbreviation, as `--force` beside `--force-create`.
    fn takes_value(self, valued: &str) -> bool {
        let Self::Long(name) = self else { return self.is(valued) };
        let is_cut_at_a_word =
            |spelling: &str| spelling.as_bytes().get(2 + name.len()) == Some(&b'-');
        valued.split(' ').any(|spelling| self.is(spelling) && !is_cut_at_a_word(spelling))
    }

    fn is_exactly(self, spellings: &str) -> bool {
        spellings.split(' ').any(|spelling| match self {
            Self::Letter(letter) => spelling.as_bytes() == [b'-', letter],
            Self::Long(name) => spelling.as_bytes().strip_prefix(b"--") == Some(name),
        })
    }

    fn negates(self, spellings: &str) -> bool {
        matches!(self, Self::Long(name) if name.strip_prefix(b"no-").is_some_and(|name| Self::Long(name).is(spellings)))
    }
}

impl<'a> Arguments<'a> {
    /// `valued` lists the options that need a value. One that ends in `?` takes only an attached one.
    pub(super) fn scan(words: &'a [OsString], valued: &str) -> Self {
        Self::read(words, valued, false)
    }

    /// For a subcommand whose options end at the first operand.
    pub(super) fn scan_leading(words: &'a [OsString], valued: &str) -> Self {
        Self::read(words, valued, true)
    }

    fn read(words: &'a [OsString], valued: &str, leading_only: bool) -> Self {
        let mut arguments = Self { end_of_options: words.len(), ..Self::default() };
        let mut words = words.iter().map(|word| word.as_bytes());
        while let Some(word) = words.next() {
            match word {
                b"--" | b"--end-of-options" => {
                    // Only the first of the two also says that the operands are paths.
                    arguments
                        .options
                        .extend((word != b"--").then_some((Name::Long(&word[2..]), None)));
                    arguments.separator = Some(arguments.operands.len());
                    arguments.end_of_options -= words.len() + 1;
                    arguments.operands.extend(&mut words);
                }
                [b'-', b'-', long @ ..] => {
                    let mut parts = long.splitn(2, |&byte| byte == b'=');
                    let name = Name::Long(parts.next().unwrap_or_default());
                    let value = parts
                        .next()
                        .or_else(|| name.takes_value(valued).then(|| words.next()).flatten());
                    arguments.options.push((name, value));
                }
                [b'-', letters @ ..] if !letters.is_empty() => {
                    for (index, &letter) in letters.iter().enumerate() {
                        let attached = Some(&letters[index + 1..]).filter(|rest| !rest.is_empty());
                        let value = match valued
                            .split(' ')
                            .find(|spelling| spelling.as_bytes().starts_with(&[b'-', letter]))
                        {
                            Some(optional) if optional.ends_with('?') => attached,
                            Some(_) => attached.or_else(|| words.next()),
                            None => None,
                        };
                        arguments.options.push((Name::Letter(letter), value));
                        if value.is_some() {
                            break;
                        }
                    }
                }
                operand if leading_only => {
                    arguments.operands.extend(std::iter::once(operand).chain(&mut words))
                }
                operand => arguments.operands.push(operand),
            }
        }
        arguments
    }

    /// How often the option was given since it was last negated.
    pub(super) fn count(&self, spellings: &str) -> usize {
        let since = self.options.iter().rev().take_while(|(name, _)| !name.negates(spellings));
        since.filter(|(name, _)| name.is(spellings)).count()
    }

    /// The spellings must be of one option, so that a negation cancels them all.
    pub(super) fn has(&self, spellings: &str) -> bool {
        self.count(spellings) > 0
    }

    /// Whether any of several options occurs, negated later or not.
    pub(super) fn mentions(&self, spellings: &str) -> bool {
        self.options.iter().any(|(name, _)| name.is(spellings))
    }

    /// Whether every option is one of these, spelled out. Only then is the command understood.
    pub(super) fn is_plain(&self, spellings: &str) -> bool {
        self.options.iter().all(|(name, _)| name.is_exactly(spellings))
    }

    pub(super) fn value(&self, spellings: &str) -> Option<&'a [u8]> {
        self.options.iter().rev().find(|(name, _)| name.is(spellings))?.1
    }

    /// The first operand, which for some subcommands is a verb.
    pub(super) fn verb(&self) -> &'a [u8] {
        self.operands.first().copied().unwrap_or_default()
    }
}
