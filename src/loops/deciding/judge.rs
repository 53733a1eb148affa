//! Whether a card holds a decision. The sweep and the action both ask here, so they cannot disagree.

use jiff::Timestamp;

use crate::inbox::{Answer, Kind, Pile, Reading};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::{Ledger, Record};
use crate::loops::{Workspace, cards};
use crate::sys::{Result, clock, text};
use crate::vault::Entry;

/// The journal's marks for records whose action has started.
pub(super) const STARTED: &str = "started";
pub const STILL: &str = "still";

pub(super) enum Verdict {
    Unanswered,
    /// It changed a moment ago, and will have been still for long enough at this time.
    Settling(Timestamp),
    /// Why it is no decision.
    Unclear(String),
    /// It has been dealt with before.
    Spent,
    /// What the tick was for has changed.
    Void(Record, Kind),
    Decided(Record, Answer),
}

pub(super) fn judge(workspace: &Workspace, subject: &Loop, ledger: &Ledger, pile: &Pile) -> Result<Verdict> {
    let (id, reading) = (&pile.card().id, pile.reading());
    let is_spent = ledger.is_spent(id);
    if reading == Reading::Blank && !is_spent {
        return Ok(Verdict::Unanswered);
    }
    if let Some(time) = unsettled(workspace, pile)? {
        return Ok(Verdict::Settling(time));
    }
    let answer = match reading {
        Reading::Answered(answer) if !is_spent => answer,
        Reading::Unclear(why) if !is_spent => return Ok(Verdict::Unclear(why)),
        _ => return Ok(Verdict::Spent),
    };
    let Some(issued) = ledger.issued(id) else {
        return Ok(Verdict::Unclear(
            "the loop's ledger does not have this card; if sync is behind, it counts once the ledger arrives"
                .into(),
        ));
    };
    // Sync can bring back an older ledger, so the journal and the done folder have their say too.
    if workspace.journal.mark(STARTED, &issued.id)?.is_some() || workspace.inbox().filed(id)?.is_some() {
        return Ok(Verdict::Spent);
    }
    let record = Record::load(&workspace.vault, subject, &issued.id)?;
    if record.is_invalid() {
        return Ok(Verdict::Unclear("its record is marked invalid".into()));
    }
    let mut ticked = pile.copies().map(|(card, _)| card).filter(|card| card.reading() != Reading::Blank);
    let is_sealed = ticked.all(|card| {
        card.kind == issued.issues() && Some(cards::seal(&card.shown(), &record, subject)) == issued.key.seal
    });
    Ok(if is_sealed { Verdict::Decided(record, answer) } else { Verdict::Void(record, issued.issues()) })
}

/// When the last of a card's copies will have been still for `settle`, unless all have been.
pub fn unsettled(workspace: &Workspace, pile: &Pile) -> Result<Option<Timestamp>> {
    let times = pile.copies().map(|(card, entry)| settles_at(workspace, entry, &card.note.text));
    Ok(times.collect::<Result<Vec<_>>>()?.into_iter().flatten().max())
}

/// A file is still if it arrived long enough ago, or if we saw it just so long enough ago. The
/// second covers a file server whose clock is ahead.
pub(super) fn settles_at(workspace: &Workspace, entry: &Entry, content: &str) -> Result<Option<Timestamp>> {
    let (settle, now) = (workspace.settings.values.duration(Key::Settle), clock::now());
    let age = clock::between(entry.arrived, Timestamp::now());
    if age >= settle {
        return Ok(None);
    }
    let key = signature(entry, content);
    let since = match workspace.journal.time_mark(STILL, &key)? {
        Some(since) => since,
        None => {
            let since = clock::before(now, age);
            workspace.journal.set_mark(STILL, &key, &since.to_string())?;
            since
        }
    };
    Ok(Some(clock::after(since, settle)).filter(|time| *time > now))
}

/// For an answer that was given whole, by a command: there is nothing to wait for.
pub(super) fn declare_still(workspace: &Workspace, pile: &Pile) -> Result<()> {
    let long_ago = Timestamp::UNIX_EPOCH.to_string();
    pile.copies().try_for_each(|(card, entry)| {
        workspace.journal.set_mark(STILL, &signature(entry, &card.note.text), &long_ago)
    })
}

fn signature(entry: &Entry, content: &str) -> String {
    text::digest([&entry.path, &entry.arrived.to_string(), content])
}
