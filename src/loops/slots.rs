//! Which scheduled slots are owed. Each ends as exactly one run, skip or miss.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Workspace;
use super::alert::{self, Alert};
use super::define::keys::Key;
use super::define::{Loop, Prompt};
use super::running::backoff::{self, Streak};
use super::running::{self, receipt};
use super::work::{Found, Happening, Task, Work};
use crate::sys::journal::RunRow;
use crate::sys::status::Status;
use crate::sys::{Result, clock};

/// For each loop and prompt note, the time up to which its slots are accounted for.
const CURSORS: &str = "cursor";
/// No slot is too late by less than this, or `catch_up: 0` would miss every one.
const PUNCTUAL: Duration = Duration::from_secs(60);

const SET_BACK: Duration = Duration::from_secs(3600);

/// Journals the slots that have come due since the last look, and lists those that should run.
/// A loop that has been broken for `patience` raises its alert without waiting for a slot.
pub fn plan(workspace: &Workspace, loops: &[Loop], patience: Duration, found: &mut Found) -> Result<()> {
    let now = clock::now();
    let resumed = running::plan_resumption(workspace, loops, found);
    found.tolerate(None, resumed);
    for subject in loops.iter().filter(|subject| subject.runs_elsewhere(workspace).is_none()) {
        let watched = watch_for_breakage(workspace, subject, patience, found);
        found.tolerate(Some(&subject.name), watched);
    }
    let due = workspace.journal.atomically(|| {
        for subject in loops {
            subject.prompts().try_for_each(|prompt| add_slots(workspace, subject, prompt, now, found))?;
        }
        triage(workspace, loops, now, found)
    })?;
    found.work.extend(due);
    Ok(())
}

pub fn is_known(workspace: &Workspace, name: &str) -> bool {
    workspace.journal.time_mark(CURSORS, &format!("{name}/")).is_ok_and(|cursor| cursor.is_some())
}

/// For a pause that no look may see before it ends.
pub fn owe_nothing(workspace: &Workspace, subject: &Loop) -> Result<()> {
    subject.prompts().try_for_each(|prompt| {
        workspace.journal.set_mark(CURSORS, &format!("{}/{}", subject.name, prompt.name), "")
    })
}

fn add_slots(
    workspace: &Workspace,
    subject: &Loop,
    prompt: &Prompt,
    now: Timestamp,
    found: &mut Found,
) -> Result<()> {
    let (journal, key, zone) =
        (&workspace.journal, format!("{}/{}", subject.name, prompt.name), prompt.values.zone());
    let cursor = journal.time_mark(CURSORS, &key)?;
    // The clock was wrong. The slots that it passed are still to come, but for any that the vault shows have run.
    if cursor.is_some_and(|cursor| clock::between(now, cursor) > SET_BACK) {
        journal.forget_slots_after(&subject.name, &prompt.name, now)?;
    }
    let schedule = prompt.values.schedule();
    // A broken loop may have a schedule that cannot be seen. Its slots wait until it can be.
    if cursor.is_some() && schedule.is_none() && !subject.problems.is_empty() {
        return Ok(());
    }
    let is_active = !prompt.values.is_on(Key::Paused) && subject.runs_elsewhere(workspace).is_none();
    if let Some(schedule) = schedule.filter(|_| is_active) {
        for slot in schedule.slots_after(cursor.unwrap_or(now), &zone).take_while(|slot| *slot <= now) {
            journal.add_slot(&subject.name, &prompt.name, slot)?;
        }
        schedule.after(now, &zone).into_iter().for_each(|next| found.look_again_at(next));
    }
    // While it is inactive there is no cursor, so nothing is owed from before it is next seen active.
    let place = if is_active { now.to_string() } else { String::new() };
    journal.set_mark(CURSORS, &key, &place)
}

