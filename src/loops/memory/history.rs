//! What the ledger's rows mean. Nothing here depends on their order in the file or on repeats.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use super::{Event, Ledger, Row};
use crate::inbox::{Choice, Kind};

/// For each id that a row has, the id's hash and the row's place, in order.
#[derive(Debug, Default)]
pub(super) struct Index(RandomState, OnceCell<Vec<(u64, usize)>>);

impl Ledger {
    /// Oldest first.
    pub fn rows(&self) -> &[Row] {
        &self.content.rows
    }

    /// Table lines that are not ours, such as those of a ledger that was kept by hand.
    pub fn older(&self) -> &[String] {
        &self.content.older
    }

    /// The rows that have a record's or a card's id anywhere, oldest first, and rarely another.
    fn near(&self, id: &str) -> impl DoubleEndedIterator<Item = &Row> + use<'_> {
        let Index(hasher, places) = &self.content.index;
        let places = places.get_or_init(|| {
            let each = self.rows().iter().enumerate().flat_map(|(place, Row { id, key, .. })| {
                let ids = [&key.card, &key.answers, &key.replaces].into_iter().flatten().chain([id]);
                ids.map(move |id| (hasher.hash_one(id), place))
            });
            let mut places: Vec<_> = each.collect();
            places.sort_unstable();
            places
        });
        let hash = hasher.hash_one(id);
        let (start, end) =
            (places.partition_point(|it| it.0 < hash), places.partition_point(|it| it.0 <= hash));
        places[start..end].iter().map(|(_, place)| &self.rows()[*place])
    }

    /// The row that issued a card.
    pub fn issued(&self, card: &str) -> Option<&Row> {
        self.near(card).rfind(|row| row.key.card.as_deref() == Some(card))
    }

    /// The rows that record a card's answer: one, and another for each reply that came late.
    pub fn answers<'a>(&'a self, card: &'a str) -> impl Iterator<Item = &'a Row> {
        self.near(card).filter(move |row| row.key.answers.as_deref() == Some(card))
    }

    /// Whether nothing more may come of a card: it was answered or replaced, or its record has ended.
    pub fn is_spent(&self, card: &str) -> bool {
        let ends_record = |row: &Row| row.event >= Event::Rejected && row.event != Event::Outcome;
        let spends =
            |row: &Row| [&row.key.answers, &row.key.replaces].iter().any(|id| id.as_deref() == Some(card));
        self.near(card).any(spends) || self.issued(card).is_some_and(|row| self.of(&row.id).any(ends_record))
    }

    pub fn of<'a>(&'a self, record: &'a str) -> impl Iterator<Item = &'a Row> {
        self.near(record).filter(move |row| row.id == record)
    }

    /// Each record's furthest row.
    pub fn states(&self) -> BTreeMap<&str, &Row> {
        let owed: HashSet<_> = self.owed_revisions().iter().map(|row| row.id.as_str()).collect();
        let mut states = BTreeMap::<&str, &Row>::new();
        for row in
            self.rows().iter().filter(|row| row.event != Event::Revised || owed.contains(row.id.as_str()))
        {
            let state = states.entry(&row.id).or_insert(row);
            if row.event >= state.event {
                *state = row;
            }
        }
        states
    }

    /// For each Something else that has not led to a new card yet, the row with its fullest reply.
    pub fn owed_revisions(&self) -> Vec<&Row> {
        let replaced: HashSet<_> = self.rows().iter().filter_map(|row| row.key.replaces.as_ref()).collect();
        let closed: HashSet<_> =
            self.rows().iter().filter(|row| row.event == Event::Closed).map(|row| &row.id).collect();
        let mut owed = BTreeMap::<&str, &Row>::new();
        for row in self.rows().iter().filter(|row| row.event == Event::Revised && !closed.contains(&row.id)) {
            if row.key.answers.as_ref().is_some_and(|card| !replaced.contains(card)) {
                let kept = owed.entry(&row.id).or_insert(row);
                if (row.time, row.note.len()) > (kept.time, kept.note.len()) {
                    *kept = row;
                }
            }
        }
        owed.into_values().collect()
    }

    /// Actions that started and have no end.
    pub fn unfinished(&self) -> Vec<&Row> {
        let ends = |row: &&Row| matches!(row.event, Event::Done | Event::Failed | Event::Unknown);
        let mut seen: HashSet<_> = self.rows().iter().filter(ends).map(|row| &row.id).collect();
        self.rows().iter().filter(|row| row.event == Event::Started && seen.insert(&row.id)).collect()
    }

    /// The latest row, of a record other than `except`, that proposed this fingerprint after `since`.
    pub fn proposed(&self, fingerprint: &str, since: Timestamp, except: Option<&str>) -> Option<&Row> {
        let same = |row: &&Row| {
            row.key.fingerprint.as_deref() == Some(fingerprint) && Some(row.id.as_str()) != except
        };
        self.rows().iter().rev().filter(same).find(|row| row.time > since || row.key.target.is_some())
    }

    /// The rows by which the owner closed a target for good.
    pub fn closed_targets(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.rows().iter().filter(|row| row.event == Event::Closed && row.key.target.is_some())
    }
}

impl Row {
    /// The kind of the card that this row issues.
    pub fn issues(&self) -> Kind {
        if self.event == Event::Proposed { Kind::Proposal } else { Kind::Ticket }
    }

    /// The tick that this row records.
    pub fn choice(&self) -> Option<Choice> {
        self.key.answers.as_ref()?;
        match self.event {
            _ if self.key.picked.is_some() => Some(Choice::Done),
            Event::Approved => Some(Choice::Approve),
            Event::Rejected => Some(Choice::Reject),
            Event::Revised => Some(Choice::SomethingElse),
            Event::Started => Some(Choice::Execute),
            Event::Closed => Some(Choice::Close),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::ledger::Content;
    use super::*;

    /// All in one second, so that time cannot be what orders them.
    const ROWS: [(char, &str, &str); 9] = [
        ('a', "proposed", "fp:f card:c1"),
        ('a', "revised", "answers:c1"),
        ('a', "proposed", "fp:g replaces:c1 card:c2"),
        ('b', "proposed", "fp:h card:c3"),
        ('b', "approved", "answers:c3 card:t3"),
        ('b', "started", "answers:t3"),
        ('c', "proposed", "fp:i card:c4"),
        ('c', "revised", "answers:c4"),
        ('c', "revised", "answers:c4"),
    ];

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn sorting_padding_and_repeating_rows_change_nothing(rows in Just([ROWS, ROWS].concat()).prop_shuffle(), pad in " {0,4}") {
            let line = |(id, event, key): &(char, &str, &str)| format!("|{pad}2027-01-01T00:00:00Z|{pad}r-{}{pad}|{event}|a \\| b||{key}{pad}|\n", id.to_string().repeat(16));
            let content = Content::of(vec![(rows.iter().map(line).collect(), String::new())]).unwrap().into();
            let ledger = Ledger { content, ..Ledger::default() };
            prop_assert_eq!(ledger.states().values().map(|row| row.event).collect::<Vec<_>>(), [Event::Proposed, Event::Started, Event::Revised]);
            prop_assert_eq!(["c1", "c2", "c3", "t3", "c4"].map(|card| ledger.is_spent(card)), [true, false, true, true, true]);
            prop_assert_eq!((ledger.owed_revisions().len(), ledger.unfinished().len()), (1, 1));
        }
    }
}
