//! Where a job's result went, as a notification target.

use serde_json::Value;
use toml_edit::{Table, value};

use super::additions::{self, Key};
use super::draft::Draft;
use super::job::Job;
use super::plan::Plan;
use super::report::Need;
use crate::loops::define::keys::Key as Knob;
use crate::sys::secret::Source;
use crate::sys::text;

impl Plan<'_> {
    pub(super) fn choose_delivery(&mut self, job: &Job, has_result: bool, draft: &mut Draft) {
        let (delivery, alert) = (job.delivery(), &job.0["failureAlert"]);
        let is_sent = has_result && delivery["mode"] != "none";
        let has_alert_address = !alert["to"].is_null();
        let target = match () {
            () if is_sent || job.0["delivery"]["mode"] == "webhook" => self.target(&delivery, draft),
            () if has_alert_address => self.target(alert, draft),
            () => return,
        };
        if is_sent {
            draft.list(Knob::NotifyOn, ["result", "cards", "failed"].map(String::from).to_vec());
        }
        if is_sent && has_alert_address && alert["to"] != delivery["to"] {
            draft.change("Its alerts go where its results go, and not to an address of their own.");
        }
        match target {
            Some(name) => draft.list(Knob::Notify, vec![name]),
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

    /// A target's name comes from its address, so jobs that share one share the other.
    fn target(&mut self, delivery: &Value, draft: &mut Draft) -> Option<String> {
        let to = delivery["to"].as_str().map_or(delivery["to"].to_string(), |to| to.trim().to_string());
        let (settings, mut table) = (&self.home.settings, Table::new());
        let (name, secrets) = if delivery["mode"] == "webhook" {
            url::Url::parse(&to).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            draft.change("Its webhook gets loopvault's JSON, in which the result is `text`.");
            let token = self.home.key(&settings["cron"]["webhookToken"]).map(|token| ("token", token));
            (
                format!("webhook-{}", text::head(&text::digest([&to]), 6)),
                [Some(("webhook", Key::Value(to))), token],
            )
        } else {
            let telegram = &settings["channels"]["telegram"];
            let address =
                to.strip_prefix("telegram:").or((delivery["channel"] == "telegram").then_some(&to))?;
            let mut parts = address.trim_start_matches("group:").split(':');
            let chat = parts.next().filter(|chat| chat.parse::<i64>().is_ok() || chat.starts_with('@'))?;
            if parts.next().is_some() || !delivery["threadId"].is_null() {
                draft.change("It writes to the Telegram chat itself, and not to a topic.");
            }
            let account = telegram["accounts"].get(delivery["accountId"].as_str().unwrap_or("default"));
            let token = account.into_iter().chain([telegram]).find_map(|bot| {
                let file =
                    || Some(Source::File(self.home.locate(bot["tokenFile"].as_str()?).display().to_string()));
                self.home.key(&bot["botToken"]).or(file().map(Key::Elsewhere))
            });
            let token = token.or_else(|| self.home.key(&"$TELEGRAM_BOT_TOKEN".into()))?;
            if let Key::Elsewhere(source @ Source::Env(name)) = &token
                && source.read().is_err()
            {
                draft.need(Need::new(name, "", "in the environment, with the bot's token"));
            }
            table["chat"] = value(chat);
            (
                format!("telegram-{}", chat.replace(|c: char| !c.is_ascii_alphanumeric(), "")),
                [Some(("telegram", token)), None],
            )
        };
        if !self.workspace.config.notify.contains_key(&name)
            && self.additions.table("notify", &name).is_none()
        {
            for (setting, key) in secrets.into_iter().flatten() {
                let file = if name.starts_with(setting) { name.clone() } else { format!("{name}-{setting}") };
                table[setting] = additions::written(&self.additions.keep(&file, key));
            }
            table["only_if_named"] = value(true);
            self.additions.add("notify", &name, table);
        }
        Some(name)
    }
}
