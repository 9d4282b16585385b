//! The JavaScript module of an agent that has no command hooks. The whole file is Interlock's.

use super::file::SettingsFile;
use crate::agents::{Agent, adapters, source::Source};
use crate::{Error, ErrorKind, Result, printable};

const HEADING: &str =
    "// `interlock setup` has written this file, and replaces or removes it whole.";
const HOOK: &str = "const HOOK = ";

/// The module, with what it imports in place.
pub(super) fn text(agent: Agent, module: &str, source: Source) -> Result<String> {
    let words = serde_json::Value::from(agent.hook_words(source, None)?);
    // An agent may take every export for a plugin.
    let send = adapters::SEND.replace("export ", "");
    let send = send.replace(&format!("{HOOK}[]"), &format!("{HOOK}{words}"));
    let module = module.split_once('\n').map_or(module, |(_import, rest)| rest);
    Ok(format!("{HEADING}\n{send}{module}"))
}

/// Leaves the file with the `wanted` text, or removes it for none.
pub(super) fn set(file: SettingsFile, wanted: Option<&str>) -> Result<SettingsFile> {
    let is_ours = file.text().trim().is_empty() || file.text().contains(HEADING);
    match (is_ours, wanted) {
        (true, _) => Ok(file.with_text(wanted.unwrap_or_default())),
        (false, None) => Ok(file),
        (false, Some(_)) => Err(Error::new(
            ErrorKind::Conflict,
            format!("{} is there already, and is not Interlock's", printable::path(&file.path)),
            "Give that file another name. Nothing was changed.",
        )),
    }
}

/// The words of the hook that a module of Interlock's calls.
pub(super) fn hook_words(file: &SettingsFile) -> Option<Vec<String>> {
    let (_, rest) = file.text().split_once(HOOK).filter(|(start, _)| start.contains(HEADING))?;
    // A project's formatter may have spread the list over lines, and added a comma.
    let list = &rest[..rest.find("];")? + 1];
    let list = jsonc_parser::cst::CstRootNode::parse(list, &Default::default()).ok()?;
    serde_json::from_value(list.to_serde_value()?).ok()
}
