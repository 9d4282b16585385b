# Builds every package for a tag such as v0.1.0, and attaches them to a draft release. It publishes
# to no registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  REPOSITORY: ${{ github.server_url }}/${{ github.repository }}

jobs:
  package:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - run: . .ci/tools.sh && prepare_release "$GITHUB_REF_NAME" "$REPOSITORY"
      - run: .ci/package ${{ matrix.target }}
      - run: .ci/packaged
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: target/packages

  release:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: . .ci/tools.sh && prepare_release "$GITHUB_REF_NAME" "$REPOSITORY"
      - uses: actions/download-artifact@v6
        with:
          path: target/artifacts
      # Each has the same launcher for npm, and one is kept.
      - run: mkdir target/packages && find target/artifacts -type f -exec mv {} target/packages \;
      - run: cargo package --locked --allow-dirty --no-verify && mv target/package/*.crate target/packages
      - run: .ci/formula "$REPOSITORY" > target/packages/git-interlock.rb
      - run: sha256sum -- * > ../SHA256SUMS && mv ../SHA256SUMS .
        working-directory: target/packages
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/packages/*
        env:
          GH_TOKEN: ${{ github.token }}
