//! The owner's own tickets: each message runs once, as an action does, and gets a short reply.

use std::collections::VecDeque;
use std::time::Duration;

use super::action;
use super::judge::{self, STARTED};
use super::request_note::{self, RequestNote, callout};
use crate::inbox::{self, Card};
use crate::loops::alert::{Alert, WHOLE};
use crate::loops::define::keys::Key;
use crate::loops::define::{Loop, Ready};
use crate::loops::memory::{Event, Ledger, Proposal, Record, Row, RowKey};
use crate::loops::reporting::notify;
use crate::loops::running::{Progress, Purpose, Report, Run, budget, receipt};
use crate::loops::templates::ASSISTANT;
use crate::loops::work::{Found, Happening, Task, Work};
use crate::loops::{Workspace, cards};
use crate::sys::notify::Message;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock, text};
use crate::vault::{Change, Entry, Untrusted, Writer, inert, names};

const LONGEST_MESSAGE: usize = 32_000;

type Tickets = Vec<(RequestNote, Entry)>;

/// The notes in and under the tickets folder that are not cards, and why any other cannot be read.
fn read_all(workspace: &Workspace) -> Result<(Tickets, Vec<Error>)> {
    let (vault, tickets) = (&workspace.vault, workspace.inbox().tickets);
    let list = |folder: &str| vault.list_named(folder, |name| inbox::id_in_name(name).is_none());
    let has_other_use =
        |folder: &str| workspace.settings.own_folders().any(|own| names::fold(own) == names::fold(folder));
    let (mut entries, mut notes, mut problems) = (VecDeque::from(list(tickets)?), vec![], vec![]);
    while let Some(entry) = entries.pop_front() {
        if entry.is_folder && !entry.is_link && !has_other_use(&entry.path) {
            entries.extend(list(&entry.path).map_err(|problem| problems.push(problem)).unwrap_or_default());
        } else if entry.is_note() {
            let note = vault.note(&entry.path).map_err(|problem| problems.push(problem)).unwrap_or_default();
            let own = note.filter(|note| Card::parse(note.clone()).is_none());
            notes.extend(own.map(|note| (RequestNote::parse(note), entry)));
        }
    }
    Ok((notes, problems))
}

fn all(workspace: &Workspace) -> Result<Tickets> {
    Ok(read_all(workspace)?.0)
}

/// Tickets that cannot be read, or that have a tick which does not count.
pub fn problems(workspace: &Workspace) -> Result<Vec<Error>> {
    let (notes, unreadable) = read_all(workspace)?;
    Ok(notes.iter().filter_map(|(it, _)| it.idle_tick()).chain(unreadable).collect())
}

