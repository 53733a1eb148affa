//! Execute: an action needs a tick, has the text that the owner saw, and runs at most once.

use std::time::Duration;

use super::judge::{STARTED, Verdict, judge};
use super::requests;
use super::sweep::Sweep;
use crate::agent::Stop;
use crate::inbox::{Answer, Choice, Pile};
use crate::loops::alert::Alert;
use crate::loops::define::keys::{FOR_ACTION, Key};
use crate::loops::define::{Loop, Ready};
use crate::loops::kit::Kit;
use crate::loops::memory::{Event, Ledger, Record, Row, RowKey};
use crate::loops::running::{self, Carried, Progress, Purpose, Report, Run, budget};
use crate::loops::work::Happening;
use crate::loops::{Workspace, builtins, cards};
use crate::sys::lock::Lock;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock};
use crate::vault::{Change, Writer};

/// Proof that `started` is durable. There is one for each action, and carrying it out uses it up.
struct Claim(Record);

enum Action<'a> {
    Script(&'a str),
    /// With the outcome in a few words.
    Changes(Vec<Change>, String),
    Command(Box<Kit>),
    Agent(Box<Kit>),
}

/// Whether this tick is the one that starts the action.
pub(super) fn is_start(subject: &Loop, record: &Record, &Answer { choice, ref picked, .. }: &Answer) -> bool {
    let at_once =
        subject.values().is_on(Key::ExecuteOnApprove) && cards::leads_to_action(subject, &record.proposal);
    choice == Choice::Execute || !picked.is_empty() || (choice == Choice::Approve && at_once)
}

/// A loop's actions run one at a time. They lock its records folder, so a long run delays none.
pub(super) fn lock(workspace: &Workspace, subject: &Loop, patience: Duration) -> Result<Option<Lock>> {
    Lock::take(&workspace.vault.locate(subject.path(Record::FOLDER)), patience)
}

/// The card with its decision, if it is ticked to start an action at this moment.
fn ticked(
    workspace: &Workspace,
    subject: &Loop,
    ledger: &Ledger,
    card: &str,
) -> Result<Option<(Pile, Record, Answer)>> {
    let Some(pile) = workspace.inbox().find(card)? else { return Ok(None) };
    Ok(match judge(workspace, subject, ledger, &pile)? {
        Verdict::Decided(record, answer) if is_start(subject, &record, &answer) => {
            Some((pile, record, answer))
        }
        _ => None,
    })
}

/// `None` if another of the loop's actions is running, or the card no longer asks for this one.
pub fn execute(
    workspace: &Workspace,
    subject: &Loop,
    card: &str,
    progress: &mut dyn FnMut(Progress),
) -> Result<Option<Report>> {
    if !subject.problems.is_empty() || subject.runs_elsewhere(workspace).is_some() {
        return Ok(None);
    }
    let Some(_lock) = lock(workspace, subject, Duration::from_millis(250))? else { return Ok(None) };
    let Some((_, record, answer)) =
        ticked(workspace, subject, &Ledger::load(&workspace.vault, subject)?, card)?
    else {
        return Ok(None);
    };
    // An action has one chance, so whatever can be known to stop it is found out before the start.
    let (action, ready) = match prepare(workspace, subject, &record, &answer.picked) {
        Ok(prepared) => prepared,
        Err(problem) => return blocked(workspace, subject, Purpose::Action, &problem).map(Some),
    };
    let Some(claim) = claim(workspace, &workspace.writer()?, subject, card, (&record, &answer))? else {
        return Ok(None);
    };
    let prompt = subject.prompt_of(&record.proposal);
    let row = workspace.journal.begin_run(&subject.name, &prompt.name, Purpose::Action.name())?;
    let mut run = Run::new(workspace, subject, prompt, Purpose::Action, Some(row), progress);
    run.ready = ready;
    let outcome = carry_out(&mut run, claim, action);
    run.finish(outcome).map(Some)
}

