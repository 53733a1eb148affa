//! Reading a shell line for the files that it runs as code, and the folders in which it works.
//!
//! It follows `cd`, plain variables, `sh -c` and the shell scripts that the line calls. It cannot know what any other
//! program goes on to run, so in doubt a file counts as code.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{env, process, real_path};

const SHELLS: &str = "sh bash zsh dash ksh fish . source eval";
const INTERPRETERS: &str = "python pypy node deno bun tsx ruby perl php lua Rscript osascript pwsh tclsh";
/// Programs that take every file as data.
const READERS: &str = "[ [[ awk basename cat cmp comm cp cut date df diff dirname du echo find grep head jq ls mkdir mv \
                       printf rg rm sed sha256sum shasum sort stat tail tee test touch tr uniq wc";
/// What may stand before a command's program.
const KEYWORDS: &str = "! { do elif else exec export if local readonly then time until while";
const CODE_ENDINGS: &str =
    "applescript awk bash cjs dylib fish jar js lua mjs mk php pl pm ps1 pth py pyc rb scpt sh so ts zsh";
const DATA_ENDINGS: &str = "csv htm html ics jpg json jsonl log md pdf png tsv txt xml";
/// Files from which a tool takes commands, if it only finds them in its folder. `HEAD` makes a git repository.
const BUILD_FILES: &str = "build.rs cargo.toml gemfile gnumakefile head justfile makefile package.json pyproject.toml \
                           rakefile taskfile.yml";
/// How deep scripts that call scripts are followed, and how large one may be.
const MAX_DEPTH: usize = 6;
const MAX_SCRIPT_BYTES: u64 = 200_000;

#[derive(Debug, Default)]
pub struct ScriptFiles {
    pub runs: Vec<PathBuf>,
    /// The folders that it enters or is given, and those of its scripts.
    pub works_in: Vec<PathBuf>,
}

impl ScriptFiles {
    /// For a line that starts in `folder`, with `variables` set.
    pub fn of_line(line: &str, folder: &Path, variables: &[(String, String)]) -> Self {
        let mut reader = Reader::new(folder, variables);
        reader.line(line);
        reader.found
    }

    /// For a program with its arguments, and no shell.
    pub fn of_arguments(arguments: &[String], folder: &Path) -> Self {
        let mut reader = Reader::new(folder, &[]);
        reader.command(arguments);
        reader.found
    }
}

/// Whether a program that works in this file's folder could run it unasked, as a module or a build file.
pub fn looks_like_code(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_executable = || file.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o111 != 0);
    is_among(BUILD_FILES, &name)
        || has_ending(file, CODE_ENDINGS)
        || (!has_ending(file, DATA_ENDINGS) && is_executable())
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn has_ending(file: &Path, endings: &str) -> bool {
    file.extension().is_some_and(|ending| is_among(endings, &ending.to_string_lossy().to_lowercase()))
}

/// A program's name without its folder and its version: `python` for `/usr/bin/python3.12`.
fn program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if word == "." { word } else { name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') }
}

struct Reader {
    folder: PathBuf,
    variables: HashMap<String, String>,
    found: ScriptFiles,
    /// The files that the present line takes as data.
    data: Vec<PathBuf>,
    /// The present line runs what it reads, as `cat x | sh` does.
    runs_its_data: bool,
    depth: usize,
}

impl Reader {
    fn new(folder: &Path, variables: &[(String, String)]) -> Self {
        let home = env::variable("HOME").map(|home| ("HOME".to_string(), home));
        Self {
            folder: folder.to_path_buf(),
            variables: variables.iter().cloned().chain(home).collect(),
            found: ScriptFiles::default(),
            data: vec![],
            runs_its_data: false,
            depth: 0,
        }
    }

    fn line(&mut self, line: &str) {
        // One line at a time, so that a stray quote in a here-document hides nothing below it.
        for line in line.replace("\\\n", " ").lines() {
            self.commands(line);
            let data = std::mem::take(&mut self.data);
            if std::mem::take(&mut self.runs_its_data) {
                data.into_iter().filter(|file| looks_like_path(file)).for_each(|file| self.run(file, true));
            }
        }
    }

    fn commands(&mut self, line: &str) {
        if self.depth >= MAX_DEPTH {
            return;
        }
        self.depth += 1;
        for words in split(line) {
            // A command in double quotes.
            let inner = words.iter().filter_map(|word| word.split_once("$(").or(word.split_once('`')));
            inner.for_each(|(_, line)| self.commands(line));
            self.command(&words);
        }
        self.depth -= 1;
    }

