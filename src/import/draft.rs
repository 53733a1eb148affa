//! The properties and remarks of one imported loop, before its notes are written.

use super::report::Need;
use crate::contract::keys::{Key, Scope};
use crate::vault::{Markdown, inert, md, properties};

/// A loop that is being put together.
#[derive(Default)]
pub struct Draft {
    pub name: String,
    /// Each key with its lines of YAML.
    properties: Vec<(Key, String)>,
    pub changes: Vec<String>,
    pub needs: Vec<Need>,
}

impl Draft {
    pub fn new(name: String, changes: Vec<String>) -> Self {
        Self { name, changes, ..Self::default() }
    }

    pub fn set(&mut self, key: Key, value: impl AsRef<str>) {
        self.properties.push((key, format!("{}: {}\n", key.name(), properties::scalar(value.as_ref()))));
    }

    /// Sets a list, unless it is empty.
    pub fn list(&mut self, key: Key, items: Vec<String>) {
        if !items.is_empty() {
            self.set_list(key, items);
        }
    }

    pub fn set_list(&mut self, key: Key, items: Vec<String>) {
        let lines: String = items.iter().map(|item| format!("\n  - {}", properties::string(item))).collect();
        self.properties
            .push((key, format!("{}:{}\n", key.name(), if items.is_empty() { " []" } else { &lines })));
    }

    /// Records one way in which the loop differs from the job.
    pub fn change(&mut self, change: impl Into<String>) {
        let change = change.into();
        if !self.changes.contains(&change) {
            self.changes.push(change);
        }
    }

    pub fn need(&mut self, need: Need) {
        if self.needs.iter().all(|earlier| earlier.key != need.key) {
            self.needs.push(need);
        }
    }

    pub fn yaml(&self, place: Scope) -> String {
        self.properties
            .iter()
            .filter(|(key, _)| key.row().place == place)
            .map(|(_, lines)| lines.as_str())
            .collect()
    }

    /// The remarks for the owner, as a `%%` comment, which is never sent to a model.
    pub fn comment(&self) -> Markdown {
        let needs: Vec<_> = self.needs.iter().map(|need| need.line().replace("%%", "% %")).collect();
        let needs = if needs.is_empty() { Markdown::default() } else { inert::fence(&needs.join("\n")) };
        let changes = self.changes.iter().map(|change| md!("- {}\n", inert::phrase(change))).collect();
        let sections = [("It may need:", needs), ("What differs:", changes)].into_iter();
        let sections: Markdown = sections
            .filter(|(_, lines)| !lines.is_empty())
            .map(|(title, lines)| md!("\n{}\n{}", title, lines))
            .collect();
        md!(
            "%% From OpenClaw, and paused. Turn the job off there before you unpause it here.\n{}%%\n",
            sections
        )
    }
}