/// The tick stands until the problem is mended.
pub(super) fn blocked(
    workspace: &Workspace,
    subject: &Loop,
    purpose: Purpose,
    problem: &Error,
) -> Result<Report> {
    let alert = Alert::blocked(&subject.name, problem).raise(workspace, &workspace.writer()?)?;
    Ok(Report { purpose, alert, ..Report::unstarted(&subject.name, Status::Blocked, problem) })
}

fn prepare<'a>(
    workspace: &Workspace,
    subject: &'a Loop,
    Record { proposal, .. }: &Record,
    picked: &[usize],
) -> Result<(Action<'a>, Ready)> {
    if !picked.is_empty() {
        let job = subject.job.ok_or_else(|| {
            Error::new("the loop that issued this batch has no `builtin` any more")
                .fix("Put it back, or delete the card.")
        })?;
        let (changes, outcome) = job.act(
            workspace,
            subject,
            &picked.iter().filter_map(|place| proposal.items.get(*place)).collect::<Vec<_>>(),
        )?;
        return Ok((Action::Changes(changes, outcome), Ready::default()));
    }
    let (script, values) = (
        subject.values().text(Key::ActionScript).filter(|_| proposal.command.is_none()),
        subject.prompt_of(proposal).values,
    );
    let needs_model = script.is_none() && proposal.command.is_none();
    let mut ready = Ready::gather(workspace, subject, &values, Key::ActionSecrets, needs_model)
        .map_err(|mut problems| problems.remove(0))?;
    let action = match script {
        Some(script) => match builtins::find(workspace.builtins.actions, script)? {
            Some((builtin, argument)) => (builtin.run)(workspace, argument, proposal)
                .map(|(changes, outcome)| Action::Changes(changes, outcome))?,
            None => Action::Script(script),
        },
        None => {
            let kit = Box::new(Kit::new(
                workspace,
                subject,
                &values,
                FOR_ACTION,
                &mut ready,
                Purpose::Action.name(),
            )?);
            kit.tools.lend_git_identity();
            match needs_model {
                true => budget::check_daily(workspace).map(|()| Action::Agent(kit)).map_err(|stop| {
                    Error::new("the daily budget is used up").fix(stop.error.fix.unwrap_or_default())
                })?,
                false => Action::Command(kit),
            }
        }
    };
    Ok((action, ready))
}

/// Judges the card again while nobody else can write, and makes the start durable in both places.
fn claim(
    workspace: &Workspace,
    writer: &Writer,
    subject: &Loop,
    card: &str,
    prepared: (&Record, &Answer),
) -> Result<Option<Claim>> {
    let ledger = Ledger::load(&workspace.vault, subject)?;
    let Some((pile, record, answer)) = ticked(workspace, subject, &ledger, card)?
        .filter(|(_, record, answer)| record.data == prepared.0.data && answer.picked == prepared.1.picked)
    else {
        return Ok(None);
    };
    let answers = RowKey::answering(card, &answer);
    let row = |event, note: &str, key| Row::new(event, &record.proposal, note, key);
    let rows = match answer.choice {
        Choice::Approve | Choice::Done => {
            vec![row(Event::Approved, &answer.reply, answers), row(Event::Started, "", RowKey::default())]
        }
        _ => vec![row(Event::Started, &answer.reply, answers)],
    };
    let changes: Vec<_> = [ledger.append(&rows)]
        .into_iter()
        .chain(workspace.inbox().file_away(&pile))
        .chain(record.set_status("started"))
        .collect();
    // Once the row is written the tick is spent, so the action goes ahead even if the filing has to wait.
    writer.begin("execute", &changes)?;
    workspace.journal.set_mark(STARTED, &record.proposal.id, &clock::utc(clock::now()))?;
    Ok(Some(Claim(record)))
}

