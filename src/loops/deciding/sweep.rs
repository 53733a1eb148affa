//! A sweep: reads every card, and turns each decision into ledger rows, a ticket or work.

use std::collections::HashSet;
use std::time::Duration;

use super::judge::{self, Verdict, judge};
use super::{action, aftermath, requests};
use crate::inbox::{self, Answer, Choice, Kind, Pile, Reading};
use crate::loops::alert::Alert;
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::desk::questions;
use crate::loops::memory::{Event, Gist, Ledger, Record, Row, RowKey};
use crate::loops::work::{Found, Happening, Task, Work};
use crate::loops::{Workspace, cards, running};
use crate::sys::lock::Lock;
use crate::sys::{Result, clock, text};
use crate::vault::{Change, Writer};

/// One loop's part of a sweep.
pub(super) struct Sweep<'a> {
    pub workspace: &'a Workspace,
    pub writer: &'a Writer<'a>,
    pub subject: &'a Loop,
    pub ledger: Ledger,
    pub found: &'a mut Found,
}

pub fn sweep(workspace: &Workspace, loops: &[Loop], found: &mut Found) -> Result<()> {
    let writer = workspace.writer()?;
    let scan = workspace.inbox().scan()?;
    writer.stuck.iter().for_each(|problem| found.tell(Happening::Problem, None, None, problem.to_string()));
    scan.problems.iter().for_each(|problem| found.tell(Happening::Unclear, None, None, problem.to_string()));
    let filed = aftermath::Recent::new(workspace, workspace.settings.folder(Key::DoneFolder))?;
    let late = workspace.inbox().filed_since(filed.since)?;
    let mut is_complete = true;
    for subject in loops.iter().filter(|subject| subject.runs_elsewhere(workspace).is_none()) {
        let is_own = |pile: &&Pile| pile.card().owner == subject.name && pile.card().kind.has_record();
        let (piles, late): (Vec<_>, Vec<_>) =
            (scan.piles.iter().filter(is_own).collect(), late.iter().filter(is_own).collect());
        let swept = sweep_loop(workspace, &writer, subject, &piles, &late, found);
        is_complete &= found.tolerate(Some(&subject.name), swept).unwrap_or(false) || late.is_empty();
    }
    let has_questions = scan.piles.iter().any(|pile| pile.card().kind == Kind::Question);
    let done = if has_questions { workspace.vault.names(workspace.inbox().done) } else { vec![] };
    let done: HashSet<_> =
        done.iter().filter_map(|name| inbox::id_in_name(name)).map(str::to_string).collect();
    for pile in &scan.piles {
        let (card, subject) = (pile.card(), loops.iter().find(|subject| subject.name == pile.card().owner));
        if card.kind == Kind::Question
            && workspace.other_machine(subject.map_or(&workspace.settings.values, Loop::values)).is_none()
        {
            let filed = questions::sweep(workspace, &writer, pile, found, done.contains(&card.id));
            found.tolerate(None, filed);
        } else if card.kind == Kind::Alert
            && subject.is_none_or(|subject| subject.runs_elsewhere(workspace).is_none())
        {
            let closed = close_alert(workspace, &writer, pile, found);
            found.tolerate(Some(&card.owner), closed);
        } else if let Some(machine) = subject
            .and_then(|subject| subject.runs_elsewhere(workspace))
            .filter(|_| pile.reading() != Reading::Blank)
        {
            tell(
                found,
                Happening::Waiting,
                pile,
                &format!(
                    "the answer is for the machine {machine} (runs_on), and this is {}",
                    workspace.config.machine()
                ),
            );
        } else if card.kind.has_record() && subject.is_none() && pile.reading() != Reading::Blank {
            tell(
                found,
                Happening::Unclear,
                pile,
                &format!("there is no loop named {}; bring it back, or delete the card", card.owner),
            );
        }
    }
    for pile in late.iter().filter(|pile| pile.card().kind == Kind::Question) {
        let subject = loops.iter().find(|subject| subject.name == pile.card().owner);
        if workspace.other_machine(subject.map_or(&workspace.settings.values, Loop::values)).is_none() {
            let doubted = questions::doubt(workspace, &writer, pile);
            found.tolerate(None, doubted);
        }
    }
    let listed = requests::sweep(workspace, &writer, loops, found);
    found.tolerate(None, listed);
    if is_complete { filed.done(workspace) } else { Ok(()) }
}

