//! A small crate in a git repository of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, Run, alloc_flame};

pub const MANIFEST: &str = "[package]\nname = \"scratch\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
pub const NO_GROWTH: &str =
    "[default]\ngrowth = { calls = 0, bytes = 0, reallocs = 0, peak = 0, leaked = 0 }\n";

/// `total` clones each of its 100 words once.
pub const WORDS: &str = r#"pub fn total(words: &[String]) -> usize {
    let mut sum = 0;
    for word in words {
        sum += word.clone().len();
    }
    sum
}

#[test]
fn counts() {
    assert_eq!(total(&vec!["word".to_owned(); 100]), 400);
}

#[test]
fn bystander() {
    std::hint::black_box(vec![1_u8; 10]);
}
"#;

/// [`WORDS`] with a second clone, on line 4, that looks just like the first but for its text.
pub fn words_with_clone() -> String {
    WORDS.replace("        sum +=", "        std::hint::black_box(word.clone());\n        sum +=")
}

/// Runs git without the machine's settings.
#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    git.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "protocol.file.allow=always",
    ]);
    git.args(arguments).run().exits(0).stdout.trim_end().to_owned()
}

pub struct Scratch {
    /// Holds the repository, `out` for reports and `tmp` for temporary files.
    pub home: TempDir,
    pub root: PathBuf,
}

impl Scratch {
    /// A repository whose branch `main` has these files and a manifest, on a new branch.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("a working tree");
        for folder in [&root, &home.path().join("tmp")] {
            fs::create_dir(folder).unwrap();
        }
        let scratch = Self { home, root };
        scratch.git(&["init", "--quiet", "--initial-branch=main"]);
        scratch.write(&[("Cargo.toml", MANIFEST), (".gitignore", "target\nCargo.lock\n")]);
        scratch.commit(files);
        scratch.git(&["checkout", "--quiet", "-b", "change"]);
        scratch
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.root, arguments)
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.root.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        self.write(files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message=Step"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = alloc_flame(arguments);
        command.current_dir(&self.root).env_remove("CARGO_TARGET_DIR").env("TMPDIR", self.path("tmp"));
        command
    }

    pub fn review_command(&self) -> Command {
        self.command(&["test", "--base", "main", "--out-dir", "../out"])
    }

    pub fn review(&self) -> Ran {
        self.review_command().run()
    }

    /// The JSON of the last review.
    pub fn diff(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("out/diff.json")).unwrap()).unwrap()
    }
}

impl Ran {
    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "expected `{text}` in:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}
