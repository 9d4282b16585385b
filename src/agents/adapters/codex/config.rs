//! Codex's `config.toml`: the MCP server, the shells' start-up files, and which hooks it trusts.

use std::fmt::Write as _;
use std::path::Path;

use serde_json::json;
use sha2::{Digest as _, Sha256};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use crate::agents::adapter::Installed;
use crate::agents::setup::{SettingsFile, as_text, is_interlock};
use crate::agents::{mcp, shells};
use crate::{Result, printable};

const SERVER: [&str; 2] = ["mcp_servers", "interlock"];
const VARIABLES: [&str; 2] = ["shell_environment_policy", "set"];
/// Codex hands a server only a few variables by itself.
const FOR_THE_SERVER: [&str; 4] =
    ["INTERLOCK_ACTOR", "INTERLOCK_STORE", "INTERLOCK_WORKER", "XDG_STATE_HOME"];

pub(super) struct Config {
    file: SettingsFile,
    document: DocumentMut,
}

impl Config {
    pub(super) fn read() -> Result<Self> {
        Self::parse(SettingsFile::read(super::ADAPTER.settings_folder()?.join("config.toml"))?)
    }

    pub(super) fn parse(file: SettingsFile) -> Result<Self> {
        let document = file.text().parse().map_err(|error: toml_edit::TomlError| {
            let before = error.span().and_then(|span| file.text().get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            file.unparsable(format_args!("{} on line {line}", error.message()))
        })?;
        Ok(Self { file, document })
    }

    /// For the user, where a server of theirs has Interlock's name.
    pub(super) fn note_on_foreign_server(&self) -> Option<String> {
        let command = self.text(&[SERVER[0], SERVER[1], "command"]);
        let is_foreign = command.is_some_and(|program| !is_interlock(program.as_ref()))
            || self.get(&[SERVER[0], SERVER[1], "url"]).is_some();
        is_foreign.then(|| {
            format!(
                "Check `[mcp_servers.interlock]` in {}: its command is not Interlock, so it is left as it is.",
                printable::path(&self.file.path)
            )
        })
    }

    /// A server or a variable that the user has set stays.
    pub(super) fn install(&mut self, program: &Path) -> Result<()> {
        if self.note_on_foreign_server().is_none() {
            let server = self.table(SERVER)?;
            if server.get("command").and_then(Item::as_str) != Some(as_text(program)?) {
                server.insert("command", value(as_text(program)?));
            }
            server.entry("args").or_insert(value(Array::from_iter(["mcp"])));
            let names = FOR_THE_SERVER.into_iter().chain(mcp::credentials::variables());
            #[cfg(feature = "postgres")]
            let names = names.chain(crate::store::postgres::variables());
            if let Some(list) =
                server.entry("env_vars").or_insert(value(Array::new())).as_array_mut()
            {
                let lacks = |name: &&str| list.iter().all(|known| known.as_str() != Some(name));
                let missing = Vec::from_iter(names.filter(lacks));
                list.extend(missing);
            }
        }

        for (name, path) in shells::start_up_variables()? {
            self.table(VARIABLES)?.entry(name).or_insert(value(as_text(&path)?));
        }
        Ok(())
    }

    pub(super) fn uninstall(&mut self) {
        if self
            .text(&[SERVER[0], SERVER[1], "command"])
            .is_some_and(|program| is_interlock(program.as_ref()))
        {
            remove(self.document.as_table_mut(), &SERVER);
        }
        for name in ["BASH_ENV", "ZDOTDIR"] {
            if self.start_up_file(name).is_some() {
                remove(self.document.as_table_mut(), &[VARIABLES[0], VARIABLES[1], name]);
            }
        }
    }

    pub(super) fn into_file(self) -> SettingsFile {
        let before = self.file.text().parse::<DocumentMut>().map(|document| document.to_string());
        let after = self.document.to_string();
        if before.is_ok_and(|before| before == after) {
            self.file
        } else {
            self.file.with_text(&after)
        }
    }

    /// Whether the user's shell gets one of Interlock's start-up files.
    pub(super) fn guards_shells(&self) -> bool {
        self.start_up_file(if shells::uses_zsh() { "ZDOTDIR" } else { "BASH_ENV" }).is_some()
    }

    pub(super) fn has_hooks_off(&self) -> bool {
        self.get(&["features", "hooks"]).and_then(Item::as_bool) == Some(false)
    }

    pub(super) fn has_server(&self) -> bool {
        self.get(&SERVER).is_some()
    }

    pub(super) fn has_plugin(&self) -> bool {
        let plugins = self.get(&["plugins"]).and_then(Item::as_table_like);
        plugins.into_iter().flat_map(TableLike::iter).any(|(name, plugin)| {
            name.starts_with("interlock@")
                && plugin.get("enabled").and_then(Item::as_bool) != Some(false)
        })
    }

    /// Whether the user has trusted this handler as it is now, and left it on.
    pub(super) fn trusts(&self, &Installed { file, event, group, place }: &Installed<'_>) -> bool {
        let mut label = String::new();
        for letter in event.chars() {
            label.extend((letter.is_ascii_uppercase() && !label.is_empty()).then_some('_'));
            label.push(letter.to_ascii_lowercase());
        }
        // Codex hashes the handler with its defaults filled in, as JSON with sorted keys.
        let mut handler = group["hooks"][place.1].clone();
        handler["async"] = handler["async"].as_bool().unwrap_or(false).into();
        handler["timeout"] = handler["timeout"].as_u64().unwrap_or(600).into();
        let mut identity = json!({ "event_name": label, "hooks": [handler] });
        if let Some(matcher) = group.get("matcher") {
            identity["matcher"] = matcher.clone();
        }
        identity.sort_all_objects();
        let mut hash = String::from("sha256:");
        Sha256::digest(identity.to_string()).iter().for_each(|byte| _ = write!(hash, "{byte:02x}"));

        let key = format!("{}:{label}:{}:{}", file.display(), place.0, place.1);
        self.text(&["hooks", "state", &key, "trusted_hash"]) == Some(&hash)
            && self.get(&["hooks", "state", &key, "enabled"]).and_then(Item::as_bool) != Some(false)
    }

    fn start_up_file(&self, variable: &str) -> Option<&str> {
        let is_ours = |path: &&str| {
            Path::new(path).ancestors().take(2).any(|folder| folder.ends_with("interlock/shell"))
        };
        self.text(&[VARIABLES[0], VARIABLES[1], variable]).filter(is_ours)
    }

    fn get(&self, keys: &[&str]) -> Option<&Item> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.as_str()
    }

    fn table(&mut self, keys: [&str; 2]) -> Result<&mut dyn TableLike> {
        let mut item = self.document.as_item_mut();
        for key in keys {
            let mut new = Table::new();
            new.set_implicit(true);
            let new = if item.is_inline_table() {
                value(new.into_inline_table())
            } else {
                Item::Table(new)
            };
            let not_a_table = || self.file.unparsable(format_args!("`{}` is not a table", keys[0]));
            item = item.as_table_like_mut().ok_or_else(not_a_table)?.entry(key).or_insert(new);
        }
        item.as_table_like_mut().ok_or_else(|| {
            self.file.unparsable(format_args!("`{}` is not a table", keys.join(".")))
        })
    }
}

/// Also removes the tables that this leaves empty.
fn remove(table: &mut dyn TableLike, keys: &[&str]) {
    let Some((first, rest)) = keys.split_first() else { return };
    if let Some(inner) =
        table.get_mut(first).and_then(Item::as_table_like_mut).filter(|_| !rest.is_empty())
    {
        remove(inner, rest);
        if !inner.is_empty() {
            return;
        }
    }
    table.remove(first);
}
