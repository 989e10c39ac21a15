//! Reads and edits the command line of one call of rustc.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::support::io::output;

pub struct RustcCall {
    /// A workspace wrapper, if there is one, and then the compiler and its arguments.
    words: Vec<OsString>,
    /// Cargo passes very long arguments as `@FILE`. This is the index at which they start, and the file's
    /// path.
    file: Option<(usize, PathBuf)>,
}

/// rustc takes `debug_assertions` for `debug-assertions`.
fn is_same_name(one: &str, other: &str) -> bool {
    one.replace('_', "-") == other
}

impl RustcCall {
    pub fn new(mut words: Vec<OsString>) -> Result<Self> {
        let path = words.last().and_then(|last| last.to_str()?.strip_prefix('@')).map(PathBuf::from);
        let file = path.map(|path| (words.len() - 1, path));
        if let Some((_, path)) = &file {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read rustc's arguments from {}", path.display()))?;
            words.pop();
            words.extend(text.lines().map(OsString::from));
        }
        Ok(Self { words: joined(words), file })
    }

    /// The command to run. If the arguments came in a file, the edited ones are written to a new file.
    pub fn words(&self) -> Result<Vec<OsString>> {
        let (Some((at, _)), Some(path)) = (&self.file, self.output_with_extension("arguments")) else {
            return Ok(match &self.file {
                Some((at, path)) => self.words[..*at].iter().cloned().chain([at_file(path)]).collect(),
                None => self.words.iter().flat_map(|word| apart(word)).collect(),
            });
        };
        let lines: Vec<_> = self.words[*at..].iter().flat_map(|word| apart(word)).collect();
        output::write_file(&path, lines.join(OsStr::new("\n")).as_encoded_bytes())?;
        Ok(self.words[..*at].iter().cloned().chain([at_file(&path)]).collect())
    }

    /// The bare compiler. A workspace wrapper is skipped, since one such as clippy's would mistake our trial
    /// compilation for a real crate.
    pub fn compiler(&self) -> Option<Command> {
        let mut programs = self.words.iter().take_while(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let first = programs.next()?;
        Some(Command::new(programs.next().unwrap_or(first)))
    }

    /// What follows the compiler's name.
    pub fn arguments(&self) -> &[OsString] {
        let start = self.words.iter().position(|word| word.as_encoded_bytes().starts_with(b"-"));
        &self.words[start.unwrap_or(self.words.len())..]
    }

    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    /// Each value of an option such as `--target` or `-Copt-level`. A use without a value gives an empty
    /// string.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.words.iter().filter_map(move |word| value_of(word, option))
    }

    /// The option's last value, which is the one that rustc uses.
    pub fn value<'a>(&'a self, option: &'a str) -> Option<&'a str> {
        self.values(option).last()
    }

    /// Gives each use of the option a new value, or with `None` removes it.
    pub fn change(&mut self, option: &str, new: impl Fn(&str) -> Option<String>) {
        self.words.retain_mut(|word| match value_of(word, option).map(&new) {
            Some(Some(value)) => {
                *word = format!("{option}={value}").into();
                true
            }
            other => other.is_none(),
        });
    }

    pub fn add(&mut self, flag: impl Into<OsString>) {
        self.words.push(flag.into());
    }

    /// The crate's root source file. For a member of the workspace, cargo gives a relative path.
    pub fn source(&self) -> Option<&Path> {
        let is_source = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
        self.words
            .iter()
            .filter(is_source)
            .map(Path::new)
            .find(|path| path.extension() == Some("rs".as_ref()))
    }

    /// The path of one of the call's outputs: `OUT_DIR/NAME-HASH.EXTENSION`.
    pub fn output_with_extension(&self, extension: &str) -> Option<PathBuf> {
        let (name, hash) = (self.value("--crate-name")?, self.value("-Cextra-filename").unwrap_or_default());
        Some(Path::new(self.value("--out-dir")?).join(format!("{name}{hash}.{extension}")))
    }