/// True if it dealt with all of the filed cards that changed.
fn sweep_loop(
    workspace: &Workspace,
    writer: &Writer,
    subject: &Loop,
    piles: &[&Pile],
    late: &[&Pile],
    found: &mut Found,
) -> Result<bool> {
    let is_running = workspace.journal.running()?.iter().any(|open| open.name == subject.name);
    if is_running
        && let Some(lock) = Lock::take(&workspace.vault.locate(&subject.folder), Duration::ZERO)?
        && running::close_interrupted(workspace, writer, subject, &lock, false)? > 0
    {
        found.tell(Happening::Interrupted, Some(&subject.name), None, "a run was stopped before it ended");
    }
    if let Some(problem) = subject.problems.first() {
        for pile in piles.iter().filter(|pile| pile.reading() != Reading::Blank) {
            tell(
                found,
                Happening::Waiting,
                pile,
                &format!("the answer counts once the loop is mended: {problem}"),
            );
        }
        return Ok(false);
    }
    let records = aftermath::changed_records(workspace, subject)?;
    let is_untouched =
        |pile: &&Pile| pile.reading() == Reading::Blank && !pile.copies().any(|(card, _)| card.has_reply());
    let is_at_rest =
        |gist: Gist| gist.is_at_rest && piles.iter().all(|pile| gist.open.contains(&pile.card().id));
    if !is_running
        && late.is_empty()
        && records.1.is_empty()
        && piles.iter().all(is_untouched)
        && Gist::load(workspace, subject).is_ok_and(is_at_rest)
    {
        return Ok(true);
    }
    let ledger = Ledger::load(&workspace.vault, subject)
        .inspect_err(|problem| drop(Alert::blocked(&subject.name, problem).raise(workspace, writer)))?;
    let mut sweep = Sweep { workspace, writer, subject, ledger, found };
    sweep.attempt(|sweep| sweep.records(records));
    sweep.attempt(action::close_unfinished);
    for pile in piles {
        sweep.attempt(|sweep| sweep.card(pile));
    }
    let settled =
        late.iter().filter(|pile| sweep.attempt(|sweep| sweep.filed_card(pile)) == Some(true)).count();
    for row in sweep.ledger.owed_revisions() {
        match subject.values().is_on(Key::Paused) {
            true => sweep.found.tell(
                Happening::Waiting,
                Some(&subject.name),
                None,
                format!("“{}” is revised once the loop is no longer paused", row.subject),
            ),
            false => sweep.found.work.push(Work::new(subject, Task::Revise { record: row.id.clone() })),
        }
    }
    Ok(settled == late.len())
}

