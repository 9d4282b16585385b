//! Reads the block that the `sysctl` `KERN_PROCARGS2` gives. It makes no call, so Linux tests it.

/// The arguments and the environment, each word with a NUL at its end.
///
/// The block has the count of arguments, the program's path, NULs up to a multiple of eight bytes,
/// the arguments and the environment. After an empty word come strings for the loader.
pub(super) fn split(block: &[u8]) -> Option<(&[u8], &[u8])> {
    let (count, rest) = block.split_first_chunk()?;
    let after_path = &rest[memchr::memchr(0, rest)?..];
    let words = &after_path[after_path.iter().position(|&byte| byte != 0)?..];
    let last = u32::from_ne_bytes(*count).checked_sub(1)?;
    let (arguments, rest) = words.split_at(memchr::memchr_iter(0, words).nth(last as usize)? + 1);
    let entries = rest.split_inclusive(|&byte| byte == 0).take_while(|entry| entry[0] != 0);
    Some((arguments, &rest[..entries.map(<[u8]>::len).sum()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(count: u32, rest: &[u8]) -> Vec<u8> {
        [&count.to_ne_bytes(), rest].concat()
    }

    #[test]
    fn an_empty_argument_is_one_and_the_loaders_strings_are_no_environment() {
        let block = block(3, b"/bin/git\0\0\0\0git\0\0-m\0A=1\0B=\0\0\0ptr_munge=\0");
        assert_eq!(split(&block), Some((&b"git\0\0-m\0"[..], &b"A=1\0B=\0"[..])));
    }

    #[test]
    fn a_withheld_environment_is_empty_and_a_cut_block_is_nothing() {
        assert_eq!(split(&block(1, b"/bin/sh\0sh\0")), Some((&b"sh\0"[..], &b""[..])));
        for cut in [block(2, b"/bin/sh\0sh\0-c"), block(0, b"/bin/sh\0sh\0"), Vec::new()] {
            assert_eq!(split(&cut), None);
        }
    }
}