    pub fn makes_executable(&self) -> bool {
        self.has("--test") || self.values("--crate-type").all(|kind| kind == "bin")
    }

    /// Whether cargo itself makes this call, in `target_dir`, for code other than build scripts and macros.
    pub fn is_for_tests_in(&self, target_dir: &Path) -> bool {
        let is_build_tool = self.value("--crate-name").is_some_and(|name| name.starts_with("build_script_"))
            || self.value("--crate-type") == Some("proc-macro") && !self.has("--test");
        let is_cargos = self.value("-Cmetadata").is_some() && self.value("--error-format").is_some();
        is_cargos
            && !is_build_tool
            && self.value("--out-dir").is_some_and(|it| Path::new(it).starts_with(target_dir))
    }
}

fn at_file(path: &Path) -> OsString {
    OsString::from_iter([OsStr::new("@"), path.as_os_str()])
}

fn value_of<'a>(word: &'a OsStr, option: &str) -> Option<&'a str> {
    let word = word.to_str()?;
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    is_same_name(name, option).then_some(value)
}

/// Long options that are read here, and that cargo gives as two words.
const LONG_OPTIONS: [&str; 7] = [
    "--crate-name",
    "--crate-type",
    "--out-dir",
    "--target",
    "--cap-lints",
    "--remap-path-prefix",
    "--remap-path-scope",
];

/// Makes one word of `-C x`, of `--codegen x` and of each of [`LONG_OPTIONS`] with its value.
fn joined(words: Vec<OsString>) -> Vec<OsString> {
    let (mut words, mut all) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let start = match word.to_str() {
            Some("-C" | "--codegen") => "-C".to_owned(),
            Some("-Z") => "-Z".to_owned(),
            Some(long) if LONG_OPTIONS.contains(&long) => format!("{long}="),
            text => {
                let codegen = text.and_then(|text| text.strip_prefix("--codegen="));
                all.push(codegen.map(|option| format!("-C{option}").into()).unwrap_or(word));
                continue;
            }
        };
        all.push(OsString::from_iter([start.into(), words.next().unwrap_or_default()]));
    }
    all
}

/// Undoes [`joined`] for one word, since other wrappers expect cargo's own spelling.
fn apart(word: &OsStr) -> Vec<OsString> {
    let parts = word.to_str().and_then(|text| match text.split_at_checked(2) {
        Some(parts @ ("-C" | "-Z", _)) => Some(parts),
        _ => text.split_once('=').filter(|(option, _)| LONG_OPTIONS.contains(option)),
    });
    parts.map_or_else(|| vec![word.to_owned()], |(option, value)| vec![option.into(), value.into()])
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn call(line: &str) -> RustcCall {
        RustcCall::new(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    pub fn line(call: &RustcCall) -> String {
        call.words().unwrap().join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_is_read() {
        let call = call("rustc -C opt-level=1 -Copt_level=2 --codegen opt-level=3 --codegen=opt-level=s");
        assert_eq!(Vec::from_iter(call.values("-Copt-level")), ["1", "2", "3", "s"]);
    }

    #[test]
    fn arguments_in_a_file_are_changed_in_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, file) = (folder.path().display(), folder.path().join("from-cargo"));
        std::fs::write(&file, format!("--crate-name\nx\n--out-dir\n{folder}\n-C\nstrip=symbols\n")).unwrap();
        let mut call = call(&format!("rustc @{}", file.display()));
        call.change("-Cstrip", |_| None);
        assert_eq!(line(&call), format!("rustc @{folder}/x.arguments"));
        let written = std::fs::read_to_string(format!("{folder}/x.arguments")).unwrap();
        assert_eq!(written, format!("--crate-name\nx\n--out-dir\n{folder}"));
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn a_call_in_cargos_form_passes_unchanged(
            words in prop::collection::vec("-C [a-z=]{1,9}|--target [a-z=]{1,4}|--cfg [a-z=\"é]{1,6}|[a-z./]{1,6}", 1..9),
        ) {
            prop_assert_eq!(line(&call(&words.join(" "))), words.join(" "));
        }
    }
}
