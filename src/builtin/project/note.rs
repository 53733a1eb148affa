//! A project's note, as people write them: headings of any level and wording, or labels in bold.

use std::ops::Range;

use crate::sys::text;
use crate::vault::markdown::{self, Outline};
use crate::vault::{Note, inert};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Objective,
    Goals,
    State,
    Blockers,
    Questions,
}

impl Part {
    /// The usual name comes first.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Objective => &[
                "Objective",
                "Objectives",
                "Purpose",
                "Mission",
                "Aim",
                "Outcome",
                "Desired outcome",
                "Vision",
                "Goal",
            ],
            Self::Goals => &["Goals", "Key results", "Success criteria", "Targets", "Milestones"],
            Self::State => &["State", "Status", "Progress", "Where things stand", "Situation"],
            Self::Blockers => &[
                "Blockers",
                "Blocker",
                "Blocked",
                "Blocked by",
                "Obstacles",
                "Impediments",
                "Bottlenecks",
                "Roadblocks",
            ],
            Self::Questions => &["Open questions", "Questions"],
        }
    }

    /// How well a heading or a label names this part: lower is better.
    fn rank(self, label: &str) -> Option<usize> {
        let words = label.to_lowercase().replace(|c: char| !c.is_alphabetic() && !"&/(".contains(c), " ");
        let words =
            words.split(['&', '/', '(']).next().unwrap_or_default().split(" and ").next().unwrap_or_default();
        let words = words.split_whitespace().skip_while(|word| {
            ["the", "my", "our", "current", "project", "main", "known", "active", "primary"].contains(word)
        });
        let words = words.collect::<Vec<_>>().join(" ");
        self.names().iter().position(|name| name.eq_ignore_ascii_case(&words))
    }
}

pub struct ProjectNote {
    pub note: Note,
    outline: Outline,
}

/// An open entry of a list, or a line of prose.
pub struct Item {
    pub text: String,
    /// Its first line, with the line ending.
    pub line: Range<usize>,
    pub has_more_lines: bool,
}

