name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
          - runner: ubuntu-24.04
            backend: posix
          - runner: macos-15
          - runner: macos-15-intel
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - if: matrix.backend
        run: echo "INTERLOCK_BACKEND=${{ matrix.backend }}" >> "$GITHUB_ENV"
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets --all-features -- -D warnings

      # These come first, while a Mac still has only its own Bash and tools.
      - run: /bin/bash .ci/package --debug
      - run: /bin/bash .ci/packaged

      - if: runner.os == 'Linux'
        run: sudo apt-get update -q && sudo apt-get install -qy strace zsh
      - name: Install the GNU tools that the tests' own scripts use
        if: runner.os == 'macOS'
        run: |
          brew install coreutils findutils gnu-sed grep util-linux
          for formula in coreutils findutils gnu-sed grep; do
            echo "$(brew --prefix "$formula")/libexec/gnubin" >> "$GITHUB_PATH"
          done
          echo "$(brew --prefix util-linux)/bin" >> "$GITHUB_PATH"
      - run: cargo test --locked --all-features --no-fail-fast
        env:
          INTERLOCK_TEST_ZSH: /bin/zsh

  # Only this job compiles what is for musl alone.
  static:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target x86_64-unknown-linux-musl
      - run: .ci/package
      - run: .ci/packaged
