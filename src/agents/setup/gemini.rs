//! Gemini CLI's `.env`, which is the one way to give its shells a start-up file.

use super::file::SettingsFile;
use super::wiring::as_text;
use crate::Result;
use crate::agents::{Agent, shells};

pub(super) fn environment(installs: bool) -> Result<SettingsFile> {
    let folder = Agent::Gemini.settings_folder()?;
    let file = SettingsFile::read(folder.join(".env"))?;
    let is_ours = |line: &&str| line.starts_with("BASH_ENV=") && line.contains("/interlock/shell/");
    let mut text: String =
        file.text().split_inclusive('\n').filter(|line| !is_ours(line)).collect();

    let start_up = shells::bash_file()?;
    let line = format!("BASH_ENV='{}'", as_text(&start_up)?);
    // Gemini CLI reads only the first `.env` that it finds, so a new one would hide the user's.
    let would_hide = text.trim().is_empty() && folder.with_file_name(".env").exists();
    if installs && !would_hide && !text.contains("BASH_ENV") && line.matches('\'').count() == 2 {
        if file.text().lines().any(|known| known == line) {
            return Ok(file);
        }
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        text += &(line + "\n");
    }
    Ok(file.with_text(&text))
}
