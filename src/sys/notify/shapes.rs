//! A message in each service's form and within its limits. Its text may be a model's, so nothing in
//! it can mention people, and no address in it is fetched for a preview.

use serde_json::{Value, json};

use super::message::Message;
use crate::sys::text;

/// In bytes, which is never more than a service's own count of characters.
const TITLE: usize = 200;
const TELEGRAM: usize = 4096;

pub struct Request {
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

fn as_json(body: &Value) -> Request {
    Request { headers: vec![("content-type", "application/json".into())], body: body.to_string() }
}

/// Each byte but a letter, a digit or one of `kept`, as `mark` and two hex digits.
fn encode(text: &str, mark: char, kept: &[u8]) -> String {
    let one = |byte: u8| match byte.is_ascii_alphanumeric() || kept.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("{mark}{byte:02X}"),
    };
    text.bytes().map(one).collect()
}

/// Opens the note in Obsidian.
pub fn link(vault: &str, path: &str) -> String {
    let part = |text: &str| encode(text, '%', b"-_.");
    format!("obsidian://open?vault={}&file={}", part(vault), part(path.strip_suffix(".md").unwrap_or(path)))
}

fn title(message: &Message) -> String {
    text::clip(&text::one_line(&message.title), TITLE)
}

/// Title, text and link in at most `limit` bytes. Only the text is cut.
fn whole(title: &str, body: &str, link: Option<&str>, limit: usize) -> String {
    let link = link.filter(|link| title.len() + link.len() < limit - 16).unwrap_or_default();
    let body = text::clip(body, limit.saturating_sub(title.len() + link.len() + 8));
    [title, &body, link].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// ntfy turns a body of more than 4,096 bytes into an attachment.
pub fn ntfy(message: &Message, link: Option<&str>) -> Request {
    let title = title(message);
    let is_plain = title.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !title.contains("=?");
    let title = if is_plain { title } else { format!("=?UTF-8?Q?{}?=", encode(&title, '=', b"")) };
    let mut headers = vec![("title", title)];
    headers.extend(link.map(|link| ("click", link.to_string())));
    if ["alert", "overdue"].contains(&message.kind.as_str()) {
        headers.push(("tags", "warning".into()));
    }
    let body = if message.text.is_empty() { &message.title } else { &message.text };
    Request { headers, body: text::clip(body, 4000) }
}

/// As plain text, since Telegram refuses a whole message for one mistake in its markup.
/// A long text takes several messages, with the title on the first and the link on the last.
pub fn telegram(message: &Message, link: Option<&str>, chat: &str) -> Vec<Request> {
    let mut rest = whole(&title(message), &message.text, link, usize::MAX);
    let mut requests = vec![];
    while !rest.is_empty() {
        let head = text::head(&rest, TELEGRAM);
        let last_gap = |gap: char| head.rfind(gap).filter(|at| *at > TELEGRAM / 2 && head.len() < rest.len());
        let end = last_gap('\n').or(last_gap(' ')).unwrap_or(head.len());
        requests.push(as_json(
            &json!({"chat_id": chat, "text": rest[..end], "link_preview_options": {"is_disabled": true}}),
        ));
        rest = rest[end..].trim_start().to_string();
    }
    requests
}

pub fn slack(message: &Message, link: Option<&str>) -> Request {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let link = link.map(|link| format!("<{}|Open in Obsidian>", escape(link)));
    let text = whole(&escape(&title(message)), &escape(&message.text), link.as_deref(), 4000);
    as_json(&json!({"text": text, "unfurl_links": false, "unfurl_media": false}))
}

pub fn discord(message: &Message, link: Option<&str>) -> Request {
    const SUPPRESS_EMBEDS: u8 = 4;
    let link = link.map(|link| format!("<{link}>"));
    let content = whole(&title(message), &message.text, link.as_deref(), 2000);
    as_json(&json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS}))
}

pub fn json(message: &Message, link: Option<&str>) -> Request {
    let mut body = json!(message);
    body["url"] = link.into();
    as_json(&body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_message_fits_each_service_and_keeps_its_link(
            title in "(?s).{0,300}", piece in "[&<>@é😀a \n]{1,9}", times in 0..3000usize, name in "[ &#日a]{1,40}",
        ) {
            let message = Message { title, text: piece.repeat(times), ..Message::default() };
            let link = link("My vault", &format!("Inbox/{name}.md"));
            let field = |request: Request, name: &str| {
                serde_json::from_str::<Value>(&request.body).unwrap()[name].as_str().unwrap().to_string()
            };
            let for_ntfy = ntfy(&message, Some(&link));
            prop_assert!(for_ntfy.body.len() <= 4096);
            prop_assert!(for_ntfy.headers.iter().all(|(_, value)| value.bytes().all(|byte| (32..127).contains(&byte))));
            let pieces: Vec<_> = telegram(&message, Some(&link), "1").into_iter().map(|it| field(it, "text")).collect();
            prop_assert!(pieces.iter().all(|piece| piece.len() <= 4096) && pieces.last().unwrap().contains(&link));
            let text = field(discord(&message, Some(&link)), "content");
            prop_assert!(text.len() <= 2000 && text.contains(&link));
            let text = field(slack(&message, Some(&link)), "text");
            prop_assert!(text.len() <= 4000 && text.matches('<').count() == 1);
        }
    }

    #[test]
    fn a_link_has_no_plus_for_a_space() {
        assert_eq!(link("My vault", "In/a & b.md"), "obsidian://open?vault=My%20vault&file=In%2Fa%20%26%20b");
    }
}
