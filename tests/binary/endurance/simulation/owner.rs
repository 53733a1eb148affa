//! What the owner does to the vault on one device.

use std::collections::BTreeSet;
use std::fs;

use super::{PHONE, Simulation, verdict};
use crate::support::copy_folder;

impl Simulation {
    pub(super) fn act_as_owner(&mut self, device: usize) {
        match self.random.usize(..100) {
            0..20 => self.tick(device, "Execute"),
            20..30 => self.tick(device, "Approve"),
            30..36 => self.think_again(device),
            36..39 => self.tick(device, "Close"),
            39..47 => self.write_message(device),
            47..54 => self.mend_message(device),
            54..64 => self.write_words(device),
            64..75 => self.move_card(device),
            75..79 => self.copy_card(device),
            79..88 => self.move_loop(device),
            88..91 => self.copy_loop(device),
            91..94 => self.move_top_folder(device),
            _ => self.back_up_or_restore(device),
        }
    }

    pub(super) fn approve_all(&mut self) {
        (0..3).for_each(|_| self.tick(0, "Approve"));
        self.scan(0);
        self.sync_fully();
        self.backup = Some(self.devices[PHONE].files());
    }

    fn pick(&mut self, device: usize, is_wanted: impl Fn(&str, &str) -> bool) -> Option<(String, String)> {
        let files: Vec<_> =
            self.devices[device].files().into_iter().filter(|(path, text)| is_wanted(path, text)).collect();
        self.random.choice(files)
    }

    fn pick_card(&mut self, device: usize) -> Option<(String, String)> {
        self.pick(device, |path, text| {
            path.contains(" - c-") && !path.contains("/Done/") && !text.contains("kind: alert")
        })
    }

    /// A loop's folder, wherever it is.
    fn pick_loop(&mut self, device: usize) -> Option<String> {
        let (path, _) = self.pick(device, |path, _| path.ends_with("/LOOP.md"))?;
        Some(path.trim_end_matches("/LOOP.md").to_string())
    }

    fn write(&mut self, device: usize, path: &str, text: String, what: &str) {
        self.devices[device].put(path, Some(&text));
        self.note(format!("on device {device}, the owner {what}: {path}"));
    }

    fn rename(&mut self, device: usize, from: &str, to: &str) {
        let root = &self.devices[device].root;
        if root.join(from).exists() && !root.join(to).exists() {
            fs::create_dir_all(root.join(to).parent().unwrap()).unwrap();
            fs::rename(root.join(from), root.join(to)).unwrap();
            self.note(format!("on device {device}, the owner moves {from} to {to}"));
        }
    }

    fn tick(&mut self, device: usize, label: &str) {
        let empty = format!("- [ ] {label}");
        let is_wanted = |path: &str, text: &str| {
            let is_open = path.contains(" - c-") && !path.contains("/Done/") && !text.contains("- [x]");
            is_open && text.contains(&empty) && text.contains("kind: alert") == (label == "Close")
        };
        let Some((path, text)) = self.pick(device, is_wanted) else { return };
        if label != "Close" {
            self.ticked
                .extend(verdict::names(&path, "Item").into_iter().map(|name| format!("{label} {name}")));
        }
        self.write(device, &path, text.replace(&empty, &format!("- [x] {label}")), &format!("ticks {label}"));
    }

    /// Edits an action, puts a card off, rejects one, or reopens a record.
    fn think_again(&mut self, device: usize) {
        let (from, to) = match self.random.usize(..4) {
            0 => ("```text\nDo it\n".to_string(), format!("```text\nDo it Edit{}x\n", self.story.len())),
            1 => ("- [ ] Later".into(), "- [x] Later: 1 hour".into()),
            2 => ("- [ ] Reject".into(), "- [x] Reject".into()),
            _ => ("reopen: false".into(), "reopen: true".into()),
        };
        let is_wanted = |path: &str, text: &str| {
            !path.contains("/Done/")
                && !text.contains("- [x]")
                && text.contains(&from)
                && path.contains("/records/") == from.starts_with("reopen")
        };
        let Some((path, text)) = self.pick(device, is_wanted) else { return };
        if to.contains("[x]") {
            self.turned_down.extend(verdict::names(&path, "Item"));
        }
        self.write(device, &path, text.replacen(&from, &to, 1), &format!("writes {to:?}"));
    }

