//! Links between files: finding them in notes, canvases and bases, and resolving them as Obsidian does.

mod canvas;
mod extract;
mod index;
mod link;
pub mod mend;

pub use canvas::in_canvas;
pub use extract::{QUERIES, in_note, in_text};
pub use index::Index;
pub use link::{Form, Link};

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::vault::Note;

    #[test]
    fn links_count_in_properties_and_inline_comments_and_not_in_code_or_html_comments() {
        let text = "---\nup: \"[[A|a]]\"\nsee: also [[b]]\n---\n[[C#h|c]] ![x](D%20d.png#x) [w](https://e.example) %% [[E]] %% `[[no]]`\n\n\
                    ```\n[[no]]\n```\n<!-- [[no]] -->\n\n%%\n[[f]]\n%%\n<img src=\"g.png\">\n\n$$\nx [[h]]\n$$\n\n| [[I\\|i]] |\n|---|\n";
        let note = Note::parse(&"n.md".into(), text.into());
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
            let note = Note::parse(&"n.md".into(), text.clone());
            let canvas = serde_json::json!({"text": text}).to_string();
            prop_assert!(in_note(&note, &note.outline()).into_iter().all(|link| text.get(link.span).is_some()));
            prop_assert!(in_canvas(&canvas).into_iter().all(|link| canvas.get(link.span).is_some()));
        }
    }
}
