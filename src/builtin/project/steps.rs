//! The passage from each state to the next.

use jiff::Timestamp;

use super::brief::{self, Brief, MOST_ATTEMPTS};
use super::papers::is_same;
use super::questions::{self, NextAction, Outcome, Plan, Review, Task, Updates};
use super::{Day, State};
use crate::agent::Stop;
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::desk::questions::{self as asked, Ask, Status};
use crate::loops::kit::Kit;
use crate::loops::running::{Run, sections};
use crate::sys::{Error, Result, clock, text};
use crate::tools::Origin;
use crate::vault::Untrusted;

/// The journal's mark for an objective that a model found unclear, why, and when.
const UNCLEAR: &str = "unclear";

fn block(run: &mut Run, error: Error) -> Stop {
    run.keep_state(&State::Blocked).map_or_else(Stop::from, |()| Stop::blocked(error))
}

fn unclear(brief: &Brief, why: &str) -> Error {
    let why = if why.is_empty() { String::new() } else { format!(": {why}") };
    Error::new(format!("the objective is unclear{why}"))
        .file(&brief.path)
        .fix("Reword it to say what done looks like.")
}

pub fn read_state(run: &mut Run) -> Result<(), Stop> {
    let brief = brief::read(run).map_err(|error| block(run, error))?;
    let (objective, why, time): (String, String, Timestamp) =
        run.workspace.journal.load(&run.gate_scope(), UNCLEAR)?;
    if objective == brief.objective && !brief::is_afresh_since(run, time)? {
        return Err(block(run, unclear(&brief, &why)));
    }
    if let Some(stuck) =
        brief.stuck_on.as_ref().filter(|stuck| brief.candidates.iter().any(|it| is_same(it, stuck)))
    {
        let title = stuck_question(stuck).draft("").map_err(Error::from)?.name;
        if asked::of_loop(run.workspace, &run.subject.name)?
            .iter()
            .any(|it| it.standing.status == Status::Pending && is_same(&it.standing.question, &title))
        {
            return Err(run.nothing_to_do("it waits for your answer on the bottleneck"));
        }
    }
    run.observe(Origin::Note(brief.path.clone()), &brief.text);
    Ok(run.keep_state(&State::Read(brief))?)
}

/// Takes one step, and saves the state that follows. False once there is none to take.
pub fn advance(run: &mut Run) -> Result<bool, Stop> {
    let (next, file) = match run.state() {
        State::Read(brief) => {
            let plan = choose(run, &brief)?;
            let file = plan.is_attempt.then(|| ("01-task.md", Untrusted::new(words(&plan.task))));
            (State::Ready(brief, plan), file)
        }
        State::Ready(brief, plan) if !plan.is_attempt => {
            run.ask_regardless(stuck_question(&plan.bottleneck));
            (State::Writing(brief, plan, Untrusted::default()), None)
        }
        State::Ready(brief, plan) => {
            let result = dispatch(run, &brief, &plan)?;
            (State::Writing(brief, plan, result.clone()), Some(("02-result.md", result)))
        }
        State::Running(brief, plan) => {
            let result = Untrusted::new(
                "The agent was stopped before it reported back, and is not started again. The step may be partly done.",
            );
            (State::Writing(brief, plan, result.clone()), Some(("02-result.md", result)))
        }
        State::Writing(brief, plan, result) => {
            let day = conclude(run, brief, plan, result.raw())?;
            let summary =
                format!("{}\n\nNext: {}", day.outcome.execution_summary, day.outcome.next_action.as_str());
            (State::Written(day.into()), Some(("03-summary.md", Untrusted::new(summary))))
        }
        State::Written(_) => return Ok(false),
        State::Idle | State::Blocked => return Err(Error::new("the project's state was not read").into()),
    };
    enter(run, &next)?;
    match file {
        Some((name, text)) => run.end_stage(name, text)?,
        None => run.save()?,
    }
    Ok(true)
}

fn enter(run: &mut Run, state: &State) -> Result<()> {
    run.gathered.states = state.passed().iter().map(|name| name.to_string()).collect();
    run.keep_state(state)
}

/// The loops of `allow_loops` that can take a step here and now.
fn agents(run: &mut Run) -> Result<Vec<Loop>> {
    let mut usable = vec![];
    for name in run.subject.values().list(Key::AllowLoops) {
        let it = run.workspace.find_loop(name)?;
        let why = match () {
            () if it.name == run.subject.name => continue,
            () if !it.problems.is_empty() => "is blocked",
            () if it.values().is_on(Key::Paused) => "is paused",
            () if it.runs_elsewhere(run.workspace).is_some() => "runs on another machine",
            () if it.job.is_some() || !it.uses_model() => "is no agent",
            () => {
                usable.push(it);
                continue;
            }
        };
        run.gathered.remarks.push(format!("{} {why}, so it was not offered the step.", it.name));
    }
    Ok(usable)
}

