//! The parts of the two cards by which a loop learns: a spot check and a lesson.

use super::lesson::{Ground, Lesson, Score, Trial};
use super::proposal::{LeftOut, Proposal};
use crate::sys::text;
use crate::vault::{Markdown, inert, md};

/// The words beside an item's box.
pub(super) fn left_out(LeftOut { item, fate, .. }: &LeftOut) -> Markdown {
    let note = item.note.as_ref().map(|note| md!(", in {}", inert::link(note, note.stem())));
    md!(
        "{} *({}{})*",
        inert::literal(&text::clip(item.title.raw(), 160)),
        inert::literal(fate),
        note.unwrap_or_default()
    )
}

/// The items of a spot check, for its record.
pub(super) fn list(items: &[LeftOut]) -> Markdown {
    items.iter().zip(1usize..).map(|(item, number)| md!("{}. {}\n", number, left_out(item))).collect()
}

/// The blocks of a lesson: the rule, its replay, and what it rests on.
pub(super) fn lesson(
    proposal: &Proposal,
    lesson: &Lesson,
    preface: &Markdown,
    links: &Markdown,
) -> Vec<Markdown> {
    let rule = proposal.action.as_ref().map(|rule| md!("**Rule**\n{}", inert::fence(rule.raw())));
    let replaced: Markdown = lesson.replaces.iter().map(|old| md!("\n- {}", inert::literal(old))).collect();
    let label = if rule.is_some() { "In place of" } else { "To be removed" };
    let is_edited = proposal.action != lesson.tried;
    let grounds: Markdown =
        lesson.grounds.iter().zip(1usize..).map(|(it, number)| md!("{}. {}\n", number, ground(it))).collect();
    let title = md!("It rests on {} of yours", inert::count(lesson.grounds.len(), "decision"));
    let blocks = [
        Some(md!("# {}\n{}", proposal.title.literal(), preface)),
        rule,
        (!replaced.is_empty()).then(|| md!("**{}**{}", label, replaced)),
        Some(trial(&lesson.trial)),
        is_edited.then(|| "The replay was of the rule before your edit.".into()),
        Some(inert::folded("quote", &title, &md!("{}\n{}", grounds, links))),
    ];
    blocks.into_iter().flatten().collect()
}

fn ground(Ground { title, verdict, words, .. }: &Ground) -> Markdown {
    let words = (!words.is_empty()).then(|| md!(": “{}”", inert::literal(words)));
    md!("{} · **{}**{}", title.literal(), inert::literal(verdict), words.unwrap_or_default())
}

fn trial(trial: &Trial) -> Markdown {
    let Trial { without, with, .. } = trial;
    if with.replayed() == 0 {
        return "**It is untested**, since no other decision could be replayed.".into();
    }
    let row = |name: &'static str, share: fn(&Score) -> (usize, usize)| {
        let [(before, other), (after, _)] = [without, with].map(share);
        let all = before + other;
        (all > 0).then(|| md!("| {} | {} of {} | {} of {} |\n", name, before, all, after, all))
    };
    let rows = [
        row("Wanted, found", |it| (it.kept, it.lost)),
        row("Rejected, left out", |it| (it.avoided, it.repeated)),
    ];
    let judgement = match trial {
        _ if trial.is_convincing() => "That gain is unlikely to be chance.",
        Trial { gained, spoiled, .. } if gained == spoiled => {
            "That shows no gain, and is too few to rule out a small loss."
        }
        _ => "That is too few to prove a gain.",
    };
    let blind_spot = match with {
        Score { avoided: 0, repeated: 0, .. } => {
            " None was a rejection, so it may also bring cards that you do not want."
        }
        Score { kept: 0, lost: 0, .. } => {
            " None was an approval, so it may also cost you cards that you want."
        }
        _ => "",
    };
    md!(
        "**Replay** of {} that it was not drawn from:\n\n| | Without | With |\n|---|---|---|\n{}\n{}{}",
        inert::count(with.replayed(), "decision"),
        rows.into_iter().flatten().collect::<Markdown>(),
        judgement,
        blind_spot
    )
}
