//! Links between files: finding them in notes, canvases and bases, and resolving them as Obsidian does.

mod canvas;
mod index;

use std::ops::Range;

pub use canvas::in_canvas;
pub use index::Index;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pulldown_cmark::LinkType;

use super::markdown::Outline;
use super::properties::Value;
use super::{Note, Vault, names};
use crate::sys::text::head;

const IN_ADDRESS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'(').add(b')').add(b'<').add(b'>').add(b'%').add(b'#').add(b'"').add(b'\'');
/// The languages of code blocks that a plugin replaces with what they ask for.
pub const QUERIES: [&str; 6] = ["dataview", "dataviewjs", "base", "leaflet", "tasks", "query"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Wiki,
    /// In a Markdown link or an HTML attribute.
    Address,
    /// A property that is an attachment's path, such as `cover`.
    Bare,
    /// A canvas's `"file"`, which is a whole path.
    Json,
}

#[derive(Debug)]
pub struct Link {
    /// Without its heading. Empty for a link within the note.
    pub target: String,
    /// `#Heading`, `#Heading#Below it`, `#^block` or nothing.
    pub anchor: String,
    /// Where the target is written, if that could be told.
    pub span: Range<usize>,
    pub form: Form,
    /// Whether Obsidian counts it. One that it does not, as in a comment or in HTML, still uses its file.
    pub counts: bool,
}

impl Link {
    /// One that does not count, from its target and anchor as they are written at `start`.
    fn new(written: &str, start: usize, form: Form) -> Self {
        let (path, anchor) = written.split_at(written.find('#').unwrap_or(written.len()));
        let read = |text: &str| if form == Form::Wiki { text.trim().to_string() } else { decode(text) };
        Self {
            target: read(path),
            anchor: read(anchor),
            span: start..start + path.len(),
            form,
            counts: false,
        }
    }

    /// `path` as it has to be written in this link's place.
    pub fn spell(&self, path: &str) -> String {
        match self.form {
            Form::Wiki | Form::Bare => path.to_string(),
            Form::Address => utf8_percent_encode(path, IN_ADDRESS).to_string(),
            Form::Json => serde_json::Value::from(path).to_string().trim_matches('"').to_string(),
        }
    }

    /// Whether a note has the headings or the block that this link leads to.
    pub fn fits(&self, note: &Note, outline: &Outline) -> bool {
        let words = |text: &str| {
            let folded = names::fold(text);
            let words = folded.split(|c: char| c.is_ascii_punctuation() || c.is_whitespace());
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
        };
        let has = |part: &str| match part.starts_with('^') {
            true => note.text.match_indices(part).any(|(at, _)| {
                let rest = note.text[at + part.len()..].lines().next().unwrap_or_default();
                rest.trim().is_empty() && !is_in_code(outline, at)
            }),
            false => outline.headings.iter().any(|heading| words(&heading.text) == words(part)),
        };
        self.anchor.split('#').map(str::trim).filter(|part| !part.is_empty()).all(has)
    }
}

pub fn in_note(note: &Note, outline: &Outline) -> Vec<Link> {
    let (text, body) = (&note.text, note.text.len() - note.body().len());
    let mut links = in_text(text, 0..body);
    // A property is a link only if it is one and nothing else, in quotes.
    for link in links.iter_mut().filter(|link| link.form == Form::Wiki) {
        link.counts = text[..link.span.start].trim_end_matches([' ', '[']).ends_with(['"', '\''])
            && note.problem.is_none();
    }
    let mut from = 0;
    note.properties.iter().for_each(|it| bare_paths(&it.value, &text[..body], &mut from, &mut links));
    let formulas: Vec<_> =
        text.match_indices("$$").map(|(at, _)| at).filter(|at| !is_in_code(outline, *at)).collect();
    for link in &outline.links {
        let (whole, written) = (&text[link.span.clone()], link.target.split('#').next().unwrap_or_default());
        let (form, at) = match link.form {
            LinkType::WikiLink { .. } => (Form::Wiki, whole.find(written)),
            LinkType::Inline if !is_external(&link.target) => {
                (Form::Address, whole.rfind("](").and_then(|open| Some(open + whole[open..].find(written)?)))
            }
            _ => continue,
        };
        let span = at.map_or(0..0, |at| link.span.start + at..link.span.start + at + written.len());
        let before = formulas.partition_point(|at| *at < link.span.start);
        let counts = before % 2 == 0 || before == formulas.len();
        links.push(Link { span, counts, ..Link::new(&link.target, 0, form) });
    }
    // To Obsidian a link with only a label is a link to the bar and what follows it.
    let is_live = |at: usize| !is_in_code(outline, at) && !text[..at].ends_with('`') && at >= body;
    for (at, _) in text.match_indices("[[|").filter(|(at, _)| is_live(*at)) {
        let inner = head(&text[at + 2..], 300)
            .split_once("]]")
            .map(|(inner, _)| inner)
            .filter(|inner| !inner.contains('\n'));
        let target = inner.and_then(|inner| inner.split('#').next());
        links.extend(target.map(|target| Link {
            target: target.to_string(),
            counts: true,
            ..Link::new("", 0, Form::Wiki)
        }));
    }
    let unseen = outline.comments.iter().filter(|span| text[(*span).clone()].contains('\n'));
    let unseen =
        unseen.chain(outline.code.iter().filter(|code| is_plugins(&code.language)).map(|code| &code.span));
    links.extend(unseen.flat_map(|span| in_text(text, span.clone())));
    let others = attributes(text).chain(definitions(text, outline));
    links.extend(others.filter(|link| !is_in_code(outline, link.span.start)));
    links
}

