//! Compares the inbox with the ledgers. A card that should wait there and does not is looked for in the rest of the vault.
//!
//! One that is nowhere has been deleted, which is the owner's right. A tick that is found outside the inbox never acts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::loop_sweep::LoopSweep;
use super::proposals;
use crate::contract::Loop;
use crate::inbox::{Card, CardCopies, Kind, Reading};
use crate::notify::alert::Alert;
use crate::notify::recovery::Standing;
use crate::notify::topic::Topic;
use crate::records::{Event, Ledger, LedgerSummary, Record, Row, RowKey, proposal_card, receipt, waiting};
use crate::sys::id::CardId;
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock, text};
use crate::vault::Writer;
use crate::workspace::Workspace;
use crate::workspace::notice::{NoticeKind, ScanResult};
use crate::workspace::work::NO_LOOP;

/// The journal's mark for the [`Memory`].
const MARK: (&str, &str) = ("strays", "memory");
/// How often cards that were nowhere are looked for again. Sync may deliver a move in two halves.
const SEARCH_INTERVAL: Duration = Duration::from_secs(3600);
/// How long a card may be here before its row is.
const SYNC_TIME: Duration = Duration::from_secs(10 * 60);
/// How many cards an alert names.
const NAMED: usize = 5;
const RESTORE_LEDGER: &str = "Put the newer ledger from your sync tool's history beside it, as ledger-2.md.";

#[derive(Serialize, Deserialize)]
struct Memory {
    /// The cards that are open and are not in the inbox.
    absent: BTreeMap<CardId, Absence>,
    /// The questions that were waiting at the last sweep. They have no ledger.
    questions: BTreeSet<CardId>,
    searched: Timestamp,
    /// For each loop, since when it has had waiting cards that its ledger lacks.
    unlisted: BTreeMap<String, Timestamp>,
    own_tickets: OwnTickets,
}

/// The owner's own tickets, when their folder was last looked at.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum OwnTickets {
    None,
    Present,
    MissingSince(Timestamp),
}

#[derive(Serialize, Deserialize)]
struct Absence {
    since: Timestamp,
    is_searched: bool,
    /// It was absent already when this journal first looked, as after an upgrade.
    is_from_the_start: bool,
}

struct Comparison<'a> {
    workspace: &'a Workspace,
    writer: &'a Writer<'a>,
    memory: Memory,
    is_first: bool,
    alert_delay: Duration,
    /// It has raised an alert for cards that have left the inbox.
    has_alerted: bool,
    found: &'a mut ScanResult,
}

/// `filed` are the cards that have lately changed in the done folder.
pub(super) fn sweep(
    workspace: &Workspace,
    writer: &Writer,
    loops: &[Loop],
    filed: &[CardCopies],
    alert_delay: Duration,
    found: &mut ScanResult,
) -> Result<()> {
    // The cards may be in a commit that has yet to be finished.
    if !writer.stuck.is_empty() {
        return Ok(());
    }

    let now = clock::now();
    let memory: Option<Memory> = workspace.journal.load(MARK.0, MARK.1)?;
    let is_first = memory.is_none();
    let memory = memory.unwrap_or(Memory {
        absent: BTreeMap::new(),
        questions: BTreeSet::new(),
        searched: now,
        unlisted: BTreeMap::new(),
        own_tickets: OwnTickets::None,
    });
    let mut comparison =
        Comparison { workspace, writer, memory, is_first, alert_delay, has_alerted: false, found };
    comparison.run(loops, filed)?;
    workspace.journal.store(MARK.0, MARK.1, &comparison.memory)
}

