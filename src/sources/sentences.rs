//! A note as the sentences and list entries that a reader sees, each with a little context.

use crate::sys::text;
use crate::vault::prose::{self, Line, Prose, STOPS, WIDE_STOPS};
use crate::vault::{Note, markdown};

/// A shorter line is not wrapped, so the next one starts afresh.
const WRAPPED_FROM: usize = 55;
/// After these, a full stop ends no sentence.
const ABBREVIATIONS: [&str; 28] = [
    "mr", "mrs", "ms", "dr", "prof", "st", "mme", "mlle", "sr", "sra", "hr", "fr", "nr", "vs", "ca",
    "approx", "etc", "incl", "bzw", "usw", "appt", "jan", "feb", "aug", "sept", "oct", "nov", "dec",
];

#[derive(Debug, PartialEq)]
pub struct Sentence {
    pub text: String,
    /// The heading above it, and what introduces its list.
    pub under: Option<String>,
    /// The sentence before it in its paragraph.
    pub after: Option<String>,
}

/// A paragraph or a list entry.
struct Block<'a> {
    first: &'a Line,
    last: &'a Line,
    words: String,
}

pub fn of(note: &Note) -> Vec<Sentence> {
    let prose = Prose::read(note);
    let blocks = blocks(&prose.lines);
    let mut sentences = vec![];
    let mut heading = None;
    // What the present list entry stands under, outermost first. A paragraph has no indent.
    let mut parents = Vec::<(Option<usize>, String)>::new();

    for (index, block) in blocks.iter().enumerate() {
        let indent = block.is_entry().then_some(block.first.indent);
        if index == 0 || blocks[index - 1].first.heading != block.first.heading {
            heading = block.first.heading.map(|heading| markdown::as_read(&prose.headings[heading]));
            parents.clear();
        }
        parents.retain(|(own, _)| *own < indent);
        let telling_heading =
            heading.iter().filter(|heading| *heading != note.path.stem() && !block.is_heading());
        let under: Vec<_> = telling_heading.chain(parents.last().map(|(_, words)| words)).cloned().collect();

        let words = text::one_line(&markdown::as_read(&without_struck(&block.words)));
        let words = without_callout_type(&words);
        let mut pieces: Vec<_> = prose::sentences(words, is_end).into_iter().map(str::trim).collect();
        let introduces_list = words.ends_with(':')
            && blocks.get(index + 1).is_some_and(|next| {
                next.is_entry()
                    && Some(next.first.indent) > indent
                    && next.first.heading == block.first.heading
            });
        if introduces_list || block.is_entry() {
            parents.extend(pieces.last().map(|last| (indent, last.to_string())));
        }
        pieces.pop_if(|_| introduces_list);
        pieces.retain(|_| !is_markup(&blocks, index));
        if block.is_heading() {
            heading = Some(words.to_string());
        }

        for (place, piece) in
            pieces.iter().enumerate().filter(|(_, piece)| piece.contains(char::is_alphabetic))
        {
            sentences.push(Sentence {
                text: piece.to_string(),
                under: (!under.is_empty()).then(|| under.join(" > ")),
                after: place.checked_sub(1).map(|before| pieces[before].to_string()),
            });
        }
    }
    sentences
}

fn blocks(lines: &[Line]) -> Vec<Block<'_>> {
    let mut blocks = Vec::<Block>::new();
    for line in lines {
        match blocks.last_mut().filter(|block| is_wrapped(block.last, line)) {
            Some(block) => {
                block.words += &format!(" {}", line.words.trim_start_matches(['>', ' ']));
                block.last = line;
            }
            None => blocks.push(Block { first: line, last: line, words: line.words.clone() }),
        }
    }
    blocks
}

impl Block<'_> {
    fn is_entry(&self) -> bool {
        starts_entry(&self.words)
    }

    /// A heading as long as a sentence is read as one.
    fn is_heading(&self) -> bool {
        self.words.starts_with('#') && self.words.trim_start_matches('#').starts_with(' ')
    }
}

fn starts_entry(line: &str) -> bool {
    let marker = line.trim_start_matches(['>', ' ']).split(' ').next().unwrap_or_default();
    let is_number = marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    is_number || ["-", "*", "+", "•"].contains(&marker)
}

/// Whether `line` goes on with a sentence that `above` left open. People also write one thought a line,
/// but then they seldom end it with a full stop.
fn is_wrapped(above: &Line, line: &Line) -> bool {
    let is_long = |line: &Line| line.words.chars().count() >= WRAPPED_FROM;
    let is_closed = above.words.ends_with(STOPS)
        || above.words.ends_with(WIDE_STOPS)
        || above.words.ends_with([':', '|']);
    let looks_wrapped = is_long(above)
        && (line.words.contains(STOPS) || (is_long(line) && line.words.starts_with(char::is_lowercase)));
    line.follows
        && !starts_entry(&line.words)
        && !is_closed
        && !above.words.starts_with('#')
        && (looks_wrapped || above.words.ends_with(','))
}

