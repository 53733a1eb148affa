//! The dead-man switch. It needs neither the daemon nor the journal to be working: it sends its own
//! notifications, and keeps what it has said in a file of its own and in its cards.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::notify;
use super::overdue::{self, Overdue};
use crate::inbox::{self, Pile, Reading};
use crate::loops::Workspace;
use crate::loops::alert::{Alert, WHOLE};
use crate::loops::builtins::Builtins;
use crate::loops::define::{Loop, Values, settings};
use crate::sys::config::{self, Config};
use crate::sys::lock::Lock;
use crate::sys::notify::Message;
use crate::sys::sleep::Waking;
use crate::sys::{Context, Error, Result, clock, text};

/// On its cards, it holds the name of the machine that raised them.
pub const PROPERTY: &str = "monitor";
/// After waking, the time that the network, sync and the daemon get before anything is overdue.
const WAKING: Duration = Duration::from_secs(8 * 60);
const SETTLING: Duration = Duration::from_secs(120);
const MOST_UNSENT: usize = 50;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    waking: Waking,
    /// The titles of the alerts that stand, with the targets that were told.
    raised: BTreeMap<String, (String, Vec<String>)>,
    unsent: Vec<(String, Message)>,
}

#[derive(Default)]
pub struct Verdict {
    /// Each with whether it is news.
    pub overdue: Vec<(Overdue, bool)>,
    /// The titles of the alerts that no longer hold.
    pub recovered: Vec<String>,
    pub has_just_woken: bool,
    /// What kept it from telling the owner.
    pub warnings: Vec<Error>,
}

pub fn look(named: Option<&Path>, builtins: &'static Builtins) -> Result<Verdict> {
    let config = Config::load_or_last_good()?;
    let root = Workspace::find(named, &config).ok_or_else(Workspace::missing)?;
    let root = root.canonicalize().unwrap_or(root);
    let _ = config::private_folder(&config.state);
    let _alone = Lock::take(&config.state, Duration::from_secs(120));
    let file =
        config.state.join(format!("monitor-{}.json", text::digest([root.as_os_str().as_encoded_bytes()])));
    let mut memory: Memory =
        std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let now = clock::now();
    memory.waking = memory.waking.look(now);
    let mut verdict = Verdict {
        has_just_woken: memory
            .waking
            .at
            .is_some_and(|time| time <= now && clock::between(time, now) < WAKING),
        ..Verdict::default()
    };
    let read = Workspace::open(Some(&root), builtins).and_then(|workspace| {
        let loops = workspace.loops()?;
        Ok((overdue::find(&workspace, &loops)?, own_cards(&workspace)?, loops, workspace))
    });
    match read {
        Ok(((found, is_sure), cards, loops, workspace)) => Round {
            config: &config,
            memory: &mut memory,
            verdict: &mut verdict,
            vault: Some((&workspace, &loops, &cards)),
        }
        .settle(found, is_sure),
        Err(error) => {
            let title = format!("The monitor on {} cannot read the vault", config.machine());
            // Sync empties a file for a moment now and then.
            let changed = root
                .join(settings::FILE)
                .metadata()
                .ok()
                .and_then(|meta| Timestamp::from_second(meta.ctime()).ok());
            let is_stale = error.file.as_deref() == Some(settings::FILE)
                && changed.is_some_and(|time| time <= now && clock::between(time, now) < SETTLING);
            let blind = Overdue {
                machine: Some(String::new()),
                owner: None,
                since: None,
                title,
                error,
                path: None,
                is_stale,
            };
            Round { config: &config, memory: &mut memory, verdict: &mut verdict, vault: None }
                .settle(vec![blind], false);
        }
    }
    memory.unsent.drain(..memory.unsent.len().saturating_sub(MOST_UNSENT));
    let mut down = vec![];
    memory.unsent.retain(|(target, message)| {
        down.contains(target)
            || notify::send(&config, &root, target, message).is_err_and(|failure| {
                verdict.warnings.push(Error::new(format!("{target} was not told: {}", failure.why)));
                down.extend((!failure.is_final).then(|| target.clone()));
                !failure.is_final
            })
    });
    verdict.warnings.extend(save(&file, &memory).about(file.display(), "write it").err());
    Ok(verdict)
}

/// In place and padded, so that a full disk, which is a thing to report, does not make it forget.
fn save(file: &Path, memory: &Memory) -> std::io::Result<()> {
    use std::io::Write;
    let mut file = std::fs::File::options().create(true).write(true).truncate(false).open(file)?;
    let mut json = serde_json::to_vec(memory)?;
    json.resize(json.len().max(file.metadata()?.len() as usize).max(16_384), b' ');
    file.write_all(&json).and_then(|()| file.sync_all())
}

