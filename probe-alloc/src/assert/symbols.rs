//! From return addresses to the few frames that a reader wants to see.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

const SHOWN_FRAMES: usize = 5;
const OWN_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
/// The file in which a measurement calls its work. Frames further out are the same for every site.
const MEASUREMENT_START: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/measure/handle.rs");

/// Calls in std that allocate where a reader may not expect it, with what to do about them.
const NOTES: [(&str, &str); 2] = [
    (
        "print_to_buffer_if_capture_used",
        "the test harness keeps what a test prints; print inside `untracked` to leave that out",
    ),
    (
        "spawn_unchecked",
        "a thread frees what its start allocated as it ends; `join` it, in `thread::scope` too",
    ),
];
const NO_LINES: &str = "for `file:line`, build with `debug = \"line-tables-only\"` or more in the profile";

/// A stack as it is shown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Innermost first.
    pub frames: Vec<String>,
    pub note: Option<&'static str>,
}

struct Frame {
    function: String,
    source: Option<(PathBuf, u32)>,
}

impl Frame {
    fn is_under(&self, folders: &[&str]) -> bool {
        let file = self.source.as_ref().map(|(file, _)| file.to_string_lossy());
        file.is_some_and(|file| folders.iter().any(|folder| file.contains(folder)))
    }

    fn is_allocator_entry(&self) -> bool {
        let name = self.function.trim_start_matches("__rustc::");
        ["__rust_alloc", "__rust_realloc", "__rust_dealloc"].iter().any(|entry| name.starts_with(entry))
    }

    /// Whether the frame belongs to std or to this crate. Its file, where known, says more than its name.
    fn is_plumbing(&self) -> bool {
        let is_in = |path: &str, crates: &[&str]| {
            crates.contains(&path.trim_start_matches('<').split("::").next().unwrap_or_default())
        };
        let is_std = || {
            // `<T as alloc::string::ToString>::to_string` is std's, and `<Vec<T> as demo::Parse>` is not.
            let mut paths = self.function.split(" as ").filter(|path| path.contains("::"));
            paths.all(|path| is_in(path, &["std", "core", "alloc", "hashbrown"]))
        };
        is_in(&self.function, &["probe_alloc"])
            || self.is_under(&["/rustc/", "/rust/deps/", "/rustlib/src/", OWN_SOURCE])
            || self.source.is_none() && is_std()
    }

    fn text(&self, folder: &Path) -> String {
        let function = self.function.trim_end_matches("::{{closure}}").replace(" .> ", " -> ");
        let Some((file, line)) = &self.source else { return function };
        format!("{}:{line} in {function}", file.strip_prefix(folder).unwrap_or(file).display())
    }
}

/// Resolves each address once.
pub struct Symbols {
    frames: HashMap<usize, Vec<Frame>>,
    folder: PathBuf,
}

impl Default for Symbols {
    fn default() -> Self {
        Self { frames: HashMap::new(), folder: std::env::current_dir().unwrap_or_default() }
    }
}

impl Symbols {
    /// `addresses` are innermost first, and padded with zeros.
    pub fn place(&mut self, addresses: &[usize]) -> Place {
        let addresses = addresses.iter().take_while(|&&address| address != 0);
        for &address in addresses.clone() {
            self.frames.entry(address).or_insert_with(|| resolve(address));
        }
        let stack: Vec<&Frame> = addresses
            .flat_map(|address| &self.frames[address])
            .take_while(|frame| !frame.function.contains("__rust_begin_short_backtrace"))
            .collect();
        let start = stack.iter().rposition(|frame| frame.is_allocator_entry()).map_or(0, |entry| entry + 1);
        let stack = &stack[start..];

        let mut note = stack.iter().take_while(|frame| frame.is_plumbing()).find_map(|frame| {
            NOTES.iter().find(|(function, _)| frame.function.contains(function)).map(|(_, note)| *note)
        });
        let mut callers = stack.iter().skip_while(|frame| frame.is_plumbing());
        let first = callers.next();
        if first.is_none_or(|frame| frame.source.is_none()) {
            note = note.or(Some(NO_LINES));
        }
        // One frame of a dependency is enough. The rest of the room goes to the user's frames that led there.
        let callers = callers
            .take_while(|frame| !frame.is_under(&[MEASUREMENT_START]))
            .filter(|frame| !frame.is_plumbing() && !frame.is_under(&["/registry/src/", "/git/checkouts/"]));
        let mut frames: Vec<_> =
            first.into_iter().chain(callers).map(|frame| frame.text(&self.folder)).collect();
        frames.dedup();
        frames.truncate(SHOWN_FRAMES);
        Place { frames, note }
    }
}

/// The functions at a return address, inlined ones first.
#[cfg(feature = "symbolize")]
fn resolve(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        let function =
            symbol.name().map_or_else(|| "an unnamed function".to_owned(), |name| format!("{name:#}"));
        frames.push(Frame { function, source: symbol.filename().map(Path::to_owned).zip(symbol.lineno()) });
    });
    frames
}

#[cfg(not(feature = "symbolize"))]
fn resolve(_address: usize) -> Vec<Frame> {
    Vec::new()
}
