//! Links between files: finding them in notes, canvases and bases, and resolving them as Obsidian does.

use std::collections::HashMap;
use std::ops::Range;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pulldown_cmark::LinkType;

use super::markdown::Outline;
use super::{Note, Vault, names};
use crate::sys::text::head;

const IN_ADDRESS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'(').add(b')').add(b'<').add(b'>').add(b'%').add(b'#').add(b'"');

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Wiki,
    /// In a Markdown link or an HTML attribute.
    Address,
    /// A canvas's `"file"`, which is a whole path.
    Json,
}

#[derive(Debug)]
pub struct Link {
    /// Without its heading. Empty for a link within the note.
    pub target: String,
    /// Where the target is written, if that could be told.
    pub span: Range<usize>,
    pub form: Form,
    /// Whether Obsidian counts it. One that it does not, as in a comment or in HTML, still uses its file.
    pub counts: bool,
}

impl Link {
    /// `path` as it has to be written in this link's place.
    pub fn spell(&self, path: &str) -> String {
        match self.form {
            Form::Wiki => path.to_string(),
            Form::Address => utf8_percent_encode(path, IN_ADDRESS).to_string(),
            Form::Json => serde_json::Value::from(path).to_string().trim_matches('"').to_string(),
        }
    }
}

pub fn in_note(note: &Note, outline: &Outline) -> Vec<Link> {
    let text = &note.text;
    let mut links = wikilinks(text, 0..text.len() - note.body().len());
    // A property is a link only if it is one and nothing else, in quotes.
    for link in &mut links {
        link.counts = text[..link.span.start].trim_end_matches([' ', '[']).ends_with(['"', '\''])
            && note.problem.is_none();
    }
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
        let target = if form == Form::Wiki { written.trim().to_string() } else { decode(written) };
        links.push(Link { target, span, form, counts: before % 2 == 0 || before == formulas.len() });
    }
    // To Obsidian a link with only a label is a link to the bar and what follows it.
    let is_live = |at: usize| {
        !is_in_code(outline, at) && !text[..at].ends_with('`') && at >= text.len() - note.body().len()
    };
    for (at, _) in text.match_indices("[[|").filter(|(at, _)| is_live(*at)) {
        let inner = head(&text[at + 2..], 300)
            .split_once("]]")
            .map(|(inner, _)| inner)
            .filter(|inner| !inner.contains('\n'));
        let target = inner.and_then(|inner| inner.split('#').next());
        links.extend(target.map(|target| Link {
            target: target.to_string(),
            span: 0..0,
            form: Form::Wiki,
            counts: true,
        }));
    }
    let unseen = outline.comments.iter().filter(|span| text[(*span).clone()].contains('\n'));
    let unseen =
        unseen.chain(outline.code.iter().filter(|code| is_plugins(&code.language)).map(|code| &code.span));
    links.extend(unseen.flat_map(|span| wikilinks(text, span.clone())));
    links.extend(attributes(text).filter(|link| !is_in_code(outline, link.span.start)));
    links
}

/// A code block that a plugin renders, so that a link in it is in use.
fn is_plugins(language: &str) -> bool {
    language.starts_with("ad-")
        || ["dataview", "dataviewjs", "base", "leaflet", "tasks", "query"].contains(&language)
}

fn is_in_code(outline: &Outline, at: usize) -> bool {
    outline
        .code
        .get(outline.code.partition_point(|code| code.span.end <= at))
        .is_some_and(|code| code.span.contains(&at))
}

/// In a canvas or a base.
pub fn in_data(text: &str, is_canvas: bool) -> Vec<Link> {
    let mut links = wikilinks(text, 0..text.len());
    links.iter_mut().for_each(|link| link.counts = is_canvas);
    for (at, key) in
        ["\"file\"", "\"background\""].iter().filter(|_| is_canvas).flat_map(|key| text.match_indices(key))
    {
        let Some(rest) = text[at + key.len()..].trim_start().strip_prefix(':').map(str::trim_start) else {
            continue;
        };
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        if let Some(Ok(target)) = strings.next() {
            let start = text.len() - rest.len();
            links.push(Link {
                target,
                span: start + 1..start + strings.byte_offset() - 1,
                form: Form::Json,
                counts: true,
            });
        }
    }
    links
}

/// Every `[[target]]` in a stretch of text that is not read as Markdown.
fn wikilinks(text: &str, within: Range<usize>) -> Vec<Link> {
    let link = |(at, _): (usize, &str)| {
        let start = within.start + at + 2;
        let inner = head(&text[start..within.end], 1000).split_once("]]")?.0;
        let written =
            inner.split(['#', '|']).next().filter(|_| !inner.contains(['\n', '[']))?.trim_end_matches('\\');
        Some(Link {
            target: written.trim().to_string(),
            span: start..start + written.len(),
            form: Form::Wiki,
            counts: false,
        })
    };
    text[within.clone()].match_indices("[[").filter_map(link).collect()
}