fn own_cards(workspace: &Workspace) -> Result<Vec<Pile>> {
    let (mut piles, machine) = (workspace.inbox().scan()?.piles, workspace.config.machine());
    piles.retain(|pile| pile.card().note.get_text(PROPERTY) == Some(&machine));
    Ok(piles)
}

struct Round<'a> {
    config: &'a Config,
    memory: &'a mut Memory,
    verdict: &'a mut Verdict,
    /// With its loops and this monitor's cards, if it could be read.
    vault: Option<(&'a Workspace, &'a [Loop], &'a [Pile])>,
}

impl Round<'_> {
    /// Nothing has recovered unless it `is_sure` of what it found.
    fn settle(&mut self, found: Vec<Overdue>, is_sure: bool) {
        for card in self.vault.iter().flat_map(|(.., cards)| *cards).map(Pile::card) {
            let (key, targets) = (card.note.get_text("cause").unwrap_or_default(), self.targets(None));
            self.memory.raised.entry(key.to_string()).or_insert((card.title(), targets));
        }
        let keys: Vec<_> = found.iter().map(Overdue::key).collect();
        for finding in found {
            let is_new = !self.memory.raised.contains_key(&finding.key());
            if !is_new || !(finding.is_stale || self.verdict.has_just_woken) {
                let is_news = is_new && self.raise(&finding);
                self.verdict.overdue.push((finding, is_news));
            }
        }
        let Some((workspace, _, cards)) = self.vault.filter(|_| is_sure) else { return };
        let over: Vec<_> = self.memory.raised.extract_if(.., |key, _| !keys.contains(key)).collect();
        for (key, (title, targets)) in over {
            let own = cards.iter().filter(|pile| pile.card().note.get_text("cause") == Some(&key));
            let moves: Vec<_> = own.flat_map(|pile| workspace.inbox().file_away(pile)).collect();
            self.verdict
                .warnings
                .extend(workspace.writer().and_then(|writer| writer.commit("monitor", &moves)).err());
            let text = format!("This no longer holds: {title}.");
            self.tell(
                &targets,
                &Message { kind: "recovered".into(), title: "Recovered".into(), text, ..Message::default() },
            );
            self.verdict.recovered.push(title);
        }
    }

    /// False if the vault shows that it was raised before, and closed.
    fn raise(&mut self, finding: &Overdue) -> bool {
        let (machine, targets, mut path) =
            (self.config.machine(), self.targets(finding.owner.as_deref()), finding.path.clone());
        self.memory.raised.insert(finding.key(), (finding.title.clone(), targets.clone()));
        if let Some((workspace, ..)) = self.vault {
            let id = finding.since.map_or_else(inbox::new_id, |since| {
                inbox::derived_id(&format!("{machine} {} {since}", finding.key()))
            });
            let filed = workspace.inbox().filed_in(&id, 1).unwrap_or_default().piles.pop();
            if filed.as_ref().is_some_and(|pile| pile.reading() != Reading::Blank) {
                return false;
            }
            let id = filed.map_or(id, |_| inbox::new_id());
            let more = finding.path.clone().map(|board| (board, "Board"));
            let mut draft = Alert {
                owner: WHOLE,
                title: finding.title.clone(),
                cause: finding.cause(),
                error: &finding.error,
                more,
            }
            .draft(&id);
            draft.extra.push((PROPERTY, machine));
            let card = workspace.inbox().issue(&draft);
            match workspace.writer().and_then(|writer| writer.commit("monitor", std::slice::from_ref(&card)))
            {
                Ok(()) => path = Some(card.path().to_string()),
                Err(error) => self.verdict.warnings.push(error),
            }
        }
        let (title, text) = (finding.title.clone(), finding.error.to_string());
        self.tell(
            &targets,
            &Message { kind: "overdue".into(), owner: finding.owner.clone(), title, text, path },
        );
        true
    }

    fn targets(&self, owner: Option<&str>) -> Vec<String> {
        let none = Values::default();
        let values = self.vault.map_or(&none, |(workspace, loops, _)| {
            loops
                .iter()
                .find(|subject| Some(subject.name.as_str()) == owner)
                .map_or(&workspace.settings.values, Loop::values)
        });
        notify::targets(self.config, values).into_iter().cloned().collect()
    }

    fn tell(&mut self, targets: &[String], message: &Message) {
        self.memory.unsent.extend(targets.iter().map(|target| (target.clone(), message.clone())));
    }
}
