//! What the owner does after a decision: marks on a record, and edits to a card that was filed.

use std::time::Duration;

use jiff::Timestamp;

use super::judge;
use super::sweep::{Sweep, tell};
use crate::inbox::{self, Choice, Kind, Pile, Reading};
use crate::loops::alert::Alert;
use crate::loops::define::Loop;
use crate::loops::memory::{Event, Ledger, Proposal, Record, Row, RowKey};
use crate::loops::running::receipt;
use crate::loops::work::{Found, Happening};
use crate::loops::{Workspace, cards};
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock};
use crate::vault::{Entry, Writer, names};

/// The files of a folder that changed since it was last gone through, so that the cost of a sweep
/// does not grow with the years. With no journal, that is all of them.
pub(super) struct Recent {
    folder: String,
    pub since: Timestamp,
    began: Timestamp,
}

impl Recent {
    const SCOPE: &str = "swept";
    /// File times are coarser than the clock.
    const MARGIN: Duration = Duration::from_secs(3);

    pub fn new(workspace: &Workspace, folder: &str) -> Result<Self> {
        let since = workspace.journal.time_mark(Self::SCOPE, folder)?.unwrap_or(Timestamp::MIN);
        Ok(Self { folder: folder.to_string(), since, began: Timestamp::now() })
    }

    pub fn done(self, workspace: &Workspace) -> Result<()> {
        workspace.journal.set_mark(
            Self::SCOPE,
            &self.folder,
            &clock::before(self.began, Self::MARGIN).to_string(),
        )
    }
}

/// Before a run, so that a target which was closed a moment ago holds. The run and the next sweep
/// each report whatever goes wrong here.
pub fn sweep_records(workspace: &Workspace, writer: &Writer, subject: &Loop) {
    if let Ok(records) = changed_records(workspace, subject)
        && !records.1.is_empty()
        && subject.problems.is_empty()
        && let Ok(ledger) = Ledger::load(&workspace.vault, subject)
    {
        let _ = Sweep { workspace, writer, subject, ledger, found: &mut Found::default() }.records(records);
    }
}

pub(super) fn changed_records(workspace: &Workspace, subject: &Loop) -> Result<(Recent, Vec<Entry>)> {
    let recent = Recent::new(workspace, &subject.path(Record::FOLDER))?;
    let mut entries = workspace.vault.list_since(&recent.folder, recent.since)?;
    entries.retain(|entry| Proposal::is_id(names::stem(&entry.path)));
    Ok((recent, entries))
}