/// For `init`: tickets that are ticked already belong to whatever ran this vault before, and never run.
pub fn disown_ticked(workspace: &Workspace) -> Result<()> {
    let (writer, assistant) = (workspace.writer()?, workspace.find_loop(ASSISTANT)?);
    let row = |(it, _): &(RequestNote, Entry)| {
        let proposal = Proposal {
            id: it.id(),
            title: Untrusted::new(names::stem(&it.note.path)),
            ..Proposal::default()
        };
        Row::new(Event::Closed, &proposal, "It was ticked before loopvault was set up.", RowKey::default())
    };
    let rows: Vec<_> =
        all(workspace)?.iter().filter(|(it, _)| it.is_ticked() || it.has_worded_tick()).map(row).collect();
    if rows.is_empty() {
        Ok(())
    } else {
        writer.commit("init", &[Ledger::load(&workspace.vault, &assistant)?.append(&rows)])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Past {
    New,
    /// These words have been run, or may have been.
    Run,
    Disowned,
}

fn past(workspace: &Workspace, loops: &[&Loop], it: &RequestNote) -> Result<Past> {
    let (id, name, mut rows) = (it.id(), Row::note_of(names::stem(&it.note.path)), vec![]);
    for subject in loops {
        rows.extend(Ledger::load(&workspace.vault, subject)?.of(&id).cloned());
    }
    // Only the note that was disowned is passed over in silence, and not a new one with its words.
    Ok(if rows.iter().any(|row| row.event == Event::Closed && row.subject == name) {
        Past::Disowned
    } else if !rows.is_empty() || it.is_answered() || workspace.journal.mark(STARTED, &id)?.is_some() {
        Past::Run
    } else {
        Past::New
    })
}

pub(super) fn sweep(workspace: &Workspace, writer: &Writer, loops: &[Loop], found: &mut Found) -> Result<()> {
    let (notes, unreadable) = read_all(workspace)?;
    // One with words on its only box is told so in the note.
    let idle = notes.iter().filter(|(it, _)| !it.has_worded_tick()).filter_map(|(it, _)| it.idle_tick());
    idle.chain(unreadable)
        .for_each(|problem| found.tell(Happening::Unclear, None, None, problem.to_string()));
    for (it, entry) in notes.iter().filter(|(it, _)| it.is_ticked() || it.has_worded_tick()) {
        let named = |name: &str| loops.iter().find(|subject| subject.name.eq_ignore_ascii_case(name));
        let (subject, path) = (named(&it.addressee()), &it.note.path);
        if workspace.other_machine(subject.map_or(&workspace.settings.values, Loop::values)).is_some() {
            continue;
        }
        let past = past(workspace, &subject.into_iter().chain(named(ASSISTANT)).collect::<Vec<_>>(), it);
        let Some(past @ (Past::New | Past::Run)) = found.tolerate(None, past) else { continue };
        if let Some(time) = judge::settles_at(workspace, entry, &it.note.text)? {
            found.look_again_at(time);
            found.tell(
                Happening::Settling,
                None,
                None,
                format!("{path} changed just now, and counts once it has been still"),
            );
            continue;
        }
        let is_repeat = past == Past::Run && it.is_ticked();
        let mut say = |words: String| {
            found.tell(Happening::Void, None, None, format!("{path}: {words}"));
            let warning = callout("warning", &when(workspace), &[format!("→ {}", inert::line(&words))]);
            let text =
                it.with_reply(&if is_repeat { request_note::allowing_repeat(&warning) } else { warning });
            writer.commit("sweep", &[it.replaced_by(text)])
        };
        let size = it.exchanges().last().map(|(message, _)| message.len());
        let said = match (subject, size) {
            _ if let Some(problem) = &it.note.problem => Err(problem.clone()),
            _ if !it.is_ticked() => {
                say("Nothing ran, since the Execute line has other words. They are part of the message now: tick the box below to run it.".into())
            }
            _ if is_repeat => say("The last message has been run before, so it was not run now. Tick again to run it once more, or write a new one below.".into()),
            _ if path.to_lowercase().contains("conflict") && has_original(workspace, path) => {
                say("Sync made this copy, so it was not run. If you mean it, move the message to the original.".into())
            }
            (_, None) => say("There is no message. Write one, and tick again.".into()),
            (_, Some(size)) if size > LONGEST_MESSAGE => say("The message is longer than 32 kB. Put the text in a note, and name that.".into()),
            (None, _) => say(format!("There is no loop named {}. Correct the loop property, and tick again.", it.addressee())),
            (Some(subject), _) if !subject.problems.is_empty() || subject.values().is_on(Key::Paused) => {
                found.tell(Happening::Waiting, Some(&subject.name), None, format!("{path} runs once the loop is neither paused nor blocked"));
                let why = subject.problems.first().map_or_else(|| format!("{} is paused", subject.name), Error::summary);
                tell_wait(workspace, writer, it, &why)
            }
            (Some(subject), _) => {
                found.work.push(Work::new(subject, Task::Request { path: path.clone() }));
                Ok(())
            }
        };
        if let Some(error) = &said.as_ref().err().filter(|_| it.note.problem.is_some()) {
            let title = format!("The ticket {} cannot be read", names::stem(path));
            found.tolerate(
                None,
                Alert { owner: WHOLE, title, cause: it.id(), error, more: None }
                    .raise_once(workspace, writer),
            );
        }
        found.tolerate(None, said);
    }
    Ok(())
}

/// Says in the note why nothing runs yet. The tick stands.
fn tell_wait(workspace: &Workspace, writer: &Writer, it: &RequestNote, why: &str) -> Result<()> {
    let why = format!("This waits, and runs by itself once it can: {}", text::clip(why, 400));
    let Some(text) = it.with_wait(&when(workspace), &inert::phrase(&why)) else { return Ok(()) };
    writer.commit("reply", &[it.replaced_by(text)])
}

fn has_original(workspace: &Workspace, copy: &str) -> bool {
    let siblings = workspace.vault.names(names::parent(copy));
    siblings.iter().any(|name| names::is_conflict_copy(names::file_name(copy), names::stem(name)))
}

fn when(workspace: &Workspace) -> String {
    clock::local(clock::now(), &workspace.settings.values.zone())
}

/// Replaces the reply about a record, in whichever note has it now.
fn reply(workspace: &Workspace, writer: &Writer, record: &str, callout: &str) -> Result<Option<String>> {
    let change = |(it, _): (RequestNote, Entry)| {
        let text = it.with_reply_replaced(record, callout)?;
        Some(it.replaced_by(text))
    };
    let Some(change) = all(workspace)?.into_iter().find_map(change) else { return Ok(None) };
    writer.commit("reply", std::slice::from_ref(&change)).map(|()| Some(change.path().to_string()))
}

/// For an action with no outcome, if it was a message.
pub(super) fn give_up(workspace: &Workspace, writer: &Writer, record: &str) -> Result<()> {
    let said = "→ It was stopped before it ended, and may be partly done. Check before you run it again."
        .to_string();
    reply(workspace, writer, record, &callout("failure", &when(workspace), &[said])).map(drop)
}

/// `None` if another of the loop's actions is running, or the note no longer asks for this.
pub fn serve(
    workspace: &Workspace,
    subject: &Loop,
    path: &str,
    progress: &mut dyn FnMut(Progress),
) -> Result<Option<Report>> {
    if !subject.problems.is_empty() || subject.runs_elsewhere(workspace).is_some() {
        return Ok(None);
    }
    workspace.writer()?.make_folder(&subject.path(Record::FOLDER))?;
    let Some(_lock) = action::lock(workspace, subject, Duration::from_millis(250))? else { return Ok(None) };
    let needs_model = subject.values().text(Key::Script).is_none();
    let ready = Ready::gather(workspace, subject, subject.values(), Key::AllowSecrets, needs_model)
        .map_err(|mut problems| problems.remove(0));
    let within_budget =
        || if needs_model { budget::check_daily(workspace).map_err(|stop| *stop.error) } else { Ok(()) };
    let ready = match ready.and_then(|ready| within_budget().map(|()| ready)) {
        Ok(ready) => ready,
        Err(problem) => {
            let report = action::blocked(workspace, subject, Purpose::Ticket, &problem)?;
            let writer = workspace.writer()?;
            if let Some(it) = ticked(workspace, subject, path)? {
                tell_wait(workspace, &writer, &it, &problem.summary())?;
            }
            return Ok(Some(report));
        }
    };
    let Some((record, note)) = claim(workspace, subject, path)? else { return Ok(None) };
    let row = workspace.journal.begin_run(&subject.name, "", Purpose::Ticket.name())?;
    let mut run = Run::new(workspace, subject, subject.main.clone(), Purpose::Ticket, Some(row), progress);
    (run.ready, run.request) = (ready, Some(record.proposal.clone()));
    let outcome = run.answer_message(&note.exchanges());
    let report = run.finish(outcome)?;
    conclude(workspace, subject, &record, &report).map(|()| Some(report))
}

/// The note, if it still has a settled tick for a new message to this loop.
fn ticked(workspace: &Workspace, subject: &Loop, path: &str) -> Result<Option<RequestNote>> {
    let found = all(workspace)?.into_iter().find(|(it, _)| it.note.path == path && it.is_ticked());
    let Some((it, entry)) = found else { return Ok(None) };
    let is_as_swept = it.addressee().eq_ignore_ascii_case(&subject.name)
        && judge::settles_at(workspace, &entry, &it.note.text)?.is_none()
        && past(workspace, &[subject], &it)? == Past::New;
    Ok(is_as_swept.then_some(it))
}

/// Reads the note again while nobody else can write, and makes the start durable.
fn claim(workspace: &Workspace, subject: &Loop, path: &str) -> Result<Option<(Record, RequestNote)>> {
    let writer = workspace.writer()?;
    let Some(it) = ticked(workspace, subject, path)? else { return Ok(None) };
    let (id, exchanges) = (it.id(), it.exchanges());
    let Some((message, _)) = exchanges.last() else { return Ok(None) };
    let (title, summary) =
        (Untrusted::new(text::clip(&text::one_line(message), 80)), Untrusted::new(message));
    let proposal =
        Proposal { id: id.clone(), owner: subject.name.clone(), title, summary, ..Proposal::default() };
    let prose =
        cards::describe(subject, &proposal, &format!("*Your message in {}*\n\n", inert::link_to(path)));
    let (record, mut ledger) =
        (Record::draft(subject, proposal, &prose, None), Ledger::load(&workspace.vault, subject)?);
    let stub = [
        format!("{} is working on it.", inert::line(&subject.name)),
        format!("→ {}", inert::link(&record.note.path, "Record")),
    ];
    let mut changes: Vec<_> = ledger.start_table().into_iter().collect();
    changes.push(ledger.append(&[Row::new(Event::Started, &record.proposal, "", RowKey::default())]));
    changes.push(Change::put(
        &workspace.vault,
        &record.note.path,
        record.note.with_property("status", "started")?,
    )?);
    let text = it.with_reply(&request_note::answering(&callout("todo", &when(workspace), &stub), message));
    changes.push(it.replaced_by(text));
    // Nothing runs unless all of it is durable. What is left half done ends as unknown.
    writer.commit("execute", &changes)?;
    workspace.journal.set_mark(STARTED, &id, &clock::utc(clock::now()))?;
    Ok(Some((record, it)))
}

fn conclude(workspace: &Workspace, subject: &Loop, record: &Record, report: &Report) -> Result<()> {
    let (writer, id, is_good) = (workspace.writer()?, &record.proposal.id, report.status == Status::Ok);
    let answer = report.result.as_ref().map_or("Done.", Untrusted::raw);
    let mut paragraphs = answer.split("\n\n").map(|block| {
        block.lines().filter(|line| !line.starts_with(['#', '`'])).collect::<Vec<_>>().join(" ")
    });
    let short = report.error.as_ref().map_or_else(
        || paragraphs.find(|block| !block.trim().is_empty()).unwrap_or_default(),
        Error::to_string,
    );
    let (short, event) =
        (text::clip(&text::one_line(&short), 400), if is_good { Event::Done } else { Event::Failed });
    let row = Ledger::load(&workspace.vault, subject)?.append(&[Row::new(
        event,
        &record.proposal,
        &short,
        RowKey::default(),
    )]);
    let status =
        Record::load(&workspace.vault, subject, id).ok().and_then(|record| record.set_status(event.name()));
    let label = report.run.as_deref().unwrap_or("execute");
    writer.commit(label, &[row].into_iter().chain(status).collect::<Vec<_>>())?;
    let receipt = receipt::path(subject, label);
    let full = report
        .result
        .as_ref()
        .filter(|_| is_good)
        .map(|_| (names::join(names::parent(&receipt), "01-result.md"), "Full answer"));
    let links = full
        .into_iter()
        .chain(report.cards.iter().map(|(_, path)| (path.clone(), "Card")))
        .chain([(receipt, "Receipt")]);
    let links: Vec<_> = links.map(|(path, label)| inert::link(&path, label)).collect();
    let lines = [inert::phrase(&short).replacen("→", "->", 1), format!("→ {}", links.join(" · "))];
    let path = reply(
        workspace,
        &writer,
        id,
        &callout(if is_good { "success" } else { "failure" }, &when(workspace), &lines),
    )?;
    let (title, owner) = (record.proposal.title.raw().to_string(), Some(subject.name.clone()));
    if is_good {
        notify::card(
            workspace,
            subject.values(),
            &Message { kind: "reply".into(), owner, title, text: short, path },
        )
    } else {
        Ok(())
    }
}
