//! Our reading of a real vault against what Obsidian computed for it.

use std::path::Path;

use serde_json::Value as Json;

use super::note::Note;
use super::properties::Value;

/// Obsidian gives types to values that we keep as text, so ours must spell the same value.
fn agrees(ours: &Value, theirs: &Json) -> bool {
    match (ours, theirs) {
        (Value::Empty, Json::Null) => true,
        (Value::Text(text), Json::String(string)) => text == string,
        (Value::Text(text), Json::Number(number)) => text.parse().ok() == number.as_f64(),
        (Value::Text(text), Json::Bool(truth)) => text.to_lowercase().parse() == Ok(*truth),
        (Value::List(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| agrees(a, b))
        }
        (Value::Map(ours), Json::Object(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().all(|(key, value)| theirs.get(key).is_some_and(|b| agrees(value, b)))
        }
        _ => false,
    }
}

#[test_with::path("../shared/data/obsidian-tasks")]
#[test]
fn tasks_properties_headings_and_links_agree_with_obsidian() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/obsidian-tasks/expected");
    let Ok(files) = std::fs::read_dir(&folder) else {
        panic!("this test needs {}", folder.display());
    };

    let mut compared = 0;
    for file in files.map(|file| file.unwrap().path()).filter(|file| file.is_file()) {
        let expected: Json = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let path = expected["filePath"].as_str().unwrap();
        let cache = &expected["cachedMetadata"];
        let note = Note::without_path(expected["fileContents"].as_str().unwrap().to_string());
        let outline = note.outline();
        let listed = |key: &str| cache[key].as_array().cloned().unwrap_or_default();
        let line = |item: &Json| item["position"]["start"]["line"].as_u64().unwrap() as usize + 1;

        let ours: Vec<_> =
            outline.tasks.iter().map(|task| (note.line_at(task.mark), task.status.to_string())).collect();
        let theirs: Vec<_> = listed("listItems")
            .iter()
            .filter_map(|item| Some((line(item), item["task"].as_str()?.to_string())))
            .collect();
        assert_eq!(ours, theirs, "tasks of {path}");

        let ours = Value::Map(note.properties.iter().map(|p| (p.key.clone(), p.value.clone())).collect());
        let theirs = Json::Object(cache["frontmatter"].as_object().cloned().unwrap_or_default());
        assert!(agrees(&ours, &theirs), "properties of {path}: {ours:?} against {theirs}");

        let ours: Vec<_> = outline.headings.iter().map(|heading| heading.text.clone()).collect();
        let theirs: Vec<_> =
            listed("headings").iter().map(|h| h["heading"].as_str().unwrap().to_string()).collect();
        assert_eq!(ours, theirs, "headings of {path}");

        let inside = outline.links.iter().filter(|link| !link.target.contains("://"));
        let mut ours: Vec<_> = inside.map(|link| link.target.replace("%20", " ")).collect();
        let mut theirs: Vec<_> = [listed("links"), listed("embeds")]
            .concat()
            .iter()
            .map(|l| l["link"].as_str().unwrap().to_string())
            .collect();
        // A link with no target at all, `[[|alias]]`, is text to us.
        theirs.retain(|link| !link.starts_with('|'));
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "links of {path}");
        compared += 1;
    }
    assert!(compared > 80, "only {compared} notes were compared");
}
