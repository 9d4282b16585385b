//! What a hook has to say. Nothing here can say "allow", which would skip the user's permission prompt.

use serde_json::{Map, Value};

use super::event::Event;
use super::fields::Fields;
use crate::guard::tools::news::News;

pub(in crate::agents) enum Reply {
    Silence,
    /// Another installation of the hooks answers this event.
    Duplicate,
    /// The tool must not run. For the model.
    Deny(String),
    Report(News),
    /// For the user.
    Warn(String),
    /// The agent is to judge and run this command instead.
    Rewrite(String),
}

impl Reply {
    pub(super) fn of(news: News) -> Self {
        let is_empty = news.for_model.is_empty() && news.for_user.is_empty();
        if is_empty { Self::Silence } else { Self::Report(news) }
    }

    /// For the log, which must not get the text.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Silence => "silence",
            Self::Duplicate => "duplicate",
            Self::Deny(_) => "deny",
            Self::Report(_) => "report",
            Self::Warn(_) => "warn",
            Self::Rewrite(_) => "rewrite",
        }
    }
}

/// A reply, with all that an adapter may need to word it.
pub(in crate::agents) struct Answer<'a> {
    pub(in crate::agents) reply: &'a Reply,
    pub(in crate::agents) event: &'a Event,
    pub(in crate::agents) actor: Option<&'a str>,
    pub(super) fields: &'a Fields<'a>,
}

impl Answer<'_> {
    pub(in crate::agents) fn for_model(&self) -> Option<String> {
        let Reply::Report(news) = self.reply else { return None };
        joined(&news.for_model)
    }

    pub(in crate::agents) fn for_user(&self) -> Option<String> {
        match self.reply {
            Reply::Report(news) => joined(&news.for_user),
            Reply::Warn(warning) => Some(warning.clone()),
            _ => None,
        }
    }

    /// The tool's input, which is under `key` in the payload, with another `command`.
    pub(in crate::agents) fn input_with(&self, key: &str, command: &str) -> Option<Value> {
        let mut input: Map<String, Value> = self.fields.get(key)?;
        input.insert("command".into(), command.into());
        Some(input.into())
    }
}

fn joined(lines: &[String]) -> Option<String> {
    (!lines.is_empty()).then(|| format!("Interlock: {}", lines.join("\n")))
}
