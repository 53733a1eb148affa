//! The owner's edit of the action on a card. It never runs from that card: it is sealed on the next one, which needs a tick.

use std::collections::BTreeSet;

use crate::contract::Loop;
use crate::inbox::{Card, CardCopies, Reading};
use crate::records::{Proposal, Record, Row, seal};
use crate::vault::inert::{self, disguise};

/// How the copies of a card differ from the one that was issued.
#[derive(Debug, PartialEq)]
pub(super) enum Difference {
    None,
    /// Only in the action, which now has this text.
    Action(String),
    /// Likewise, and the edit cannot be used. Says why, and what to do.
    Unusable(String),
    Other,
}

/// A copy with no tick counts too if it has an edit, since sync may have parted an edit from its tick.
pub(super) fn compare(copies: &CardCopies, issued: &Row, record: &Record, definition: &Loop) -> Difference {
    let mut edits = BTreeSet::new();
    for (card, _) in copies.each() {
        match of_copy(card, issued, record, definition) {
            Difference::Action(text) => drop(edits.insert(text)),
            Difference::Other if card.reading() != Reading::Blank || has_new_action(card, record) => {
                return Difference::Other;
            }
            _ => {}
        }
    }

    let Some(text) = edits.pop_first() else { return Difference::None };
    let check = if record.proposal.command.is_some() { disguise::in_command } else { disguise::in_text };
    match inert::unshowable(&text).or(check(&text)) {
        _ if !edits.is_empty() => {
            Difference::Unusable("its copies have different edits; make them the same, or delete one".into())
        }
        _ if text.is_empty() => {
            Difference::Unusable("its action is empty; write one, or put the old one back".into())
        }
        _ if text.len() > Proposal::MAX_ACTION => {
            Difference::Unusable("its action is longer than 32 kB; shorten it".into())
        }
        Some(why) => Difference::Unusable(format!(
            "the edited action cannot be shown exactly, since {why}; type that part again"
        )),
        None if Some(text.as_str()) == record.proposal.exact_text() => Difference::None,
        None => Difference::Action(text),
    }
}

/// Whether the card shows an action that the record has never had.
pub(super) fn has_new_action(card: &Card, record: &Record) -> bool {
    let is_known = |action: &str| {
        record
            .note
            .outline()
            .code
            .iter()
            .any(|code| code.text.split_whitespace().eq(action.split_whitespace()))
    };
    record.proposal.exact_text().is_some() && card.action().is_some_and(|action| !is_known(action))
}

fn of_copy(card: &Card, issued: &Row, record: &Record, definition: &Loop) -> Difference {
    let has_old_choices = !card.options.is_empty() && card.options != definition.choices();
    if card.kind != issued.issues() || has_old_choices {
        return Difference::Other;
    }
    let is_sealed = |shown: &[String]| Some(seal::seal(shown, record, definition)) == issued.key.seal;
    let shown = card.shown();
    if is_sealed(&shown) {
        return Difference::None;
    }

    // If the seal holds with the record's action in the place of one code block, that block is all that changed.
    let Some(action) = record.proposal.exact_text() else { return Difference::Other };
    let is_edited = |place: &usize| {
        let mut restored = shown.clone();
        restored[*place] = format!("{action}\n");
        is_sealed(&restored)
    };
    let place = card.code_in_shown().take(4).find(is_edited);
    // A phone's keyboard may type a no-break space for a plain one.
    place.map_or(Difference::Other, |place| {
        Difference::Action(shown[place].replace('\u{A0}', " ").trim().to_string())
    })
}
