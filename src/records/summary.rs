//! What every scan needs of a ledger, cached in the journal until the ledger's files change.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::decisions::{Decision, Verdict};
use super::ledger::Ledger;
use super::proposal::Purpose;
use super::row::Event;
use crate::contract::Loop;
use crate::sys::id::CardId;
use crate::sys::{Result, clock, text};
use crate::workspace::Workspace;

const SCOPE: &str = "ledger";
/// File times are coarse, so a file this new could change again with no sign.
const MARGIN: Duration = Duration::from_secs(3);

/// How far back the times of approvals are kept. It is more than the days that the board shows.
const RECENT: Duration = Duration::from_secs(16 * 86_400);

/// Counts of the loop's own cards.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub approved: usize,
    pub decided: usize,
}

impl Approval {
    fn of<'a>(decisions: impl Iterator<Item = &'a Decision>) -> Self {
        let verdicts: Vec<_> = decisions.map(|decision| decision.verdict).collect();
        let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count();
        Self {
            approved: count(Verdict::Approved),
            decided: count(Verdict::Approved) + count(Verdict::Rejected),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LedgerSummary {
    signature: String,
    pub approval: Approval,
    /// Of the cards that were proposed since the contract last changed.
    pub approval_since_change: Approval,
    /// When each recent approval was given.
    pub approved_at: Vec<Timestamp>,
    /// How many decisions since the upgrade went against the loop.
    pub against: usize,
    /// When the last lesson was proposed, and how many of those there were by then.
    pub last_lesson: Option<(Timestamp, usize)>,
    pub has_open_lesson: bool,
    /// Every action has ended, and no revision is due.
    pub is_at_rest: bool,
    /// The cards that it issued and that are not spent.
    pub open: BTreeSet<CardId>,
    /// When each card that was put off comes back, the earliest first.
    pub postponed: Vec<Timestamp>,
}

impl LedgerSummary {
    pub fn load(workspace: &Workspace, definition: &Loop) -> Result<Self> {
        let files = Ledger::files(&workspace.vault, definition)?;
        let signature =
            text::digest(files.iter().map(|it| format!("{} {} {}", it.path, it.size, it.arrived)))
                + &definition.edition;
        let kept: Self = workspace.journal.load(SCOPE, &definition.name)?;
        if kept.signature == signature {
            return Ok(kept);
        }
        let ledger = Ledger::load(&workspace.vault, definition)?;
        let decisions = ledger.decisions(&[Purpose::Work, Purpose::SpotCheck]);
        let proposals = || {
            ledger.rows().iter().filter(|row| row.event == Event::Proposed && row.key.fingerprint.is_some())
        };
        let is_outdated =
            |edition: &Option<String>| edition.as_ref().is_some_and(|it| *it != definition.edition);
        let changed = proposals().rfind(|row| is_outdated(&row.key.edition)).map(|row| row.time);
        let is_current = |decision: &&Decision| {
            let (time, edition) = &decision.proposed;
            changed.is_none_or(|changed| *time >= changed && edition.as_ref() == Some(&definition.edition))
        };
        let recent = clock::before(clock::now(), RECENT);
        let approved = decisions.iter().filter(|it| it.verdict == Verdict::Approved && it.time >= recent);
        let against = || decisions.iter().filter(|it| it.is_against() && !it.is_before_upgrade);
        let last_lesson = proposals().rfind(|row| row.key.purpose == Purpose::Lesson).map(|row| row.time);
        let issued = ledger.rows().iter().filter_map(|row| row.key.card.as_ref());
        let mut postponed: Vec<_> =
            ledger.postponed().iter().map(|row| row.key.until.unwrap_or(row.time)).collect();
        postponed.sort();
        let summary = Self {
            signature,
            postponed,
            approval: Approval::of(decisions.iter()),
            approval_since_change: Approval::of(decisions.iter().filter(is_current)),
            approved_at: approved.map(|decision| decision.time).collect(),
            against: against().count(),
            last_lesson: last_lesson.map(|time| (time, against().filter(|it| it.time <= time).count())),
            has_open_lesson: last_lesson.is_some() && ledger.has_open(Purpose::Lesson),
            is_at_rest: ledger.unfinished().is_empty() && ledger.due_revisions().is_empty(),
            open: issued.filter(|card| !ledger.is_spent(card)).cloned().collect(),
        };
        let newest = files.iter().map(|file| file.arrived).max();
        if newest.is_some_and(|time| clock::between(time, Timestamp::now()) > MARGIN) {
            workspace.journal.store(SCOPE, &definition.name, &summary)?;
        }
        Ok(summary)
    }
}
