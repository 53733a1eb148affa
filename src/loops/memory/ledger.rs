//! `ledger.md` as a file: a table that is only ever added to.

use std::cell::RefCell;
use std::rc::Rc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::history::Index;
use super::{Proposal, Record};
use crate::inbox::{Answer, Choice};
use crate::loops::define::Loop;
use crate::sys::{Error, Result, clock, text};
use crate::vault::{Change, Entry, Vault, inert, markdown, names};

const COLUMNS: [&str; 6] = ["Time", "Id", "Event", "Subject", "Note", "Key"];
/// The ledger continues in a new file at this size, well under what Obsidian Sync carries.
const FILE_LIMIT: usize = 1_000_000;
const NOTE_LIMIT: usize = 4000;

/// In the order in which they can happen, which settles rows that share a second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Proposed,
    Revised,
    Approved,
    Rejected,
    Closed,
    Started,
    Unknown,
    Failed,
    Done,
    Outcome,
}

impl Event {
    const NAMES: [(Self, &str); 10] = [
        (Self::Proposed, "proposed"),
        (Self::Revised, "revised"),
        (Self::Approved, "approved"),
        (Self::Rejected, "rejected"),
        (Self::Closed, "closed"),
        (Self::Started, "started"),
        (Self::Unknown, "unknown"),
        (Self::Failed, "failed"),
        (Self::Done, "done"),
        (Self::Outcome, "outcome"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub time: Timestamp,
    pub event: Event,
    /// The record's.
    pub id: String,
    pub subject: String,
    pub note: String,
    pub key: RowKey,
}

/// The last column: `name:value` words.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub fingerprint: Option<String>,
    /// The card that this row issues, and its seal.
    pub card: Option<String>,
    pub seal: Option<String>,
    /// The card whose answer this row records.
    pub answers: Option<String>,
    /// The card that `card` takes the place of.
    pub replaces: Option<String>,
    /// The target that this row closes for good.
    pub target: Option<String>,
    /// The numbers of the items that were ticked on a batch card, such as `1,4`, or `none`.
    pub picked: Option<String>,
}

impl RowKey {
    /// For the row that records an answer.
    pub fn answering(card: &str, answer: &Answer) -> Self {
        let numbers: Vec<_> = answer.picked.iter().map(|index| (index + 1).to_string()).collect();
        let picked = if numbers.is_empty() { "none".to_string() } else { numbers.join(",") };
        Self {
            answers: Some(card.to_string()),
            picked: (answer.choice == Choice::Done).then_some(picked),
            ..Self::default()
        }
    }

    fn members(&mut self) -> [(&'static str, &mut Option<String>); 7] {
        let Self { fingerprint, card, seal, answers, replaces, target, picked } = self;
        [
            ("fp", fingerprint),
            ("answers", answers),
            ("replaces", replaces),
            ("card", card),
            ("seal", seal),
            ("target", target),
            ("picked", picked),
        ]
    }

    fn read(cell: &str) -> Self {
        let mut key = Self::default();
        for (name, value) in key.members() {
            *value = cell
                .split_whitespace()
                .find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))
                .map(str::to_string);
        }
        key
    }

    fn write(mut self) -> String {
        let words =
            self.members().into_iter().filter_map(|(name, value)| Some(format!("{name}:{}", value.take()?)));
        words.collect::<Vec<_>>().join(" ")
    }
}

impl Row {
    pub fn new(event: Event, proposal: &Proposal, note: &str, key: RowKey) -> Self {
        let (subject, note) = (proposal.title.raw().to_string(), note.to_string());
        Self { time: clock::now(), event, id: proposal.id.clone(), subject, note, key }
    }

    /// What the `Note` column gives back of `text`.
    pub fn note_of(text: &str) -> String {
        text::one_line(&inert::read_cell(&inert::line(&text::clip(text, NOTE_LIMIT))))
    }

