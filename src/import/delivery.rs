//! Where a job's result went, as a notification target.

use serde_json::Value;
use toml_edit::{Table, value};

use super::additions::{self, Key};
use super::draft::Draft;
use super::home::Home;
use super::job::Job;
use super::plan::Plan;
use super::report::Need;
use crate::contract::keys::Key as Property;
use crate::sys::secret::Source;
use crate::sys::text;

impl Plan<'_> {
    pub(super) fn choose_delivery(&mut self, job: &Job, has_result: bool, draft: &mut Draft) {
        let delivery = job.delivery();
        let alert = &job.0["failureAlert"];
        let is_sent = has_result && delivery["mode"] != "none";
        let has_alert_address = !alert["to"].is_null();
        let target = if is_sent || job.0["delivery"]["mode"] == "webhook" {
            self.target(&delivery, draft)
        } else if has_alert_address {
            self.target(alert, draft)
        } else {
            return;
        };

        if is_sent {
            draft.list(Property::NotifyOn, ["result", "cards", "failed"].map(String::from).to_vec());
        }
        if is_sent && has_alert_address && alert["to"] != delivery["to"] {
            draft.change("Its alerts go where its results go, and not to an address of their own.");
        }

        match target {
            Some(name) => draft.list(Property::Notify, vec![name]),
            None => {
                let channel =
                    delivery["channel"].as_str().filter(|it| *it != "last").unwrap_or("the last chat");
                draft.change(format!(
                    "What went to {} goes to your notification targets.",
                    text::clip(channel, 40)
                ));
                if !self.workspace.config.has_general_target() {
                    draft.need(Need::new("[notify.NAME]", "", "in the config, to be told of its results"));
                }
            }
        }
    }

    /// The name of the target for an address, which is added to the config if it is new.
    fn target(&mut self, delivery: &Value, draft: &mut Draft) -> Option<String> {
        let to = delivery["to"].as_str().map_or(delivery["to"].to_string(), |to| to.trim().to_string());
        let Target { name, mut table, secrets } = if delivery["mode"] == "webhook" {
            webhook(&self.home, to, draft)?
        } else {
            telegram(&self.home, delivery, &to, draft)?
        };

        if !self.workspace.config.notify.contains_key(&name)
            && self.additions.table("notify", &name).is_none()
        {
            for (setting, key) in secrets {
                let file = if name.starts_with(setting) { name.clone() } else { format!("{name}-{setting}") };
                table[setting] = additions::written(&self.additions.keep(&file, key));
            }
            table["only_if_named"] = value(true);
            self.additions.add("notify", &name, table);
        }
        Some(name)
    }
}

/// A `[notify.NAME]` table to add.
struct Target {
    /// Made from the address, so jobs with the same address share a target.
    name: String,
    table: Table,
    /// The settings whose values are secret.
    secrets: Vec<(&'static str, Key)>,
}

fn webhook(home: &Home, to: String, draft: &mut Draft) -> Option<Target> {
    url::Url::parse(&to).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    draft.change("Its webhook gets loopvault's JSON, in which the result is `text`.");

    let name = format!("webhook-{}", text::head(&text::digest([&to]), 6));
    let mut secrets = vec![("webhook", Key::Value(to))];
    secrets.extend(home.key(&home.settings["cron"]["webhookToken"]).map(|token| ("token", token)));
    Some(Target { name, table: Table::new(), secrets })
}

fn telegram(home: &Home, delivery: &Value, to: &str, draft: &mut Draft) -> Option<Target> {
    let address = to.strip_prefix("telegram:").or((delivery["channel"] == "telegram").then_some(to))?;
    let mut parts = address.trim_start_matches("group:").split(':');
    let chat = parts.next().filter(|chat| chat.parse::<i64>().is_ok() || chat.starts_with('@'))?;
    if parts.next().is_some() || !delivery["threadId"].is_null() {
        draft.change("It writes to the Telegram chat itself, and not to a topic.");
    }

    let settings = &home.settings["channels"]["telegram"];
    let account = settings["accounts"].get(delivery["accountId"].as_str().unwrap_or("default"));
    let token = account.into_iter().chain([settings]).find_map(|bot| {
        let file = || Some(Source::File(home.locate(bot["tokenFile"].as_str()?).display().to_string()));
        home.key(&bot["botToken"]).or(file().map(Key::Elsewhere))
    });

    let token = token.or_else(|| home.key(&"$TELEGRAM_BOT_TOKEN".into()))?;
    if let Key::Elsewhere(source @ Source::Env(name)) = &token
        && source.read().is_err()
    {
        draft.need(Need::new(name, "", "in the environment, with the bot's token"));
    }

    let name = format!("telegram-{}", chat.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    let mut table = Table::new();
    table["chat"] = value(chat);
    Some(Target { name, table, secrets: vec![("telegram", token)] })
}
