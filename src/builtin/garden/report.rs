//! The gardener's report, and the scores that its chart is drawn from.

use super::findings::{Finding, Garden, Other};
use crate::records::proposal_card::item_link as link;
use crate::sys::text;
use crate::vault::{Markdown, inert, markdown, md};

pub const SCORES: &str = "scores.md";
pub const SCORES_HEADER: &str = "| Date | Score | Notes |\n|---|---|---|\n";
const CHARTED: usize = 26;
const LISTED: usize = 20;

/// The dates and scores in a table of them, oldest first, with each day's last.
pub fn scores(table: &str) -> Vec<(jiff::civil::Date, u8)> {
    let row = |line| {
        markdown::cells(line)
            .and_then(|cells| Some((cells.first()?.parse().ok()?, cells.get(1)?.parse().ok()?)))
    };
    table.lines().filter_map(row).collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
}

/// What follows a finding's path.
pub fn reason(finding: &Finding) -> Markdown {
    let other = match &finding.other {
        Some(Other::Target(target)) => md!(" “{}”", inert::line(&text::clip(target, 200))),
        Some(Other::File(path)) => md!(" {}", link(path)),
        None => Markdown::default(),
    };
    let likely = finding.likely.iter().map(|path| md!(". Perhaps {}", link(path)));
    md!("{}{}{}", inert::line(&finding.reason), other, likely.collect::<Markdown>())
}

pub fn headline(garden: &Garden, earlier: &[(jiff::civil::Date, u8)]) -> Markdown {
    let trend = match earlier.last().map(|(_, last)| i16::from(garden.score) - i16::from(*last)) {
        None => Markdown::default(),
        Some(0) => ", as last time".into(),
        Some(change) => md!(", {} {}", if change > 0 { "up" } else { "down" }, change.abs()),
    };

    let costs = garden.costs.iter().map(|(kind, count, points)| {
        md!("- {}: {}, costing {}\n", kind.about().0, count, inert::count(usize::from(*points), "point"))
    });

    md!(
        "**{} of 100**{}, for {}.\n\n{}",
        garden.score,
        trend,
        inert::count(garden.notes, "note"),
        costs.collect::<Markdown>()
    )
}

pub fn details(garden: &Garden, scores: &[(jiff::civil::Date, u8)]) -> Markdown {
    let shown = &scores[scores.len().saturating_sub(CHARTED)..];
    let days = shown.iter().map(|(day, _)| md!("\"{}\"", day.strftime("%-d %b")));
    let values = shown.iter().map(|(_, score)| score);

    // A line needs two points.
    let shape = if shown.len() > 1 { "line" } else { "bar" };
    let mut text = md!(
        "\n```mermaid\nxychart-beta\n  x-axis [{}]\n  y-axis \"Score\" 0 --> 100\n  {} [{}]\n```\n",
        Markdown::join(days, ", "),
        shape,
        Markdown::join(values, ", ")
    );
    let mut section = |heading: &'static str, lines: Vec<Markdown>, count: usize| {
        let more = (count > LISTED)
            .then(|| md!("and {} more; `loopvault garden --json` lists them", count - LISTED));
        text += md!(
            "\n## {}\n{}",
            heading,
            lines.into_iter().chain(more).map(|line| md!("- {}\n", line)).collect::<Markdown>()
        );
    };

    for (kind, count, _) in &garden.costs {
        let mut found: Vec<_> = garden.findings.iter().filter(|finding| finding.kind == *kind).collect();
        found.sort_by_key(|finding| finding.likely.is_none());
        let line = |finding: &&Finding| {
            let also = (!finding.also.is_empty())
                .then(|| md!(", with {}", inert::count(finding.also.len(), "other")));
            md!("{}: {}{}", link(&finding.path), reason(finding), also.unwrap_or_default())
        };
        section(kind.about().0, found.iter().take(LISTED).map(line).collect(), *count);
    }

    if !garden.skipped().is_empty() {
        section(
            "Not read",
            garden.skipped().iter().take(LISTED).map(|problem| inert::line(&problem.summary())).collect(),
            garden.skipped().len(),
        );
    }

    if let Some(caveat) = garden.caveat() {
        text += md!("\n{}\n", caveat);
    }
    text
}
