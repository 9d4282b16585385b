//! `--help`: the commands grouped by what one wants to do, and examples for each.

use std::fmt::Write as _;

use clap::Command;

const GROUPS: [(&str, &str); 7] = [
    ("Start here", "setup status history undo run land"),
    ("See what happened, and get it back", "watch show blame restore checkpoint kept"),
    ("Change and commit files beside others", "git commit try apply plan sync update env"),
    ("Look after workers", "worker conflicts inbox"),
    ("Check and tidy up", "doctor recover gc demo race audit"),
    ("Building blocks for scripts and apps", "edit bulk epoch lock once claim release facts"),
    ("Connect other programs", "mcp hook completions man"),
];

/// One a line. Each belongs to the command that it runs, and to that command's parent.
const EXAMPLES: &str = "\
interlock setup
interlock setup claude --dry-run
interlock setup --project claude codex
interlock status
interlock history
interlock history src/cart.rs --since 1h
interlock history --actor claude-1 --follow
interlock undo
interlock undo 1a2accc3433b93a5
interlock undo --actor claude-1 --since 20m --dry-run
interlock run --warm --name coupons -- claude -p 'Add coupons'
interlock land coupons --check 'cargo test'
interlock land my-branch --strategy squash
interlock land coupons --pr
interlock land --actor claude-1 -m 'Add coupons' --pr
interlock watch
interlock show 1a2accc34
interlock blame src/cart.rs
interlock restore src/cart.rs --at 20m
interlock restore src --at 1a2accc3433b93a5~ --dry-run
interlock checkpoint save --label 'before the refactor' --pin
interlock checkpoint list
interlock checkpoint diff 1a2accc34
interlock checkpoint restore 1a2accc34 src
interlock checkpoint drop 1a2accc34
interlock kept list --attention
interlock kept diff 1a2accc3433b93a5-0
interlock kept restore 1a2accc3433b93a5-0
interlock kept dismiss 1a2accc3433b93a5-0
interlock git pull --rebase
interlock commit --as ann -m 'Fix the lexer'
interlock try -- cargo test
interlock try --clean -- cargo test
interlock try --blame -- npm test
interlock apply fix.patch
interlock plan fix.patch
interlock sync --name export ~/Downloads/site
interlock update package.json -- jq '.private = true'
interlock env --shell fish
interlock worker list --all
interlock worker show coupons
interlock worker wait coupons invoices
interlock worker logs --follow coupons
interlock worker path coupons
interlock worker diff coupons --stat
interlock worker cancel coupons
interlock worker remove coupons
interlock worker remove --all
interlock conflicts
interlock inbox --peek
interlock inbox ack 1a2accc3433b93a5
interlock doctor
interlock recover
interlock gc --max-size 500m
interlock demo
interlock race -n 8 --check 'test $(wc -l < log) = 8' -- sh -c 'echo x >> log'
interlock audit --since 2h
interlock edit --path src/cart.rs -- rustfmt src/cart.rs
interlock bulk --checkpoint -- ./regenerate.sh
interlock epoch
interlock lock database -- cargo test
interlock once install -- npm ci
interlock claim --as ann 'src/tax/**' --ttl 1h
interlock release --as ann
interlock facts put task 'tax rewrite'
interlock facts get task
interlock facts drop task
interlock mcp
interlock hook claude
interlock hook generic
interlock completions bash
interlock man";

/// Gives the parser all its help. Only a run that may print help needs that.
pub(super) fn add_to(mut root: Command) -> Command {
    root.build();
    let mut listing = String::new();
    let heading = *root.get_styles().get_header();
    for (title, names) in GROUPS {
        let _ = writeln!(listing, "{heading}{title}:{heading:#}");
        for command in names.split(' ').filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            let _ = writeln!(listing, "  {:12} {about}", command.get_name());
        }
        listing.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template).mut_subcommands(|command| with_examples(command, "interlock"))
}

fn with_examples(command: Command, parent: &str) -> Command {
    let name = format!("{parent} {}", command.get_name());
    let is_its = |line: &&str| {
        line.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let examples: Vec<&str> = EXAMPLES.lines().filter(is_its).collect();
    let title = if examples.len() == 1 { "Example" } else { "Examples" };
    let text = (!examples.is_empty()).then(|| format!("{title}:\n  {}", examples.join("\n  ")));
    let command = command.mut_subcommands(|command| with_examples(command, &name));
    text.into_iter().fold(command, Command::after_help)
}

#[cfg(test)]
mod tests {
    use clap::Parser as _;

    use super::*;
    use crate::cli::arguments::{CommandLine, command};

    #[test]
    fn each_command_is_in_one_group() {
        let root = command();
        let mut grouped: Vec<&str> =
            GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let mut all: Vec<&str> = root
            .get_subcommands()
            .filter(|one| !one.is_hide_set())
            .map(Command::get_name)
            .collect();
        all.retain(|&name| name != "help");
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }

    #[test]
    fn each_command_has_an_example_and_each_example_parses() {
        fn check(parent: &Command) {
            for command in parent
                .get_subcommands()
                .filter(|one| one.get_name() != "help" && !one.is_hide_set())
            {
                assert!(command.get_after_help().is_some(), "{:?}", command.get_bin_name());
                check(command);
            }
        }
        check(&command());
        for example in EXAMPLES.lines() {
            let parsed = CommandLine::try_parse_from(shlex::split(example).unwrap());
            assert!(parsed.is_ok(), "{example}: {}", parsed.err().unwrap());
        }
    }
}