/// Planning and writing back touch nothing, so they get no tools.
fn bare_kit(run: &mut Run) -> Result<Kit, Stop> {
    let mut kit = run.kit()?;
    kit.tools.grants.tools = Some(vec![]);
    Ok(kit)
}

fn choose(run: &mut Run, brief: &Brief) -> Result<Plan, Stop> {
    let is_stuck_on =
        |bottleneck: &str| brief.stuck_on.as_ref().is_some_and(|stuck| is_same(stuck, bottleneck));
    let ask = |bottleneck: &str| {
        let why = format!("{MOST_ATTEMPTS} runs in a row found nothing new.");
        let task = Task {
            what: "Ask the owner how to go on.".into(),
            why,
            success: "The owner has answered.".into(),
        };
        Plan {
            today_objective: "Ask how to go on".into(),
            bottleneck: bottleneck.to_string(),
            agent: None,
            task,
            is_attempt: false,
        }
    };
    if let Some(only) =
        brief.candidates.first().filter(|only| brief.candidates.len() == 1 && is_stuck_on(only))
    {
        return Ok(ask(only));
    }
    run.step("plan");
    let (agents, mut kit) = (agents(run)?, bare_kit(run)?);
    match questions::plan(run, &mut kit, brief, &agents)? {
        Ok(plan) if is_stuck_on(&plan.bottleneck) => Ok(ask(&plan.bottleneck)),
        Ok(plan) => Ok(plan),
        Err(why) => {
            if !run.is_dry() {
                // Whole seconds, as on the alert.
                let time = clock::utc(run.started).to_string();
                run.workspace.journal.store(&run.gate_scope(), UNCLEAR, &(&brief.objective, &why, time))?;
            }
            Err(block(run, unclear(brief, &why)))
        }
    }
}

fn stuck_question(bottleneck: &str) -> Ask {
    let question = format!(
        "How should I go on with “{}”?\n{MOST_ATTEMPTS} runs in a row have worked on it and found nothing new. The project waits for your answer.",
        text::clip(bottleneck, 150)
    );
    Ask {
        question,
        options: ["Try another way", "Work on something else", "I will handle it myself"]
            .map(String::from)
            .into(),
        key: None,
    }
}

fn words(Task { what, why, success }: &Task) -> String {
    sections([
        ("# What to do", what.clone()),
        ("# Why it matters", why.clone()),
        ("# What success looks like", success.clone()),
    ])
}

fn dispatch(run: &mut Run, brief: &Brief, plan: &Plan) -> Result<Untrusted, Stop> {
    let other = plan.agent.as_ref().map(|name| run.workspace.find_loop(name)).transpose()?;
    let laps = run.gathered.laps;
    enter(run, &State::Running(brief.clone(), plan.clone())).and_then(|()| run.save())?;
    run.step(plan.agent.as_deref().unwrap_or("execution"));
    let result = run.dispatch(other.as_ref().unwrap_or(run.subject), &words(&plan.task));
    // No model got the task, so after the network is back this is still the first dispatch.
    if result.as_ref().is_err_and(Stop::is_unreachable) && run.gathered.laps == laps {
        enter(run, &State::Ready(brief.clone(), plan.clone())).and_then(|()| run.save())?;
    }
    result
}

fn conclude(run: &mut Run, brief: Brief, plan: Plan, result: &str) -> Result<Day, Stop> {
    run.step("writeback");
    let mut kit = bare_kit(run)?;
    let mut outcome = match plan.is_attempt {
        true => questions::outcome(run, &mut kit, &brief, &plan, result)?,
        false => Outcome {
            execution_summary: format!(
                "No fourth attempt was made, since {} The owner is asked.",
                plan.task.why
            ),
            findings: vec![],
            decisions: vec![],
            next_action: NextAction::new(&format!("Go by the owner's answer on: {}", plan.bottleneck))
                .map_err(Error::new)?,
            updates: Updates::default(),
        },
    };
    outcome.updates.open_questions =
        run.gathered.outbox.questions.iter().filter_map(|ask| Some(ask.draft("").ok()?.name)).collect();
    // A model takes a card for the decision that the card asks for.
    if !outcome.updates.open_questions.is_empty() || !run.gathered.proposals.is_empty() {
        outcome.updates.resolved_blockers.retain(|blocker| !is_same(blocker, &plan.bottleneck));
    }
    let review = brief.needs_review.then(|| {
        run.step("review");
        // The day's work must not be lost for want of a review, and the next run needs one.
        questions::review(run, &mut kit, &brief, &plan, &outcome).unwrap_or_else(|stop| {
            run.gathered
                .remarks
                .push(format!("The review is made from today's log alone: {}", stop.error.message));
            Review {
                phase: outcome.updates.phase.clone().unwrap_or_default(),
                bottleneck: plan.bottleneck.clone(),
                next_week_goal: outcome.next_action.as_str().to_string(),
                progress: outcome.findings.join(" "),
                activity: String::new(),
            }
        })
    });
    Ok(Day { brief, plan, outcome, review, payload: serde_json::Value::Null })
}
