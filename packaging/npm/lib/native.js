"use strict";

/**
 * The path of the native `interlock`, in the optional dependency for this platform.
 * @returns {string}
 */
function nativePath() {
  const name = `git-interlock-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/interlock`);
  } catch (cause) {
    throw new Error(
      `the package ${name} is not installed\n` +
        "hint: Install git-interlock again with `--include=optional`. It runs on Linux and " +
        "macOS, on x64 and arm64. On Windows, use WSL 2.",
      { cause },
    );
  }
}

module.exports = { nativePath };
