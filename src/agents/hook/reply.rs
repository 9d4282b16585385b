//! What a hook prints. Nothing here can say "allow", which would skip the user's permission prompt.

use serde_json::{Value, json};

use crate::agents::Agent;
use crate::guard::tools::news::News;

pub(super) enum Reply {
    Silence,
    /// The tool must not run. For the model.
    Deny(String),
    Report(News),
    /// For the user.
    Warn(String),
    /// Gemini CLI is to judge and run this command instead.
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
            Self::Deny(_) => "deny",
            Self::Report(_) => "report",
            Self::Warn(_) => "warn",
            Self::Rewrite(_) => "rewrite",
        }
    }

    pub(super) fn to_json(&self, agent: Agent, event: &str) -> Option<Value> {
        let specific = |mut output: Value| {
            output["hookEventName"] = event.into();
            json!({ "hookSpecificOutput": output })
        };
        Some(match self {
            Self::Silence => return None,
            Self::Deny(reason) if agent == Agent::Gemini => {
                json!({ "decision": "deny", "reason": reason })
            }
            Self::Deny(reason) => specific(
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }),
            ),
            Self::Report(News { for_model, for_user, .. }) => {
                let text = |lines: &[String]| {
                    (!lines.is_empty()).then(|| format!("Interlock: {}", lines.join("\n")))
                };
                let context = text(for_model).map(|text| json!({ "additionalContext": text }));
                let mut output = context.map_or_else(|| json!({}), specific);
                text(for_user).into_iter().for_each(|text| output["systemMessage"] = text.into());
                output
            }
            Self::Warn(warning) => json!({ "systemMessage": warning }),
            Self::Rewrite(command) => specific(json!({ "tool_input": { "command": command } })),
        })
    }
}
