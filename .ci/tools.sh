# shellcheck shell=bash
# What the scripts that build and check packages share. They source this from the top folder.

tools=$PWD/target/tools

# The crate's version.
version() {
    sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml
}

# from_pypi NAME...: puts these on PATH, in the versions of .ci/tools.txt.
from_pypi() {
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --constraint .ci/tools.txt "$@"
    PATH=$tools/python/bin:$PATH
}

# from_npm: puts TypeScript, the linters and the generator of types on PATH. Their modules are in $modules.
from_npm() {
    modules=$PWD/target/node/node_modules
    npm install --silent --no-audit --no-fund --prefer-offline --prefix target/node \
        typescript@5.9.3 @types/node@20.19.43 eslint@9 @eslint/js@9 typescript-eslint@8.79.0 \
        json-schema-to-typescript@15.0.4
    PATH=$modules/.bin:$PATH
}

# from_conda NAME VERSION: installs that package of conda-forge in $tools/NAME-VERSION.
from_conda() {
    [ ! -d "$tools/$1-$2/conda-meta" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "$1 $2 is missing. Install it, or micromamba, which then fetches it." >&2
        return 1
    fi
    micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
        --prefix "$tools/$1-$2" "$1=$2" >&2
}

# standard_library_for TARGET: unless `rustup target add` has installed it, Cargo is to compile it.
standard_library_for() {
    [ ! -d "$(rustc --print target-libdir --target "$1")" ] || return 0
    local release
    release=$(rustc --version | cut -d ' ' -f 2)
    echo "Compiling the standard library, which \`rustup target add $1\` would spare." >&2
    from_conda rust-src "$release"
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
    # This is Cargo's only way to take the source from outside the toolchain.
    export __CARGO_TESTS_ONLY_SRC_ROOT=$tools/rust-src-$release/lib/rustlib/src/rust/library
    # Such a library comes without musl's start files. Zig has them.
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS=-Clink-self-contained=no
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_RUSTFLAGS=-Clink-self-contained=no
}

# prepare_release TAG URL: checks the tag, and names the repository in Cargo.toml, from where every
# package takes it.
prepare_release() {
    if [ "$1" != "v$(version)" ]; then
        echo "The tag is $1, but Cargo.toml has the version $(version). Change one of them." >&2
        return 1
    fi
    grep -q '^repository = ' Cargo.toml ||
        URL=$2 perl -pi -e 's/^\[package\]\n/$&repository = "$ENV{URL}"\n/' Cargo.toml
}
