//! Finds the file to which a stripped binary's symbols were moved, in the places where gdb looks.

use std::ffi::CStr;

use super::file::Loaded;
use super::sections::Sections;
use crate::recorder::os::procfs::{self, LineBuffer};

const DEBUG_FOLDER: &[u8] = b"/usr/lib/debug";
const NOTE: &CStr = c".note.gnu.build-id";
/// A note has three numbers and its owner's name before the build id.
const NOTE_HEADER_BYTES: usize = 16;

/// Calls `work` with the debug file of `file`, if there is one with the same build id. It is not inlined, so that
/// other files need no room for its buffers.
#[inline(never)]
pub fn with(loaded: Loaded, file: Sections, work: &mut dyn FnMut(Sections) -> Option<()>) -> Option<()> {
    let note = file.named(NOTE)?;
    let mut open = |parts: &mut dyn Iterator<Item = u8>| {
        let mut path: LineBuffer = [0; _];
        path.iter_mut().zip(parts).for_each(|(stored, byte)| *stored = byte);
        Sections::with_file(CStr::from_bytes_until_nul(&path).ok()?, &mut |debug| {
            (debug.named(NOTE) == Some(note)).then(|| work(debug))?
        })
    };

    let hex = |byte: &u8| [byte >> 4, byte & 0xf].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    let (first, rest) = note.get(NOTE_HEADER_BYTES..)?.split_first()?;
    let folder = DEBUG_FOLDER.iter().chain(b"/.build-id/").copied().chain(hex(first)).chain(*b"/");
    open(&mut folder.chain(rest.iter().flat_map(hex)).chain(*b".debug")).or_else(|| {
        let name = CStr::from_bytes_until_nul(file.named(c".gnu_debuglink")?).ok()?.to_bytes();
        let mut line: LineBuffer = [0; _];
        let path = procfs::file_at(loaded.elf.header(), &mut line)?.path;
        let folder = path.get(..=path.iter().rposition(|&byte| byte == b'/')?)?;
        let places: [[&[u8]; 3]; 3] =
            [[folder, b"", name], [folder, b".debug/", name], [DEBUG_FOLDER, folder, name]];
        places.into_iter().find_map(|parts| open(&mut parts.into_iter().flatten().copied()))
    })
}
