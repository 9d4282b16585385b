//! The same scenarios for each of the [`KINDS`](super::kinds::KINDS).

use super::*;

macro_rules! for_each_agent {
    ($($agent:ident)*) => {$(
        mod $agent {
            #[test]
            fn shares_a_checkout() {
                super::shares_a_checkout(stringify!($agent));
            }

            #[test]
            fn follows_a_projects_settings() {
                super::follows_a_projects_settings(stringify!($agent));
            }
        }
    )*};
}

for_each_agent!(claude codex gemini opencode copilot pi);

/// One conversation, since these programs are slow to start.
fn shares_a_checkout(code: &'static str) {
    let Some(desk) = Desk::bare() else { return };
    let (repo, home) = (&desk.repo, desk.repo.home());
    // These two take a server only from their settings.
    let mut gemini: Value = home.read(".gemini/settings.json").parse().unwrap();
    gemini["mcpServers"] = json!({ "interlock": { "command": "interlock", "args": ["mcp"] } });
    home.write(".gemini/settings.json", gemini.to_string());
    let server = json!({ "interlock": { "type": "local", "command": ["interlock", "mcp"] } });
    home.write(".config/opencode/opencode.json", json!({ "mcp": server }).to_string());
    desk.set_up(code);
    assert_says(&finding(repo, code), &["have not run yet"]);

    let server = kind(code).mcp.map_or("", |(_, arguments)| arguments);
    let mut agent = desk.start_with(code, &format!("{server} {}", kind(code).arguments));
    let (name, bo) = (name_in(&agent.greeting), Player::claude(repo, "bo"));
    assert!(name.starts_with(&format!("{code}-")) && agent.name() == name, "{name}");
    assert_says(&finding(repo, code), &["\"ok\"", "the hooks are active"]);

    reads_and_writes(&mut agent, &name, &bo);
    shell_and_git(&mut agent, &name, &bo);
    long_answers_of_the_server(&mut agent);
    subagents(&mut agent, &name);

    agent.write("last", "word");
    repo.by("cy", "git clean -f last").run().fails(77, "owned");
    agent.finish();
    repo.by("cy", "git clean -f last").ok();

    let mut agent = desk.start_with(code, kind(code).resuming);
    assert_eq!(agent.name(), name);
    home.sh("rm -r .local/share/interlock/program").ok();
    agent.write("written", "without hooks");
    agent.run("git init -q run");
    assert!(repo.has("written") && repo.has("run/.git"), "a missing program has stopped its tools");
    agent.finish();
}

fn reads_and_writes(agent: &mut Real, name: &str, bo: &Player) {
    let repo = &agent.repo.clone();
    agent.read("f");
    bo.edits("f", "9", "bos");
    let refused = agent.write("f", "everything");
    // Claude Code notices this much by itself, before it asks a hook.
    assert!(refused.contains("changed by bo") || agent.kind.code == "claude", "{refused}");
    agent.read("f");
    agent.replace("f", "1", "one");
    agent.write("new", "made");
    assert_eq!(repo.squeezed("f"), "one2345678bos");
    assert_eq!(owners(repo), format!("bo: f; {name}: f new"));

    // The lease would last for ten minutes.
    let edit = |old, new| (agent.kind.edit)(&repo.path.join("f"), old, new);
    let heard = agent.tools(vec![edit("2", "two"), edit("3", "three")]);
    assert!(!heard.contains("Interlock"), "{heard}");
    assert_eq!(repo.squeezed("f"), "onetwothree45678bos");
    assert_eq!(owners(repo), format!("bo: f; {name}: f new"));
    eventually("the leases ended", || repo.is_free());

    repo.by("bo", "claim a.txt").ok();
    agent.read("a.txt");
    assert_says(&agent.replace("a.txt", "one", "two"), &["claimed by bo"]);
    repo.by("bo", "release").ok();
    bo.edits("a.txt", "one", "uno");
    assert_says(&agent.replace("new", "made", "again"), &["Interlock: ", "a.txt", "bo"]);
}

fn shell_and_git(agent: &mut Real, name: &str, bo: &Player) {
    let repo = &agent.repo.clone();
    bo.runs("echo work > bos");
    repo.write("notes", "the user's");
    assert_says(&agent.run("echo made > by-shell; rm bos"), &["Put back bos"]);
    assert_says(&agent.run("git reset --hard"), &["interlock: owned", "bo"]);
    repo.home().script("bin/tidy", "git clean -f || { echo failed; exit 1; }");
    assert_says(&agent.run("tidy"), &["interlock: owned", "interlock try --blame"]);
    assert_eq!(owners(repo), format!("bo: a.txt bos f; {name}: by-shell f new; nobody: notes"));

    assert_says(&agent.run("git add -A && git commit -m mine"), &["left out", "the user (notes)"]);
    assert_eq!(repo.git("show --format= --name-only"), "by-shell\nf\nnew");
    assert_eq!(repo.squeezed("HEAD:f"), "onetwothree456789");
}

