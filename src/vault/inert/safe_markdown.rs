//! The type of text that may go in a note, and the ways to put such text together.

use std::fmt;
use std::ops::{AddAssign, Deref};

use crate::sys::id::RecordId;

/// Text that is safe to put in a note as it stands.
///
/// It comes from a function of `inert`, from a literal, from [`md!`], or from other `Markdown`.
/// It has no `From<String>` and no `Deserialize`, since a model's text could come in through them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Markdown(pub(super) String);

/// A value that needs no escaping in a note.
///
/// `CardId` and `RunId` are not among these: both can hold any text that somebody typed.
#[diagnostic::on_unimplemented(note = "make text safe first, with a function such as `inert::line`")]
pub trait Safe: fmt::Display {}

impl Safe for Markdown {}
impl Safe for &'static str {}
impl Safe for u8 {}
impl Safe for u64 {}
impl Safe for usize {}
impl Safe for i8 {}
impl Safe for i16 {}
impl Safe for f64 {}
impl Safe for jiff::Timestamp {}
impl Safe for jiff::civil::Date {}
impl Safe for jiff::fmt::strtime::Display<'static> {}
impl Safe for RecordId {}
impl<T: Safe> Safe for &T {}

/// Like `format!`, but it makes [`Markdown`], and each argument must be [`Safe`].
///
/// The template goes through `concat!`, so `{name}` cannot capture a variable and skip that check.
macro_rules! md {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        $crate::vault::Markdown::from_md_macro(format_args!(
            concat!($template)
            $(, $crate::vault::Markdown::md_macro_argument(&$argument))*
        ))
    };
}

pub(crate) use md;

impl Markdown {
    /// Trusts text that loopvault wrote in a note earlier, and has now read back. Nothing is checked,
    /// so never use it for a model's text.
    pub fn trust_read_back(text: String) -> Self {
        Self(text)
    }

    /// For a whole text in which `active` has found nothing.
    pub(in crate::vault) fn found_inert(text: &str) -> Self {
        Self(text.to_string())
    }

    pub fn join(parts: impl IntoIterator<Item: Safe>, separator: &'static str) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| part.to_string()).collect();
        Self(parts.join(separator))
    }

    /// The same text without the white space at its end.
    pub fn trimmed_end(&self) -> Self {
        Self(self.0.trim_end().to_string())
    }

    /// Only [`md!`] may call this. It is public because a macro has the rights of its caller.
    #[doc(hidden)]
    pub fn from_md_macro(text: fmt::Arguments) -> Self {
        Self(text.to_string())
    }

    /// Makes the compiler check an argument of [`md!`].
    #[doc(hidden)]
    pub fn md_macro_argument<T: Safe>(argument: &T) -> &T {
        argument
    }
}

impl From<&'static str> for Markdown {
    fn from(literal: &'static str) -> Self {
        Self(literal.to_string())
    }
}

impl From<Markdown> for String {
    fn from(markdown: Markdown) -> Self {
        markdown.0
    }
}

impl<T: Safe> AddAssign<T> for Markdown {
    fn add_assign(&mut self, more: T) {
        self.0 += &more.to_string();
    }
}

impl<T: Safe> FromIterator<T> for Markdown {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        Self::join(parts, "")
    }
}

impl Deref for Markdown {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Markdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
impl PartialEq<&str> for Markdown {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::inert;

    #[test]
    fn parts_are_put_together_as_they_are_and_not_escaped_again() {
        let mut text = md!("- [ ] {} {:.1} {:.0}", inert::line("[x]"), 0.26, jiff::Timestamp::UNIX_EPOCH);
        text += Markdown::join(["", "[[a]]", "\n"], " ");

        assert_eq!(text.trimmed_end(), r"- [ ] \[x\] 0.3 1970-01-01T00:00:00Z [[a]]");
    }
}
