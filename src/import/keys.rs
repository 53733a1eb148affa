//! Recognises secret keys, and references to them, by how they look.

use std::sync::LazyLock;

use regex_lite::Regex;

/// What well-known keys look like, and the places in a command or an address where any key goes.
/// In each alternative, the one group is the key.
static LOOKALIKE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"\b((?:sk-|sk_live_|gsk_|xai-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza)[\w-]{20,})",
        r"\b(AKIA[0-9A-Z]{16})\b",
        r"(\d{8,12}:[\w-]{35})",
        r"(https://(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks)/[\w/-]{20,})",
        r"://[^\s/:@]+:([^\s/@$]{4,})@",
        r#"\s(?:-u|--user)[ =]['"]?[^\s:]+:([^\s$'"]{4,})"#,
        r"(?i:bearer|authorization: *(?:basic|token)) +([\w.~+/=-]{12,})",
        r#"(?i:(?:key|token|secret|password|passwd)['"]?(?: *[=:] *| is | ))['"`]?([\w.~+/=-]{8,})"#,
    ];
    // The pattern is fixed, and the test below fails if it does not compile.
    Regex::new(&forms.join("|")).ok()
});

pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Any name as that of a variable.
pub fn variable_from(name: &str) -> String {
    let name =
        crate::sys::text::head(name, 60).to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if is_variable(&name) { name } else { format!("KEY_{name}") }
}

/// Whether a variable or a setting of this name holds a key.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "token", "secret", "pass", "pwd", "auth", "credential", "cookie", "dsn", "hook"]
        .iter()
        .any(|word| name.contains(word))
}

/// The spans of `text` that look like keys.
pub fn lookalikes(text: &str) -> Vec<&str> {
    let found = LOOKALIKE.iter().flat_map(|forms| forms.captures_iter(text));
    let keys = found.filter_map(|found| {
        let key = found.iter().skip(1).flatten().next()?.as_str().trim_end_matches('.');
        // A word, a date, a path or a variable's name is not a key. A password may be anything.
        let is_code = key.contains(|c: char| c.is_ascii_digit())
            && key.contains(|c: char| c.is_ascii_alphabetic())
            && !key.starts_with(['/', '~', '.'])
            && !(key.contains('_') && key == key.to_uppercase());
        (is_code || found.get(5).or(found.get(6)).is_some()).then_some(key)
    });
    keys.collect()
}

/// The variable that `${NAME}`, `$NAME` or a bare `NAME_KEY` stands for.
pub fn reference(written: &str) -> Option<&str> {
    let marked = written.strip_prefix('$').map(|name| name.trim_start_matches('{').trim_end_matches('}'));
    let bare = (written == written.to_uppercase() && written.contains('_') && is_secret_name(written))
        .then_some(written);
    marked.or(bare).filter(|name| is_variable(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_words_that_stand_where_one_might() {
        let long = "a1".repeat(12);
        for (text, key) in [
            (format!("use sk-{long}."), format!("sk-{long}")),
            (format!("curl -H 'Authorization: Bearer {long}'"), long.clone()),
            (format!("https://example.org/feed?api_key={long}&n=5"), long.clone()),
            (format!("run it with --token {long}"), long.clone()),
            ("postgres://me:letmein@db/x".into(), "letmein".into()),
            ("curl -u me:letmein x".into(), "letmein".into()),
        ] {
            assert_eq!(lookalikes(&text), [key]);
        }
        for text in [
            "List the key findings; the token is expensive.",
            "key: 2027-03-01, password: $DB_PASSWORD, token=GITHUB_TOKEN_2, secret /run/secrets/db2",
            "https://example.org:8080/a@b and the task-list-for-the-next-quarter-2027",
        ] {
            assert_eq!(lookalikes(text), [""; 0]);
        }
    }
}