impl Sweep<'_> {
    /// Logs `invalid` and `outcome`.
    pub(super) fn records(&mut self, (recent, entries): (Recent, Vec<Entry>)) -> Result<()> {
        let (workspace, subject) = (self.workspace, self.subject);
        let mut is_complete = !entries.is_empty();
        for entry in entries {
            let loaded = Record::load(&workspace.vault, subject, names::stem(&entry.path));
            let Some(record) = self.found.tolerate(Some(&subject.name), loaded) else { continue };
            self.reissue_if_lost(&record)?;
            let rows = self.marks_on(&record);
            if rows.is_empty() {
                continue;
            }
            if let Some(time) = judge::settles_at(workspace, &entry, &record.note.text)? {
                self.found.look_again_at(time);
                is_complete = false;
                continue;
            }
            self.commit([], &rows, vec![])?;
            for row in rows {
                let what = if row.event == Event::Closed { "closed for good" } else { "outcome" };
                self.found.tell(
                    Happening::Decided,
                    Some(&subject.name),
                    None,
                    format!("“{}”: {what}: {}", row.subject, row.note),
                );
            }
        }
        if is_complete { recent.done(workspace) } else { Ok(()) }
    }

    /// A run writes its receipt after its cards. So a card that is nowhere, from a run with no receipt,
    /// was not deleted by the owner: a crash fell before it, and the journal that would have mended that is lost.
    fn reissue_if_lost(&mut self, record: &Record) -> Result<()> {
        let (workspace, subject, proposal) = (self.workspace, self.subject, &record.proposal);
        let receipt = workspace.vault.note(&receipt::of_proposal(workspace, subject, &proposal.run))?;
        let is_published = receipt.is_some_and(|note| receipt::status(&note) != Some(Status::Interrupted));
        let cards: Vec<_> = self.ledger.of(&proposal.id).map(|row| row.key.card.clone()).collect();
        let ([Some(card)], false, true) = (&cards[..], is_published, self.writer.stuck.is_empty()) else {
            return Ok(());
        };
        if workspace.inbox().find(card)?.is_some() || workspace.inbox().filed(card)?.is_some() {
            return Ok(());
        }
        let (id, key) =
            (inbox::derived_id(card), RowKey { replaces: Some(card.clone()), ..RowKey::default() });
        let issue = cards::issue(workspace, subject, record, Kind::Proposal, id, "", key);
        self.commit(
            Some(issue.card).filter(|card| !workspace.vault.exists(card.path())),
            &[issue.row],
            vec![],
        )
    }

    fn marks_on(&self, record: &Record) -> Vec<Row> {
        let (proposal, values, mut rows) = (&record.proposal, self.subject.values(), vec![]);
        if record.is_invalid() && !self.ledger.closed_targets().any(|row| row.id == proposal.id) {
            let fingerprint = proposal.fingerprint(values);
            let key = RowKey {
                target: Some(proposal.target_key(values).unwrap_or(fingerprint.clone())),
                fingerprint: Some(fingerprint),
                ..RowKey::default()
            };
            rows.push(Row::new(
                Event::Closed,
                proposal,
                proposal.target(values).unwrap_or(proposal.title.raw()),
                key,
            ));
        }
        let outcome =
            record.note.get("outcome").and_then(|value| value.items()).unwrap_or_default().join(", ");
        let is_logged = self
            .ledger
            .of(&proposal.id)
            .any(|row| row.event == Event::Outcome && row.note == Row::note_of(&outcome));
        if !Row::note_of(&outcome).is_empty() && !is_logged {
            rows.push(Row::new(Event::Outcome, proposal, &outcome, RowKey::default()));
        }
        rows
    }

    /// False if it is still being edited.
    pub(super) fn filed_card(&mut self, pile: &Pile) -> Result<bool> {
        if self.news_on(pile).is_none() {
            return Ok(true);
        }
        if let Some(time) = judge::unsettled(self.workspace, pile)? {
            self.found.look_again_at(time);
            return Ok(false);
        }
        self.late_answer(pile).map(|()| true)
    }

    /// A decision stands. A reply that came after it is logged; a different tick raises an alert.
    pub(super) fn late_answer(&mut self, pile: &Pile) -> Result<()> {
        match self.news_on(pile) {
            Some(News::Reply(row)) => {
                self.commit([], &[*row], vec![])?;
                tell(self.found, Happening::Decided, pile, "the reply that came later is logged");
            }
            Some(News::Tick { was, now }) => {
                let card = pile.card();
                let message = format!(
                    "“{}” was answered {was}, and a copy now says {now}. The first answer stands",
                    card.title()
                );
                let error =
                    Error::new(message).fix("To stop an action that has not run, tick Close on its ticket.");
                let more =
                    self.ledger.issued(&card.id).map(|row| (Record::path(self.subject, &row.id), "Record"));
                let (title, cause) =
                    (format!("A second answer to {}", card.title()), format!("{} {now}", card.id));
                if (Alert { owner: &card.owner, title, cause, error: &error, more })
                    .raise_once(self.workspace, self.writer)?
                    .is_some()
                {
                    self.found.tell(Happening::Unclear, Some(&card.owner), Some(&card.id), error.message);
                }
            }
            None => {}
        }
        Ok(())
    }

    fn news_on(&self, pile: &Pile) -> Option<News> {
        let rows: Vec<_> = self.ledger.answers(&pile.card().id).collect();
        let (first, was) = rows.first().and_then(|row| Some((*row, row.choice()?)))?;
        if let Some(now) = pile.copies().flat_map(|(card, _)| card.ticked()).find(|ticked| *ticked != was) {
            return Some(News::Tick { was: was.label(), now: now.label() });
        }
        let Reading::Answered(answer) = pile.reading() else { return None };
        let key = RowKey::answering(&pile.card().id, &answer);
        if key.picked != first.key.picked {
            return Some(News::Tick { was: was.label(), now: "other items" });
        }
        let reply = Row::note_of(&answer.reply);
        // A second `started` row would read as a second start, so that reply stays on its card.
        let is_new = was != Choice::Execute && !rows.iter().any(|row| row.note.contains(&reply));
        is_new.then(|| {
            News::Reply(Box::new(Row { time: clock::now(), note: answer.reply, key, ..first.clone() }))
        })
    }
}

enum News {
    Reply(Box<Row>),
    Tick { was: &'static str, now: &'static str },
}