/// Whether text stands for nothing: `none`, `TBD`, a dash.
pub fn is_placeholder(text: &str) -> bool {
    let words = text::one_line(&text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "));
    let said = words
        .trim_end_matches(" yet")
        .trim_end_matches(" for now")
        .trim_end_matches(" right now")
        .trim_end_matches(" at the moment");
    [
        "",
        "none",
        "nothing",
        "no",
        "n a",
        "na",
        "null",
        "tbd",
        "tba",
        "todo",
        "to do",
        "unknown",
        "no blockers",
        "none currently",
        "fill in",
    ]
    .contains(&said)
}

impl ProjectNote {
    pub fn new(note: Note) -> Self {
        Self { outline: note.outline(), note }
    }

    /// The index of the heading that names a part best.
    pub fn heading_of(&self, part: Part) -> Option<usize> {
        let headings = self.outline.headings.iter().enumerate();
        let ranked =
            headings.filter_map(|(index, heading)| Some((part.rank(&heading.text)?, heading.level, index)));
        ranked.min().map(|(.., index)| index)
    }

    /// What stands under a part's heading, or else after its label up to the next label or blank line.
    pub fn span(&self, part: Part) -> Option<Range<usize>> {
        let Some(index) = self.heading_of(part) else { return self.labelled(part) };
        let section = self.outline.section(index, self.note.text.len());

        // Another part may be nested in it.
        let is_part = |text: &str| {
            [Part::Objective, Part::Goals, Part::State, Part::Blockers, Part::Questions]
                .iter()
                .any(|it| it.rank(text).is_some())
        };
        let next = self.outline.headings[index + 1..].iter().find(|next| is_part(&next.text));
        Some(section.start..next.map_or(section.end, |next| section.end.min(next.span.start)))
    }

    /// False for a label or a heading under a sub-heading, which may be about that one's topic alone.
    pub fn is_about_the_whole(&self, part: Part, span: &Range<usize>) -> bool {
        let headings = &self.outline.headings;
        let level = self.heading_of(part).map_or(usize::MAX, |index| headings[index].level);
        let above =
            headings.iter().enumerate().filter(|(_, it)| it.span.start < span.start && it.level < level);
        // The first may be the note's title.
        above.into_iter().all(|(index, heading)| heading.level == 1 && (index == 0 || level != usize::MAX))
    }

    pub fn paragraphs(&self, span: Range<usize>) -> Vec<Range<usize>> {
        let mut paragraphs: Vec<Range<usize>> = vec![];
        for (line, _) in self.lines(span).filter(|(_, line)| !line.trim().is_empty()) {
            match paragraphs.last_mut().filter(|last| last.end == line.start) {
                Some(last) => last.end = line.end,
                None => paragraphs.push(line),
            }
        }
        paragraphs
    }

    fn lines(&self, span: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
        let mut at = span.start;
        self.note.text[span].split_inclusive('\n').map(move |line| {
            at += line.len();
            (at - line.len()..at, line)
        })
    }

    fn is_hidden(&self, at: usize) -> bool {
        self.outline
            .comments
            .iter()
            .chain(self.outline.code.iter().map(|code| &code.span))
            .any(|span| span.contains(&at))
    }

    fn labelled(&self, part: Part) -> Option<Range<usize>> {
        let label_end = |line: &str| {
            let bold = line.strip_prefix("**").and_then(|rest| rest.find("**")).map(|end| end + 4);
            let end =
                bold.or(line.find(':').filter(|end| *end < 30 && line.starts_with(char::is_alphabetic)))?;
            Some(line.len() - line[end..].trim_start_matches([':', ' ']).len())
        };
        let text = &self.note.text;
        let mut lines = self
            .lines(text.len() - self.note.body().len()..text.len())
            .filter(|(span, _)| !self.is_hidden(span.start));
        let (first, start) = lines.find_map(|(span, line)| {
            label_end(line)
                .filter(|end| part.rank(&line[..*end]).is_some())
                .map(|end| (span.clone(), span.start + end))
        })?;
        let is_part =
            |line: &str| !line.trim().is_empty() && !line.starts_with('#') && label_end(line).is_none();
        let rest =
            lines.skip_while(|(_, line)| line.trim().is_empty() && text[start..first.end].trim().is_empty());
        Some(start..rest.take_while(|(_, line)| is_part(line)).last().map_or(first.end, |(span, _)| span.end))
    }

    /// Without comments.
    pub fn text(&self, part: Part) -> String {
        let own = self.span(part).map(|span| self.outline.without_comments(&self.note.text, span));
        let property = || {
            self.note
                .get(&part.names()[0].to_lowercase())
                .and_then(|value| value.items())
                .map(|items| items.join("\n"))
        };
        let text = own.filter(|text| !text.trim().is_empty()).or_else(property).unwrap_or_default();
        inert::read_document(&text.replace("\r\n", "\n")).trim().to_string()
    }

    /// The entries of its list, or its lines if it has none. What is ticked or struck out is over.
    pub fn items(&self, part: Part) -> Vec<Item> {
        let lines: Vec<_> = self
            .lines(self.span(part).unwrap_or_default())
            .filter(|(span, _)| !self.is_hidden(span.start))
            .collect();
        let entry = |line: &str| {
            let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
            let markers: &[&str] = if rest.len() < line.len() { &[". ", ") "] } else { &["- ", "* ", "+ "] };
            markers.iter().find_map(|marker| rest.strip_prefix(marker)).map(str::to_string)
        };
        let is_list = lines.iter().any(|(_, line)| entry(line).is_some());
        let item = |(index, (span, line)): (usize, &(Range<usize>, &str))| {
            let words = if is_list {
                entry(line)?
            } else {
                Some(line.to_string()).filter(|line| !line.starts_with(['#', '|', '!']))?
            };
            let task = self.outline.tasks.iter().find(|task| task.line.start == span.start);
            let words = task.map_or(Some(words), |task| {
                (!matches!(task.status, 'x' | 'X' | '-')).then(|| task.text.clone())
            })?;
            let text = text::one_line(&markdown::reading(words.split("%%").next().unwrap_or_default()));
            let has_more_lines = lines
                .get(index + 1)
                .is_some_and(|(_, next)| next.starts_with([' ', '\t']) && !next.trim().is_empty());
            (!is_placeholder(&text) && !text.starts_with("~~")).then(|| Item {
                text,
                line: span.clone(),
                has_more_lines,
            })
        };
        lines.iter().enumerate().filter_map(item).collect()
    }

    /// The plain text at the start of a part, before any heading, code, comment, table, embed or task in it.
    pub fn opening(&self, span: Range<usize>) -> Range<usize> {
        let is_plain = |(span, line): &(Range<usize>, &str)| {
            let is_task = self.outline.tasks.iter().any(|task| task.line.start == span.start);
            !is_task
                && !self.is_hidden(span.start)
                && !line.trim_start().starts_with(['#', '|', '>', '<'])
                && !["%%", "![", "::", "---"].iter().any(|mark| line.contains(mark))
        };
        let lead = self.lines(span.clone()).take_while(|(span, line)| {
            line.trim().is_empty()
                || self.outline.comments.iter().any(|comment| {
                    comment.start == span.start && comment.end + 2 >= span.end && comment.end <= span.end
                })
        });
        let start =
            lead.filter(|(_, line)| !line.trim().is_empty()).last().map_or(span.start, |(line, _)| line.end);
        let plain: Vec<_> = self
            .lines(start..span.end)
            .take_while(is_plain)
            .filter(|(_, line)| !line.trim().is_empty())
            .collect();
        plain.first().zip(plain.last()).map_or(start..start, |(first, last)| first.0.start..last.0.end)
    }

    pub fn tick_at(&self, line: &Range<usize>) -> Option<Range<usize>> {
        self.outline
            .tasks
            .iter()
            .find(|task| task.line.start == line.start)
            .map(|task| task.mark..task.mark + task.status.len_utf8())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_found_however_they_are_headed() {
        for text in [
            "## Objective\nShip it.\n## Goals\n- [x] Old\n- [ ] First\n## State\nHalf.\n## Blockers\n- Money\n  - detail\n- ~~Time~~",
            "# 🎯 1. The **Objective**:\r\n%% why %%\r\nShip it.\r\n### Key results\r\n1. First\r\n# Current status (May)\r\nHalf.\r\n# 🚧 Blockers & risks\r\nMoney\r\n",
            "**Purpose:** Ship it.\n**Goals**\n\n* First\n\nStatus:: Half.\nBlocked by: Money\n\nOther text.\n```\n## Blockers\n```",
            "---\nobjective: Ship it.\nstate: Half.\n---\n## Goals\nFirst\n## Blockers\nThese:\n- none yet\n- **Money**",
        ] {
            let it = ProjectNote::new(Note::parse(&"p.md".into(), text.into()));
            let items = |part| it.items(part).into_iter().map(|item| item.text).collect::<Vec<_>>().join("|");
            assert_eq!(
                [it.text(Part::Objective), items(Part::Goals), it.text(Part::State), items(Part::Blockers)],
                ["Ship it.", "First", "Half.", "Money"],
                "{text}"
            );
        }
    }
}
