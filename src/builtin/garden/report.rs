//! The gardener's report, and the scores that its chart is drawn from.

use super::findings::{Finding, Garden, Other};
use crate::records::proposal_card::item_link as link;
use crate::sys::text;
use crate::vault::{inert, markdown};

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

/// What follows a finding's path, as Markdown.
pub fn reason(finding: &Finding) -> String {
    let other = match &finding.other {
        Some(Other::Target(target)) => format!(" “{}”", inert::line(&text::clip(target, 200))),
        Some(Other::File(path)) => format!(" {}", link(path)),
        None => String::new(),
    };
    let likely = finding.likely.iter().map(|path| format!(". Perhaps {}", link(path)));
    format!("{}{other}{}", finding.reason, likely.collect::<String>())
}

pub fn headline(garden: &Garden, earlier: &[(jiff::civil::Date, u8)]) -> String {
    let trend = match earlier.last().map(|(_, last)| i16::from(garden.score) - i16::from(*last)) {
        None => String::new(),
        Some(0) => ", as last time".to_string(),
        Some(change) => format!(", {} {}", if change > 0 { "up" } else { "down" }, change.abs()),
    };

    let costs = garden.costs.iter().map(|(kind, count, points)| {
        format!("- {}: {count}, costing {}\n", kind.about().0, text::count(usize::from(*points), "point"))
    });

    format!(
        "**{} of 100**{trend}, for {}.\n\n{}",
        garden.score,
        text::count(garden.notes, "note"),
        costs.collect::<String>()
    )
}

pub fn details(garden: &Garden, scores: &[(jiff::civil::Date, u8)]) -> String {
    let shown = &scores[scores.len().saturating_sub(CHARTED)..];
    let days: Vec<_> = shown.iter().map(|(day, _)| format!("\"{}\"", day.strftime("%-d %b"))).collect();
    let values: Vec<_> = shown.iter().map(|(_, score)| score.to_string()).collect();

    // A line needs two points.
    let shape = if shown.len() > 1 { "line" } else { "bar" };
    let mut text = format!(
        "\n```mermaid\nxychart-beta\n  x-axis [{}]\n  y-axis \"Score\" 0 --> 100\n  {shape} [{}]\n```\n",
        days.join(", "),
        values.join(", ")
    );
    let mut section = |heading: &str, lines: Vec<String>, count: usize| {
        let more = (count > LISTED)
            .then(|| format!("and {} more; `loopvault garden --json` lists them", count - LISTED));
        text += &format!(
            "\n## {heading}\n{}",
            lines.into_iter().chain(more).map(|line| format!("- {line}\n")).collect::<String>()
        );
    };

    for (kind, count, _) in &garden.costs {
        let mut found: Vec<_> = garden.findings.iter().filter(|finding| finding.kind == *kind).collect();
        found.sort_by_key(|finding| finding.likely.is_none());
        let line = |finding: &&Finding| {
            let also = (!finding.also.is_empty())
                .then(|| format!(", with {}", text::count(finding.also.len(), "other")));
            format!("{}: {}{}", link(&finding.path), reason(finding), also.unwrap_or_default())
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

    text.extend(garden.caveat().map(|caveat| format!("\n{caveat}\n")));
    text
}
