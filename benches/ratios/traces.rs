//! What `setup --trace` costs and what it gains, with Claude Code's payloads and Bash.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

const AGENTS: usize = 16;
const COMMANDS: usize = 20;

pub fn run(bench: &Bench) {
    let said = output(&mut command(&bench.home, INTERLOCK, ["setup", "claude", "--trace"]));
    if said.contains("untraced here") {
        return println!("| the tracer | it cannot start here | | | |");
    }
    one_write(bench);
    builds(bench);
    interruptions(bench);
    for is_traced in [true, false] {
        if !is_traced {
            time(&mut command(&bench.home, INTERLOCK, ["setup", "--remove"]));
        }
        [false, true].into_iter().for_each(|is_shared| owners(bench, is_traced, is_shared));
    }
}

fn output(command: &mut Command) -> String {
    let output = command.stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// One conversation in one checkout.
struct Agent {
    top: PathBuf,
    name: String,
}

impl Agent {
    /// Its first command is scanned for.
    fn new(top: &Path, name: &str) -> Self {
        let agent = Self { top: top.into(), name: name.into() };
        agent.with_hooks("env sync /dev", || time(&mut agent.shell("env sync /dev")));
        agent
    }

    fn session(&self) -> String {
        format!("{}/{}", self.top.display(), self.name)
    }

    fn hook(&self, event: &str, text: &str) -> Duration {
        let input = json!({
            "hook_event_name": event, "session_id": self.session(), "cwd": self.top,
            "tool_name": "Bash", "tool_input": { "command": text },
        });
        let stdin = tempfile::tempfile().unwrap();
        std::os::unix::fs::FileExt::write_all_at(&stdin, input.to_string().as_bytes(), 0).unwrap();
        time(
            command(&self.top, INTERLOCK, ["hook", "claude"])
                .env("INTERLOCK_ACTOR", &self.name)
                .stdin(stdin),
        )
    }

    fn shell(&self, text: &str) -> Command {
        let start_up = std::env::home_dir().unwrap().join(".local/share/interlock/shell/env.sh");
        let mut shell = self.plain_shell(text);
        shell.env("BASH_ENV", start_up).env("CLAUDE_CODE_SESSION_ID", self.session());
        shell
    }

    fn plain_shell(&self, text: &str) -> Command {
        command(&self.top, "bash", ["-c", text])
    }

    /// Also returns the time of both hooks.
    fn with_hooks<T>(&self, text: &str, work: impl FnOnce() -> T) -> (T, Duration) {
        let before = self.hook("PreToolUse", text);
        (work(), before + self.hook("PostToolUse", text))
    }

    /// With both hooks. It must have been traced.
    fn runs(&self, text: &str) -> Duration {
        let last_scan = || fs::read(self.top.join(".git/interlock/scan")).unwrap();
        let (before, (own, hooks)) =
            (last_scan(), self.with_hooks(text, || time(&mut self.shell(text))));
        assert!(last_scan() == before, "{text}");
        own + hooks
    }
}

fn one_write(bench: &Bench) {
    let [small, medium, large] = [2_000, 20_000, 100_000].map(|files| {
        let top = bench.repository(&format!("traces-{files}"), files);
        shell(&top, "sleep 2 && git update-index --force-write-index && git status && sync");
        (Agent::new(&top, "agent"), Cell::new(0))
    });
    let sed = |(agent, next): &(Agent, Cell<usize>)| {
        agent.runs(&format!("sed -i s/line/word/ {}", file_name(next.replace(next.get() + 1))))
    };
    let case = "A traced `sed -i` with both hooks";
    report(
        &format!("{case}, among 100,000 files beside 2,000"),
        medians(101, || sed(&large), || sed(&small)),
        1.2,
    );
    let again = |(agent, next): &(Agent, Cell<usize>)| {
        agent.runs(&format!("sed -i 1s/.*/{}/ {}", next.replace(next.get() + 1), file_name(0)))
    };
    report(
        "The same on a file with uncommitted lines",
        medians(101, || again(&large), || again(&small)),
        1.2,
    );
    let status = || time(&mut command(&medium.0.top, "git", ["status"]));
    report(
        "A clean file among 20,000, beside one `git status`",
        medians(101, || sed(&medium), status),
        1.0,
    );
    let (agent, text) = (&small.0, "touch /dev/null");
    let start = || agent.with_hooks(text, || time(&mut agent.shell(text))).0;
    report_ratio(
        "The start of a traced shell, beside a plain one",
        medians(101, start, || time(&mut agent.plain_shell(text))),
    );
}

/// 30 C files, and 60 packages of 50 files each.
const PROJECT: &str = r#"printf '*.o\n/app\nnode_modules\n' > .gitignore
    for n in $(seq 30); do
        { printf '#include <%s.h>\n' stdio stdlib string
          for f in $(seq 12); do echo "int f${n}_$f(char *s) { int t = 0; while (*s) t += printf(\"%d\", *s++ * $f); return t; }"; done
        } > c$n.c
    done
    echo 'int main(void) { return 0; }' > main.c
    printf 'app: $(patsubst %%.c,%%.o,$(wildcard *.c))\n\tcc -o app $^\nCFLAGS = -O2\n' > Makefile
    mkdir packed && echo '{"name": "app"}' > package.json
    for n in $(seq 60); do
        mkdir -p package/lib && echo "{\"name\": \"p$n\", \"version\": \"1.0.0\"}" > package/package.json
        for f in $(seq 49); do seq $((n * f)) $((n * f + 800)) > package/lib/$f.js; done
        tar czf packed/p$n.tgz package && tar rf ../files.tar --transform "s/^package/p$n/" package && rm -r package
    done
    if command -v npm; then npm install --offline --no-audit --no-fund --no-update-notifier ./packed/*.tgz; fi
    git add -A && git commit -qm project"#;

fn builds(bench: &Bench) {
    let top = bench.repository("traces-builds", 1);
    shell(&top, PROJECT);
    let agent = Agent::new(&top, "agent");
    let compare = |text: &str, before: &str| {
        let prepare = || shell(&top, &format!("{before}; sync"));
        medians(
            11,
            || (prepare(), agent.runs(text)).1,
            || (prepare(), time(&mut agent.plain_shell(text))).1,
        )
    };
    let case = |name: &str| format!("{name}, traced and with both hooks, beside a plain one");
    report(&case("`make -j2` of 30 C files"), compare("make -j2", "rm -f *.o app"), 1.15);
    if is_installed("npm") {
        let install = "npm ci --offline --no-audit --no-fund --no-update-notifier";
        report(&case("`npm ci` of 3,000 files"), compare(install, "rm -rf node_modules"), 1.15);
        report(&case("The same over an earlier one"), compare(install, "true"), 1.15);
    }
    let unpack = "tar xf ../files.tar -C out";
    report_ratio(
        &case("`tar x` of 3,000 files that are not ignored"),
        compare(unpack, "rm -rf out; mkdir out"),
    );

    let text = format!(
        "make -B -j2 && rm -r out/* && {unpack} && grep -E 'VmHWM|RssAnon' /proc/$PPID/status; true"
    );
    let (said, _) = agent.with_hooks(&text, || output(&mut agent.shell(&text)));
    let mib =
        |back| said.split_whitespace().nth_back(back).unwrap().parse::<f64>().unwrap() / 1024.0;
    let (peak, own) = (mib(4), mib(1));
    println!(
        "| The supervisor's peak memory, over a build, `rm -r` and `tar x` | {peak:.1} MiB, of which {own:.1} are not shared code | | | 8.0 MiB{} |",
        verdict(peak < 8.0)
    );
}

/// Python does not restart this call after a signal.
const UNLINKS: &str = "python3 -c '
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
failures = 0
for _ in range(8000):
    open(\"file\", \"w\").close()
    try:
        os.unlink(\"file\")
    except InterruptedError:
        failures += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(failures)'";

fn interruptions(bench: &Bench) {
    if is_installed("python3") {
        let agent = Agent::new(&bench.repository("traces-signals", 1), "agent");
        let count = |mut shell: Command| output(&mut shell).trim().parse::<usize>().unwrap();
        let traced: usize =
            (0..10).map(|_| agent.with_hooks(UNLINKS, || count(agent.shell(UNLINKS))).0).sum();
        let plain: usize = (0..10).map(|_| count(agent.plain_shell(UNLINKS))).sum();
        println!(
            "| `EINTR` in 80,000 calls of `unlink`, under a timer of 100 Hz | {traced} | {plain} | | |"
        );
    }
}

/// Each command takes about 0.2 seconds, for 30% of its agent's time, and appends one line. If the files
/// `is_shared`, everyone picks among the same 20.
fn owners(bench: &Bench, is_traced: bool, is_shared: bool) {
    let top = bench.repository(&format!("traces-owners-{is_traced}-{is_shared}"), 1);
    fs::write(top.join(".git/generate"), "sleep $BEFORE; echo $LINE >> $FILE; sleep $AFTER")
        .unwrap();
    let file = |own: &str, random: &mut fastrand::Rng| match is_shared {
        true => format!("shared{}.out", random.usize(..20)),
        false => format!("{own}.out"),
    };
    let work = |number: usize| {
        let agent = Agent::new(&top, &format!("agent{number}"));
        let (mut random, text) = (fastrand::Rng::with_seed(1 + number as u64), "sh .git/generate");
        for count in 0..COMMANDS {
            sleep(Duration::from_millis(random.u64(..934)));
            let mut shell = agent.shell(text);
            shell
                .envs(["BEFORE", "AFTER"].map(|name| (name, format!("{:.3}", 0.2 * random.f64()))));
            shell
                .env("LINE", format!("{} {count}", agent.name))
                .env("FILE", file(&agent.name, &mut random));
            agent.with_hooks(text, || time(&mut shell));
        }
    };
    thread::scope(|threads| {
        let agents = Vec::from_iter((0..AGENTS).map(|number| threads.spawn(move || work(number))));
        let mut random = fastrand::Rng::with_seed(0);
        for count in (0..).take_while(|_| !agents.iter().all(|agent| agent.is_finished())) {
            sleep(Duration::from_millis(random.u64(..1334)));
            let file =
                File::options().append(true).create(true).open(top.join(file("user", &mut random)));
            file.unwrap().write_all(format!("user {count}\n").as_bytes()).unwrap();
        }
    });

    // Right and all, of the agents' lines and of the user's.
    let mut counts = [[0; 2]; 2];
    for file in output(&mut command(&top, "sh", ["-c", "ls *.out"])).lines() {
        let lines: Value =
            output(&mut command(&top, INTERLOCK, ["--json", "blame", file])).parse().unwrap();
        for line in lines.as_array().unwrap() {
            let author = line["text"].as_str().unwrap().split(' ').next().unwrap();
            let count = &mut counts[usize::from(author == "user")];
            count[0] += usize::from(line["actor"].as_str().unwrap_or("user") == author);
            count[1] += 1;
        }
    }
    let [[right, all], [users_right, users]] = counts;
    println!(
        "| 16 agents that name no file, {}, {} | right: {right} of {all} | the user's: {users_right} of {users} | | {} |",
        if is_shared { "sharing 20 files with the user" } else { "each with a file" },
        if is_traced { "traced" } else { "scanned" },
        if is_traced {
            format!("100%{}", verdict(right == all && users_right == users))
        } else {
            String::new()
        },
    );
}
