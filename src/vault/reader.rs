//! Text as a reader sees it, with the way from each place in it back to the source.
//!
//! It is given excerpts, feeds and command output as well as whole notes, so it is no CommonMark
//! parser: it cuts out the markup that it is sure of, and leaves the rest.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{Event, Parser};

/// How far the end of a link, a tag or a code span is looked for, in bytes.
const LOOKAHEAD: usize = 2000;
/// How many marks may be open at once.
const MAX_OPEN: usize = 32;
const INLINE_TAGS: &str =
    "a abbr b big cite code del em font i ins kbd mark q s small span strike strong sub sup time tt u wbr";
const BLOCK_TAGS: &str = "blockquote br center dd details div dl dt figcaption figure h1 h2 h3 h4 h5 h6 hr \
                          img li ol p pre summary table tbody td th thead tr ul";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// A note or a page.
    Markdown,
    /// The same, less what a reader passes over: a link's folders and heading, `[1]`, and comments.
    Brief,
    /// Text that may not be Markdown. Backslashes, `__names__` and what starts a line all stay.
    Output,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub text: String,
    /// In order.
    cuts: Vec<Cut>,
}

/// Markup, and what stands in its place.
#[derive(Debug)]
struct Cut {
    source: Range<usize>,
    read: Range<usize>,
}

impl Reading {
    pub fn new(source: &str, style: Style) -> Self {
        let mut reading = Self::default();
        let mut from = 0;
        for (span, replacement) in Scanner::new(source, style).scan() {
            if span.start < from {
                continue;
            }
            reading.text += &source[from..span.start];
            let is_digit = |c: char| c.is_ascii_digit();
            let joins_numbers = replacement.is_empty()
                && reading.text.ends_with(is_digit)
                && source[span.end..].starts_with(is_digit);

            let start = reading.text.len();
            reading.text += if joins_numbers { " " } else { &replacement };
            from = span.end;
            reading.cuts.push(Cut { source: span, read: start..reading.text.len() });
        }
        reading.text += &source[from..];
        reading
    }

    /// The source as it is written.
    pub fn verbatim(source: &str) -> Self {
        Self { text: source.to_string(), cuts: vec![] }
    }

    /// How this span of the source reads.
    pub fn of(&self, source: &Range<usize>) -> &str {
        let place =
            |at: usize| match self.cuts[..self.cuts.partition_point(|cut| cut.source.start < at)].last() {
                Some(cut) => cut.read.end + at.saturating_sub(cut.source.end),
                None => at,
            };
        self.text.get(place(source.start)..place(source.end)).unwrap_or_default()
    }

    /// The shortest span of the source that reads as this span of the text.
    pub fn source_of(&self, read: &Range<usize>) -> Range<usize> {
        let start = match self.cuts[..self.cuts.partition_point(|cut| cut.read.start <= read.start)].last() {
            Some(cut) if read.start < cut.read.end => cut.source.start,
            Some(cut) => cut.source.end + read.start - cut.read.end,
            None => read.start,
        };
        let end = match self.cuts[..self.cuts.partition_point(|cut| cut.read.start < read.end)].last() {
            Some(cut) => cut.source.end + read.end.saturating_sub(cut.read.end),
            None => read.end,
        };
        start..end
    }

    /// A span of the source, with more and more of the markup that touches either end.
    pub fn widenings(&self, source: &Range<usize>) -> Vec<Range<usize>> {
        const STEPS: usize = 6;

        let left =
            |at: &usize| self.cuts.iter().find(|cut| cut.source.end == *at).map(|cut| cut.source.start);
        let right =
            |at: &usize| self.cuts.iter().find(|cut| cut.source.start == *at).map(|cut| cut.source.end);
        let ends: Vec<_> = std::iter::successors(Some(source.end), right).take(STEPS).collect();
        let starts = std::iter::successors(Some(source.start), left).take(STEPS);
        starts.flat_map(|start| ends.iter().map(move |end| start..*end)).collect()
    }
}

