//! Links between files: finding them in notes, canvases and bases, and resolving them as Obsidian does.

mod canvas;
mod extract;
mod index;
mod link;

pub use canvas::in_canvas;
pub use extract::{QUERIES, in_note, in_text};
pub use index::Index;
pub use link::{Form, Link};

use super::{Vault, names};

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
    let (mut notes, problems) = vault.walk_for(
        |_| true,
        |entry| entry.is_note() && names::fold(entry.name()) == name && is_wanted(&entry.path),
    );

    for problem in problems {
        tracing::warn!(error = problem.summary(), "cannot search a folder for a linked note");
    }

    notes.sort_by(|a, b| a.path.cmp(&b.path));
    let paths: Vec<_> = notes.iter().map(|note| note.path.as_str()).chain([""]).collect();
    Index::new(paths.iter().copied()).resolve(&direct, notes.len()).map(|place| paths[place].to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::vault::Note;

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
            let note = Note::parse("n.md", text.clone());
            let canvas = serde_json::json!({"text": text}).to_string();
            prop_assert!(in_note(&note, &note.outline()).into_iter().all(|link| text.get(link.span).is_some()));
            prop_assert!(in_canvas(&canvas).into_iter().all(|link| canvas.get(link.span).is_some()));
        }
    }
}
