//! `builtin: project`: one project, one bottleneck and one action a run.
//!
//! Each step takes the value that only the step before it makes, so no path skips the state read, and
//! none ends well without a next action.

mod brief;
mod note;
mod papers;
mod questions;
mod steps;
mod writeback;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::agent::Stop;
use crate::loops::Workspace;
use crate::loops::builtins::{Account, Job};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::running::{Publication, Run};
use crate::sys::status::Status;
use crate::sys::{Error, Result, text};
use crate::vault::{Untrusted, names};
use brief::Brief;
use questions::{Outcome, Plan, Review};

pub const AFRESH: &str = "Start afresh";

pub struct Project;

/// Saved whenever it changes, so a run that is killed resumes from it.
#[derive(Default, Serialize, Deserialize)]
enum State {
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
struct Day {
    brief: Brief,
    plan: Plan,
    outcome: Outcome,
    review: Option<Review>,
    /// What was written where, once that is known.
    payload: Value,
}

impl State {
    fn passed(&self) -> &'static [&'static str] {
        const ALL: [&str; 4] = ["IDLE", "READY", "RUNNING", "WRITING"];
        match self {
            Self::Idle | Self::Read(_) | Self::Blocked => &ALL[..1],
            Self::Ready(..) => &ALL[..2],
            Self::Running(..) => &ALL[..3],
            Self::Writing(..) | Self::Written(_) => &ALL,
        }
    }

    fn output(&self, is_ok: bool) -> Value {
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

impl Job for Project {
    fn name(&self) -> &'static str {
        "project"
    }

    fn describe(&self, subject: &Loop) -> String {
        let (values, project) = (subject.values(), subject.values().text(Key::Project).unwrap_or_default());
        let agents = Some(values.list(Key::AllowLoops).join(", ")).filter(|names| !names.is_empty());
        let agents = agents
            .map(|names| format!(". It may hand the step to {names}, under that loop's own grants"))
            .unwrap_or_default();
        format!(
            "takes {project} one step further, and updates its state, blockers, open questions, phase, milestone and next_action{agents}"
        )
    }

    fn check(&self, workspace: &Workspace, subject: &Loop) -> Vec<(Key, Error)> {
        let (values, mut problems) = (subject.values(), vec![]);
        if values.text(Key::Project).is_none() {
            problems.push((
                Key::Builtin,
                Error::new("the loop names no project").fix("Add `project: \"[[Your project's note]]\"`."),
            ));
        }
        let known = if values.list(Key::AllowLoops).is_empty() {
            vec![]
        } else {
            workspace.loop_folders().unwrap_or_default()
        };
        for name in values
            .list(Key::AllowLoops)
            .iter()
            .filter(|name| !known.iter().any(|(own, _)| own.eq_ignore_ascii_case(names::unnumbered(name))))
        {
            let near = text::closest(name, known.iter().map(|(own, _)| own.as_str()));
            let fix = near
                .map_or("Remove it, or make that loop.".to_string(), |near| format!("Did you mean {near}?"));
            problems.push((Key::AllowLoops, Error::new(format!("there is no loop named `{name}`")).fix(fix)));
        }
        problems
    }

    fn doubts(&self, workspace: &Workspace, subject: &Loop) -> Vec<Error> {
        brief::project_note(workspace, subject).err().into_iter().collect()
    }

    fn gate(&self, run: &mut Run) -> Result<(), Stop> {
        run.check_backlog()?;
        run.gate()?;
        steps::read_state(run)
    }

    fn work(&self, run: &mut Run) -> Result<(), Stop> {
        while steps::advance(run)? {}
        Ok(())
    }

    fn publish(&self, run: &mut Run) -> Result<Publication> {
        let State::Written(mut day) = run.state() else {
            return Err(Error::new("the run has no next action to write"));
        };
        let mut out = writeback::prepare(run, &mut day)?;
        let state = State::Written(day);
        if let State::Written(day) = &state {
            out.changes.extend(papers::write(run, day, &state.output(true)));
        }
        run.keep_state(&state).map(|()| out)
    }

    fn account(&self, run: &Run, status: Status) -> Option<Account> {
        let state: State = run.state();
        let last = match status {
            Status::Ok => Some("DONE"),
            Status::Blocked => Some("BLOCKED"),
            _ => None,
        };
        Some(Account {
            states: state.passed().iter().copied().chain(last).map(str::to_string).collect(),
            output: state.output(status == Status::Ok),
            offer: matches!(state, State::Blocked).then_some(AFRESH),
        })
    }
}
