//! The lines of a call graph, and the stack that they make.
//!
//! ```text
//!     3520a alloc::vec::Vec<T,A>::with_capacity_in+0x2a (inlined)
//!     3520a alloc::vec::Vec<T>::with_capacity+0x2a (/home/user/demo)
//!   mod.rs:524
//! ```
//!
//! Lines with one address are one frame and the functions inlined into it. Address, symbol, file
//! and source line may each be left out.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::side_band::Mappings;
use crate::collect::event::{Code, CodeId, ModuleId, Printed, RawStack, RawStacks};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineId(u32);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub address: Option<u64>,
    pub printed: Printed,
    pub module: Option<ModuleId>,
    pub is_inlined: bool,
}

/// Parses each distinct line once, which is what makes long recordings quick.
#[derive(Default)]
pub struct Frames {
    /// The file to assume for frames when no line of their stack names one.
    pub default_file: Option<PathBuf>,
    lines: Vec<Line>,
    ids: FxHashMap<Box<[u8]>, LineId>,
    with_sources: FxHashMap<(LineId, Box<str>), LineId>,
    stacks: FxHashMap<Box<[LineId]>, RawStack>,
}

/// Splits `symbol (file)`. Both may hold brackets and spaces, as in `f(int) (/a b/c (deleted))`.
fn split_file(text: &str) -> (&str, Option<&str>) {
    let mut depth = 0;
    for (index, byte) in text.bytes().enumerate().rev().take_while(|_| text.ends_with(')')) {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            let is_apart = index == 0 || text[..index].ends_with(' ');
            let file = &text[index + 1..text.len() - 1];
            return if is_apart { (text[..index].trim_end(), Some(file)) } else { (text, None) };
        }
    }
    (text, None)
}

/// Whether a line that is not indented by a tab still looks like a frame.
pub fn looks_like_frame(text: &str) -> bool {
    let text = text.trim_ascii_start();
    let (address, rest) = text.split_once(' ').unwrap_or((text, ""));
    address.len() >= 3
        && u64::from_str_radix(address, 16).is_ok()
        && (rest.is_empty() || rest.ends_with(')') || address.len() > 4)
}

fn parse(text: &str, stacks: &mut RawStacks) -> Line {
    let text = text.trim_ascii();
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let address = u64::from_str_radix(first, 16).ok();
    let (symbol, file) = split_file(if address.is_some() { rest.trim_ascii_start() } else { text });
    let (symbol, symbol_offset) = split_offset(symbol);
    let is_inlined = file == Some("inlined");
    let file = file.map(|file| split_offset(file).0).filter(|&file| !is_inlined && file != "[unknown]");
    Line {
        address,
        printed: Printed { symbol: symbol.to_owned(), symbol_offset, source: None },
        module: file.map(|file| stacks.module(Path::new(file), None)),
        is_inlined,
    }
}

/// A JVM names a frame `Outer;::f->Inner;::g` when it has inlined one method into another.
fn with_jit_inlining(printed: &Printed) -> Vec<Printed> {
    if !printed.symbol.contains(";::") {
        return vec![printed.clone()];
    }
    let methods = printed.symbol.rsplit("->");
    methods.map(|symbol| Printed { symbol: symbol.to_owned(), ..Printed::default() }).collect()
}

fn split_offset(text: &str) -> (&str, Option<u64>) {
    let split =
        text.rsplit_once("+0x").and_then(|(name, hex)| Some((name, u64::from_str_radix(hex, 16).ok()?)));
    split.map_or((text, None), |(name, offset)| (name, Some(offset)))
}

impl Frames {
    pub fn line(&self, id: LineId) -> &Line {
        &self.lines[id.0 as usize]
    }