impl Comparison<'_> {
    fn run(&mut self, loops: &[Loop], filed: &[CardCopies]) -> Result<()> {
        let workspace = self.workspace;
        let mut scan = workspace.inbox().scan()?;
        waiting::assign(workspace, loops, &mut scan.cards);

        // A ledger that cannot be read has been reported.
        let own = loops.iter().filter(|it| it.runs_elsewhere().is_none() && it.problems.is_empty());
        let own: Vec<_> =
            own.filter_map(|it| Some((it, LedgerSummary::load(workspace, it).ok()?.open))).collect();
        for (definition, open) in &own {
            self.report_unlisted(definition, open, &scan.cards)?;
        }

        let present: BTreeSet<_> =
            scan.cards.iter().map(|copies| &copies.card().id).chain(&scan.broken).collect();
        let expected = own.iter().flat_map(|(_, open)| open).chain(&self.memory.questions);
        let absent: BTreeSet<_> = expected.filter(|id| !present.contains(id)).cloned().collect();
        let sought = self.due_for_search(&absent, filed);
        if !sought.is_empty() {
            self.search(&sought, &own)?;
        }

        let is_own_question = |card: &&Card| {
            card.kind == Kind::Question
                && workspace.runs_here(loops.iter().find(|it| it.name == card.loop_name))
        };
        let Memory { questions, absent, .. } = &mut self.memory;
        questions.retain(|id| absent.get(id).is_some_and(|it| !it.is_searched));
        questions.extend(
            scan.cards.iter().map(CardCopies::card).filter(is_own_question).map(|card| card.id.clone()),
        );
        self.watch_own_tickets()
    }

    /// Whether something has been out of place since `since` for long enough. If not, a scan is set for then.
    fn has_lasted(&mut self, since: Timestamp) -> bool {
        let due = clock::after(since, self.alert_delay);
        let has_lasted = clock::has_come(due, self.alert_delay);
        if !has_lasted {
            self.found.scan_again_at(due);
        }
        has_lasted
    }

    /// Notes which cards are `absent`, and returns those that are to be looked for now.
    fn due_for_search(&mut self, absent: &BTreeSet<CardId>, filed: &[CardCopies]) -> BTreeSet<CardId> {
        let now = clock::now();
        let is_time = clock::has_come(clock::after(self.memory.searched, SEARCH_INTERVAL), SEARCH_INTERVAL);
        if is_time && !absent.is_empty() {
            self.memory.searched = now;
        }
        self.memory.absent.retain(|id, _| absent.contains(id));

        let mut sought = BTreeSet::new();
        for id in absent {
            let absence = self.memory.absent.entry(id.clone()).or_insert(Absence {
                since: now,
                is_searched: false,
                is_from_the_start: self.is_first,
            });
            let Absence { since, is_searched, .. } = *absence;
            let has_changed = filed.iter().any(|copies| copies.card().id == *id);
            if (!is_searched || is_time || has_changed) && self.has_lasted(since.min(now)) {
                sought.insert(id.clone());
            }
        }
        sought
    }

    fn search(&mut self, sought: &BTreeSet<CardId>, own: &[(&Loop, BTreeSet<CardId>)]) -> Result<()> {
        let workspace = self.workspace;
        let inbox = workspace.inbox();
        let strays = inbox.anywhere(|id| sought.contains(id));
        let is_filed =
            |copies: &CardCopies| copies.each().any(|(_, entry)| entry.path.parent() == *inbox.done);
        debug!(
            sought = sought.len(),
            found = strays.cards.len(),
            "looked for cards that are not in the inbox"
        );

        // An answer to a question counts in the done folder too.
        let questions: Vec<_> =
            strays.cards.iter().filter(|it| it.card().kind == Kind::Question && !is_filed(it)).collect();
        let has_inbox = workspace.vault.exists(inbox.cards);
        let mut replaced = vec![];
        for (definition, open) in own.iter().filter(|(_, open)| !open.is_disjoint(sought)) {
            let ledger = Ledger::load(&workspace.vault, definition)?;
            let mut ahead = vec![];
            for copies in strays.cards.iter().filter(|copies| open.contains(&copies.card().id)) {
                let Some(issued) = ledger.issued(&copies.card().id) else { continue };
                let is_put_away = is_filed(copies) || (self.was_put_away(&copies.card().id) && has_inbox);
                if self.has_been_acted_on(definition, issued, copies)? {
                    ahead.push(copies);
                } else if copies.reading() != Reading::Blank || !is_put_away {
                    replaced.push((*definition, copies));
                }
            }
            self.report_acted_on(definition, &ahead)?;

            let is_nowhere = |id: &&CardId| {
                !strays.broken.contains(id) && !strays.cards.iter().any(|it| it.card().id == **id)
            };
            for id in open.intersection(sought).filter(is_nowhere) {
                self.reissue_if_never_written(definition, id)?;
            }
        }

        // The alert comes first, so that a crash cannot leave the owner untold.
        self.report_strays(
            &replaced.iter().map(|(_, copies)| *copies).chain(questions.clone()).collect::<Vec<_>>(),
        )?;
        questions.iter().try_for_each(|copies| self.writer.commit("sweep", &inbox.bring_back(copies)))?;
        let mut unfinished = strays.broken.clone();
        for (definition, copies) in replaced {
            let result = self.replace(definition, copies);
            if self.found.tolerate(Some(&definition.name), result).is_none() {
                unfinished.push(copies.card().id.clone());
            }
        }

        for (id, absence) in self.memory.absent.iter_mut().filter(|(id, _)| sought.contains(id)) {
            absence.is_searched = !unfinished.contains(id);
        }
        Ok(())
    }

    /// Whether a card was out of the inbox before anything looked for it.
    fn was_put_away(&self, id: &CardId) -> bool {
        self.memory.absent.get(id).is_some_and(|absence| absence.is_from_the_start)
    }

    /// Whether the journal, the record or the done folder shows that more has happened than the ledger says.
    fn has_been_acted_on(&self, definition: &Loop, issued: &Row, copies: &CardCopies) -> Result<bool> {
        let workspace = self.workspace;
        let inbox = workspace.inbox();
        let next = CardId::derived(&copies.card().id);
        let record = workspace.vault.note(&Record::path(definition, &issued.id))?;
        let status = record.as_ref().and_then(|note| Event::parse(note.get_text("status")?));

        Ok(status.is_some_and(|status| status > issued.event)
            || copies.each().filter(|(_, entry)| entry.path.parent() == *inbox.done).count() > 1
            || workspace.journal.has_started(&issued.id)?
            || inbox.find(&next)?.is_some()
            || inbox.filed(&next)?.is_some())
    }

    fn replace(&mut self, definition: &Loop, copies: &CardCopies) -> Result<()> {
        let Self { workspace, writer, .. } = *self;
        let ledger = Ledger::load(&workspace.vault, definition)?;
        let Some(issued) = ledger.issued(&copies.card().id).cloned() else { return Ok(()) };
        let record = Record::load(&workspace.vault, definition, &issued.id)?;

        let why = match copies.reading() {
            Reading::Blank => "The earlier card left the inbox.",
            _ => "The earlier card left the inbox before your tick was read.",
        };
        let mut sweep = LoopSweep { workspace, writer, definition, ledger, found: self.found };
        proposals::replace(&mut sweep, copies, &record, issued.issues(), why, vec![])?;
        self.found.tell_of_card(
            NoticeKind::Void,
            copies.card(),
            "it has left the inbox, and a fresh card replaces it",
        );
        Ok(())
    }

    /// A run writes its receipt after its cards. If a run from before this journal has neither, the owner did not delete
    /// the card: a crash came first, and the journal that would have finished the write is gone.
    fn reissue_if_never_written(&mut self, definition: &Loop, id: &CardId) -> Result<()> {
        let Self { workspace, writer, .. } = *self;
        let ledger = Ledger::load(&workspace.vault, definition)?;
        let is_first_search =
            self.memory.absent.get(id).is_some_and(|it| !it.is_searched && it.is_from_the_start);
        let issued = ledger.issued(id).filter(|row| is_first_search && ledger.of(&row.id).count() == 1);
        let Some(record) = issued.map(|row| Record::load(&workspace.vault, definition, &row.id)) else {
            return Ok(());
        };
        let Some(record) = self.found.tolerate(Some(&definition.name), record) else { return Ok(()) };

        let path = receipt::of_proposal(workspace, definition, &record.proposal.run)?;
        let is_published = workspace
            .vault
            .note(&path)?
            .is_some_and(|note| receipt::status(&note) != Some(Status::Interrupted));
        if is_published || !workspace.vault.exists(&path.parent()) {
            return Ok(());
        }
        let key = RowKey { replaces: Some(id.clone()), ..RowKey::default() };
        let issue = proposal_card::issue(
            workspace,
            definition,
            &record,
            Kind::Proposal,
            CardId::derived(id),
            "",
            key,
        )?;
        let card = Some(issue.card).filter(|_| !workspace.vault.exists(&issue.path));
        LoopSweep { workspace, writer, definition, ledger, found: self.found }.commit(
            card,
            &[issue.row],
            vec![],
        )
    }

    fn report_strays(&mut self, strays: &[&CardCopies]) -> Result<()> {
        let Some(first) = strays.first() else { return Ok(()) };
        self.has_alerted = true;
        let place = first.card().note.path.parent();
        let place = if place.is_root() { "the top of the vault" } else { &place };
        let error = Error::new(format!("{} went to {place}, where no tick is acted on", titles(strays)));
        let error = error.fix("Answer them in the inbox, where they wait again. If you have moved the inbox, set its folders in loopvault.md.");
        Alert::new(NO_LOOP, Topic::Strays(&ids(strays)), &error)
            .raise_once(self.workspace, self.writer)
            .map(drop)
    }

    fn report_acted_on(&self, definition: &Loop, cards: &[&CardCopies]) -> Result<()> {
        if cards.is_empty() {
            return Ok(());
        }
        let error = Error::new(format!(
            "it lacks what came of {}, as after a restore. Nothing is done again",
            titles(cards)
        ));
        let error = error.file(definition.path("ledger.md")).fix(RESTORE_LEDGER);
        Alert::new(&definition.name, Topic::LedgerBehind(&ids(cards)), &error)
            .raise_once(self.workspace, self.writer)
            .map(drop)
    }

    /// A tick on a card that its ledger lacks would wait for ever.
    fn report_unlisted(
        &mut self,
        definition: &Loop,
        open: &BTreeSet<CardId>,
        waiting: &[CardCopies],
    ) -> Result<()> {
        let workspace = self.workspace;
        let is_doubtful = |card: &Card| {
            card.loop_name == definition.name && card.kind.has_record() && !open.contains(&card.id)
        };
        let mut cards: Vec<_> = waiting.iter().filter(|copies| is_doubtful(copies.card())).collect();
        if !cards.is_empty() {
            let ledger = Ledger::load(&workspace.vault, definition)?;
            cards.retain(|copies| ledger.issued(&copies.card().id).is_none());
        }

        let standing = Standing::new(workspace, &format!("ledger/{}", definition.name));
        if cards.is_empty() {
            self.memory.unlisted.remove(&definition.name);
            return standing.set(self.writer, None);
        }
        let error = Error::new(format!(
            "it does not have {}, as after a restore, so no tick there can count",
            titles(&cards)
        ));
        let error =
            error.file(definition.path("ledger.md")).fix(format!("{RESTORE_LEDGER} Or delete those cards."));
        self.found.tell(NoticeKind::Unclear, Some(&definition.name), error.to_string());

        if !self.memory.unlisted.contains_key(&definition.name) {
            // If another machine wrote the row, it may only be on its way.
            let is_own = workspace.journal.has_committed(&format!("card:{}", cards[0].card().id))?;
            let since = if is_own { clock::now() } else { clock::after(clock::now(), SYNC_TIME) };
            self.memory.unlisted.insert(definition.name.clone(), since);
        }
        if !self.has_lasted(self.memory.unlisted[&definition.name]) {
            return Ok(());
        }
        standing
            .set(self.writer, Some(&Alert::new(&definition.name, Topic::LedgerBehind(&ids(&cards)), &error)))
    }

    /// The owner's own tickets have no ids to look for, so it is their folder that is missed.
    fn watch_own_tickets(&mut self) -> Result<()> {
        let workspace = self.workspace;
        let folder = workspace.inbox().tickets;
        if workspace.vault.exists(folder) || !workspace.runs_here(None) {
            let names = workspace.vault.names(folder)?;
            let has_own =
                names.iter().any(|name| name.ends_with(".md") && CardId::in_file_name(name).is_none());
            self.memory.own_tickets = if has_own { OwnTickets::Present } else { OwnTickets::None };
            return Ok(());
        }

        let since = match self.memory.own_tickets {
            OwnTickets::None => return Ok(()),
            OwnTickets::Present => clock::now(),
            OwnTickets::MissingSince(since) => since.min(clock::now()),
        };
        self.memory.own_tickets = OwnTickets::MissingSince(since);
        if !self.has_lasted(since) {
            return Ok(());
        }
        // If cards went with it, their alert has said so.
        if !self.has_alerted {
            let error =
                Error::new("the folder with your own tickets has gone, so a tick on one of them is not read");
            let error = error.file(folder).fix("Move it back, or set `tickets_folder` in loopvault.md.");
            Alert::new(NO_LOOP, Topic::Strays(&since.to_string()), &error)
                .raise_once(workspace, self.writer)?;
        }
        self.memory.own_tickets = OwnTickets::None;
        Ok(())
    }
}

fn titles(cards: &[&CardCopies]) -> String {
    let titles: Vec<_> = cards
        .iter()
        .take(NAMED)
        .map(|copies| format!("“{}”", text::clip(&copies.card().title(), 80)))
        .collect();
    let more = (cards.len() > NAMED).then(|| format!(" and {} more", cards.len() - NAMED));
    titles.join(", ") + &more.unwrap_or_default()
}

fn ids(cards: &[&CardCopies]) -> String {
    text::digest(cards.iter().map(|copies| copies.card().id.as_bytes()))
}