impl Sweep<'_> {
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let result = step(self);
        self.found.tolerate(Some(&self.subject.name), result)
    }

    /// The ledger comes after what its rows speak of and before the card is filed, so that wherever
    /// a crash falls, the card is either still to be swept or known to be spent.
    pub fn commit(
        &mut self,
        before: impl IntoIterator<Item = Change>,
        rows: &[Row],
        after: Vec<Change>,
    ) -> Result<()> {
        let changes: Vec<_> = before.into_iter().chain([self.ledger.append(rows)]).chain(after).collect();
        self.writer.commit("sweep", &changes)?;
        self.ledger = Ledger::load(&self.workspace.vault, self.subject)?;
        Ok(())
    }

    fn card(&mut self, pile: &Pile) -> Result<()> {
        let verdict = judge(self.workspace, self.subject, &self.ledger, pile).inspect_err(|problem| {
            let title = format!("Your answer to {} cannot be acted on", pile.card().title());
            drop(
                Alert { title, ..Alert::blocked(&self.subject.name, problem) }
                    .raise(self.workspace, self.writer),
            );
        });
        match verdict? {
            Verdict::Unanswered if pile.copies().any(|(card, _)| card.has_reply()) => {
                let why = if pile.card().items > 0 {
                    "Done is not ticked"
                } else {
                    "it has a reply, and no box is ticked"
                };
                tell(self.found, Happening::Waiting, pile, why)
            }
            Verdict::Unanswered => {}
            Verdict::Settling(time) => settling(self.found, pile, time),
            Verdict::Unclear(why) => tell(self.found, Happening::Unclear, pile, &why),
            Verdict::Spent => {
                self.late_answer(pile)?;
                self.writer.commit("sweep", &self.workspace.inbox().file_away(pile))?;
                tell(self.found, Happening::Void, pile, "it had been dealt with already, and is filed");
            }
            Verdict::Void(record, kind) => {
                let reply = match pile.reading() {
                    Reading::Answered(answer) if !answer.reply.is_empty() => {
                        format!(" Your reply was: “{}”", answer.reply)
                    }
                    _ => String::new(),
                };
                let remark = &format!(
                    "The earlier card, its record or the loop's action changed before your tick counted. Please answer again.{reply}"
                );
                let key = RowKey { replaces: Some(pile.card().id.clone()), ..RowKey::default() };
                let (fresh, row) = self.follow(pile, &record, kind, remark, key);
                self.commit(fresh, &[row], self.workspace.inbox().file_away(pile))?;
                tell(
                    self.found,
                    Happening::Void,
                    pile,
                    "it changed after it was issued, so the tick is void and a fresh card replaces it",
                );
            }
            Verdict::Decided(record, answer) if action::is_start(self.subject, &record, &answer) => {
                self.found.work.push(Work::new(self.subject, Task::Execute { card: pile.card().id.clone() }));
            }
            Verdict::Decided(record, answer) => self.decide(pile, &record, &answer)?,
        }
        Ok(())
    }

    fn decide(
        &mut self,
        pile: &Pile,
        record: &Record,
        answer @ Answer { choice, reply, .. }: &Answer,
    ) -> Result<()> {
        let key = RowKey::answering(&pile.card().id, answer);
        let event = match choice {
            Choice::Approve => Event::Approved,
            Choice::Reject | Choice::Done => Event::Rejected,
            Choice::SomethingElse => Event::Revised,
            _ => Event::Closed,
        };
        let has_ticket = event == Event::Approved && cards::leads_to_action(self.subject, &record.proposal);
        let (ticket, row) = match has_ticket {
            true if reply.is_empty() => self.follow(pile, record, Kind::Ticket, "", key),
            true => self.follow(
                pile,
                record,
                Kind::Ticket,
                &format!(
                    "Your reply, “{}”, is logged. It does not change the action.",
                    text::clip(reply, 300)
                ),
                key,
            ),
            false => (None, Row::new(event, &record.proposal, "", key)),
        };
        let before = record.set_status(event.name()).into_iter().chain(ticket);
        self.commit(before, &[Row { note: reply.clone(), ..row }], self.workspace.inbox().file_away(pile))?;
        let what = if event == Event::Revised { "to be revised" } else { event.name() };
        tell(
            self.found,
            Happening::Decided,
            pile,
            &if has_ticket {
                format!("{what}; its ticket is {}", inbox::derived_id(&pile.card().id))
            } else {
                what.to_string()
            },
        );
        Ok(())
    }

    /// The one card that can follow this one. A crash may have left it written already.
    fn follow(
        &self,
        pile: &Pile,
        record: &Record,
        kind: Kind,
        remark: &str,
        key: RowKey,
    ) -> (Option<Change>, Row) {
        let issue = cards::issue(
            self.workspace,
            self.subject,
            record,
            kind,
            inbox::derived_id(&pile.card().id),
            remark,
            key,
        );
        (Some(issue.card).filter(|card| !self.workspace.vault.exists(card.path())), issue.row)
    }
}

fn close_alert(workspace: &Workspace, writer: &Writer, pile: &Pile, found: &mut Found) -> Result<()> {
    if let Reading::Answered(_) = pile.reading() {
        match judge::unsettled(workspace, pile)? {
            Some(time) => settling(found, pile, time),
            None => {
                writer.commit("sweep", &workspace.inbox().file_away(pile))?;
                tell(found, Happening::Decided, pile, "closed");
            }
        }
    }
    Ok(())
}

pub fn settling(found: &mut Found, pile: &Pile, time: jiff::Timestamp) {
    found.look_again_at(time);
    tell(
        found,
        Happening::Settling,
        pile,
        &format!(
            "it changed just now, and counts once it has been still for another {}s",
            clock::between(clock::now(), time).as_secs() + 1
        ),
    );
}

pub fn tell(found: &mut Found, kind: Happening, pile: &Pile, message: &str) {
    let card = pile.card();
    found.tell(
        kind,
        Some(card.owner.as_str()).filter(|owner| !owner.is_empty()),
        Some(&card.id),
        format!("“{}”: {message}", text::clip(&card.title(), 80)),
    );
}
