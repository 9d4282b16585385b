//! New branches in a remote, and pull requests.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::STRATEGIES;
use crate::support::{Dir, Run as _, sandbox, skip};

/// A remote, and a clone with a worker `w` that has two commits.
fn cloned() -> [Dir; 2] {
    let home = sandbox();
    home.init("seed").git("clone -q --bare . ../remote.git");
    home.git("clone -q remote.git repo");
    home.at("repo")
        .work("w", "for n in One Two; do echo $n > new; git add .; git commit -qm $n; done");
    [home.at("remote.git"), home.at("repo")]
}

/// Gives the remote an address on the web, which Git leads back to its folder.
fn known_as(repo: &Dir, url: &str) {
    repo.set(&format!("url.{}/remote.git.insteadOf", repo.home().text()), url);
    repo.set("remote.origin.url", url);
}

#[test]
fn a_new_branch_gets_the_work_then_more_of_it_and_nothing_is_cleared_away() {
    for strategy in STRATEGIES {
        let [remote, repo] = cloned();
        let (start, tree) = (remote.tip(), repo.worktree("w"));
        let line =
            format!("land w --push --onto feature/w --strategy {strategy} --check 'test -e new'");
        assert!(repo.interlock(&line).ok().starts_with("w was pushed to feature/w"));
        tree.sh("echo Three > new").ok();
        repo.interlock(&line).ok();
        let expected = if strategy == "squash" { "Work of w\nOne" } else { "Work of w\nTwo\nOne" };
        assert_eq!(remote.git("log --format=%s main..feature/w"), expected);
        assert_eq!(repo.json(&line)["new"], false);
        assert_eq!(repo.json("worker remove --all"), json!([]));
        assert!(remote.tip() == start && repo.tip() == start && tree.squeezed("new") == "Three");

        // The request is squashed on the server.
        repo.sh("cd ~/seed; git fetch -q ../remote.git feature/w; git merge -q --squash FETCH_HEAD; git commit -qm merged
            git push -q ../remote.git main :feature/w; git -C ~/repo fetch -qp").ok();
        assert_eq!(repo.interlock("worker remove --all").ok(), "removed w");
    }
}

#[test]
fn a_branch_that_someone_makes_meanwhile_is_not_overwritten() {
    let [remote, repo] = cloned();
    repo.sh("cd ~/seed; touch theirs; git add .; git commit -qm theirs").ok();
    let rival = "run land-advance#1 git -C ~/seed push -q ../remote.git main:topic";
    repo.interlock("land w --push --onto topic").env("INTERLOCK_FAULT", rival).ok();
    assert_eq!(remote.git("ls-tree --name-only topic"), "a.txt\nnew\ntheirs");
    repo.work("idle", "true");
    repo.interlock("land idle --push --onto empty").run().fails(73, "conflict");
}

#[test]
fn unpushed_commits_of_the_local_branch_are_not_squashed() {
    let [remote, repo] = cloned();
    repo.sh("touch mine; git add .; git commit -qm mine").ok();
    repo.work("later", "touch a; git add .; git commit -qm a; touch b");
    assert!(
        repo.interlock("land later --push --strategy squash").run().stderr.contains("also pushes")
    );
    assert_eq!(
        [remote.git("log --format=%s"), remote.tip()],
        ["a\nmine\nfirst".into(), repo.tip()]
    );
}

#[test]
fn a_remotes_refusal_names_the_flag_that_meets_it() {
    for (rule, named, unnamed, flags) in [
        (
            "test -z \"$(git rev-list --merges $new)\" || ! echo This branch must not contain merge commits.",
            "--strategy squash",
            "--pr",
            "--push --strategy squash",
        ),
        (
            "test $name != refs/heads/main || ! echo Changes must be made through a pull request.",
            "--pr",
            "--strategy",
            "--pr",
        ),
        ("test $name != refs/heads/main", "--pr", "gpgSign", "--push --onto new"),
    ] {
        let [remote, repo] = cloned();
        remote.script("hooks/pre-receive", &format!("read old new name; {rule}"));
        let refusal = repo.interlock("land w --push").run().fails(73, "conflict");
        assert!(refusal.contains(named) && !refusal.contains(unnamed), "{refusal}");
        repo.interlock(&format!("land w {flags}")).ok();
    }
}

#[test]
fn without_the_hosts_command_the_address_is_printed() {
    let [remote, repo] = cloned();
    known_as(&repo, "https://me:secret@github.example/shop/app.git");
    repo.sh("ln -s $(command -v git) $(command -v sh) ~/bin").ok();
    let said = repo.interlock("land w --pr").env("PATH", repo.home().path.join("bin")).ok();
    assert!(
        said.ends_with("at https://github.example/shop/app/compare/main...interlock/w?expand=1"),
        "{said}"
    );
    assert_eq!(remote.squeezed("interlock/w:new"), "Two");
    repo.interlock("land w --pr --onto main").run().fails(65, "invalid");
}

#[test]
fn glab_is_given_the_branches_and_the_text_and_its_failure_has_the_address() {
    let [_, repo] = cloned();
    known_as(&repo, "git@gitlab.example:shop/app.git");
    repo.home().script("bin/glab", "echo not logged in; false");
    let failure = repo.interlock("land w --pr").run().fails(69, "unavailable");
    assert!(
        failure.contains("not logged in") && failure.contains("/-/merge_requests/new?"),
        "{failure}"
    );
    repo.home().script(
        "bin/glab",
        "printf '%s|' \"$@\" > ~/words; echo https://gitlab.example/shop/app/-/merge_requests/3",
    );
    let request =
        json!({ "open": true, "url": "https://gitlab.example/shop/app/-/merge_requests/3" });
    assert_eq!(repo.json("land w --pr")["pull_request"], request);
    assert_eq!(
        repo.noted("words"),
        "mr|create|--yes|--target-branch|main|--source-branch|interlock/w|--title|One|--description|* Two|"
    );
}

const ADDRESS: &str = "https://github.localhost/shop/app/pull/7";

/// As much of GitHub's GraphQL as `gh pr create` asks for. It is reached as a proxy.
fn answer(mut stream: &TcpStream, requests: &Mutex<Vec<Value>>) {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = |line: String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.filter_map(length).last().unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    let (question, mut requests): (Value, _) =
        (serde_json::from_slice(&body).unwrap_or_default(), requests.lock().unwrap());
    let query = question["query"].as_str().unwrap_or_default();
    let data = if query.contains("createPullRequest") {
        requests.push(question["variables"]["input"].clone());
        json!({ "createPullRequest": { "pullRequest": { "id": "P", "url": ADDRESS } } })
    } else if query.contains("pullRequests") {
        let node = |one: &Value| json!({ "url": ADDRESS, "state": "OPEN", "baseRefName": one["baseRefName"], "headRefName": one["headRefName"] });
        json!({ "repository": { "pullRequests": { "nodes": Vec::from_iter(requests.iter().map(node)) } } })
    } else {
        json!({ "repository": { "id": "R", "name": "app", "owner": { "login": "shop" }, "viewerPermission": "WRITE", "defaultBranchRef": { "name": "main" } } })
    };
    let body = json!({ "data": data }).to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
}

#[test]
fn the_real_gh_opens_the_request_once() {
    let Some(gh) = std::env::var_os("INTERLOCK_TEST_GH") else {
        return skip("the real gh, as INTERLOCK_TEST_GH is not set");
    };
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (proxy, heard) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&requests));
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| answer(&stream, &heard))
    });
    let [remote, repo] = cloned();
    std::os::unix::fs::symlink(gh, repo.home().path.join("bin/gh")).unwrap();
    // It looks at the address that Git uses, so a script stands in for SSH.
    repo.home().script("bin/tunnel", "eval \"last=\\${$#}\"; exec ${last%% *} ~/remote.git");
    repo.set("ssh.variant", "simple");
    repo.set("core.sshCommand", "tunnel");
    repo.set("remote.origin.url", "git@github.localhost:shop/app.git");
    let land = || {
        let mut land = repo.interlock("land w --pr --onto topic");
        land.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &proxy)))
            .env("GH_NO_UPDATE_NOTIFIER", "1");
        land.envs([
            ("GH_HOST", "github.localhost"),
            ("GH_TOKEN", "dummy"),
            ("GH_ENTERPRISE_TOKEN", "dummy"),
        ])
        .ok()
    };
    assert!(land().ends_with(&format!("its pull request is {ADDRESS}")));
    repo.worktree("w").write("more", "x");
    assert!(land().ends_with(ADDRESS) && remote.squeezed("topic:more") == "x");
    let [request] = &requests.lock().unwrap()[..] else { panic!("not one request") };
    assert_eq!(
        ["baseRefName", "headRefName", "title", "body"].map(|key| &request[key]),
        ["main", "topic", "One", "* Two"]
    );
}
