//! Opens the pull request for a branch that has been pushed, with the host's own command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, Stdio};

use bstr::ByteSlice as _;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::remote::{self, Ended};
use super::{LandOptions, message};
use crate::git::{self, RefName};
use crate::workers::Registry;
use crate::workers::record::{Record, Route};
use crate::{Error, ErrorKind, Result, printable, sys};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
/// Below the kernel's limit for one argument, and GitHub's for a description.
const LONGEST_BODY: usize = 60_000;

/// The pull request for a landing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PullRequest {
    /// Its address if it is open, and otherwise that of the page which opens it. `None` for a remote
    /// that is not on the web.
    pub url: Option<String>,
    /// False if that is left to the user.
    pub is_open: bool,
}

/// A repository on the web.
#[derive(Debug, PartialEq)]
struct Project {
    /// With its scheme.
    site: String,
    path: String,
}

pub(super) fn open(
    registry: &Registry,
    record: &Record,
    route: &Route,
    options: &LandOptions,
) -> Result<Option<PullRequest>> {
    let Some((remote, base)) = route.remote.as_ref().zip(route.method.base.as_ref()) else {
        return Ok(None);
    };
    let project = |remote| Ok::<_, Error>(registry.settings.url_of(remote)?.and_then(Project::at));
    // Both commands take a remote of that name for the one that the request goes to.
    let upstream = project(b"upstream")?.or(project(registry.settings.remote_of(base)?)?);
    let own = project(remote)?;
    let page = own.as_ref().map(|own| own.page(base, &route.target));
    let has_name = |name: &str| own.as_ref().is_some_and(|own| own.site.contains(name));
    let (tools, is_known): (&[&str], _) = match ["github", "gitlab", "bitbucket"].map(has_name) {
        [true, ..] => (&["gh"], true),
        [_, true, _] => (&["glab"], true),
        [.., true] => (&[], true),
        _ => (&["gh", "glab"], false),
    };
    for &tool in tools.iter().filter(|tool| sys::fs::is_on_path(tool)) {
        let [title, body] = describe(registry, record, route, base, options)?;
        let fork =
            own.as_ref().filter(|own| upstream.as_ref().is_some_and(|upstream| upstream != *own));
        let mut command = create_command(tool, [base, &route.target], fork, [&title, &body]);
        git::clear_repository_variables(
            command.current_dir(registry.git()?.folder().unwrap_or(registry.repo.root())),
        );
        let Ended { output, failure } = remote::run(registry, command)?;
        let said = output.tail(1 << 16);
        let is_its = |word: &&[u8]| {
            word.starts_with(b"http")
                && (word.contains_str("/pull/") || word.contains_str("/merge_requests/"))
        };
        let url = said.split(u8::is_ascii_whitespace).rfind(is_its).map(printable::text);
        match failure.filter(|_| !said.contains_str("already exists")) {
            None => return Ok(Some(PullRequest { url, is_open: true })),
            Some(why) if is_known => {
                let message = format!(
                    "{} has been pushed, but `{tool}` {why}",
                    printable::text(route.target.short())
                );
                let hint = format!(
                    "Open the pull request at {}, or see `{tool} auth status` and land again.",
                    page.unwrap_or_default()
                );
                return Err(Error::new(ErrorKind::Unavailable, message, hint));
            }
            Some(why) => registry.caller.tell(&format!("`{tool}` {why}")),
        }
    }
    Ok(Some(PullRequest { url: page, is_open: false }))
}

/// The title and the description, from the message that a squash would have.
fn describe(
    registry: &Registry,
    record: &Record,
    route: &Route,
    base: &RefName,
    options: &LandOptions,
) -> Result<[Vec<u8>; 2]> {
    let git = registry.git()?;
    let tracked = base.in_remote(registry.settings.remote_of(base)?);
    let start = git.resolve_all(&[base, &tracked])?.into_iter().flatten().collect::<Vec<_>>();
    let mut commits = Vec::new();
    if let Some(tip) = git.resolve(route.local_name())?.or(record.sealed().cloned())
        && let Some(start) = git.merge_base(&tip, &start)?
    {
        commits = git.fork(&start, &tip)?.right;
    }
    let chosen = options.message.as_ref().map(|message| message.as_bytes());
    let (_, message) = message::joined(&Vec::from_iter(&commits), chosen);
    let (title, body) = message.split_once_str("\n").unwrap_or((&message, b""));
    let title = if title.is_empty() { record.name.as_bytes() } else { title };
    Ok([title, body[..body.len().min(LONGEST_BODY)].trim_ascii()].map(<[u8]>::to_vec))
}

