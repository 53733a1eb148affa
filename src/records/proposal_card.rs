//! A proposal as the owner sees it, on its card and on its ticket.

use std::collections::BTreeMap;

use super::action::Action;
use super::proposal::{Address, Evidence, Proposal};
use super::record::Record;
use super::row::{Event, Row, RowKey};
use super::{receipt, seal};
use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::inbox::{self, Draft, Kind};
use crate::sys::Result;
use crate::sys::id::CardId;
use crate::tools::Origin;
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
        if remark.is_empty() { Markdown::default() } else { md!("*{}*\n\n", inert::literal(remark)) };
    let prose = md!(
        "{}\n\n{}\n\n{} · {}",
        describe(proposal, &remark_line),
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

    draft.extra.push((inbox::PROMPT, proposal.prompt.clone()));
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

/// All that a model wrote in a proposal, from the data that its action gets. `preface` goes under the title.
///
/// Bold labels, lists, quotations and code blocks are the runtime's alone, since a model's text is only ever literal.
pub fn describe(proposal: &Proposal, preface: &Markdown) -> Markdown {
    let mut blocks =
        vec![md!("# {}\n{}{}", proposal.title.literal(), preface, proposal.summary.literal_lines())];
    let label = |name: &str| {
        let (first, rest) = name.split_at(name.ceil_char_boundary(1));
        inert::line(&(first.to_uppercase() + &rest.replace('_', " ")))
    };
    let fields = proposal.fields.iter().map(|(name, value)| {
        md!("- **{}:** {}", label(name), inert::literal(value.as_str().unwrap_or_default()))
    });
    let score = proposal.score.map(|score| md!("- **Score:** {} of 100", score));
    blocks.push(Markdown::join(fields.chain(score), "\n"));
    for evidence in &proposal.evidence {
        // The score of the only quote is the proposal's own.
        let judged = evidence.criterion.as_ref().zip(evidence.score).filter(|_| proposal.evidence.len() > 1);
        let judged = judged
            .map(|(criterion, score)| md!(" · {} {}/10", inert::line(criterion), score))
            .unwrap_or_default();
        blocks.push(quotation(evidence, &judged));
    }
    for (label, exact) in [("Action", &proposal.action), ("Command", &proposal.command)] {
        blocks.extend(exact.iter().map(|exact| md!("**{}**\n{}", label, inert::fence(exact.raw()))));
    }

    blocks.push(addresses(&proposal.addresses));
    Markdown::join(blocks.iter().map(Markdown::trimmed_end).filter(|block| !block.is_empty()), "\n\n")
}

/// Says where the addresses that are not the owner's came from, with a line for each source.
fn addresses(addresses: &[Address]) -> Markdown {
    if addresses.is_empty() {
        return Markdown::default();
    }

    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for Address { address, source } in addresses {
        let remark = if address.raw().is_ascii() { "" } else { " (not all plain letters)" };
        by_source.entry(source).or_default().push(md!("{}{}", address.literal(), remark));
    }

    let lines = by_source.into_iter().map(|(source, addresses)| {
        let source = source.as_deref().map_or("nowhere that the run saw".into(), inert::literal);
        md!("- From {}: {}", source, Markdown::join(addresses, ", "))
    });
    md!("**Addresses that are not from you**\n{}", Markdown::join(lines, "\n"))
}

/// A checked quote with its source. `remark` follows the source.
pub fn quotation(evidence: &Evidence, remark: &Markdown) -> Markdown {
    let source = match evidence.origin() {
        Origin::Note(path) => inert::link_to(&path),
        Origin::Command(command) => {
            md!("the output of a command that the model wrote: {}", inert::literal(&command))
        }
        other => inert::literal(&other.describe()),
    };
    md!("> “{}”\n> — {}{}", evidence.quote.literal(), source, remark)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;
    use crate::vault::Untrusted;

    fn markup() -> impl Strategy<Value = String> {
        let marks = "\n,\n,\n\n, ,    ,> ,- ,[[,]],**,__,==,%%,```,---,[^1],7. ,90) ,<b>,<!--,&lt;,Score:,“q”,a,bc,a@b.c";
        let pieces =
            marks.split(',').map(String::from).chain("-*+=_~#|^%$!&:.)(<>\\`[]".chars().map(String::from));
        prop::collection::vec(prop::sample::select(Vec::from_iter(pieces)), 0..30)
            .prop_map(|pieces| pieces.concat())
    }

    /// What a reader sees of a card, and each piece of structure in it besides paragraphs and links to notes.
    fn render(card: &str) -> (String, Vec<String>) {
        let extensions = Options::ENABLE_WIKILINKS
            | Options::ENABLE_TABLES
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_MATH
            | Options::ENABLE_TASKLISTS;
        let mut seen = String::new();
        let mut structure = vec![];
        for event in Parser::new_ext(card, extensions) {
            match event {
                Event::Text(text) | Event::Code(text) => seen += &text,
                Event::Start(Tag::Paragraph | Tag::Link { .. })
                | Event::End(TagEnd::Paragraph | TagEnd::Link)
                | Event::SoftBreak => {}
                other => structure.push(format!("{other:?}")),
            }
        }
        (seen, structure)
    }

    fn proposal([title, summary, field, quote, command]: [&str; 5]) -> Proposal {
        Proposal {
            title: Untrusted::new(format!("T{title}")),
            summary: Untrusted::new(summary),
            fields: [("to".to_string(), format!("F{field}").into())].into_iter().collect(),
            evidence: vec![Evidence::new(quote.to_string(), &Origin::Command(command.to_string()))],
            score: Some(50),
            ..Proposal::default()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1500, ..crate::seeded() })]

        #[test]
        fn all_that_a_model_wrote_shows_on_the_card(texts in prop::array::uniform5(markup()), action in markup()) {
            // Only the marks around a link or inline code may go, since they hide nothing.
            let shown = |text: &str| text.replace(|c: char| c.is_whitespace() || "[]`".contains(c), "");
            let action = Some(action).filter(|action| inert::unshowable(action).is_none());
            let proposal = Proposal { action: action.clone().map(Untrusted::new), ..proposal(texts.each_ref().map(String::as_str)) };
            let card = describe(&proposal, &Markdown::default());
            let (seen, _) = render(&card);
            for text in &texts {
                prop_assert!(shown(&seen).contains(&shown(text)), "{text:?} is not in {seen:?}, from {card:?}");
            }
            prop_assert!(action.is_none_or(|action| seen.contains(&action)));
        }

        #[test]
        fn no_text_of_a_models_renders_as_evidence_or_any_other_part(texts in prop::array::uniform5(markup())) {
            let structure = |texts| render(&describe(&proposal(texts), &Markdown::default())).1;
            prop_assert_eq!(structure(texts.each_ref().map(String::as_str)), structure(["a"; 5]));
        }
    }
}
