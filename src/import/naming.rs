//! Finds a free name by adding a number.

/// `name`, then `name-2`, `name-3` and so on without end, so a search in it always finds a name.
pub fn numbered(name: &str, separator: char) -> impl Iterator<Item = String> {
    std::iter::once(name.to_string()).chain((2u64..).map(move |number| format!("{name}{separator}{number}")))
}
