# .ci/formula fills in each name between two at signs.
class GitInterlock < Formula
  desc "Lets many coding agents work on one Git repository without losing work"
  homepage "@REPOSITORY@"
  version "@VERSION@"
  license any_of: ["MIT", "Apache-2.0"]

  on_macos do
    on_arm do
      url "@DOWNLOADS@/git-interlock-@VERSION@-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@DOWNLOADS@/git-interlock-@VERSION@-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@DOWNLOADS@/git-interlock-@VERSION@-aarch64-unknown-linux-musl.tar.gz"
      sha256 "@aarch64-unknown-linux-musl@"
    end
    on_intel do
      url "@DOWNLOADS@/git-interlock-@VERSION@-x86_64-unknown-linux-musl.tar.gz"
      sha256 "@x86_64-unknown-linux-musl@"
    end
  end

  def install
    bin.install "interlock"
    generate_completions_from_executable(bin/"interlock", "completions", base_name: "interlock")
    (man1/"interlock.1").write Utils.safe_popen_read(bin/"interlock", "man")
  end

  test do
    assert_match "increments lost", shell_output("#{bin}/interlock demo")
  end
end