    fn write_message(&mut self, device: usize) {
        self.words += 1;
        // Words of its own, so that no message is like another.
        let words: String = (0..40).map(|_| self.random.lowercase()).collect();
        let name = format!("Message{}x", self.words);
        let text = format!("---\nloop: desk\n---\n{name} {words} plaese\n- [x] Execute\n");
        self.write(device, &format!("Inbox/Tickets/{name}.md"), text, "writes a ticket");
        self.ticked.insert(format!("Execute {name}"));
    }

    fn mend_message(&mut self, device: usize) {
        let Some((path, text)) =
            self.pick(device, |path, text| path.contains("Tickets/Message") && text.contains("plaese"))
        else {
            return;
        };
        self.mended.extend(verdict::names(&path, "Message"));
        self.write(device, &path, text.replace("plaese", "please"), "mends a typo");
    }

    fn write_words(&mut self, device: usize) {
        let is_wanted = |path: &str, _: &str| {
            !["Status - ", "Controls - ", "ledger", "Message", "loopvault.md"]
                .iter()
                .any(|own| path.contains(own))
        };
        let Some((path, text)) = self.pick(device, is_wanted) else { return };
        self.words += 1;
        self.write(device, &path, format!("{text}\nMine{}x\n", self.words), "writes");
    }

    fn move_card(&mut self, device: usize) {
        let Some((path, _)) = self.pick_card(device) else { return };
        let folder = self
            .random
            .choice(["Inbox/Done", "Inbox/Cards/Later", "Inbox/Tickets/Later", "Archive", "Inbox/Cards"])
            .unwrap();
        self.rename(device, &path, &format!("{folder}/{}", path.rsplit('/').next().unwrap()));
    }

    fn copy_card(&mut self, device: usize) {
        let Some((path, text)) = self.pick_card(device) else { return };
        self.write(device, &path.replace(".md", " 1.md"), text, "makes a copy");
    }

    fn move_loop(&mut self, device: usize) {
        let Some(folder) = self.pick_loop(device) else { return };
        let name = folder.rsplit('/').next().unwrap();
        let to = match (folder.contains("Parked"), self.random.usize(..3)) {
            (true, _) => format!("Loops/{name}"),
            (_, 0) => format!("Loops/Parked/{name}"),
            _ => format!("{folder}{}", self.random.lowercase()),
        };
        self.rename(device, &folder, &to);
    }

    fn copy_loop(&mut self, device: usize) {
        let Some(folder) = self.pick_loop(device) else { return };
        let root = &self.devices[device].root;
        copy_folder(&root.join(&folder), &root.join(format!("{folder} 2")));
        self.note(format!("on device {device}, the owner copies {folder}"));
    }

    fn move_top_folder(&mut self, device: usize) {
        let folder = self.random.choice(["Inbox", "Loops"]).unwrap();
        let away = format!("Old {folder}");
        let (from, to) =
            if self.devices[device].root.join(&away).exists() { (&*away, folder) } else { (folder, &*away) };
        // Sync can bring back a contract that was edited meanwhile, and it then has no ledger.
        self.has_lost_ledger |= folder == "Loops";
        self.rename(device, from, to);
    }

    /// A restore copies the old files over the vault, but for the settings.
    fn back_up_or_restore(&mut self, device: usize) {
        let Some(backup) = self.backup.take() else {
            return self.backup = Some(self.devices[device].files());
        };
        for (path, text) in backup.iter().filter(|(path, _)| *path != "loopvault.md") {
            self.devices[device].put(path, Some(text));
        }
        self.has_lost_ledger = true;
        let loops: BTreeSet<_> = backup.keys().filter(|path| path.ends_with("LOOP.md")).collect();
        self.note(format!("on device {device}, the owner restores a backup with {loops:?}"));
    }
}
