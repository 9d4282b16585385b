//! Real tools, each beside another agent's command and a person's save.

use super::*;

/// The script makes `expected` the agent's, with no scan, and an undo takes it back.
#[track_caller]
fn is_credited(repo: &Dir, ann: &Player, script: &str, expected: &str) {
    let before = repo.changes();
    ann.is_seen(script);
    assert_eq!(owners(repo), format!("ann: {expected}; nobody: notes"), "{script}");
    repo.by("ann", "undo").ok();
    assert_eq!(repo.changes(), before, "{script}");
}

fn beside_others(files: &[(&str, &str)], work: impl FnOnce(&Dir, &Player)) {
    let Some(repo) = traced_stage() else { return };
    files.iter().for_each(|(path, content)| repo.write(path, content));
    repo.sh("printf '*.o\\nnode_modules\\n' >> .gitignore; git add -A; git commit -qm sources")
        .ok();
    let [ann, bo] = ["ann", "bo"].map(|name| Player::traced(&repo, name));
    let tests = bo.pauses("", "");
    repo.write("notes", "typed");
    work(&repo, &ann);
    assert_eq!(tests.finish(), Told::default());
}

#[test]
fn sed_python_tar_make_and_rustfmt() {
    let files = [
        ("main.c", "int main(void) { return 0; }\n"),
        ("Makefile", "app: main.o\n\tcc -o app main.o\n"),
        ("lib.rs", "fn   ugly( ){}\n"),
    ];
    beside_others(&files, |repo, ann| {
        is_credited(repo, ann, "sed -i.old s/1/one/ f", "f f.old");
        let python = "python3 -c 'import shutil; shutil.copy(\"f\", \"g\"); shutil.move(\"a.txt\", \"b.txt\")'";
        is_credited(repo, ann, python, "a.txt b.txt g");
        is_credited(repo, ann, "mkdir out; tar c f lib.rs | tar x -C out", "out/f out/lib.rs");
        is_credited(repo, ann, "make -j2", "app");
        // The sandbox has a home of its own, in which rustup would find no toolchain.
        let rustfmt = std::path::Path::new(env!("CARGO")).with_file_name("rustfmt");
        match rustfmt.exists() {
            true => is_credited(repo, ann, &format!("{} *.rs", rustfmt.display()), "lib.rs"),
            false => skip("rustfmt, which is not installed"),
        }
    });
}

#[test]
fn node_npm_prettier_and_esbuild() {
    let Ok(modules) = std::env::var("INTERLOCK_TEST_NODE_MODULES") else {
        return skip("Node.js's tools, as INTERLOCK_TEST_NODE_MODULES is not set");
    };
    let files = [
        ("package.json", "{ \"name\": \"app\" }\n"),
        ("part/package.json", "{ \"name\": \"part\", \"version\": \"1.0.0\" }\n"),
        ("app.js", "console.log( 'ugly' )\n"),
    ];
    beside_others(&files, |repo, ann| {
        is_credited(repo, ann, "node -e 'fs.promises.writeFile(\"made\", \"x\")'", "made");
        is_credited(repo, ann, &format!("{modules}/.bin/prettier --write '*.js'"), "app.js");
        is_credited(
            repo,
            ann,
            &format!("{modules}/.bin/esbuild app.js --outdir=dist"),
            "dist/app.js",
        );
        let install = "npm install --offline --no-audit --no-fund --no-update-notifier --install-links ./part";
        is_credited(repo, ann, install, "package-lock.json package.json");
    });
}