/// Finds the markup. Each method is given a place, and returns where to go on.
struct Scanner<'a> {
    text: &'a str,
    style: Style,
    /// A feed holds its HTML escaped once more.
    is_feed: bool,
    /// The labels that `[label]: address` lines define, in lower case.
    labels: HashSet<String>,
    cuts: Vec<(Range<usize>, String)>,
    open_marks: Vec<(char, Range<usize>)>,
    open_brackets: Vec<usize>,
    /// Whether a number that starts the next line is a list's, and not part of a wrapped sentence.
    may_be_item: bool,
    fence: Option<&'a str>,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str, style: Style) -> Self {
        let label = |line: &str| Some(line.strip_prefix('[')?.split_once("]: ")?.0.to_lowercase());
        Self {
            text,
            style,
            is_feed: ["<rss", "<feed", "<rdf:RDF"].iter().any(|root| ahead(text, 0).contains(root)),
            labels: text.lines().filter_map(label).collect(),
            cuts: vec![],
            open_marks: vec![],
            open_brackets: vec![],
            may_be_item: true,
            fence: None,
        }
    }

    fn scan(mut self) -> Vec<(Range<usize>, String)> {
        let mut at = self.line_start(0);
        while let Some(c) = self.text[at..].chars().next() {
            let next = match c {
                '\n' => Some(self.line_start(at + 1)),
                '\\' => self.escape(at),
                '`' => Some(self.code(at)),
                '[' => self.wikilink(at).or_else(|| self.footnote(at)).or_else(|| self.open_bracket(at)),
                ']' => self.cdata(at).or_else(|| self.link_end(at)),
                '<' => self
                    .cdata(at)
                    .or_else(|| self.comment(at, "<!--", "-->"))
                    .or_else(|| self.tag(at, "<", ">")),
                '%' => self.comment(at, "%%", "%%"),
                '&' => {
                    self.is_feed.then(|| self.tag(at, "&lt;", "&gt;")).flatten().or_else(|| self.entity(at))
                }
                '*' | '_' | '~' | '=' => Some(self.mark(at, c)),
                '^' => self.block_id(at),
                _ => None,
            };
            at = next.unwrap_or(at + c.len_utf8());
        }
        self.cuts.sort_by_key(|(span, _)| span.start);
        self.cuts
    }

    fn replace(&mut self, span: Range<usize>, replacement: &str) -> usize {
        let end = span.end;
        self.cuts.push((span, replacement.to_string()));
        end
    }

    fn cut(&mut self, span: Range<usize>) -> usize {
        self.replace(span, "")
    }

    /// The marks of quotes, lists, tasks and headings. A line in a code block is passed over whole.
    fn line_start(&mut self, start: usize) -> usize {
        let line = self.text[start..].split('\n').next().unwrap_or_default();
        let end = start + line.len();
        let bare = line.trim();
        if let Some(fence) = self.fence {
            self.fence = Some(fence).filter(|fence| !bare.starts_with(fence));
            return end;
        }
        self.fence = ["```", "~~~"]
            .into_iter()
            .find(|fence| bare.starts_with(fence) && !bare.trim_start_matches(['`', '~']).contains(fence));
        if self.fence.is_some() {
            return end;
        }

        let mut at = start;
        let mut is_item = false;
        while self.style != Style::Output {
            at = end - self.text[at..end].trim_start().len();
            let Some(length) = line_marker(&self.text[at..end], self.may_be_item, at > start) else { break };
            is_item |= !self.text[at..].starts_with('>');
            at = self.cut(at..at + length);
        }
        let is_blank = self.text[at..end].trim().is_empty();
        if is_item || is_blank {
            self.open_marks.clear();
            self.open_brackets.clear();
        }
        self.may_be_item = is_item || is_blank || (self.may_be_item && line.starts_with([' ', '\t']));
        at
    }

    fn escape(&mut self, at: usize) -> Option<usize> {
        let rest = ahead(self.text, at + 1);
        if !rest.starts_with(|c: char| c.is_ascii_punctuation()) {
            return None;
        }
        if self.style == Style::Brief
            && let Some(length) = citation(rest, "\\]")
        {
            return Some(self.cut(at..at + 1 + length));
        }
        if self.style != Style::Output {
            self.cut(at..at + 1);
        }
        Some(at + 2)
    }

    fn code(&mut self, at: usize) -> usize {
        let inside = self.text.len() - self.text[at..].trim_start_matches('`').len();
        let ticks = &self.text[at..inside];
        let Some((code, _)) =
            ahead(self.text, inside).split_once(ticks).filter(|(code, _)| !code.contains("\n\n"))
        else {
            return inside;
        };
        self.cut(at..inside);
        self.cut(inside + code.len()..inside + code.len() + ticks.len())
    }

    fn wikilink(&mut self, at: usize) -> Option<usize> {
        let (inner, _) = ahead(self.text, at).strip_prefix("[[")?.split_once("]]")?;
        if inner.is_empty() || inner.starts_with(' ') || inner.contains(['[', ']', '\n']) {
            return None;
        }
        let name = match inner.find('|') {
            Some(bar) => bar + 1..inner.len(),
            None if self.style == Style::Brief => {
                let note = inner.split('#').next().filter(|note| !note.is_empty()).unwrap_or(inner);
                note.rfind('/').map_or(0, |slash| slash + 1)..note.len()
            }
            None => 0..inner.len(),
        };

        let inside = at + 2;
        self.cut(self.with_embed_mark(at)..inside + name.start);
        if inner.contains('|') && inner[name.clone()].contains(['*', '_', '`', '=', '~']) {
            let alias = Scanner::new(&inner[name.clone()], self.style).scan();
            let offset = inside + name.start;
            self.cuts
                .extend(alias.into_iter().map(|(span, new)| (offset + span.start..offset + span.end, new)));
        }
        Some(self.cut(inside + name.end..inside + inner.len() + 2))
    }

    fn with_embed_mark(&self, at: usize) -> usize {
        let before = self.text[..at].strip_suffix('!');
        before.filter(|before| !before.ends_with(char::is_alphanumeric)).map_or(at, str::len)
    }

    fn footnote(&mut self, at: usize) -> Option<usize> {
        let rest = ahead(self.text, at);
        if self.style == Style::Brief
            && let Some(length) = citation(rest, "]").filter(|length| !rest[*length..].starts_with('('))
        {
            return Some(self.cut(at..at + length));
        }
        let (label, after) = rest.strip_prefix("[^")?.split_once(']')?;
        let is_label = !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let is_definition = after.starts_with(':') && (at == 0 || self.text[..at].ends_with('\n'));
        let gap = if after.starts_with(|c: char| c.is_ascii_alphanumeric()) { " " } else { "" };
        is_label.then(|| self.replace(at..at + label.len() + 3 + usize::from(is_definition), gap))
    }

    fn open_bracket(&mut self, at: usize) -> Option<usize> {
        self.open_brackets.push(at);
        None
    }

    /// `](address)` or `][label]`.
    fn link_end(&mut self, at: usize) -> Option<usize> {
        let open = self.open_brackets.pop()?;
        let rest = ahead(self.text, at + 1);
        let length = match rest.strip_prefix('[') {
            Some(rest) => {
                let (label, _) = rest.split_once(']')?;
                let name = if label.is_empty() { ahead(&self.text[..at], open + 1) } else { label };
                self.labels.contains(&name.to_lowercase()).then_some(label.len() + 2)?
            }
            None => destination(rest)?,
        };
        let is_index = self.text[..open].ends_with(|c: char| c.is_ascii_alphanumeric());
        if is_index && self.style == Style::Output {
            return None;
        }
        self.cut(self.with_embed_mark(open)..open + 1);
        Some(self.cut(at..at + 1 + length))
    }

    fn cdata(&mut self, at: usize) -> Option<usize> {
        let rest = &self.text[at..];
        let mark = ["<![CDATA[", "]]>"].into_iter().find(|mark| rest.starts_with(mark))?;
        Some(self.replace(at..at + mark.len(), " "))
    }

    fn comment(&mut self, at: usize, open: &str, close: &str) -> Option<usize> {
        let rest = ahead(self.text, at).strip_prefix(open).filter(|_| self.style == Style::Brief)?;
        let (inner, _) = rest.split_once(close)?;
        Some(self.replace(at..at + open.len() + inner.len() + close.len(), " "))
    }

    /// An HTML tag or an autolink. Anything else in angle brackets, such as `Vec<String>`, is text.
    fn tag(&mut self, at: usize, open: &str, close: &str) -> Option<usize> {
        let rest = ahead(self.text, at).strip_prefix(open)?;
        let rest =
            Some(rest).filter(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/'))?;
        let (inner, _) = rest.split_once(close).filter(|(inner, _)| !inner.contains(open))?;
        let end = at + open.len() + inner.len() + close.len();
        let is_address = inner.contains("://") || (inner.contains('@') && self.style != Style::Output);
        if is_address && !inner.contains(char::is_whitespace) {
            self.cut(at..at + open.len());
            return Some(self.cut(end - close.len()..end));
        }

        let bare = inner.trim_matches('/').trim_end();
        let (name, attributes) = bare.split_once(char::is_whitespace).unwrap_or((bare, ""));
        // `a <b and c> d` compares.
        if !(attributes.is_empty() || attributes.contains('=')) {
            return None;
        }
        let is_among = |names: &str| {
            names
                .split(' ')
                .any(|known| known == name || (name.len() > 1 && known.eq_ignore_ascii_case(name)))
        };
        let replacement = match inner {
            "sup" if self.text[..at].ends_with(|c: char| c.is_ascii_digit()) => "^",
            _ if is_among(INLINE_TAGS) => "",
            _ if is_among(BLOCK_TAGS) || self.is_feed => " ",
            _ => return None,
        };
        Some(self.replace(at..end, replacement))
    }

    fn entity(&mut self, at: usize) -> Option<usize> {
        let (mut end, mut decoded) = entity_name(self.text, at + 1)?;
        if self.is_feed
            && decoded == "&"
            && let Some(inner) = entity_name(self.text, end)
        {
            (end, decoded) = inner;
        }
        Some(self.replace(at..end, &decoded))
    }

    /// A run of the marks of emphasis, strikethrough or a highlight.
    fn mark(&mut self, at: usize, mark: char) -> usize {
        let end = self.text.len() - self.text[at..].trim_start_matches(mark).len();
        let length = end - at;
        if length > 3 || (matches!(mark, '~' | '=') && length != 2) {
            return end;
        }
        let before = self.text[..at].chars().next_back().unwrap_or(' ');
        let after = self.text[end..].chars().next().unwrap_or(' ');
        // `a*b*c`, `2**3**4`, `src/*/*.rs`, `a==b` and `snake_case` hold no emphasis.
        let is_bold = mark == '*' && length > 1 && self.style != Style::Output;
        let binds = |c: char| match mark {
            '_' => c.is_alphanumeric(),
            _ => c.is_ascii_digit() || (c.is_ascii_alphabetic() && !is_bold),
        };
        let is_glob =
            mark == '*' && (after == '/' || (length == 1 && ("/.".contains(before) || after == '.')));

        let mut rest = at..end;
        while !before.is_whitespace()
            && !binds(after)
            && !rest.is_empty()
            && let Some(index) = self.open_marks.iter().rposition(|(open, _)| *open == mark)
        {
            let open = self.open_marks[index].1.clone();
            self.open_marks.truncate(index);
            let is_name = mark == '_' && !self.text[open.end..at].contains(char::is_whitespace);
            if is_name && length == 2 && self.style == Style::Output {
                return end;
            }
            let count = open.len().min(rest.len());
            self.cut(open.end - count..open.end);
            rest.start = self.cut(rest.start..rest.start + count);
            self.open_marks.extend((count < open.len()).then_some((mark, open.start..open.end - count)));
        }
        let opens = rest.start == at && !after.is_whitespace() && !binds(before) && !is_glob;
        if opens && self.open_marks.len() < MAX_OPEN {
            self.open_marks.push((mark, rest));
        }
        end
    }

    /// ` ^id` at the end of a line.
    fn block_id(&mut self, at: usize) -> Option<usize> {
        let id = ahead(self.text, at + 1).lines().next()?;
        let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        (is_id && self.style != Style::Output && self.text[..at].ends_with(' '))
            .then(|| self.cut(at..at + 1 + id.len()))
    }
}

