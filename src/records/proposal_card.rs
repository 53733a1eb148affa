//! A proposal as the owner sees it, on its card and on its ticket.

use super::action::Action;
use super::proposal::{Evidence, Proposal};
use super::record::Record;
use super::row::{Event, Row, RowKey};
use super::{receipt, seal};
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::inbox::{Draft, Kind};
use crate::sys::Result;
use crate::sys::id::CardId;
use crate::vault::{Change, Markdown, VaultPath, inert, md};
use crate::workspace::Workspace;

/// A card that is ready to be written, and the ledger row that vouches for it.
pub struct Issue {
    pub id: CardId,
    pub path: VaultPath,
    pub card: Change,
    pub row: Row,
}

/// `remark` goes under the title and in the row. `key` is what the row says besides the card and its seal.
pub fn issue(
    workspace: &Workspace,
    definition: &Loop,
    record: &Record,
    kind: Kind,
    id: CardId,
    remark: &str,
    key: RowKey,
) -> Result<Issue> {
    let proposal = &record.proposal;
    let remark_line =
        if remark.is_empty() { Markdown::default() } else { md!("*{}*\n\n", inert::line(remark)) };
    let prose = md!(
        "{}\n\n{}\n\n{} · {}",
        describe(definition, proposal, &remark_line),
        consequence(workspace, definition, proposal, kind)?,
        inert::link(&record.note.path, "Record"),
        inert::link(&receipt::of_proposal(workspace, definition, &proposal.run)?, "Run"),
    );

    let mut draft = Draft::new(id.clone(), kind, &definition.name, proposal.title.raw(), prose);
    draft.items = proposal
        .items
        .iter()
        .map(|item| md!("{}: {}", item_link(&item.path), inert::line(&item.reason)))
        .collect();
    draft.extra.push(("record", format!("[[{}]]", record.note.path.trim_end_matches(".md"))));

    let key =
        RowKey { card: Some(id.clone()), seal: Some(seal::seal(&draft.shown(), record, definition)), ..key };
    let event = if kind == Kind::Ticket { Event::Approved } else { Event::Proposed };
    Ok(Issue {
        id,
        path: workspace.inbox().path_for(&draft),
        card: workspace.inbox().issue(&draft),
        row: Row::new(event, proposal, remark, key),
    })
}

/// The title, facts, summary, quotes and exact action. `preface` goes under the title.
pub fn describe(definition: &Loop, proposal: &Proposal, preface: &Markdown) -> Markdown {
    let mut blocks = vec![md!("# {}\n{}{}", proposal.title.line(), preface, proposal.summary.prose())];
    let label = |name: &str| {
        let (first, rest) = name.split_at(name.ceil_char_boundary(1));
        inert::line(&(first.to_uppercase() + &rest.replace('_', " ")))
    };
    let fields = proposal.fields.iter().map(|(name, value)| {
        md!("- **{}:** {}", label(name), inert::line(value.as_str().unwrap_or_default()))
    });
    let score = proposal.score.map(|score| md!("- **Score:** {} of 100", score));
    blocks.push(Markdown::join(fields.chain(score), "\n"));
    for evidence in &proposal.evidence {
        let judged =
            evidence.criterion.as_ref().zip(evidence.score).filter(|_| definition.contract.rubric.len() > 1);
        let judged = judged
            .map(|(criterion, score)| md!(" · {} {}/10", inert::line(criterion), score))
            .unwrap_or_default();
        blocks.push(quotation(evidence, &judged));
    }
    for (label, exact) in [("Action", &proposal.action), ("Command", &proposal.command)] {
        blocks.extend(exact.iter().map(|exact| md!("**{}**\n{}", label, inert::fence(exact.raw()))));
    }

    Markdown::join(blocks.iter().map(Markdown::trimmed_end).filter(|block| !block.is_empty()), "\n\n")
}

/// A checked quote with its source. `remark` follows the source.
pub fn quotation(evidence: &Evidence, remark: &Markdown) -> Markdown {
    let source = match evidence.note() {
        Some(path) => inert::link_to(&path),
        None => inert::line(&evidence.source),
    };
    md!("> “{}”\n> — {}{}", evidence.quote.line(), source, remark)
}

/// A link that shows the folder too, since files in one batch often have the same name.
pub fn item_link(path: &VaultPath) -> Markdown {
    let label = path.strip_suffix(".md").unwrap_or(path);
    // With a label, the words stay as they are when Obsidian mends the link after a rename.
    if path.contains(['#', '^']) {
        inert::line(path)
    } else {
        inert::link(path, &label.replace('/', " › "))
    }
}

/// Says what the card's first box does.
fn consequence(
    workspace: &Workspace,
    definition: &Loop,
    proposal: &Proposal,
    kind: Kind,
) -> Result<Markdown> {
    let Some(action) = Action::of(definition, proposal) else {
        return Ok("**Approve** records your yes. Nothing runs.".into());
    };
    let does = match action {
        Action::Batch => return Ok("**Done** is the approval, and there is no ticket.".into()),
        Action::Builtin(call) => inert::line(&workspace.builtins.describe_action(workspace, call)?),
        Action::Script(script) => inert::line(&format!("runs your script: {script}")),
        Action::Command(_) => "runs the command exactly as shown, with no model.".into(),
        Action::Instruction(_) => md!(
            "hands the action to an agent, whose instructions are:\n> {}\n",
            inert::line(definition.contract.action.as_deref().unwrap_or_default())
        ),
    };

    let granted = action.granted(definition);
    let terms: Markdown =
        granted.iter().map(|(label, text)| md!("\n- {}: {}", label, inert::line(text))).collect();
    Ok(match kind {
        Kind::Ticket => md!("**Execute** {}{}", does, terms),
        _ if definition.values().is_on(Key::ExecuteOnApprove) => {
            md!("There is no ticket: **Approve** at once {}{}", does, terms)
        }
        _ => "**Approve** makes a ticket. Nothing runs until you tick Execute there.".into(),
    })
}
