use super::*;

const NOBODY: OwnerId = OwnerId::NOBODY;
const ANN: OwnerId = OwnerId(2);
const BOB: OwnerId = OwnerId(3);

/// Texts are written with one letter a line.
fn spell(text: &str) -> Vec<u8> {
    text.bytes().flat_map(|letter| [letter, b'\n']).collect()
}

fn squeeze(text: Vec<u8>) -> String {
    String::from_utf8(text).unwrap().replace('\n', "")
}

fn weave(base: &str, steps: &[(OwnerId, &str)]) -> Weave {
    let mut weave = Weave::new(&spell(base));
    for &(owner, text) in steps {
        let author = if owner == NOBODY { Author::Deferring(owner) } else { Author::Known(owner) };
        weave.edit(author, &spell(text));
    }
    weave
}

/// An owner's view, with the line of each obstacle after a `!`.
fn view(weave: &Weave, owner: OwnerId) -> String {
    let (levels, obstacles) = weave.select(|one| one == owner, false);
    let lines = obstacles.iter().map(|obstacle| format!("!{}", obstacle.line));
    squeeze(weave.text_at(&levels)) + &lines.collect::<String>()
}

#[track_caller]
fn assert_views(weave: &Weave, anns: &str, bobs: &str) {
    assert_eq!([view(weave, ANN), view(weave, BOB)], [anns, bobs]);
}

#[track_caller]
fn parts(base: &str, steps: &[(OwnerId, &str)], anns: &str, bobs: &str) {
    assert_views(&weave(base, steps), anns, bobs);
}

fn rebased(mut weave: Weave, base: &str) -> Weave {
    weave.rebase(&spell(base), Unknown::WithItsHunk, UNSURE);
    weave
}

#[test]
fn separate_and_neighbouring_changes_come_apart() {
    parts("abcde", &[(ANN, "Abcde"), (BOB, "AbcdE")], "Abcde", "abcdE");
    parts("abc", &[(ANN, "Abc"), (BOB, "ABc")], "Abc", "aBc");
    parts("abc", &[(BOB, "aBc"), (ANN, "ABC")], "AbC", "aBc");
    parts("a", &[(ANN, "aX"), (BOB, "aXY"), (ANN, "aXYZ")], "aXZ", "aY");
    parts("abcd", &[(ANN, "acd"), (BOB, "ad")], "acd", "abd");
    parts("", &[(ANN, "X"), (BOB, "XY")], "X", "Y");
}

#[test]
fn one_owners_closing_bracket_is_not_anothers() {
    parts("af}z", &[(ANN, "az"), (BOB, "aG}z")], "az", "af}G}z");
    let both = weave("a}", &[(ANN, "a}F}"), (BOB, "a}F}G}")]);
    assert_views(&rebased(both.clone(), "a}G}"), "a}F}G}", "a}G}");
    assert_views(&rebased(both, "a}F}"), "a}F}", "a}F}G}");
}

#[test]
fn unrecorded_changes_are_nobodys_unless_they_rewrite_an_actors_lines() {
    parts("abc", &[(NOBODY, "Ubc"), (ANN, "UXc"), (NOBODY, "UXcV")], "aXc", "abc");
    parts("abc", &[(ANN, "aXc"), (NOBODY, "aYZc")], "aYZc", "abc");
}

#[test]
fn a_change_of_anothers_uncommitted_line_has_to_come_second() {
    let both = weave("abc", &[(ANN, "aXYc"), (BOB, "aXZcW")]);
    assert_views(&both, "aXYc", "abcW!3");
    assert_views(&rebased(both, "aXYc"), "aXYc", "aXZcW");
}

#[test]
fn a_blocked_change_is_held_back_whole() {
    parts("abc", &[(ANN, "aXc"), (BOB, "YZW")], "aXc", "YbW!2");
    parts("abc", &[(ANN, "aXc"), (BOB, "YZ")], "aXc", "abc!1");
}

#[test]
fn two_owners_who_take_turns_on_a_line_do_not_wait_for_each_other() {
    parts("abc", &[(ANN, "aXc"), (BOB, "aYc"), (ANN, "aZc")], "abc!2", "aYc");
    parts("ac", &[(ANN, "aVWXc"), (BOB, "aVYXc"), (ANN, "aVZXc")], "aVZXc", "ac");
}

#[test]
fn what_is_taken_back_is_no_change() {
    parts("abc", &[(ANN, "aXc"), (BOB, "aYc"), (BOB, "aXc")], "aXc", "abc");
    for steps in [&[(ANN, "ad"), (BOB, "abcd")][..], &[(ANN, "aXd"), (ANN, "abXcd"), (ANN, "abcd")]]
    {
        assert_eq!(weave("abcd", steps).weights(), BTreeMap::new());
    }
}