fn ahead(text: &str, at: usize) -> &str {
    crate::sys::text::head(&text[at..], LOOKAHEAD)
}

/// The length of the marker that `line` starts with, and of the space after it.
fn line_marker(line: &str, may_be_item: bool, follows_marker: bool) -> Option<usize> {
    if let Some(rest) = line.strip_prefix('>') {
        // `>5` and `>=` compare.
        let compares = rest.starts_with(|c: char| c.is_ascii_digit() || c == '=');
        return (!compares).then_some(1 + usize::from(rest.starts_with(' ')));
    }
    if follows_marker && ["[ ] ", "[x] ", "[X] "].iter().any(|task| line.starts_with(task)) {
        return Some(4);
    }
    let (word, _) = line.split_once([' ', '\t'])?;
    let number = word.strip_suffix(['.', ')']).and_then(|number| number.parse::<u8>().ok());
    let is_marker = matches!(word, "-" | "*" | "+")
        || ((1..=6).contains(&word.len()) && word.bytes().all(|byte| byte == b'#'))
        || number.is_some_and(|number| may_be_item || number == 1)
        || (follows_marker && word.starts_with("[!") && word.trim_end_matches(['+', '-']).ends_with(']'));
    is_marker.then_some(word.len() + 1)
}

/// The length of the `(address "title")` that `text` starts with.
fn destination(text: &str) -> Option<usize> {
    let mut depth = 1;
    let mut is_escaped = false;
    let inner = text.strip_prefix('(')?;
    let end = inner.find(|c| {
        if !is_escaped {
            depth += i32::from(c == '(') - i32::from(c == ')');
        }
        is_escaped = c == '\\' && !is_escaped;
        depth == 0
    })?;
    // `[sic](not an address)` is text.
    let title = inner[..end].split_once(char::is_whitespace).map(|(_, title)| title);
    (inner.starts_with('<') || title.is_none_or(|title| title.starts_with(['"', '\'']))).then_some(end + 2)
}