    fn line(&self) -> String {
        let (subject, note) = (inert::cell(&self.subject), inert::cell(&text::clip(&self.note, NOTE_LIMIT)));
        let (time, key) = (clock::utc(self.time), inert::cell(&self.key.clone().write()));
        format!("| {time} | {} | {} | {subject} | {note} | {key} |\n", self.id, self.event.name())
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub(super) content: Rc<Content>,
    /// The file that new rows go to, and whether it ends in our table.
    pub(super) tail: (String, bool),
}

#[derive(Debug, Default)]
pub(super) struct Content {
    /// Oldest first, each once, whatever order or copies the files have.
    pub rows: Vec<Row>,
    /// Table lines that are not ours, such as those of a ledger that was kept by hand.
    pub older: Vec<String>,
    pub index: Index,
    /// Each file's path and text, and whether it ends in our table.
    files: Vec<(String, String, bool)>,
}

thread_local! {
    /// A run loads its ledger afresh at several points, and a long one is slow to parse.
    static LAST: RefCell<Rc<Content>> = RefCell::default();
}

impl Ledger {
    /// `ledger.md`, its continuations and any conflict copies.
    pub(super) fn files(vault: &Vault, subject: &Loop) -> Result<Vec<Entry>> {
        let entries = vault.list_named(&subject.folder, |name| name.starts_with("ledger"))?;
        Ok(entries.into_iter().filter(Entry::is_note).collect())
    }

    /// Reads all of its files as one.
    pub fn load(vault: &Vault, subject: &Loop) -> Result<Self> {
        let path = |part: usize| {
            subject.path(&if part == 1 { "ledger.md".to_string() } else { format!("ledger-{part}.md") })
        };
        let read = |entry: Entry| Ok((vault.text(&entry.path)?.unwrap_or_default(), entry.path));
        let files: Vec<_> = Self::files(vault, subject)?.into_iter().map(read).collect::<Result<_>>()?;
        let mut content = LAST.take();
        if !content
            .files
            .iter()
            .map(|(path, text, _)| (text, path))
            .eq(files.iter().map(|(text, path)| (text, path)))
        {
            drop(content);
            content = Rc::new(Content::of(files)?);
        }
        LAST.set(Rc::clone(&content));
        let part = |(path, text, is_open): &(String, String, bool)| {
            let number = names::stem(path).strip_prefix("ledger-").and_then(|part| part.parse::<u16>().ok());
            let number = number.map(usize::from).or((names::file_name(path) == "ledger.md").then_some(1));
            Some((number?, *is_open, text.len() >= FILE_LIMIT))
        };
        let last = content.files.iter().filter_map(part).max();
        let tail = match last {
            Some((last, _, true)) => (path(last + 1), false),
            Some((last, is_open, false)) => (path(last), is_open),
            None => (path(1), false),
        };
        let has_records = || {
            Ok::<_, Error>(
                vault
                    .list(&subject.path(Record::FOLDER))?
                    .iter()
                    .any(|entry| Proposal::is_id(names::stem(&entry.path))),
            )
        };
        if last.is_none() && content.rows.is_empty() && has_records()? {
            let error = Error::new("the loop has records, but its ledger is missing").file(path(1));
            return Err(
                error.fix("Wait for sync, or restore it. To start afresh, move the records folder away too.")
            );
        }
        Ok(Self { content, tail })
    }

    /// Starts the table if there is none to add to, so that no record can exist without a ledger.
    pub fn start_table(&mut self) -> Option<Change> {
        let header = (!self.tail.1).then(|| self.append(&[]));
        self.tail.1 = true;
        header
    }

    pub fn append(&self, rows: &[Row]) -> Change {
        let (path, is_open) = &self.tail;
        let header = if *is_open {
            String::new()
        } else {
            format!("\n| {} |\n|{}\n", COLUMNS.join(" | "), "---|".repeat(COLUMNS.len()))
        };
        Change::Append { path: path.clone(), text: header + &rows.iter().map(Row::line).collect::<String>() }
    }
}

impl Content {
    /// From each file's text and path.
    pub(super) fn of(files: Vec<(String, String)>) -> Result<Self> {
        let mut content = Self::default();
        for (text, path) in files {
            if text.trim().is_empty() {
                return Err(Error::new("the ledger is empty")
                    .file(path)
                    .fix("Wait for sync, or restore it. If it never held anything, delete it."));
            }
            let is_open = content.read(&text).map_err(|error| error.file(&path))?;
            content.files.push((path, text, is_open));
        }
        content.rows.sort();
        content.rows.dedup();
        Ok(content)
    }

