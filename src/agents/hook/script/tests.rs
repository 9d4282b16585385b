use super::*;
use crate::guard::tools::evidence::Evidence::{self, Folder, Mention, Target, Time};

fn read(text: &str) -> Script {
    Script::read(text.as_bytes(), Path::new("/missing"))
}

#[track_caller]
fn assert_evidence(text: &str, file: &str, expected: Option<Evidence>) {
    let found = read(text).footprint.evidence(&Path::new("/missing").join(file));
    assert_eq!(found, expected, "{file} in: {text}");
}

#[test]
fn only_plain_reads_write_nothing() {
    for text in ["", "cat a | wc -l", "rg 'a>b|$(c)' 2>/dev/null; git diff", "sed -n '1,9p' a"] {
        assert!(!read(text).may_write, "{text}");
    }
    for text in [
        "cat a > b",
        "ls && make",
        "echo \"$(make)\"",
        "echo `make`",
        "A=$(make) ls",
        "cat <<END\n$(make)\nEND",
        "sed -i s/a/b/ f",
        "sed -n 1p -i f",
        "sed -n 'w out' f",
        "git diff --output=f",
        "git stash",
        "./test",
        "scripts/ls",
        "find . -delete",
        "echo 'open",
        "echo \\",
    ] {
        assert!(read(text).may_write, "{text}");
    }
}

#[test]
fn it_finds_the_files_that_are_shown() {
    let shown = read("cd src && nl -ba 'a b' | head; wc c; sed -i 1d d; cat e > f").shows;
    assert_eq!(shown, [Path::new("/missing/src/a b")]);
    let uses_git = |text| read(text).footprint.uses_git;
    assert!(uses_git("/usr/bin/git log") && !uses_git("cat .git/x digit"));
}

#[test]
fn it_finds_the_files_that_are_written() {
    for (text, file) in [
        ("echo a >> 'x y' 2>&1", "x y"),
        ("> a", "a"),
        ("make &> a", "a"),
        ("sed > log -i s/a/b/ a", "a"),
        ("sed -Ei.bak -e s/a/b/ a", "a.bak"),
        ("perl -pi -e s/a/b/ a", "a"),
        ("cat <<'END' > a && rm b\n> c\nEND", "b"),
        ("cat <<END | tee -a \"a\\\"b\"\nx\nEND", "a\"b"),
        ("cd src && (cd deep; touch a) && rm ../b", "b"),
        ("cd src; echo x | tee a", "src/a"),
        ("rm -rf lib/", "lib/deep/a"),
        ("rm -- -a", "-a"),
        ("rm src/*.{rs,c}", "src/a.c"),
        ("rm app/\\[id\\].ts 'b*'", "app/[id].ts"),
        ("rm app/[id]/a.ts", "app/[id]/a.ts"),
        ("mv a b", "a"),
        ("cp -r a b", "b/c"),
        ("d=src; for f in a *.c; do sed -i 1d \"$d/${f}\"; done", "src/x.c"),
        ("timeout 5 env A=1 bash -lc 'cd src && echo > a'", "src/a"),
        ("sh <<END\nrm a\nEND", "a"),
        ("(sleep 9; echo > $PWD/a) &", "a"),
        ("python3 -c \"open('src/a.py', 'w').write('x')\"", "src/a.py"),
        ("node -e 'fs.writeFileSync(\"a.js\", 1)'", "a.js"),
        ("python3 - <<END\nPath('a').write_text('x')\nEND", "a"),
        ("patch -p1 <<END\n--- a/f\n+++ b/f\nEND", "f"),
        (&format!("{}touch a", "true && ".repeat(3000)), "a"),
    ] {
        assert_evidence(text, file, Some(Target));
    }
}

#[test]
fn other_names_count_for_less_or_for_nothing() {
    for (text, file, evidence) in [
        ("prettier --write 'src/**/*.ts'", "src/a/b.ts", Some(Mention)),
        ("gen --out=a.rs", "a.rs", Some(Mention)),
        ("black src", "src/a.py", Some(Folder)),
        ("find . -name a -delete", "x/a", Some(Folder)),
        ("npm test", "test/a.js", Some(Time)),
        ("python3 tool.py", "tool.py", Some(Time)),
        ("rm $(cat list)", "a", Some(Time)),
        ("cd $(mktemp -d) && rm a", "a", Some(Time)),
        ("sleep 1; cp a b", "a", None),
        ("sed s/x/y/ a > b", "a", None),
        ("rm *", ".env", None),
        ("rm 'b*'", "bc", None),
        ("(cd src; touch a)", "a", None),
        ("cat > a <<END\nrm b\nEND", "b", None),
        ("git add a && git commit -m \"$(cat <<END\nx\nEND\n)\"", "a", None),
    ] {
        assert_evidence(text, file, evidence);
    }
}

#[test]
fn no_text_makes_it_fail() {
    let pieces =
        ["$(", ")", "{", "}", ",", "..", "'", "\"", "\\", "<<A\n", "\nA\n", ">", "|", "&", " "];
    let pieces =
        [&pieces[..], &["`", "$", "${", "*", "rm ", "cp ", "sh -c ", "cd ", "a", "-", "é"]]
            .concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String =
            (0..random.usize(..24)).map(|_| *random.choice(&pieces).unwrap()).collect();
        assert!(read(&text).footprint.names.len() <= MOST_NAMES);
    }
    for nested in ["$(", "\"$(", "{ ", "{a,", "env "] {
        let text = format!("{}rm a{}", nested.repeat(5000), ")".repeat(5000));
        assert!(read(&text).footprint.is_opaque, "{nested}");
    }
}
