//! Whether a shell line can start: whether the programs and scripts that it names are there.
//!
//! It judges only what is sure. A command that tests, branches or may make files ends the reading.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::env;
use super::error::Error;
use super::script_files::{INTERPRETERS, READERS, SHELLS, is_among, program_name};
use super::shell_words::{self, Piece};

/// Of the readers, those after which a file may be there that was not, or may not be needed.
const UNSURE: &str = "[ [[ test cp mv mkdir tee touch";

/// For a line that starts in `folder`, with `variables` set.
pub fn problem(line: &str, folder: &Path, variables: &[(String, String)]) -> Option<Error> {
    let home = env::variable("HOME").map(|home| ("HOME".to_string(), home));
    let variables: HashMap<_, _> = variables.iter().cloned().chain(home).collect();
    let line = line.trim().lines().next().filter(|line| !line.contains("||"))?;

    let mut folder = folder.to_path_buf();
    let mut is_sure = true;
    for piece in shell_words::split(line) {
        let Piece::Command { words, is_piped_into } = piece else { return None };
        if !is_sure && !is_piped_into && !words.is_empty() {
            return None;
        }
        let words = words.iter().map(|word| shell_words::expand(word, &variables));
        let words: Vec<_> = words.skip_while(|word| word == "exec" || word.contains('=')).collect();
        let Some((program, arguments)) = words.split_first() else { continue };

        if program == "cd" {
            folder = locate(&folder, arguments.first()?)?;
        } else if let Some(problem) = missing(&folder, program, arguments) {
            return Some(problem);
        } else {
            is_sure &= is_among(READERS, program) && !is_among(UNSURE, program) && !line.contains('>');
        }
    }
    None
}

/// `None` for a word that only the shell can work out.
fn locate(folder: &Path, word: &str) -> Option<PathBuf> {
    (!word.contains(['$', '*', '?', '`', '<', '{'])).then(|| folder.join(env::expand(word)))
}

fn missing(folder: &Path, program: &str, arguments: &[String]) -> Option<Error> {
    let gone = |word: &str| {
        Error::new(format!("{word} does not exist")).fix("Correct the path. It starts at the loop's folder.")
    };
    if program.contains('/') {
        let Ok(meta) = locate(folder, program)?.metadata() else { return Some(gone(program)) };
        if meta.is_dir() || meta.permissions().mode() & 0o111 == 0 {
            let fix = "Run `chmod +x` on it. Sync may drop that, so it is safer to put `sh` or its interpreter before it.";
            return Some(Error::new(format!("{program} is not executable")).fix(fix));
        }
    } else if locate(folder, program)?.is_file()
        && program.contains('.')
        && !super::process::is_installed(program)
    {
        return Some(Error::new(format!("{program} is not on the PATH")).fix(format!("Write ./{program}.")));
    }

    let name = program_name(program);
    let takes_script = name != "eval" && (is_among(SHELLS, name) || is_among(INTERPRETERS, name));
    // Any other first word may be an option or a subcommand.
    let script = arguments.first().filter(|word| {
        takes_script && !word.starts_with('-') && word.contains(['.', '/']) && !word.contains(':')
    })?;
    (!locate(folder, script)?.exists()).then(|| gone(script))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_sure_to_fail_is_a_problem() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        std::fs::write(folder.path().join("sub/plain.sh"), "").unwrap();
        let variables = [("ROOT".to_string(), folder.path().display().to_string())];
        let problem = |line: &str| problem(line, folder.path(), &variables).map(|error| error.message);

        for (line, message) in [
            ("./gone.sh --all", "./gone.sh does not exist"),
            ("A=1 sub/plain.sh", "sub/plain.sh is not executable"),
            ("cd sub && plain.sh", "plain.sh is not on the PATH"),
            ("python3 gone.py", "gone.py does not exist"),
            ("curl -s x | sh \"$ROOT/gone.sh\"", "gone.sh does not exist"),
        ] {
            assert!(problem(line).is_some_and(|said| said.ends_with(message)), "{line}");
        }
        for line in [
            "sh sub/plain.sh",
            "cd sub; . ./plain.sh",
            "make && ./made",
            "test -x ./gone && ./gone",
            "./gone || true",
            "echo x > made.sh; sh made.sh",
            "$UNKNOWN/tool",
            "deno run x.ts",
            "python3 -m a.b",
            "if true; then ./gone; fi",
        ] {
            assert_eq!(problem(line), None, "{line}");
        }
    }
}
