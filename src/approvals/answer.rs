//! `answer`: a tick from the terminal.

use crate::inbox::later;
use crate::inbox::{Card, Choice};
use crate::records::waiting;
use crate::sys::clock;
use crate::sys::id::CardId;
use crate::sys::{Error, Result};
use crate::vault::inert;
use crate::vault::{Change, Note};
use crate::workspace::{Workspace, settle};

/// Ticks a box as the owner would, and gives the card's loop. The next sweep acts on it without waiting for it to settle.
pub fn answer(
    workspace: &Workspace,
    id: &str,
    choice: &str,
    reply: &str,
    action: Option<&str>,
) -> Result<String> {
    let unknown = || {
        Error::usage(format!("no card with the id `{id}` is waiting")).fix("`loopvault inbox` lists them.")
    };
    let id = &CardId::parse(id).ok_or_else(unknown)?;
    let writer = workspace.writer()?;
    let inbox = workspace.inbox();
    let Some(mut copies) = inbox.find(id)? else {
        let answered = |path| Error::new("this card has been answered already").file(path);
        return Err(inbox.filed(id)?.map_or_else(unknown, answered));
    };
    let picked = picked(copies.card(), choice);
    let choice = if picked.is_some() { Choice::Done } else { chosen(copies.card(), choice)? };
    if copies.card().needs_reply(choice) && reply.trim().is_empty() {
        return Err(
            Error::usage(format!("{} needs a reply", choice.label())).fix("Add --reply \"your words\".")
        );
    }
    if choice == Choice::Later {
        later::return_time(reply, &clock::now().to_zoned_datetime(workspace.settings.values.zone()))
            .map_err(Error::usage)?;
    }

    let mut changes = vec![];
    for (card, _) in copies.each() {
        let marked = picked
            .as_ref()
            .and_then(|picked| Card::parse(Note::parse(&card.note.path, card.with_items(picked))));
        let edited = action.map(|action| with_action(card, action)).transpose()?;
        changes.push(Change::Replace {
            path: card.note.path.clone().into(),
            before: card.note.text.clone(),
            text: marked.as_ref().or(edited.as_ref()).unwrap_or(card).answered(choice, reply)?,
        });
    }
    writer.commit("answer", &changes)?;
    inbox.find(id)?.map_or(Ok(()), |copies| settle::declare_still(workspace, &copies))?;
    waiting::assign(workspace, &workspace.loops()?, std::slice::from_mut(&mut copies));
    Ok(copies.card().loop_name.clone())
}

fn with_action(card: &Card, action: &str) -> Result<Card> {
    if let Some(why) = inert::unshowable(action) {
        return Err(Error::usage(format!("the action cannot be shown exactly, since {why}")));
    }
    let edited = card.with_action(action).and_then(|text| Card::parse(Note::parse(&card.note.path, text)));
    edited.ok_or_else(|| Error::usage("this card has no action to edit").fix("Leave out --action."))
}

/// The items of a batch that `1,3` or `all` names.
fn picked(card: &Card, said: &str) -> Option<Vec<usize>> {
    let place = |number: &str| {
        number.trim().parse::<usize>().ok()?.checked_sub(1).filter(|place| *place < card.items)
    };
    if said == "all" && card.items > 0 {
        Some((0..card.items.min(1000)).collect())
    } else {
        said.split(',').map(place).collect()
    }
}

/// By its exact label, else by its letters, else by an option's number. Only one may fit.
fn chosen(card: &Card, said: &str) -> Result<Choice> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let choices = card.choices();
    let find = |is_it: &dyn Fn(Choice) -> bool| {
        let mut fitting = choices.iter().copied().filter(|choice| is_it(*choice));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    let found = find(&|choice| card.label(choice) == said)
        .or_else(|| find(&|choice| !letters(said).is_empty() && letters(card.label(choice)) == letters(said)))
        .or_else(|| find(&|choice| matches!(choice, Choice::Option(index) if said.parse() == Ok(index + 1))));
    found.ok_or_else(|| {
        let word = |choice: &Choice| match choice {
            Choice::Option(index) => format!("{} ({})", index + 1, card.label(*choice)),
            fixed => fixed.label().to_lowercase().replace(' ', "-"),
        };
        let batch = (card.items > 0).then(|| "all, or the items' numbers, such as 1,3".to_string());
        let words: Vec<_> = choices.iter().map(word).chain(batch).collect();
        Error::usage(format!("`{said}` is not an answer to this {}", card.kind.name()))
            .fix(format!("Say {}.", words.join(" or ")))
    })
}
