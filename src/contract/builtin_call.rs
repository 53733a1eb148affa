//! A built-in gate or action, named where a script could be: `gate: builtin:changed-notes 30d`.

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BuiltinCall<'a> {
    pub name: &'a str,
    pub argument: &'a str,
}

impl<'a> BuiltinCall<'a> {
    /// `None` for an ordinary script.
    pub fn parse(script: &'a str) -> Option<Self> {
        let call = script.trim().strip_prefix("builtin:")?.trim();
        let (name, argument) = call.split_once(' ').unwrap_or((call, ""));
        Some(Self { name, argument: argument.trim() })
    }
}