/// The length of the `[12]` that `text` starts with.
fn citation(text: &str, close: &str) -> Option<usize> {
    let number = text.strip_prefix('[')?;
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    ((1..=3).contains(&(number.len() - rest.len())) && rest.starts_with(close))
        .then_some(text.len() - rest.len() + close.len())
}

/// The end of the `amp;` or `#38;` at this place, and what it stands for.
fn entity_name(text: &str, at: usize) -> Option<(usize, String)> {
    let (name, _) = crate::sys::text::head(&text[at..], 34).split_once(';')?;
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '#') {
        return None;
    }
    let written = format!("&{name};");
    let decoded = Parser::new(&written).find_map(|event| match event {
        Event::Text(decoded) => Some(decoded.to_string()),
        _ => None,
    })?;
    (decoded.chars().count() <= 2 && decoded != written).then_some((at + name.len() + 1, decoded))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::text::one_line;
    use crate::vault::markdown::as_read;

    #[test]
    fn markup_goes_and_words_stay() {
        for (source, read) in [
            ("[[People/Lee|the **landlord**]] and [[Dana]], ![[a.png]]", "the landlord and Dana, a.png"),
            ("[a *b*](https://e.example/x_(y) \"t\") <https://e.example>", "a b https://e.example"),
            ("***a** b* _c_ __d__ ==e== ~~f~~ `g*h*` \\*i\\*", "a b c d e f g*h* *i*"),
            ("R&amp;D&#8217;s <b>x</b><br>y[^1]. 10<sup>2</sup>", "R&D’s x y. 10^2"),
            ("> - [ ] one **two\n>   three** ^id1", "one two three"),
            ("<rss><title>A &amp;amp; &lt;b&gt;B&lt;/b&gt;</title>", "A & B"),
        ] {
            assert_eq!(one_line(&as_read(source)), read);
        }
    }

    #[test]
    fn what_only_looks_like_markup_stays() {
        for text in [
            "a*b*c and 2**3**4 and 5 * 6 * 7",
            "rm src/*/*.rs *.log a_b_c",
            "a==b or c==d, Vec<String>, a <b and c> d, R&D;",
            "[[1,2],[3]] [sic](not a link)",
            "it rose to\n25. Then it fell",
        ] {
            assert_eq!(as_read(text), text);
        }
        let output = "- pkg/__init__.py: a[0](x) \\. failed";
        assert_eq!(Reading::new(output, Style::Output).text, output);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_place_leads_back_to_the_source(
            source in r"([\[\]()*_`|<>!^é1a \n\\#-]|\[\[|\]\]|\*\*|&amp;|<b>|<rss>|%%|```){0,40}"
        ) {
            for style in [Style::Markdown, Style::Brief, Style::Output] {
                let reading = Reading::new(&source, style);
                for (at, c) in reading.text.char_indices() {
                    let span = reading.source_of(&(at..at + c.len_utf8()));
                    prop_assert!(source.get(span.clone()).is_some() && reading.of(&span).contains(c));
                }
            }
        }
    }
}
