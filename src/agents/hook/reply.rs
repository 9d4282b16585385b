//! What a hook prints. Nothing here can say "allow", which would skip the user's permission prompt.

use serde_json::{Value, json};

use crate::agents::Agent;

pub(super) enum Reply {
    Silence,
    /// The tool must not run. For the model.
    Deny(String),
    /// The tool has run. For the model and the user.
    Report(String),
    /// For the user.
    Warn(String),
    /// Gemini CLI is to judge and run this command instead.
    Rewrite(String),
}

impl Reply {
    /// For the user, if there is anything to say.
    pub(super) fn notice(notice: Option<String>) -> Self {
        notice.map_or(Self::Silence, |notice| Self::Warn(format!("Interlock: {notice}")))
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
            Self::Report(report) => {
                let mut output = specific(json!({ "additionalContext": report }));
                output["systemMessage"] = report.as_str().into();
                output
            }
            Self::Warn(warning) => json!({ "systemMessage": warning }),
            Self::Rewrite(command) => specific(json!({ "tool_input": { "command": command } })),
        })
    }
}
