//! Which notes a base or a Dataview query lists. No query is run: a note counts as listed if the query
//! names its folder, one of its tags or the value of one of its properties.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::vault::{Note, names, path_text};

const MAX_LABELS: usize = 60;

/// A folder, a tag or a value, in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(pub u64);

impl Label {
    pub fn of(text: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        names::fold(text.trim_matches(['/', '#', '[', ']', ' '])).hash(&mut hasher);
        Self(hasher.finish())
    }

    /// Those of a path and the folders above it, or of a tag and the tags above it.
    pub fn along(path: &str) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(path), |path| Some(path_text::parent(path)))
            .take_while(|path| !path.is_empty())
            .map(Self::of)
    }

    /// What a query looks for when it lists the notes that link to this one.
    pub fn linking_to(path: &str) -> Self {
        Self::of(&format!("→{}", path_text::stem(path)))
    }
}

fn tags(text: &str) -> impl Iterator<Item = &str> {
    let words = text
        .split('#')
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && !"/_-".contains(c)).next());
    words.filter(|tag| !tag.is_empty())
}

pub fn labels(note: &Note) -> Vec<Label> {
    let values: Vec<_> = note
        .properties
        .iter()
        .filter_map(|property| property.value.items())
        .flatten()
        .filter(|value| value.len() < 80)
        .collect();
    let values = values.iter().flat_map(|value| value.split(',')).chain(tags(note.body()));
    values.flat_map(Label::along).take(MAX_LABELS).collect()
}

/// `path` is that of the file which holds the query.
pub fn sought(query: &str, path: &str) -> Vec<Label> {
    let query = query.replace("\\\"", "\"");
    // A condition that leaves notes out lists none.
    let lines = || {
        query
            .lines()
            .filter(|line| !["!file", "!=", "!contains", " -\"", " -#"].iter().any(|not| line.contains(not)))
    };

    let literals = lines().flat_map(|line| line.split('"').skip(1).step_by(2)).chain(lines().flat_map(tags));
    let linked =
        lines().flat_map(|line| line.split("[[").skip(1)).filter_map(|rest| rest.split([']', '|']).next());
    let own = (query.contains("this") || query.contains("[[]]")).then_some(path_text::stem(path));
    let backlinks = linked.chain(own).flat_map(|name| [Label::linking_to(name), Label::of(name)]);
    let folder = query.contains("this.file.folder").then(|| Label::of(path_text::parent(path)));
    literals.map(Label::of).chain(backlinks).chain(folder).collect()
}
