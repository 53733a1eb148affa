//! Which file a link leads to, as Obsidian decides it.

use std::collections::HashMap;

use super::link::{Form, Link};
use crate::vault::{names, path_text};

/// The files of a vault, by their places in a list.
pub struct Index {
    paths: Vec<String>,
    by_path: HashMap<String, usize>,
    /// Under `N.md`, `b/N.md` and `a/b/N.md`. The shortest path first, and those of one length in order.
    by_ending: HashMap<String, Vec<usize>>,
}

impl Index {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let paths: Vec<_> = paths.into_iter().map(names::fold).collect();
        let mut by_ending = HashMap::<String, Vec<usize>>::new();
        for (place, path) in paths.iter().enumerate() {
            for start in path.match_indices('/').map(|(at, _)| at + 1).chain([0]) {
                by_ending.entry(path[start..].to_string()).or_default().push(place);
            }
        }

        for places in by_ending.values_mut() {
            places.sort_by_key(|place| (paths[*place].len(), &paths[*place]));
        }
        Self { by_path: paths.iter().cloned().zip(0..).collect(), by_ending, paths }
    }

    pub fn place(&self, path: &str) -> Option<usize> {
        self.by_path.get(&names::fold(path)).copied()
    }

    pub fn follow(&self, link: &Link, source: usize) -> Option<usize> {
        match link.form {
            Form::Json => self.place(&link.target),
            // `title: Node.js` is no link to the note of that name.
            Form::Bare => self.resolve(&link.target, source).filter(|it| !self.paths[*it].ends_with(".md")),
            Form::Wiki | Form::Address => self.resolve(&link.target, source),
        }
    }

    pub fn resolve(&self, target: &str, source: usize) -> Option<usize> {
        if target.is_empty() {
            Some(source)
        } else {
            self.resolve_in(target, path_text::parent(&self.paths[source]))
        }
    }

    /// A relative path, then a path from the root, then one that ends with the target: from `folder`
    /// first, which is folded, and the shortest.
    pub fn resolve_in(&self, target: &str, folder: &str) -> Option<usize> {
        let mut wanted = names::fold(target);
        let name = path_text::file_name(&wanted);
        if !(name.contains('.') && self.by_ending.contains_key(name)) {
            wanted += ".md";
        }
        if wanted.starts_with("./") || wanted.starts_with("../") {
            let step = |folder: String, part: &str| match part {
                "." => folder,
                ".." => path_text::parent(&folder).to_string(),
                _ => path_text::join(&folder, part),
            };
            wanted = wanted.split('/').fold(folder.to_string(), step);
        }

        let exact = self.by_path.get(wanted.trim_start_matches('/'));
        if exact.is_some() || wanted.starts_with('/') {
            return exact.copied();
        }

        let matching = self.by_ending.get(&wanted)?;
        let beside = self.by_path.get(&path_text::join(folder, &wanted));
        beside.or_else(|| self.first_within(matching, folder)).or(matching.first()).copied()
    }

    /// One search for each length of path, since thousands of files can be named `index.md`.
    fn first_within<'a>(&self, mut places: &'a [usize], folder: &str) -> Option<&'a usize> {
        let inside = path_text::join(folder, "");
        loop {
            let length = self.paths[*places.first()?].len();
            let (same, longer) =
                places.split_at(places.partition_point(|it| self.paths[*it].len() == length));
            match same.get(same.partition_point(|it| self.paths[*it] < inside)) {
                Some(place) if self.paths[*place].starts_with(&inside) => return Some(place),
                _ => places = longer,
            }
        }
    }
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
    fn among_thousands_of_one_name_the_nearest_and_then_the_shortest_is_found() {
        let site = |n| ["page.md", "deep/er/index.md", "docs/index.md"].map(|path| format!("s{n}/{path}"));
        let paths: Vec<_> = (0..10_000).flat_map(site).chain(["z/page.md".to_string()]).collect();
        let index = Index::new(paths.iter().map(String::as_str));
        let outside = paths.len() - 1;
        for page in (0..outside).step_by(3) {
            let found = ["index", "er/index", "no/index"].map(|target| index.resolve(target, page));
            assert_eq!(found, [Some(page + 2), Some(page + 1), None]);
            assert_eq!(index.resolve("index", outside), Some(2));
        }
    }
}
