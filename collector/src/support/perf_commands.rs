//! The commands that messages give for recording with perf. Each works as it is typed, stacks included.

use std::path::Path;

use crate::support::elf::Elf;
use crate::support::text::shell_word;

pub const DEFERRED_CALL_CHAINS: &str =
    "it has deferred call chains, as from `--call-graph fp,defer`, and those are not read";

const WITH_BACKEND: &str = "This does it all, stacks included:";
const BY_HAND: &str = "Or by hand, for a program with a LockedAllocator:";

const PROVIDER: &str = "LockedAllocator";
const STACK_PROVIDER: &str = "AllocFlame";
/// How many of a recording's files are searched for probes.
const MAX_FILES: usize = 64;

/// The program to record, if one is known.
pub struct Subject {
    word: String,
    /// `stats_alloc_helper` has no probe that sends them.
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

    /// It needs the probes to be registered.
    pub fn perf_record(&self) -> String {
        let events = match self.sends_stacks {
            true => format!("-e 'sdt_{PROVIDER}:*,sdt_{STACK_PROVIDER}:*'"),
            false => format!("--call-graph dwarf,16384 -e 'sdt_{PROVIDER}:*'"),
        };
        format!("sudo perf record -o perf.data -m 64M {events} -- {}", self.word)
    }

    /// It needs nothing else, not even probes.
    pub fn with_backend(&self) -> String {
        format!("alloc-flame collect --backend perf -o profile.json -- {}", self.word)
    }

    fn by_hand(&self) -> String {
        // sudo does not search the user's `PATH`.
        let this = std::env::current_exe().unwrap_or_else(|_| "alloc-flame".into());
        format!(
            "sudo {} probes add {} && {}",
            shell_word(&this.to_string_lossy()),
            self.word,
            self.perf_record()
        )
    }

    /// To follow an error's sentence on what is wrong with a recording.
    pub fn advice(&self) -> String {
        format!("{WITH_BACKEND}\n    {}\n{BY_HAND}\n    {}", self.with_backend(), self.by_hand())
    }

    /// The same for a warning, which reports show on one line.
    pub fn advice_in_line(&self) -> String {
        format!("{WITH_BACKEND} `{}`. {BY_HAND} `{}`", self.with_backend(), self.by_hand())
    }
}