fn attributes(text: &str) -> impl Iterator<Item = Link> {
    ["src=\"", "href=\""].into_iter().flat_map(|name| text.match_indices(name)).filter_map(|(at, name)| {
        let start = at + name.len();
        let written = head(&text[start..], 1000)
            .split_once('"')?
            .0
            .split('#')
            .next()
            .filter(|written| !is_external(written))?;
        Some(Link {
            target: decode(written),
            span: start..start + written.len(),
            form: Form::Address,
            counts: false,
        })
    })
}

fn decode(written: &str) -> String {
    percent_decode_str(written).decode_utf8().map_or_else(|_| written.to_string(), |text| text.into_owned())
}

fn is_external(address: &str) -> bool {
    address.starts_with("//") || address.split('#').next().is_some_and(|path| path.contains(':'))
}

/// The files of a vault, by their places in a list.
pub struct Index {
    paths: Vec<String>,
    by_path: HashMap<String, usize>,
    /// The shortest path first.
    by_name: HashMap<String, Vec<usize>>,
}

impl Index {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let paths: Vec<_> = paths.into_iter().map(names::fold).collect();
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (place, path) in paths.iter().enumerate() {
            by_name.entry(names::file_name(path).to_string()).or_default().push(place);
        }
        by_name.values_mut().for_each(|places| places.sort_by_key(|place| paths[*place].len()));
        Self { by_path: paths.iter().cloned().zip(0..).collect(), by_name, paths }
    }

    pub fn place(&self, path: &str) -> Option<usize> {
        self.by_path.get(&names::fold(path)).copied()
    }

    pub fn follow(&self, link: &Link, source: usize) -> Option<usize> {
        if link.form == Form::Json { self.place(&link.target) } else { self.resolve(&link.target, source) }
    }

    /// A relative path, then a path from the root, then one that ends with the target: from the
    /// source's folder first, and the shortest.
    pub fn resolve(&self, target: &str, source: usize) -> Option<usize> {
        let mut wanted = names::fold(target);
        if wanted.is_empty() {
            return Some(source);
        }
        if !(names::file_name(&wanted).contains('.') && self.by_name.contains_key(names::file_name(&wanted)))
        {
            wanted += ".md";
        }
        let (named, folder) =
            (self.by_name.get(names::file_name(&wanted))?, names::parent(&self.paths[source]));
        if wanted.starts_with("./") || wanted.starts_with("../") {
            let step = |folder: String, part: &str| match part {
                "." => folder,
                ".." => names::parent(&folder).to_string(),
                _ => names::join(&folder, part),
            };
            wanted = wanted.split('/').fold(folder.to_string(), step);
        }
        let exact = self.by_path.get(wanted.trim_start_matches('/'));
        if exact.is_some() || wanted.starts_with('/') {
            return exact.copied();
        }
        let (ending, inside) = (format!("/{wanted}"), names::join(folder, ""));
        let mut matching = named.iter().filter(|place| self.paths[**place].ends_with(&ending));
        let near = || matching.clone().find(|place| self.paths[**place].starts_with(&inside));
        self.by_path.get(&names::join(folder, &wanted)).or_else(near).or_else(|| matching.next()).copied()
    }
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
    use super::*;

    #[test]
    fn a_target_is_resolved_in_obsidians_order() {
        let paths = [
            "a/Source.md",
            "N.md",
            "a/N.md",
            "a/b/M.md",
            "z/M.md",
            "z/y/K.md",
            "z/K.md",
            "cafe\u{301}.png",
            "v1.2.md",
        ];
        let index = Index::new(paths);
        for (target, found) in [
            ("./N", "a/N.md"),
            ("../n.MD", "N.md"),
            ("N", "N.md"),
            ("/a/N", "a/N.md"),
            ("M", "a/b/M.md"),
            ("K", "z/K.md"),
            ("y/K", "z/y/K.md"),
            ("CAFÉ.png", paths[7]),
            ("v1.2", "v1.2.md"),
            ("", "a/Source.md"),
            ("/K", ""),
            ("café", ""),
            ("x/K", ""),
        ] {
            assert_eq!(index.resolve(target, 0).map_or("", |place| paths[place]), found, "{target}");
        }
    }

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
        let canvas = r#"{"nodes":[{"type":"file","file": "a/\u00e9.md"},{"text":"see [[B]]"}]}"#;
        assert_eq!(
            in_data(canvas, true).into_iter().map(|link| link.target).collect::<Vec<_>>(),
            ["B", "a/é.md"]
        );
    }
}
