//! A proposal as the owner sees it, and the seal that ties a tick to what was seen.

use super::define::Loop;
use super::define::keys::{FOR_ACTION, Key, TABLE, Type};
use super::memory::{Event, Evidence, Proposal, Record, Row, RowKey};
use super::running::receipt;
use super::{Workspace, builtins};
use crate::inbox::{Draft, Kind};
use crate::sys::text;
use crate::vault::{Change, inert};

/// A card that is ready to be written, and the ledger row that vouches for it.
pub struct Issue {
    pub id: String,
    pub card: Change,
    pub row: Row,
}

/// `remark` goes under the title and in the row; `key` is what the row says besides the card.
pub fn issue(
    workspace: &Workspace,
    subject: &Loop,
    record: &Record,
    kind: Kind,
    id: String,
    remark: &str,
    key: RowKey,
) -> Issue {
    let remark_line =
        if remark.is_empty() { String::new() } else { format!("*{}*\n\n", inert::line(remark)) };
    let prose = format!(
        "{}\n\n{}",
        describe(subject, &record.proposal, &remark_line),
        consequence(workspace, subject, &record.proposal, kind)
    );
    let links = [
        (record.note.path.clone(), "Record"),
        (receipt::of_proposal(workspace, subject, &record.proposal.run), "Run"),
    ];
    let prose = format!("{prose}\n\n{}", links.map(|(path, label)| inert::link(&path, label)).join(" · "));
    let mut draft = Draft::new(id.clone(), kind, &subject.name, record.proposal.title.raw(), prose);
    draft.items = record
        .proposal
        .items
        .iter()
        .map(|item| format!("{}: {}", item_link(&item.path), inert::line(&item.reason)))
        .collect();
    draft.extra.push(("record", format!("[[{}]]", record.note.path.trim_end_matches(".md"))));
    let key = RowKey { card: Some(id.clone()), seal: Some(seal(&draft.shown(), record, subject)), ..key };
    let event = if kind == Kind::Ticket { Event::Approved } else { Event::Proposed };
    Issue { id, card: workspace.inbox().issue(&draft), row: Row::new(event, &record.proposal, remark, key) }
}

/// The title, facts, summary, quotes and exact action. `preface` is safe Markdown.
pub fn describe(subject: &Loop, proposal: &Proposal, preface: &str) -> String {
    let mut blocks = vec![format!("# {}\n{preface}{}", proposal.title.line(), proposal.summary.prose())];
    let label = |name: &str| {
        let (first, rest) = name.split_at(name.ceil_char_boundary(1));
        inert::line(&(first.to_uppercase() + &rest.replace('_', " ")))
    };
    let fields = proposal.fields.iter().map(|(name, value)| {
        format!("- **{}:** {}", label(name), inert::line(value.as_str().unwrap_or_default()))
    });
    let score = proposal.score.map(|score| format!("- **Score:** {score} of 100"));
    blocks.push(fields.chain(score).collect::<Vec<_>>().join("\n"));
    for evidence in &proposal.evidence {
        let judged =
            evidence.criterion.as_ref().zip(evidence.score).filter(|_| subject.contract.rubric.len() > 1);
        let judged = judged
            .map(|(criterion, score)| format!(" · {} {score}/10", inert::line(criterion)))
            .unwrap_or_default();
        blocks.push(quotation(evidence, &judged));
    }
    for (label, exact) in [("Action", &proposal.action), ("Command", &proposal.command)] {
        blocks.extend(exact.iter().map(|exact| format!("**{label}**\n{}", inert::fence(exact.raw()))));
    }
    blocks
        .iter()
        .map(|block| block.trim_end())
        .filter(|block| !block.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// A checked quote with its source. `remark` is safe Markdown.
pub fn quotation(evidence: &Evidence, remark: &str) -> String {
    let source =
        if evidence.in_vault { inert::link_to(&evidence.source) } else { inert::line(&evidence.source) };
    format!("> “{}”\n> — {source}{remark}", evidence.quote.line())
}

/// A link that shows the folder too, since files in one batch often have the same name.
pub fn item_link(path: &str) -> String {
    let label = path.strip_suffix(".md").unwrap_or(path);
    // With a label, the words stay as they are when Obsidian mends the link after a rename.
    if path.contains(['#', '^']) {
        inert::line(path)
    } else {
        inert::link(path, &label.replace('/', " › "))
    }
}

/// Whether approving this proposal leads to anything being run.
pub fn leads_to_action(subject: &Loop, proposal: &Proposal) -> bool {
    proposal.action.is_some()
        || proposal.command.is_some()
        || subject.values().text(Key::ActionScript).is_some()
}

/// What the first box does, in words.
fn consequence(workspace: &Workspace, subject: &Loop, proposal: &Proposal, kind: Kind) -> String {
    let (script, grants) = (
        subject.values().text(Key::ActionScript).filter(|_| proposal.command.is_none()),
        subject.grants(FOR_ACTION),
    );
    let does = match script {
        Some(script) => inert::line(
            &builtins::describe(workspace, workspace.builtins.actions, script).unwrap_or_default(),
        ),
        None if proposal.command.is_some() => "runs the command exactly as shown, with no model.".to_string(),
        None => format!(
            "hands the action to an agent, whose instructions are:\n> {}\n",
            inert::line(subject.contract.action.as_deref().unwrap_or_default())
        ),
    };
    // A script is the owner's own, and of the grants only its secrets apply.
    let mut granted: Vec<_> =
        grants.describe().into_iter().filter(|(label, _)| script.is_none() || *label == "Secrets").collect();
    granted.extend(
        grants
            .tools
            .iter()
            .filter(|_| script.is_none() && proposal.command.is_none())
            .map(|tools| ("Tools", tools.join(", "))),
    );
    let terms: String =
        granted.iter().map(|(label, text)| format!("\n- {label}: {}", inert::line(text))).collect();
    match kind {
        _ if !proposal.items.is_empty() => "**Done** is the approval, and there is no ticket.".to_string(),
        _ if !leads_to_action(subject, proposal) => "**Approve** records your yes. Nothing runs.".to_string(),
        Kind::Ticket => format!("**Execute** {does}{terms}"),
        _ if subject.values().is_on(Key::ExecuteOnApprove) => {
            format!("There is no ticket: **Approve** at once {does}{terms}")
        }
        _ => "**Approve** makes a ticket. Nothing runs until you tick Execute there.".to_string(),
    }
}

/// Covers what the card showed, the record's data, and what the contract says of actions. A key
/// that is not set adds nothing, so new keys leave old seals as they are.
pub fn seal(shown: &[String], record: &Record, subject: &Loop) -> String {
    let values = subject.values();
    let mut terms: Vec<_> = TABLE
        .iter()
        .filter(|row| row.name.starts_with("action_") || row.key == Key::ExecuteOnApprove)
        .filter_map(|row| {
            let value = match row.kind {
                Type::Checkbox => values.is_on(row.key).then(|| "true".to_string())?,
                Type::List => serde_json::json!(values.given_list(row.key)?).to_string(),
                _ => values.text(row.key)?.to_string(),
            };
            Some(format!("{}={value}", row.name))
        })
        .collect();
    terms.sort();
    let section = text::plain(subject.contract.action.as_deref().unwrap_or_default());
    text::digest([text::digest(shown), record.data.to_string(), section, text::digest(terms)])
}
