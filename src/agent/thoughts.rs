//! Leaving out the reasoning that some servers and models put in a reply.

const TAGS: [&str; 4] = ["think", "thinking", "thought", "reasoning"];

/// The reply less its reasoning. A tag that the reply only talks about stays.
pub(super) fn without_thoughts(reply: &str) -> String {
    let mut reply = reply.trim().to_string();
    for name in TAGS {
        if reply.starts_with(['{', '[']) && serde_json::from_str::<serde_json::Value>(&reply).is_ok() {
            break;
        }
        reply = without_tag(&reply, &format!("<{name}>"), &format!("</{name}>"));
    }
    reply
}

fn without_tag(reply: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    let mut rest = reply;
    // A chat template may have opened the tag in the prompt.
    if let Some(end) = find_tag(rest, close).filter(|end| !rest[..*end].contains(open)) {
        rest = &rest[end + close.len()..];
    }
    while let Some(start) = find_tag(rest, open) {
        let after = match rest[start..].split_once(close) {
            Some((_, after)) => after,
            None if rest[..start].trim().is_empty() => "",
            None => break,
        };
        kept += &rest[..start];
        rest = after;
    }
    (kept + rest).trim().to_string()
}

/// The first `tag` that is neither in code nor a word in a sentence.
fn find_tag(text: &str, tag: &str) -> Option<usize> {
    let mut places = text.match_indices(tag).map(|(at, _)| at).take(100);
    places.find(|at| {
        let (before, after) = (&text[..*at], &text[at + tag.len()..]);
        let is_word = before.strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphabetic))
            && after.trim_start_matches(' ').starts_with(|c: char| c.is_lowercase() || ".,".contains(c));
        !is_word && !is_in_code(before)
    })
}

/// Whether what follows `before` is in a fence or a code span.
pub(super) fn is_in_code(before: &str) -> bool {
    let fences = before.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let line = before.rsplit('\n').next().unwrap_or_default();
    fences % 2 == 1 || line.matches('`').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_goes_and_talk_of_its_tags_stays() {
        for reply in
            ["<think>a</think>B", "a\n</think>\n\nB", "<thinking>a</thinking>\nB\n<thinking>c</thinking>"]
        {
            assert_eq!(without_thoughts(reply), "B");
        }
        assert_eq!(without_thoughts("<think>never closed"), "");
        for reply in [
            "Strip `</think>` first.",
            "The tag </think> ends it.",
            "```\n</think>\n```",
            r#"{"a":"</think>"}"#,
        ] {
            assert_eq!(without_thoughts(reply), reply);
        }
    }
}