/// Of each loop's due slots, only the latest may still run, and only within `catch_up`.
fn triage(workspace: &Workspace, loops: &[Loop], now: Timestamp, found: &mut Found) -> Result<Vec<Work>> {
    let mut due = workspace.journal.due_slots()?;
    due.sort_by(|a, b| (&a.name, &a.prompt, a.slot).cmp(&(&b.name, &b.prompt, b.slot)));
    let mut work = vec![];
    for slots in due.chunk_by(|a, b| (&a.name, &a.prompt) == (&b.name, &b.prompt)) {
        let Some((latest, earlier)) = slots.split_last() else { continue };
        let subject = loops.iter().find(|subject| subject.name == latest.name);
        let prompt = subject.and_then(|subject| {
            subject.prompt(&latest.prompt).ok().or((!subject.problems.is_empty()).then_some(&subject.main))
        });
        let zone = prompt.map_or_else(TimeZone::system, |prompt| prompt.values.zone());
        let mut drop = |slots: &[RunRow], status: Status, reason: &str| -> Result<()> {
            slots
                .iter()
                .try_for_each(|slot| workspace.journal.give_up(slot.id, status, reason).map(|_| ()))?;
            let times: Vec<_> = slots.iter().filter_map(|slot| slot.slot).collect();
            let which = match times[..] {
                [] => return Ok(()),
                [only] => format!("the slot of {}", clock::local(only, &zone)),
                [first, .., last] => format!(
                    "{} slots from {} to {}",
                    times.len(),
                    clock::local(first, &zone),
                    clock::local(last, &zone)
                ),
            };
            let kind = if status == Status::Missed { Happening::Missed } else { Happening::Skipped };
            found.tell(kind, Some(&latest.name), None, format!("{which}: {reason}"));
            Ok(())
        };
        let (Some(subject), Some(prompt), Some(slot)) = (subject, prompt, latest.slot) else {
            drop(slots, Status::Skipped, "the loop or its prompt note is gone")?;
            continue;
        };
        let catch_up = prompt.values.duration(Key::CatchUp).max(PUNCTUAL);
        if clock::between(slot, now) > catch_up {
            drop(slots, Status::Missed, &format!("more than {} late", clock::show_duration(catch_up)))?;
            continue;
        }
        drop(earlier, Status::Missed, "a later slot came due first")?;
        let (streak, only) = (Streak::load(workspace, subject, &prompt.name)?, std::slice::from_ref(latest));
        if let Some(until) = streak.until().filter(|until| slot < *until && now < *until) {
            let until = clock::local(until, &zone);
            drop(
                only,
                Status::Skipped,
                &format!("{} until {until}, after {} failures", backoff::REASON, streak.failures),
            )?;
        } else if let Some(again) = latest.again.filter(|again| *again > now) {
            found.look_again_at(again);
            found.tell(
                Happening::Waiting,
                Some(&latest.name),
                None,
                latest.reason.clone().unwrap_or_default(),
            );
        } else if receipt::covers(&workspace.vault, subject, &prompt.name, slot) {
            drop(only, Status::Skipped, "the vault shows that it has run")?;
        } else {
            work.push((slot, Work::new(subject, Task::Owed(latest.id))));
        }
    }
    work.sort_by_key(|(slot, _)| *slot);
    Ok(work.into_iter().map(|(_, work)| work).collect())
}

/// Waits a little before the alert, since a contract is often broken while it is typed or synced.
fn watch_for_breakage(
    workspace: &Workspace,
    subject: &Loop,
    patience: Duration,
    found: &mut Found,
) -> Result<()> {
    const BROKEN: &str = "broken-since";
    let (journal, now) = (&workspace.journal, clock::now());
    let since = journal.time_mark(BROKEN, &subject.name)?;
    let Some(problem) = subject.problems.first() else {
        return since.map_or(Ok(()), |_| {
            journal.set_mark(BROKEN, &subject.name, "").and(alert::unblocked(workspace, &subject.name))
        });
    };
    found.tell(Happening::Problem, Some(&subject.name), None, format!("blocked: {problem}"));
    if since.is_none() {
        journal.set_mark(BROKEN, &subject.name, &now.to_string())?;
    }
    let overdue = clock::after(since.unwrap_or(now), patience);
    if now < overdue {
        found.look_again_at(overdue);
    } else if !subject.values().is_on(Key::Paused) {
        Alert::blocked(&subject.name, problem).raise(workspace, &workspace.writer()?)?;
    }
    Ok(())
}