fn create_command(
    tool: &str,
    [base, head]: [&RefName; 2],
    fork: Option<&Project>,
    [title, mut body]: [&[u8]; 2],
) -> Command {
    let mut command = Command::new(tool);
    let mut head = head.short().to_vec();
    let flags = if tool == "gh" {
        let owner = fork.and_then(|fork| fork.path.split('/').next());
        head.splice(..0, owner.into_iter().flat_map(|owner| owner.bytes().chain(*b":")));
        command.args(["pr", "create"]);
        ["--base", "--head", "--title", "--body"]
    } else {
        command
            .args(["mr", "create", "--yes"])
            .args(fork.into_iter().flat_map(|fork| ["--head", &fork.path]));
        // Without a description it would ask for one.
        body = if body.is_empty() { title } else { body };
        ["--target-branch", "--source-branch", "--title", "--description"]
    };
    for (flag, value) in flags.into_iter().zip([base.short(), &head, title, body]) {
        command.arg(flag).arg(OsStr::from_bytes(value));
    }
    command.stdin(Stdio::null());
    command
}

impl Project {
    /// A user's name, a password and the port for SSH are no part of it.
    fn at(url: &[u8]) -> Option<Self> {
        let url = printable::text(url);
        let (scheme, (host, path)) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme, rest.split_once('/')?),
            None => ("ssh", url.split_once(':').filter(|(host, _)| !host.contains('/'))?),
        };
        let host = host.rsplit('@').next().filter(|host| !host.is_empty())?;
        let site = match scheme {
            "http" | "https" => format!("{scheme}://{host}"),
            _ => format!("https://{}", host.split(':').next()?),
        };
        let path = path.trim_matches('/');
        Some(Self { site, path: path.strip_suffix(".git").unwrap_or(path).into() })
    }

    /// Gitea and Forgejo have GitHub's form.
    fn page(&self, base: &RefName, head: &RefName) -> String {
        let [base, head] = [base, head].map(|branch| percent_encode(branch.short(), ESCAPED));
        let Self { site, path } = self;
        if site.contains("gitlab") {
            let [source, target] =
                ["source", "target"].map(|side| format!("merge_request%5B{side}_branch%5D"));
            format!("{site}/{path}/-/merge_requests/new?{source}={head}&{target}={base}")
        } else if site.contains("bitbucket") {
            format!("{site}/{path}/pull-requests/new?source={head}&dest={base}")
        } else {
            format!("{site}/{path}/compare/{base}...{head}?expand=1")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_remote_has_its_page() {
        let github = Some("https://github.com/o/r/compare/main...a/b%231?expand=1");
        let gitlab = "https://gitlab.com/g/s/r/-/merge_requests/new?\
            merge_request%5Bsource_branch%5D=a/b%231&merge_request%5Btarget_branch%5D=main";
        for (url, expected) in [
            ("git@github.com:o/r.git", github),
            ("ssh://git@github.com:22/o/r", github),
            ("https://me:secret@github.com/o/r.git/", github),
            ("git@gitlab.com:g/s/r.git", Some(gitlab)),
            (
                "http://forge.test:3000/o/r",
                Some("http://forge.test:3000/o/r/compare/main...a/b%231?expand=1"),
            ),
            ("../origin.git", None),
            ("/srv/a:b.git", None),
            ("file:///srv/r.git", None),
        ] {
            let page = |project: Project| {
                project.page(&RefName::branch("main"), &RefName::branch("a/b#1"))
            };
            assert_eq!(Project::at(url.as_bytes()).map(page).as_deref(), expected, "{url}");
        }
    }
}