    /// Groups lines into frames: each is one function's line, after the lines of those inlined into it.
    pub fn group<'a>(&self, lines: &'a [LineId]) -> impl Iterator<Item = &'a [LineId]> {
        lines.chunk_by(|&a, &b| self.line(a).is_inlined && self.line(a).address == self.line(b).address)
    }

    fn add(&mut self, line: Line) -> LineId {
        self.lines.push(line);
        LineId(self.lines.len() as u32 - 1)
    }

    pub fn intern(&mut self, text: &[u8], stacks: &mut RawStacks) -> LineId {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let id = self.add(parse(&String::from_utf8_lossy(text), stacks));
            self.ids.insert(text.into(), id);
            id
        })
    }

    /// The frame with the line that `-F +srcline` prints below it, or `None` if `text` is no such line.
    pub fn with_source(&mut self, frame: LineId, text: &str) -> Option<LineId> {
        let place = text.strip_prefix("  ")?;
        let key = (frame, Box::from(place));
        if let Some(&id) = self.with_sources.get(&key) {
            return Some(id);
        }
        let mut line = self.line(frame).clone();
        line.is_inlined |= place.ends_with(" (inlined)");
        let place = place.trim_end_matches(" (inlined)");
        if !place.ends_with(']') {
            let (file, number) = place.rsplit_once(':')?;
            // addr2line prints an unknown line as either `?` or `0`.
            let number =
                if number == "?" { None } else { Some(number.parse().ok()?).filter(|&number| number != 0) };
            line.printed.source = number.map(|number| (file.to_owned(), number));
        }
        let id = self.add(line);
        self.with_sources.insert(key, id);
        Some(id)
    }

    /// The stack of `lines`, which are innermost first.
    pub fn stack(
        &mut self,
        lines: &[LineId],
        root: RawStack,
        mappings: &Mappings,
        stacks: &mut RawStacks,
    ) -> RawStack {
        if let Some(&stack) = self.stacks.get(lines) {
            return stack;
        }
        let mut neighbour = lines.iter().find_map(|&id| self.line(id).module);
        let default =
            self.default_file.as_ref().filter(|_| neighbour.is_none()).map(|file| stacks.module(file, None));
        let mut codes: Vec<CodeId> = Vec::new();
        for group in self.group(lines) {
            let outermost = self.line(group[group.len() - 1]);
            let module = outermost
                .module
                .or(neighbour.filter(|_| outermost.is_inlined))
                .or(default)
                .filter(|_| outermost.address.is_some());
            neighbour = module.or(neighbour);
            let in_file = |address| module.map_or(address, |module| mappings.file_offset(module, address));
            codes.push(stacks.code(Code {
                module,
                is_module_guessed: outermost.module.is_none(),
                address: outermost.address.map(in_file),
                is_return: !codes.is_empty(),
                printed: group.iter().flat_map(|&id| with_jit_inlining(&self.line(id).printed)).collect(),
            }));
        }
        let root = if lines.is_empty() { RawStack::NONE } else { root };
        let stack = codes.into_iter().rev().fold(root, |caller, code| stacks.push(caller, code));
        self.stacks.insert(lines.into(), stack);
        stack
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn symbols_and_paths_keep_their_spaces_and_brackets(
            address in any::<u64>(),
            symbol in r"<[a-z]{1,5} as [a-z;\[\]é ]{1,9}>::f(\(int, char\))?( const)?",
            path in r"/[a-z é]{1,9}/[a-z]{1,5}( \(deleted\))?",
            offset in proptest::option::of(any::<u32>()),
        ) {
            let suffix = offset.map_or(String::new(), |offset| format!("+{offset:#x}"));
            let mut stacks = RawStacks::default();
            let line = parse(&format!("\t{address:16x} {symbol}{suffix} ({path})"), &mut stacks);
            prop_assert_eq!((line.address, line.printed.symbol_offset), (Some(address), offset.map(u64::from)));
            prop_assert_eq!(line.printed.symbol, symbol);
            prop_assert_eq!(&stacks.modules[0].path, Path::new(&path));
        }
    }
}