    /// True if the text ends in a table with our columns in our order.
    fn read(&mut self, text: &str) -> Result<bool> {
        let usual = [0, 1, 2, 3, 4, 5];
        let (mut order, mut in_our_table, mut is_open) = (usual, false, false);
        for (index, line) in text.trim_start_matches('\u{FEFF}').lines().enumerate() {
            let Some(cells) = markdown::cells(line) else {
                (in_our_table, is_open) = (false, false);
                continue;
            };
            let found = COLUMNS
                .map(|name| cells.iter().position(|cell| cell.trim_matches('*').eq_ignore_ascii_case(name)));
            let cell = |column: usize| cells.get(order[column]).map(|cell| inert::read_cell(cell));
            if found.iter().all(Option::is_some) {
                (order, in_our_table) = (found.map(Option::unwrap_or_default), true);
            } else if let Some(id) = cell(1).filter(|id| Proposal::is_id(id)) {
                let row = || {
                    let time = cell(0).and_then(|time| {
                        time.parse()
                            .ok()
                            .or_else(|| TimeZone::UTC.to_timestamp(time.parse::<DateTime>().ok()?).ok())
                    })?;
                    let event = cell(2)
                        .and_then(|name| {
                            Event::NAMES.into_iter().find(|(_, known)| name.eq_ignore_ascii_case(known))
                        })?
                        .0;
                    Some(Row {
                        time,
                        event,
                        id,
                        subject: cell(3)?,
                        note: cell(4)?,
                        key: RowKey::read(&cell(5)?),
                    })
                };
                let damaged = || {
                    Error::new("this row of the ledger is damaged")
                        .line(index + 1)
                        .fix("Restore it from your sync tool's history.")
                };
                self.rows.push(row().ok_or_else(damaged)?);
            } else if !markdown::is_rule(&cells) {
                self.older.push(cells.join(" | "));
            }
            is_open = in_our_table && order == usual;
        }
        Ok(is_open)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::vault::Untrusted;
    use crate::vault::inert::tests::hostile;

    fn written(subject: &str, note: &str) -> String {
        let proposal = Proposal {
            id: "r-0123456789abcdef".into(),
            title: Untrusted::new(subject),
            ..Proposal::default()
        };
        let key = RowKey { fingerprint: Some("f".into()), card: Some("c-1".into()), ..RowKey::default() };
        let Change::Append { text, .. } =
            Ledger::default().append(&[Row::new(Event::Proposed, &proposal, note, key)])
        else {
            unreachable!()
        };
        text
    }

    #[test]
    fn an_older_table_is_kept_apart_and_a_cut_row_is_an_error() {
        let mut ledger = Content::default();
        assert!(!ledger.read("| Date | Repo |\n|--|--|\n| May | a/b |\n").unwrap());
        assert!(ledger.read(&written("a | b", "")).unwrap());
        assert_eq!(
            (ledger.older.join("; ").as_str(), ledger.rows[0].subject.as_str()),
            ("Date | Repo; May | a/b", "a | b")
        );
        let whole = written("a", "");
        assert_eq!(Content::default().read(&whole[..whole.find("osed").unwrap()]).unwrap_err().line, Some(4));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_text_can_forge_or_break_a_row(subject in hostile(), note in hostile()) {
            let mut ledger = Content::default();
            prop_assert!(ledger.read(&written(&subject, &note)).unwrap());
            prop_assert_eq!((ledger.rows.len(), ledger.rows[0].key.card.as_deref()), (1, Some("c-1")));
        }
    }
}
