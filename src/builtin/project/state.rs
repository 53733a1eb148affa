//! The states that a project's run passes through.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::brief::Brief;
use super::questions::{Outcome, Plan, Review};
use crate::vault::Untrusted;

/// Saved whenever it changes, so a run that is killed resumes from it.
#[derive(Default, Serialize, Deserialize)]
pub enum State {
    #[default]
    Idle,
    /// Code found nothing wrong with the state. A model has yet to say that the objective is clear.
    Read(Brief),
    Ready(Brief, Plan),
    /// The dispatch has begun. It never begins again.
    Running(Brief, Plan),
    /// With what the agent said.
    Writing(Brief, Plan, Untrusted),
    Written(Box<Day>),
    /// The state read failed.
    Blocked,
}

/// All that a good run has to write.
#[derive(Serialize, Deserialize)]
pub struct Day {
    pub brief: Brief,
    pub plan: Plan,
    pub outcome: Outcome,
    pub review: Option<Review>,
    /// What was written where, once that is known.
    pub payload: Value,
}

impl State {
    pub fn passed(&self) -> &'static [&'static str] {
        const ALL: [&str; 4] = ["IDLE", "READY", "RUNNING", "WRITING"];
        match self {
            Self::Idle | Self::Read(_) | Self::Blocked => &ALL[..1],
            Self::Ready(..) => &ALL[..2],
            Self::Running(..) => &ALL[..3],
            Self::Writing(..) | Self::Written(_) => &ALL,
        }
    }

    pub fn output(&self, is_ok: bool) -> Value {
        let (plan, day) = match self {
            Self::Ready(_, plan) | Self::Running(_, plan) | Self::Writing(_, plan, _) => (Some(plan), None),
            Self::Written(day) => (Some(&day.plan), Some(day).filter(|_| is_ok)),
            _ => (None, None),
        };
        let outcome = day.map(|day| &day.outcome);
        json!({
            "today_objective": plan.map(|plan| &plan.today_objective),
            "bottleneck": plan.map(|plan| &plan.bottleneck),
            "selected_agent": plan.and_then(|plan| plan.agent.as_ref()),
            "task_input": plan.map(|plan| &plan.task),
            "expected_output": plan.map(|plan| &plan.task.success),
            "execution_summary": outcome.map(|outcome| &outcome.execution_summary),
            "findings": outcome.map_or(&[][..], |outcome| &outcome.findings),
            "decisions": outcome.map_or(&[][..], |outcome| &outcome.decisions),
            "next_action": outcome.map(|outcome| &outcome.next_action),
            "project_card_updates": outcome.map_or(json!({}), |outcome| json!(outcome.updates)),
            "writeback_payload": day.map_or(json!({}), |day| day.payload.clone()),
            "safe_to_proceed": day.is_some(),
        })
    }
}