/// A code block that a plugin renders, so that a link in it is in use.
fn is_plugins(language: &str) -> bool {
    language.starts_with("ad-") || QUERIES.contains(&language)
}

fn is_in_code(outline: &Outline, at: usize) -> bool {
    outline
        .code
        .get(outline.code.partition_point(|code| code.span.end <= at))
        .is_some_and(|code| code.span.contains(&at))
}

/// Every `[[target]]` and `](target)` in a stretch of text that is not read as Markdown, such as a base.
pub fn in_text(text: &str, within: Range<usize>) -> Vec<Link> {
    let text = &text[..within.end];
    let after = |opening| text[within.start..].match_indices(opening).map(|(at, _)| within.start + at + 2);
    let wikilink = |start: usize| {
        let inner = head(&text[start..], 1000).split_once("]]")?.0;
        let written = inner.split('|').next().filter(|_| !inner.contains(['\n', '[']))?;
        Some(Link::new(written.trim_end_matches('\\'), start, Form::Wiki))
    };
    let addresses = after("](").filter_map(|start| address(text, start, &[')', ' ', '\n']));
    after("[[").filter_map(wikilink).chain(addresses).collect()
}

/// The address that is written at `start`, between brackets or quotes or else up to one of `ends`.
fn address(text: &str, start: usize, ends: &[char]) -> Option<Link> {
    let rest = head(&text[start..], 1000);
    let (written, start) = match rest.chars().next()? {
        '<' => (rest[1..].split_once('>')?.0, start + 1),
        quote @ ('"' | '\'') => (rest[1..].split_once(quote)?.0, start + 1),
        _ => (rest.split(ends).next()?, start),
    };
    let written = written.split('?').next().filter(|it| !it.is_empty() && !is_external(it))?;
    Some(Link::new(written, start, Form::Address))
}

fn attributes(text: &str) -> impl Iterator<Item = Link> {
    let names_file = |at: &usize| {
        let name = text[..*at].trim_end_matches(|c: char| c.is_ascii_alphabetic());
        name.ends_with([' ', '\t', '\n', '-'])
            && ["src", "href", "poster"].iter().any(|it| it.eq_ignore_ascii_case(&text[name.len()..*at]))
    };
    let signs = text.match_indices('=').map(|(at, _)| at).filter(names_file);
    signs.filter_map(|at| address(text, at + 1, &[' ', '>', '\r', '\n']))
}

/// `[label]: target`, which reference-style links lead to. Markdown takes a footnote that is only a link
/// for one of these.
fn definitions(text: &str, outline: &Outline) -> Vec<Link> {
    let (mut links, mut end) = (vec![], 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        let opened = line.trim_start_matches([' ', '\t', '>']).strip_prefix('[');
        let Some((label, rest)) = opened.and_then(|it| it.split_once(']')) else { continue };
        let Some(start) = rest.strip_prefix(':').map(|rest| end - rest.len()) else { continue };
        let next = outline.links.get(outline.links.partition_point(|link| link.span.start < start));
        if !label.starts_with('^') {
            let start = text.len() - text[start..].trim_start().len();
            let written = text[start..].lines().next().unwrap_or_default().trim_end();
            // Only a title may follow, so `[TODO]: Plan the trip` is prose.
            let is_all = !written.contains(' ') || written.ends_with(['"', '\'', ')', '>']);
            links.extend(address(text, start, &[' ', '\t', '\r', '\n']).filter(|_| is_all));
        } else if next.is_none_or(|link| link.span.start >= end) && !rest.contains('`') {
            links.extend(in_text(text, start..end));
        }
    }
    links
}

