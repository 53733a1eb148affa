//! The folders of a loop's runs, in order.

use std::time::Duration;

use crate::sys::{Result, clock, text};
use crate::vault::{Vault, VaultPath};

pub const FOLDER: &str = "runs";
pub const RECEIPT: &str = "receipt.md";

/// Those from a day on, newest first. One that is dated in the future was made under a wrong clock, and comes last.
pub fn list<'a>(
    vault: &'a Vault,
    loop_folder: &VaultPath,
    from_day: &str,
) -> Result<impl Iterator<Item = VaultPath> + use<'a>> {
    let runs = loop_folder.join(FOLDER);
    let mut folders = vault.names(&runs)?;
    folders.retain(|name| name.as_str() >= from_day);

    // In the loop's zone it may be tomorrow already.
    let latest = clock::after(clock::now(), Duration::from_secs(86_400)).strftime("%Y-%m-%d").to_string();
    // `-10` comes after `-9`.
    fn order<'n>(name: &'n str, latest: &str) -> (bool, &'n str, usize, &'n str) {
        let day = text::head(name, 10);
        (day <= latest, day, name.len(), name)
    }
    folders.sort_by(|a, b| order(b, &latest).cmp(&order(a, &latest)));

    let folders = folders.into_iter().map(move |name| runs.join(&name));
    Ok(folders.filter(|folder| vault.locate(folder).is_dir()))
}
