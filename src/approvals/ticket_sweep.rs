//! The sweep of the owner's own tickets: each tick becomes work, or a reply that says why it does not.

use tracing::debug;

use super::ticket_folder::{self, History};
use super::ticket_note::{self, TicketNote};
use crate::contract::keys::Key;
use crate::contract::{ASSISTANT, Loop};
use crate::notify::alert::Alert;
use crate::notify::topic::Topic;
use crate::sys::{Error, Result};
use crate::vault::{Entry, VaultPath, Writer, inert, md, names, path_text};
use crate::workspace::notice::{NoticeKind, ScanResult};
use crate::workspace::work::{NO_LOOP, Task, Work};
use crate::workspace::{Workspace, settle};

const LONGEST_MESSAGE: usize = 32_000;

/// What becomes of a settled tick.
#[derive(Debug, PartialEq)]
enum TicketVerdict {
    Run,
    /// The tick stands, and runs once this reason has passed.
    Wait(String),
    /// The tick is cleared, and the reply says this.
    Refuse(String),
    /// Like `Refuse`, but another tick then runs the same message again.
    AskBeforeRepeating(&'static str),
}

pub(super) fn sweep(
    workspace: &Workspace,
    writer: &Writer,
    loops: &[Loop],
    found: &mut ScanResult,
) -> Result<()> {
    let (tickets, unreadable) = ticket_folder::read_all(workspace)?;
    // A ticket with words on its only box is told so in the note itself.
    let ignored = tickets
        .iter()
        .filter(|(ticket, _)| !ticket.has_worded_tick())
        .filter_map(|(ticket, _)| ticket.ignored_tick());
    ignored.chain(unreadable).for_each(|problem| found.tell(NoticeKind::Unclear, None, problem.to_string()));

    for (ticket, entry) in tickets.iter().filter(|(ticket, _)| ticket.is_ticked() || ticket.has_worded_tick())
    {
        let swept = sweep_ticket(workspace, writer, loops, ticket, entry, found);
        let path = &ticket.note.path;
        let waits = |problem: Error| match problem.file.as_deref() == Some(path) {
            true => problem,
            false => {
                Error { message: format!("the tick waits: {}", problem.summary()), line: None, ..problem }
                    .file(path)
            }
        };
        found.tolerate(None, swept.map_err(waits));
    }
    Ok(())
}

fn sweep_ticket(
    workspace: &Workspace,
    writer: &Writer,
    loops: &[Loop],
    ticket: &TicketNote,
    entry: &Entry,
    found: &mut ScanResult,
) -> Result<()> {
    let named = |name: &str| loops.iter().find(|definition| definition.name.eq_ignore_ascii_case(name));
    let definition = named(&ticket.addressee());
    let path = &ticket.note.path;
    if !workspace.runs_here(definition) {
        return Ok(());
    }
    let ledgers: Vec<_> = definition.into_iter().chain(named(ASSISTANT)).collect();
    let history = ticket_folder::history(workspace, &ledgers, ticket)?;
    if history == History::TickedBeforeInit {
        return Ok(());
    }
    if let Some(time) = settle::settles_at(workspace, entry, &ticket.note.text)? {
        found.scan_again_at(time);
        found.tell(
            NoticeKind::Settling,
            None,
            format!("{path} changed just now, and counts once it has been still"),
        );
        return Ok(());
    }
    if let Err(problem) = &ticket.check() {
        let topic = Topic::UnreadableTicket { path, message: &ticket.id() };
        found.tolerate(None, Alert::new(NO_LOOP, topic, problem).raise_once(workspace, writer));
        return Err(problem.clone());
    }

    let verdict = judge(ticket, definition, history, is_sync_copy(workspace, path)?);
    debug!(path = path.as_str(), ?verdict, "judged a ticket");
    let warning = |words: &str, found: &mut ScanResult| {
        found.tell(NoticeKind::Void, None, format!("{path}: {words}"));
        ticket_note::callout("warning", &ticket_folder::when(workspace), &[md!("→ {}", inert::line(words))])
    };
    let reply = match verdict {
        TicketVerdict::Run => {
            found.work.extend(
                definition.map(|definition| Work::new(definition, Task::Ticket { path: path.clone() })),
            );
            return Ok(());
        }
        TicketVerdict::Wait(why) => {
            let name = definition.map(|definition| definition.name.as_str());
            found.tell(
                NoticeKind::Waiting,
                name,
                format!("{path} runs once the loop is neither paused nor blocked"),
            );
            return ticket_folder::tell_wait(workspace, writer, ticket, &why);
        }
        TicketVerdict::Refuse(words) => warning(&words, found),
        TicketVerdict::AskBeforeRepeating(words) => ticket_note::allowing_repeat(&warning(words, found)),
    };
    writer.commit("sweep", &[ticket.replaced_by(ticket.with_reply(&reply))])
}

fn judge(
    ticket: &TicketNote,
    definition: Option<&Loop>,
    history: History,
    is_sync_copy: bool,
) -> TicketVerdict {
    let refuse = |words: &str| TicketVerdict::Refuse(words.to_string());
    if !ticket.is_ticked() {
        return refuse(
            "Nothing ran, since the Execute line has other words. They are part of the message now: tick the box below to run it.",
        );
    }
    if history == History::Run {
        return TicketVerdict::AskBeforeRepeating(
            "The last message has been run before, so it was not run now. Tick again to run it once more, or write a new one below.",
        );
    }
    if history == History::Edited {
        return TicketVerdict::AskBeforeRepeating(
            "This looks like an edit of a message that has been run already, so it was not run. Tick again to run it as it is now.",
        );
    }
    if is_sync_copy {
        return refuse(
            "Sync made this copy, so it was not run. If you mean it, move the message to the original.",
        );
    }
    match (ticket.exchanges().last().map(|(message, _)| message.len()), definition) {
        (None, _) => refuse("There is no message. Write one, and tick again."),
        (Some(size), _) if size > LONGEST_MESSAGE => {
            refuse("The message is longer than 32 kB. Put the text in a note, and name that.")
        }
        (_, None) => refuse(&format!(
            "There is no loop named {}. Correct the loop property, and tick again.",
            ticket.addressee()
        )),
        (_, Some(definition)) => match definition.problems.first() {
            Some(problem) => TicketVerdict::Wait(problem.summary()),
            None if definition.values().is_on(Key::Paused) => {
                TicketVerdict::Wait(format!("{} is paused", definition.name))
            }
            None => TicketVerdict::Run,
        },
    }
}

/// Whether a note is named as a conflict copy of another in its folder.
fn is_sync_copy(workspace: &Workspace, path: &VaultPath) -> Result<bool> {
    if !path.to_lowercase().contains("conflict") {
        return Ok(false);
    }
    let siblings = workspace.vault.names(&path.parent())?;
    Ok(siblings.iter().any(|name| names::is_conflict_copy(path.file_name(), path_text::stem(name))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::Note;
    use crate::workspace::fixture::Fixture;

    #[test]
    fn only_a_new_message_for_a_loop_that_can_run_is_run() {
        let ticket = |text: &str| TicketNote::parse(Note::parse(&"t.md".into(), text.to_string()));
        let good = ticket("Do it.\n- [x] Execute");
        let active = Fixture::new("", "Job.").definition;
        let paused = Fixture::new("paused: true", "Job.").definition;

        assert_eq!(judge(&good, Some(&active), History::New, false), TicketVerdict::Run);
        assert!(matches!(
            judge(&good, Some(&active), History::Run, true),
            TicketVerdict::AskBeforeRepeating(_)
        ));
        assert_eq!(
            judge(&good, Some(&paused), History::New, false),
            TicketVerdict::Wait("l is paused".into())
        );
        for (verdict, words) in [
            (judge(&good, Some(&active), History::New, true), "Sync made this copy"),
            (judge(&good, None, History::New, false), "no loop named assistant"),
            (judge(&ticket("- [x] Execute"), Some(&active), History::New, false), "no message"),
            (judge(&ticket("- [x] Execute it"), Some(&active), History::Run, false), "other words"),
            (
                judge(
                    &ticket(&format!("{}\n- [x] Execute", "a".repeat(32_001))),
                    Some(&active),
                    History::New,
                    false,
                ),
                "32 kB",
            ),
        ] {
            assert!(matches!(&verdict, TicketVerdict::Refuse(said) if said.contains(words)), "{verdict:?}");
        }
    }
}