/// A client that cuts an answer, or puts it in a file, would lose the middle of a page or its cursor.
fn long_answers_of_the_server(agent: &mut Real) {
    let Some((server, _)) = agent.kind.mcp else { return };
    // Digits and punctuation make the most tokens.
    let lines =
        Vec::from_iter((0..2500).map(|number| format!("L{number:04}:\"{:019}\";", number * 7919)));
    agent.repo.write("long", lines.join("\n"));
    let id = agent.repo.interlock("checkpoint save").ok();
    agent.repo.sh("rm long").ok();

    let mut pages =
        vec![agent.tool(&format!("{server}checkpoint"), json!({ "action": "diff", "id": id }))];
    while let Some((_, rest)) = pages.last().unwrap().replace('\\', "").rsplit_once("\"more\":\"") {
        pages.push(agent.tool(&format!("{server}more"), json!({ "cursor": rest[..8] })));
    }
    let whole = pages.concat();
    let lost = lines.iter().find(|line| !whole.contains(&line[..6]));
    assert!(pages.len() > 1 && lost.is_none(), "{lost:?}: {:.2000}", pages.last().unwrap());

    agent.repo.write("short", String::from_iter((0..5000).map(|number| format!("s{number}\n"))));
    let heard = agent.tool(&format!("{server}read"), json!({ "path": "short" })).replace('\\', "");
    let (_, next) = heard.split_once("\"next_offset\":").expect(&heard);
    let next: usize = next.split([',', '}']).next().unwrap().parse().unwrap();
    assert!((0..next - 1).all(|number| heard.contains(&format!("s{number}n"))), "{heard}");
    agent.repo.sh("rm short").ok();
}

fn subagents(agent: &mut Real, parent: &str) {
    let Some(subagent) = agent.kind.subagent else { return };
    let repo = &agent.repo.clone();
    agent.say(vec![subagent(LANES[1]), subagent(LANES[2])]);
    let [one, two] = [1, 2].map(|lane| name_in(&agent.on(lane).listen()));
    assert!(one != two && [&one, &two].iter().all(|name| name.starts_with(&format!("{parent}/"))));

    // Both have a command open at once.
    let gate = repo.gate("one");
    agent.on(1).launch(&format!("echo one > first; git status; {gate}"));
    gate.reached();
    agent.on(2).write("second", "two");
    if let Some((server, _)) = agent.kind.mcp {
        let status = agent.tool(&format!("{server}status"), json!({})).replace('\\', "");
        assert_says(&status, &[&format!("\"you\":\"{two}\"")]);
    }
    assert_says(&agent.on(2).run("git clean -f"), &["interlock: owned", &one]);
    agent.on(2).run("git add -A && git commit -m second");
    assert_eq!(repo.git("show --format= --name-only"), "second");
    gate.open();
    agent.on(1).listen();
    assert_says(&owners(repo), &[&format!("{one}: first")]);
    (1..=2).for_each(|lane| agent.on(lane).say(Vec::new()));
    eventually("the parent inherits", || owners(repo).contains(&format!("{parent}: first")));
    agent.on(0).listen();
}

fn follows_a_projects_settings(code: &'static str) {
    let Some(desk) = Desk::bare() else { return };
    let (repo, home) = (&desk.repo, desk.repo.home());
    // Some agents read Claude Code's settings too.
    repo.interlock(&format!("setup --project claude {code}")).ok();
    repo.sh("git add -A && git commit -qm hooks").ok();
    assert!(!repo.git("show").contains(home.text()));
    let config = home.read(".codex/config.toml");
    home.write(
        ".codex/config.toml",
        format!("{config}[projects.'{}']\ntrust_level = 'trusted'\n", repo.text()),
    );
    if code == "codex" {
        desk.trust_all_hooks();
    }

    home.sh("mv bin/interlock . && rm -r .local/share/interlock").ok();
    let mut colleague = desk.start(code);
    let heard =
        [colleague.greeting.clone(), colleague.write("one", "1"), colleague.run("touch two")];
    let is_quiet = |text: &String| !text.contains("Interlock:") && !text.contains("hook error");
    assert!(heard.iter().all(is_quiet) && repo.has("one") && repo.has("two"), "{heard:?}");
    assert!(!repo.has(".git/interlock"));

    // The hooks find it as soon as it is installed.
    home.sh("mv interlock bin").ok();
    colleague.write("three", "3");
    let (owner, files) =
        owners(repo).split_once(": ").map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    assert!(owner.starts_with(code) && files.starts_with("three; nobody"), "{owner}: {files}");
    colleague.finish();

    desk.set_up(code);
    counts_once(desk.start(code));
}

/// For an agent that has the hooks twice.
pub(super) fn counts_once(mut agent: Real) {
    let (repo, name) = (&agent.repo.clone(), name_in(&agent.greeting));
    assert_eq!(agent.greeting.matches("In this repository you are").count(), 1);
    let heard = [agent.write("once", "1"), agent.run("echo 2 >> once"), agent.run("git add once")];
    assert!(heard.iter().all(|text| !text.contains("Interlock:")), "{heard:?}");
    let rows = repo.json("history once");
    let actors = Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["actor"]));
    assert_eq!(actors, [&name, &name].map(String::as_str), "{rows}");
    agent.finish();
}