/// The texts in a property that may be an attachment's path. `from` is how much of `block` has been passed.
fn bare_paths(value: &Value, block: &str, from: &mut usize, links: &mut Vec<Link>) {
    match value {
        Value::Empty => {}
        Value::List(items) => items.iter().for_each(|item| bare_paths(item, block, from, links)),
        Value::Map(entries) => entries.iter().for_each(|(_, item)| bare_paths(item, block, from, links)),
        Value::Text(text) => {
            // A site's root may be any folder of the vault.
            let written = text.trim().trim_start_matches('/');
            let start = block[*from..].find(written).map(|at| *from + at);
            *from = start.map_or(*from, |start| start + written.len());
            // An unquoted `[[link]]` is a text in lists.
            let is_linked = start.is_some_and(|start| block[..start].ends_with("[["))
                || ["[[", "]("].iter().any(|opening| written.contains(opening));
            if written.contains('.') && !is_linked && !is_external(text) && !written.contains('\n') {
                let link = Link::new(written, start.unwrap_or(0), Form::Bare);
                links.push(if start.is_some() { link } else { Link { span: 0..0, ..link } });
            }
        }
    }
}

fn decode(written: &str) -> String {
    percent_decode_str(written).decode_utf8().map_or_else(|_| written.to_string(), |text| text.into_owned())
}

fn is_external(address: &str) -> bool {
    address.starts_with("//") || address.split('#').next().is_some_and(|path| path.contains(':'))
}

/// The note that a path or a `[[link]]` in a property names, among those that are wanted.
pub fn find_note(vault: &Vault, written: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let target = written.trim().trim_start_matches("[[").trim_end_matches("]]").split(['|', '#']).next()?;
    let direct = names::tidy(target)
        .filter(|path| !path.is_empty())
        .map(|path| format!("{}.md", path.trim_end_matches(".md")))?;
    if vault.exists(&direct) && is_wanted(&direct) {
        return Some(direct);
    }
    let name = names::fold(names::file_name(&direct));
    let mut notes = vault
        .walk_for(
            |_| true,
            |entry| entry.is_note() && names::fold(entry.name()) == name && is_wanted(&entry.path),
        )
        .0;
    notes.sort_by(|a, b| a.path.cmp(&b.path));
    let paths: Vec<_> = notes.iter().map(|note| note.path.as_str()).chain([""]).collect();
    Index::new(paths.iter().copied()).resolve(&direct, notes.len()).map(|place| paths[place].to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_count_in_properties_and_inline_comments_and_not_in_code_or_html_comments() {
        let text = "---\nup: \"[[A|a]]\"\nsee: also [[b]]\n---\n[[C#h|c]] ![x](D%20d.png#x) [w](https://e.example) %% [[E]] %% `[[no]]`\n\n\
                    ```\n[[no]]\n```\n<!-- [[no]] -->\n\n%%\n[[f]]\n%%\n<img src=\"g.png\">\n\n$$\nx [[h]]\n$$\n\n| [[I\\|i]] |\n|---|\n";
        let note = Note::parse("n.md", text.into());
        let links = in_note(&note, &note.outline());
        let named = |counts| {
            links
                .iter()
                .filter(|link| link.counts == counts)
                .map(|link| &text[link.span.clone()])
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!((named(true).as_str(), named(false).as_str()), ("A C D%20d.png E I", "b h no f g.png"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_gives_links_that_lie_in_it(
            text in "(---\nk: )?([\\[\\]()<>'\"#^|:.?é🌱 \n`\\\\x]|\\[\\[|\\]\\]|\\]\\(|\\]:| src=|%%|\n---\n){0,40}",
        ) {
            let (note, canvas) = (Note::parse("n.md", text.clone()), serde_json::json!({"text": text}).to_string());
            prop_assert!(in_note(&note, &note.outline()).into_iter().all(|link| text.get(link.span).is_some()));
            prop_assert!(in_canvas(&canvas).into_iter().all(|link| canvas.get(link.span).is_some()));
        }
    }
}
