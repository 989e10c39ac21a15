//! The manual and the help agree with the program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Run, alloc_flame, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.is_file()).chain([repository().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let headings =
        page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
    headings
        .map(|text| text.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    for (path, page) in pages() {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("(docs/{name}")), "{name}");
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{name}: {link}");
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            assert!(anchor.is_empty() || has_anchor(), "{name}: {link}");
        }
    }
}

#[test]
fn every_flag_in_the_manual_is_one_that_its_command_takes() {
    let mut count = 0;
    for (path, page) in pages() {
        let uses =
            page.split("alloc-flame ").skip(1).map(|rest| rest.split(['`', '\n', '|', '#']).next().unwrap());
        for line in uses.filter(|line| line.contains(" --") && line.starts_with(char::is_lowercase)) {
            let mut words = line.split_whitespace().take_while(|&word| word != "--");
            let ran = alloc_flame([words.next().unwrap(), "--help"]).run().exits(0);
            for flag in words.filter(|word| word.starts_with("--")) {
                assert!(ran.stdout.split_whitespace().any(|it| it == flag), "{}: {line}", path.display());
                count += 1;
            }
        }
    }
    assert!(count > 50, "{count}");
}

#[test]
fn the_help_has_every_command_under_a_question() {
    let (help, folder) = (alloc_flame(["--help"]).run().exits(0).stdout, tempfile::tempdir().unwrap());
    alloc_flame(["man", "--out-dir"]).arg(folder.path()).run().exits(0);
    let pages =
        fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let commands =
        Vec::from_iter(pages.filter_map(|page| Some(page.strip_prefix("alloc-flame-")?.replace(".1", ""))));
    assert!(commands.len() > 15, "{commands:?}");
    for command in commands.iter().filter(|command| !command.contains('-')) {
        assert!(help.contains(&format!("\n  {command}  ")), "{command} in {help}");
    }
    let test = alloc_flame(["test", "-h"]).run().exits(0).stdout;
    for (text, flag) in [(&help, "  diff "), (&test, " --base ")] {
        let group = text.split("What did my change do:").nth(1).unwrap().split("\n\n").next().unwrap();
        assert!(group.contains(flag), "{text}");
    }
}

/// The language and the text of each fenced block.
fn code_blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

#[test]
#[ignore = "slow"]
fn the_tutorial_prints_what_it_shows() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let (tutorial, readme, folder) =
        (read("docs/tutorial.md"), read("README.md"), tempfile::tempdir().unwrap());
    let programs = Path::new(env!("CARGO_BIN_EXE_alloc-flame")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let (mut here, mut printed, mut statuses) = (folder.path().to_owned(), vec![], vec![]);
    for (language, text) in code_blocks(&tutorial) {
        if language == "sh" {
            let mut shell = Command::new("sh");
            shell.args(["-ec", text]).current_dir(&here).env("PATH", &path).env_remove("CARGO_TARGET_DIR");
            for role in ["AUTHOR", "COMMITTER"] {
                shell
                    .env(format!("GIT_{role}_NAME"), "test")
                    .env(format!("GIT_{role}_EMAIL"), "test@localhost");
            }
            let ran = shell.run();
            here = folder.path().join("tally");
            statuses.push(ran.code.unwrap());
            printed.push(ran.stdout);
            printed.extend(
                fs::read_to_string(here.join("target/alloc-flame/diff.md"))
                    .ok()
                    .filter(|_| ran.code == Some(1)),
            );
        } else if language == "text" {
            assert!(printed.iter().rev().take(2).any(|it| it.contains(text)), "{text} in {printed:#?}");
        }
    }
    assert_eq!(statuses, [0, 0, 0, 1, 0, 0]);

    // The README's examples are from the same crate. It quotes a review's comment.
    let shown =
        code_blocks(&readme).into_iter().filter(|block| block.0 == "text").flat_map(|block| block.1.lines());
    for line in shown.chain(readme.lines().filter_map(|line| line.strip_prefix("> "))) {
        assert!(printed.iter().any(|it| it.contains(line)), "{line}");
    }
}
