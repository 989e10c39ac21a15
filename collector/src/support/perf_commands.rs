//! The `perf record` commands that error messages suggest. Each can be pasted as it is, and records stacks.

use std::path::Path;

use crate::support::elf::Elf;
use crate::support::io::terminal;
use crate::support::text::shell_word;

pub const DEFERRED_CALL_CHAINS: &str =
    "it has deferred call chains, as from `--call-graph fp,defer`, and those are not read";

const WITH_BACKEND: &str = "This does it all, stacks included:";
const BY_HAND: &str = "Or by hand, for a program with a LockedAllocator:";

const PROVIDER: &str = "LockedAllocator";
const STACK_PROVIDER: &str = "AllocFlame";
/// How many of a recording's files are searched for probes.
const MAX_FILES: usize = 64;

/// The program that the suggested commands record, or a placeholder if none is known.
pub struct Subject {
    /// The program's path, quoted for the shell.
    word: String,
    /// Whether the program has the probes that send stacks, which `stats_alloc_helper` lacks.
    sends_stacks: bool,
}

impl Subject {
    /// The first of `files` that has an allocator's probes, or a placeholder.
    pub fn among<'a>(files: impl IntoIterator<Item = &'a Path>) -> Self {
        let with_probes = |file: &Path| {
            let sites = Elf::open(file).ok()?.probe_sites();
            let has = |provider| sites.iter().any(|site| site.provider == provider);
            let word = shell_word(&std::path::absolute(file).ok()?.to_string_lossy()).to_string();
            has(PROVIDER).then(|| Self { word, sends_stacks: has(STACK_PROVIDER) })
        };
        let programs =
            files.into_iter().filter(|file| file.extension().is_none_or(|it| it != "so") && file.is_file());
        programs
            .take(MAX_FILES)
            .find_map(with_probes)
            .unwrap_or(Self { word: "PROGRAM".into(), sends_stacks: false })
    }

    /// The plain perf command, which works once the probes are registered.
    pub fn perf_record(&self) -> String {
        let events = match self.sends_stacks {
            true => format!("-e 'sdt_{PROVIDER}:*,sdt_{STACK_PROVIDER}:*'"),
            false => format!("--call-graph dwarf,16384 -e 'sdt_{PROVIDER}:*'"),
        };
        format!("sudo perf record -o perf.data -m 64M {events} -- {}", self.word)
    }

    /// The command that lets alloc-flame drive perf, which needs no probes in the program.
    pub fn with_backend(&self) -> String {
        format!("alloc-flame collect --backend perf -o profile.json -- {}", self.word)
    }

    fn by_hand(&self) -> String {
        format!("sudo {} probes add {} && {}", terminal::this_program(), self.word, self.perf_record())
    }

    /// Advice on how to record again, to append to an error about a bad recording.
    pub fn advice(&self) -> String {
        format!("{WITH_BACKEND}\n    {}\n{BY_HAND}\n    {}", self.with_backend(), self.by_hand())
    }

    /// The same advice on one line, as reports show a warning.
    pub fn advice_in_line(&self) -> String {
        format!("{WITH_BACKEND} `{}`. {BY_HAND} `{}`", self.with_backend(), self.by_hand())
    }
}