    fn command(&mut self, words: &[String]) {
        let mut words: Vec<_> = words.iter().map(|word| self.expanded(word)).collect();
        let start = words.iter().position(|word| !is_among(KEYWORDS, word) && !self.assign(word));
        words.drain(..start.unwrap_or(words.len()));
        let Some((program, arguments)) = words.split_first() else { return };

        let name = program_name(program);
        if name == "cd" || name == "pushd" {
            let given = arguments.iter().find(|word| !word.starts_with('-'));
            self.folder = self.locate(given.map_or("~", String::as_str));
            return self.found.works_in.push(self.folder.clone());
        }
        if program.contains('/') {
            self.run(self.locate(program), false);
        } else {
            // The folders of PATH are closed as a whole, but a link in one may lead anywhere.
            let installed = process::search_path().into_iter().map(|folder| folder.join(program));
            installed.filter(|file| file.is_file()).take(1).for_each(|file| self.run(file, false));
        }

        let has = |option: &str| arguments.iter().any(|word| word == option);
        let takes_a_program = has("-exec") || has("-execdir") || (is_among("awk sed", name) && has("-f"));
        let only_reads = is_among(READERS, name) && !takes_a_program;
        arguments.iter().for_each(|word| self.argument(word, only_reads));

        // An interpreter may follow a wrapper such as `timeout 5`.
        let is_interpreter = |(place, word): &(usize, &String)| {
            (*place == 0 || *word != ".")
                && [SHELLS, INTERPRETERS].iter().any(|list| is_among(list, program_name(word)))
        };
        if let Some((place, interpreter)) =
            words.iter().enumerate().find(is_interpreter).filter(|_| !only_reads)
        {
            self.interpret(program_name(interpreter), &words[place + 1..]);
        }
    }

    /// Notes what `NAME=value` sets. False for any other word.
    fn assign(&mut self, word: &str) -> bool {
        let Some((name, value)) = word.split_once('=').filter(|(name, _)| name.chars().all(is_name_part))
        else {
            return false;
        };
        let folders: Vec<_> =
            value.split(':').filter(|part| part.contains('/')).map(|part| self.locate(part)).collect();
        self.found.works_in.extend(folders.into_iter().filter(|folder| folder.is_dir()));
        self.variables.insert(name.to_string(), value.to_string());
        true
    }

    fn argument(&mut self, word: &str, only_reads: bool) {
        let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |(_, value)| value);
        if value.is_empty() || value.starts_with('-') {
            return;
        }
        let file = self.locate(value);
        let is_code = has_ending(&file, CODE_ENDINGS) || (file.is_file() && !has_ending(&file, DATA_ENDINGS));
        if !only_reads && (is_code || file.is_dir()) {
            self.run(file, false);
        } else {
            self.data.push(file);
        }
    }

    fn interpret(&mut self, interpreter: &str, arguments: &[String]) {
        let is_shell = is_among(SHELLS, interpreter);
        let place = arguments.iter().position(|word| !word.starts_with('-'));
        let Some((options, [first, ..])) = place.map(|place| arguments.split_at(place)) else {
            return self.runs_its_data = true;
        };
        let is_inline = |option: &String| {
            !option.starts_with("--")
                && (option.ends_with('c') || (!is_shell && option.ends_with(['e', 'm'])))
        };
        if interpreter == "eval" || options.iter().any(is_inline) {
            self.runs_its_data |= first.contains("$(") || first.contains('`');
            if is_shell {
                self.commands(first);
            }
        } else {
            self.run(self.locate(first), is_shell);
        }
    }

    /// Notes a file as code, and reads on in it if it is a shell script.
    fn run(&mut self, file: PathBuf, is_given_to_shell: bool) {
        if file.is_dir() {
            return self.found.works_in.push(file);
        }
        let is_small = file.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_SCRIPT_BYTES);
        let is_new = !self.found.runs.contains(&file);
        self.found.works_in.extend(real_path::resolve(&file).parent().map(Path::to_path_buf));
        self.found.runs.extend(is_new.then(|| file.clone()));

        // What cannot be read as text, a shell cannot read either.
        let Some(Ok(script)) =
            (is_small && (is_new || is_given_to_shell)).then(|| std::fs::read_to_string(&file))
        else {
            return;
        };
        let runs_in_shell = match script.lines().next().and_then(|line| line.strip_prefix("#!")) {
            Some(shebang) => shebang.split(' ').any(|word| is_among(SHELLS, program_name(word))),
            None => file.extension().is_none() || has_ending(&file, SHELLS),
        };
        if is_given_to_shell || runs_in_shell {
            let mut inner =
                Self { depth: self.depth, variables: self.variables.clone(), ..Self::new(&self.folder, &[]) };
            inner.found = std::mem::take(&mut self.found);
            inner.line(&script);
            self.found = inner.found;
        }
    }

    /// A word as a path. With a pattern or an unknown variable in it, only the folder before that is known.
    fn locate(&self, word: &str) -> PathBuf {
        let known = match word.find(['$', '*', '?', '`']) {
            Some(unknown) => word[..unknown].rsplit_once('/').map_or("", |(folder, _)| folder),
            None => word,
        };
        self.folder.join(env::expand(known))
    }

    /// The word with each known `$NAME` and `${NAME}` filled in.
    fn expanded(&self, word: &str) -> String {
        let mut pieces = word.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let (name, rest) = match piece.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                Some(braced) => braced,
                None => piece.split_at(piece.find(|c| !is_name_part(c)).unwrap_or(piece.len())),
            };
            match self.variables.get(name).filter(|value| value.len() < 1000) {
                Some(value) => expanded.extend([value, rest]),
                None => expanded.extend(["$", piece]),
            }
        }
        expanded
    }
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// As against an ordinary word among a command's arguments.
fn looks_like_path(file: &Path) -> bool {
    file.exists() || file.extension().is_some()
}