fn carry_out(run: &mut Run, Claim(record): Claim, action: Action) -> Result<(), Stop> {
    let (workspace, subject, proposal) = (run.workspace, run.subject, &record.proposal);
    run.gathered.proposals.push(proposal.clone());
    let id = run.open_folder()?;
    let Carried { event, outcome } = match action {
        Action::Script(script) => run.carry_out_by_script(script, &record),
        Action::Changes(changes, outcome) => workspace
            .writer()
            .and_then(|writer| {
                let exact = changes.into_iter().map(|change| change.exact(&workspace.vault));
                let changes = exact.collect::<Result<Vec<_>>>()?;
                // Once it has begun, what is held up rolls forward.
                let held_up = writer.begin(&id, &changes)?;
                run.gathered.changed.extend(changes.iter().map(|change| change.path().to_string()));
                held_up.map_or(Ok(()), Err)
            })
            .map(|()| outcome)
            .map_err(Stop::from)
            .into(),
        Action::Command(kit) => run.carry_out_command(&kit, proposal),
        Action::Agent(mut kit) => run.carry_out_by_agent(&mut kit, proposal),
    };
    let note =
        outcome.as_ref().map_or_else(|stop| run.ready.redactor.clean(&stop.error.message), String::clone);
    let writer = workspace.writer()?;
    let status = Record::load(&workspace.vault, subject, &proposal.id)
        .ok()
        .and_then(|record| record.set_status(event.name()));
    let row = Ledger::load(&workspace.vault, subject)?.append(&[Row::new(
        event,
        proposal,
        &note,
        RowKey::default(),
    )]);
    writer.commit(&id, &[row].into_iter().chain(status).collect::<Vec<_>>())?;
    match outcome {
        Ok(said) => {
            run.gathered.remarks.push(format!(
                "Done: “{}”{}{said}",
                proposal.title.raw(),
                if said.is_empty() { "" } else { ": " }
            ));
            Ok(())
        }
        // Each action that fails is news of its own.
        Err(stop) => {
            let message = format!(
                "“{}” was not carried out, or only in part: {}",
                proposal.title.raw(),
                stop.error.message
            );
            let error = Error { message, ..*stop.error }.fix(
                "It will not be tried again. The receipt links to its record, which has the exact action.",
            );
            Err(Stop::failed(format!("action {}", proposal.id), error))
        }
    }
}

/// An action that started and has no outcome, with no process at it, is unknown. It never resumes.
pub(super) fn close_unfinished(sweep: &mut Sweep) -> Result<()> {
    let (workspace, subject) = (sweep.workspace, sweep.subject);
    let unfinished: Vec<_> = sweep.ledger.unfinished().into_iter().cloned().collect();
    let has_open_run = || {
        Ok::<_, Error>(
            workspace
                .journal
                .running()?
                .iter()
                .any(|open| open.name == subject.name && Purpose::acts(&open.kind)),
        )
    };
    if unfinished.is_empty() && !has_open_run()? {
        return Ok(());
    }
    let Some(lock) = lock(workspace, subject, Duration::ZERO)? else { return Ok(()) };
    running::close_interrupted(workspace, sweep.writer, subject, &lock, true)?;
    for started in unfinished {
        let id = started.id.clone();
        let message = format!(
            "the action “{}” started at {} and was stopped before it reported back",
            started.subject,
            clock::utc(started.time)
        );
        let error = Error::new(message).fix("Check whether it took effect. It will not be tried again.");
        let (title, more) = (
            format!("An action of {} has no outcome", subject.name),
            Some((Record::path(subject, &started.id), "Record")),
        );
        Alert { owner: &subject.name, title, cause: format!("unknown {}", started.id), error: &error, more }
            .raise_once(workspace, sweep.writer)?;
        let status = Record::load(&workspace.vault, subject, &started.id)
            .ok()
            .and_then(|record| record.set_status("unknown"));
        sweep.commit(
            status,
            &[Row {
                time: clock::now(),
                event: Event::Unknown,
                note: String::new(),
                key: RowKey::default(),
                ..started
            }],
            vec![],
        )?;
        requests::give_up(workspace, sweep.writer, &id)?;
        sweep.found.tell(Happening::Interrupted, Some(&subject.name), None, error.message);
    }
    Ok(())
}