#[test]
fn what_has_been_committed_is_not_committed_again() {
    let steps = [(ANN, "Abc"), (BOB, "ABc"), (ANN, "XBc")];
    assert_views(&rebased(weave("abc", &steps[..2]), "Abc"), "Abc", "ABc");
    assert_views(&rebased(weave("abc", &steps), "Abc"), "Xbc", "ABc");
}

#[test]
fn a_guess_gives_way_to_what_was_logged() {
    let mut guessed = Weave::new(&spell("aXb"));
    guessed.edit(Author::Guessed, &spell("ab"));
    guessed.edit(Author::Known(ANN), &spell("aXYb"));
    assert_eq!(guessed.weights().into_keys().collect::<Vec<_>>(), [ANN]);
    assert_eq!(view(&guessed, ANN), "aXYb");
}

#[test]
fn lines_that_head_has_gained_or_lost_leave_the_owners_alone() {
    let pulled =
        weave("abcdefghijk", &[(ANN, "Abcdefghijk"), (BOB, "Acdefghijk"), (NOBODY, "AcdefghiUk")]);
    assert_views(&rebased(pulled, "abcdefghiUk"), "AbcdefghiUk", "acdefghiUk");
    let reset = rebased(weave("aXb", &[(ANN, "aXYb")]), "ab");
    assert_eq!([view(&reset, ANN), view(&reset, NOBODY)], ["aYb", "aXb"]);
}

#[test]
fn only_what_nobody_has_written_over_can_be_removed() {
    let both = weave("abc", &[(ANN, "AbC"), (BOB, "ABD")]);
    for (owner, taken, rest, is_above) in [(ANN, "Abc", "aBD", true), (BOB, "aBc", "AbD", false)] {
        let (levels, obstacles) = both.select(|one| one == owner, true);
        assert_eq!([both.text_at(&levels), both.text_without(&levels)].map(squeeze), [taken, rest]);
        assert_eq!((obstacles[0].line, obstacles[0].is_above), (3, is_above));
    }
}

/// Texts of few letters are as ambiguous as texts can be.
#[test]
fn no_edit_and_no_rebase_loses_or_invents_a_line() {
    let mut random = fastrand::Rng::with_seed(4);
    let vary = |random: &mut fastrand::Rng, text: &str| {
        let mut text = text.to_owned();
        for _ in 0..random.usize(1..3) {
            let start = random.usize(..=text.len());
            let end = (start + random.usize(..3)).min(text.len());
            let new: String = (0..random.usize(..4)).map(|_| random.char('_'..='f')).collect();
            text.replace_range(start..end, &new);
        }
        text
    };
    for _ in 0..1500 {
        let mut base = String::from("abcdefghijklmnop");
        let (mut tip, mut weave) = (base.clone(), Weave::new(&spell(&base)));
        for _ in 0..12 {
            let owner = OwnerId(random.u32(..5));
            match random.u8(..10) {
                0 => base = squeeze(weave.text_at(&weave.select(|one| one == owner, false).0)),
                1 => base = vary(&mut random, [&base, &tip][owner.0 as usize % 2]),
                kind => {
                    tip = vary(&mut random, &tip);
                    let author = match kind {
                        2 => Author::Guessed,
                        3 | 4 => Author::Shell(owner),
                        5 => Author::Tool(owner),
                        _ => Author::Known(owner),
                    };
                    weave.edit(author, &spell(&tip));
                    weave.confirm_guesses();
                }
            }
            weave.rebase(
                &spell(&base),
                if random.bool() { Unknown::WithItsHunk } else { Unknown::Of(ANN) },
                UNSURE,
            );
            weave = StoredWeave::of(&weave).load(Some(&spell(&base)), &spell(&tip)).unwrap();
            let text = |all: bool| squeeze(weave.text_at(&weave.select(|_| all, false).0));
            assert_eq!([text(false), text(true)], [&base[..], &tip[..]]);
        }
        // Whoever can commit does, until nothing is left.
        for _ in 0..30 {
            for owner in weave.weights().into_keys() {
                let (levels, _) = weave.select(|one| one == owner, false);
                weave
                    .pieces
                    .iter_mut()
                    .zip(levels.0)
                    .for_each(|(piece, level)| piece.accept(level));
                weave.pieces = compact(weave.pieces);
            }
        }
        assert_eq!(weave.weights(), BTreeMap::new(), "owners wait for each other: {weave:?}");
    }
}