/// The words of each simple command in a line, without their quotes and without the files that take its output.
fn split(line: &str) -> Vec<Vec<String>> {
    let mut commands = vec![vec![]];
    let mut word = String::new();
    let mut quote = None;
    let mut is_output = false;
    let mut chars = line.chars().chain(['\n']);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if c == open => quote = None,
            (None | Some('"'), '\\') => word.extend(chars.next()),
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') if word.is_empty() => break,
            (None, ' ' | '\t' | '\r' | '<' | '>' | ';' | '&' | '|' | '(' | ')' | '`') | (_, '\n') => {
                let ended = std::mem::take(&mut word);
                if !ended.is_empty() && !std::mem::take(&mut is_output) {
                    commands.last_mut().into_iter().for_each(|words| words.push(ended.clone()));
                }
                is_output |= c == '>';
                if ";|()`".contains(c) || (c == '&' && !is_output) {
                    commands.push(vec![]);
                    is_output = false;
                }
            }
            (_, c) => word.push(c),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What a line runs in the folder `blog`, and whether it works there.
    fn in_blog(line: &str) -> (String, bool) {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let blog = top.join("blog");
        std::fs::create_dir(&blog).unwrap();
        for name in ["new.sh", "post.md", "queue", "site.yml"] {
            std::fs::write(blog.join(name), "").unwrap();
        }
        std::fs::write(
            top.join("outer"),
            "#!/bin/sh\ncat <<E\nit's\nE\nD=blog # ./no.sh\n. \"$D/lib\"\n./outer\n",
        )
        .unwrap();

        let found = ScriptFiles::of_line(line, &top, &[("B".into(), blog.display().to_string())]);
        let runs: Vec<_> = found
            .runs
            .iter()
            .filter_map(|file| {
                real_path::resolve(file).strip_prefix(&blog).ok().map(|name| name.display().to_string())
            })
            .collect();
        (runs.join(" "), found.works_in.iter().any(|folder| real_path::resolve(folder) == blog))
    }

    #[test]
    fn code_is_told_from_data() {
        for (line, runs) in [
            ("sh blog/new.sh", "new.sh"),
            ("blog/new.sh blog/post.md >blog/queue 2>&1", "new.sh"),
            ("true && timeout 5 /usr/bin/python3.12 -u \"${B}/later\" x", "later"),
            ("cd blog; ./new.sh", "new.sh"),
            ("bash -ec 'cd $B && sh post.md'", "post.md"),
            ("sh < blog/post.md", "post.md"),
            ("cat blog/post.md | sh", "post.md"),
            ("eval \"$(cat blog/queue)\"", "queue"),
            ("echo \"now: $(blog/new.sh)\"", "new.sh"),
            ("ansible-playbook --check blog/site.yml", "site.yml"),
            ("node --require=blog/hook.js -e 1", "hook.js"),
            ("./outer", "lib"),
        ] {
            assert_eq!(in_blog(line), (runs.to_string(), true), "{line}");
        }
        for (line, works_there) in [
            ("cat blog/queue blog/new.sh | wc -l", false),
            ("if [ -s $B/post.md ]; then grep -c sh blog/post.md; fi", false),
            ("find blog -name '*.sh'", false),
            ("lint blog/post.md", false),
            ("git -C blog status", true),
            ("cd blog && git log --since yesterday", true),
            ("for f in blog/*.sh; do sh $f; done", true),
            ("PYTHONPATH=$B python3 -m tool", true),
        ] {
            assert_eq!(in_blog(line), (String::new(), works_there), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_script_is_found_after_any_line(before in "[ -~é]{0,40}") {
            prop_assume!(!before.ends_with('\\'));
            let (runs, _) = in_blog(&format!("{}\nsh $B/new.sh", before.replace('B', "b")));
            prop_assert!(runs.contains("new.sh"));
        }
    }
}