/// Whether a block is only tags, an embedded file or a table's header.
fn is_markup(blocks: &[Block], index: usize) -> bool {
    let words = &blocks[index].words;
    let is_row = |index: Option<usize>| {
        index.and_then(|index| blocks.get(index)).is_some_and(|block| block.words.starts_with('|'))
    };
    let is_header = is_row(Some(index)) && is_row(Some(index + 1)) && !is_row(index.checked_sub(1));
    let is_embed = words.starts_with("![") && words.ends_with([']', ')']);
    is_header || is_embed || words.split(' ').all(|word| word.starts_with('#'))
}

/// What is struck through has been taken back.
fn without_struck(words: &str) -> String {
    let pieces: Vec<_> = words.split("~~").collect();
    let is_kept = |index: &usize| index.is_multiple_of(2) || index + 1 == pieces.len();
    (0..pieces.len()).filter(is_kept).map(|index| pieces[index]).collect()
}

/// A callout starts with its type, such as `[!tip]-`.
fn without_callout_type(words: &str) -> &str {
    let rest = words.strip_prefix("[!").and_then(|rest| rest.split_once(']'));
    rest.map_or(words, |(_, rest)| rest.trim_start_matches(['+', '-', ' ']))
}

fn is_end(before: &str, after: &str) -> bool {
    let unquoted = before.trim_end_matches(['"', '”', '“', '’', '\'', ')', '»']);
    // A quotation or an ellipsis that lower case follows is in the middle of a sentence.
    let may_go_on = unquoted != before || before.ends_with("..");
    if may_go_on && after.starts_with(char::is_lowercase) {
        return false;
    }
    let Some(words) = unquoted.strip_suffix('.') else {
        return unquoted.ends_with(STOPS) || unquoted.ends_with(WIDE_STOPS);
    };

    let word = words.rsplit([' ', '(']).next().unwrap_or_default();
    // Such as `J`, `e.g` and `z.B`.
    let is_initials =
        word.split('.').all(|part| part.chars().count() == 1 && part.chars().all(char::is_alphabetic));
    // Such as `am 3. März`.
    let is_ordinal = word.parse::<u8>().is_ok_and(|day| day <= 31) && !after.starts_with("I ");
    !is_initials && !is_ordinal && !ABBREVIATIONS.contains(&word.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let shown =
            |Sentence { text, under, .. }| under.map_or(text.clone(), |under| format!("{under} | {text}"));
        of(&Note::parse(&"n.md".into(), text.into())).into_iter().map(shown).collect()
    }

    #[test]
    fn a_paragraph_is_cut_where_a_reader_would_cut_it() {
        assert_eq!(
            read("Quiet day. I told **Dr. [[People/Ann|Ann]] Lee** yes! Why? 雨だ。傘を買う。\n"),
            ["Quiet day.", "I told Dr. Ann Lee yes!", "Why?", "雨だ。", "傘を買う。"]
        );
        assert_eq!(
            read("met bob. i owe ann, e.g. rent etc. and more"),
            ["met bob.", "i owe ann, e.g. rent etc. and more"]
        );
        assert_eq!(
            read("He said \"Go.\" I went. \"Why?\" she said."),
            ["He said \"Go.\"", "I went.", "\"Why?\" she said."]
        );
        assert_eq!(read("Am 3. März um 9. I overslept."), ["Am 3. März um 9.", "I overslept."]);
        let sentences = of(&Note::parse(&"n.md".into(), "Met Grace. I owe her a draft.".into()));
        assert_eq!(sentences[1].after.as_deref(), Some("Met Grace."));
    }

    #[test]
    fn wrapped_lines_are_joined_and_short_ones_are_not() {
        let wrapped = "After the meeting ran over for the second time, I promised\r\nSarah the report.\r\n";
        assert_eq!(
            read(wrapped),
            ["After the meeting ran over for the second time, I promised Sarah the report."]
        );
        assert_eq!(read("call bob\nbuy milk\n"), ["call bob", "buy milk"]);
        assert_eq!(
            read("Send the council the signed form by Thursday at the very latest\nBuy milk").len(),
            2
        );
    }

    #[test]
    fn a_list_entry_knows_what_it_stands_under() {
        let list = "## Shed\nIt leaks. To do:\n\n- Roof\n\t- order felt\n1. Door\n\nLater.\n- Paint\n## Car\n  - Tyres";
        let under = ["Shed > To do: | Roof", "Shed > Roof | order felt", "Shed > To do: | Door"];
        assert_eq!(read(list)[0], "Shed | It leaks.");
        assert_eq!(read(list)[1..4], under);
        assert_eq!(read(list)[4..], ["Shed | Later.", "Shed | Paint", "Car | Tyres"]);
        assert_eq!(
            read("# n\nOne.\n## What we do in the long winter\nTwo."),
            ["One.", "What we do in the long winter", "What we do in the long winter | Two."]
        );
    }

    #[test]
    fn what_is_no_prose_or_is_struck_through_is_left_out() {
        let text = "---\na: b c\n---\n- [ ] Buy milk\n```\ncode\n```\n%% private %%\n- ~~ring Al~~\n\n12:30\n\n> [!tip]-\n> About ~~5 kg";
        assert_eq!(read(text), ["About 5 kg"]);
        assert_eq!(read("#a #b\n\n![[photo.png]]\n\n| Who | What |\n|-|-|\n| Me | Ring Al |").len(), 1);
    }
}
