//! Everything that the recorder reads from `/proc`, which may be missing after a `chroot`.
//!
//! The paths go through `thread-self`, which unlike `self` works after the main thread has exited.

use std::ffi::CStr;
use std::io::Write;

use super::sys::{self, Access, File};

/// Room for the longest line of `maps`: its numbers and a path of `PATH_MAX`.
pub type LineBuffer = [u8; 8192];

pub fn executable(buffer: &mut LineBuffer) -> Option<&[u8]> {
    sys::read_link(c"/proc/thread-self/exe", buffer)
}

/// Whether a thread of this process is running, or about to.
#[allow(dead_code, reason = "only the shim asks")]
pub fn is_runnable(tid: u32) -> bool {
    let state = || {
        let (mut path, mut stat) = ([0; 48], [0; 64]);
        write!(&mut path[..], "/proc/self/task/{tid}/stat").ok()?;
        File::open(CStr::from_bytes_until_nul(&path).ok()?, Access::Read)?.read(&mut stat)?;
        // `1234 (name) R ...`
        stat.rsplit(|&byte| byte == b')').next()?.get(1).copied()
    };
    matches!(state(), Some(b'R' | b'D'))
}

/// The kernel's figures of this process's resident memory.
#[allow(dead_code, reason = "only the shim asks")]
pub struct Resident {
    /// The high-water mark since the process last called `exec`, or was forked.
    pub peak_bytes: u64,
    /// The part of what is resident now that is files and shared memory.
    pub file_bytes: u64,
}

/// Reads `status` in small pieces, since this may run on a signal handler's stack.
#[allow(dead_code, reason = "only the shim asks")]
pub fn resident() -> Option<Resident> {
    let status = File::open(c"/proc/thread-self/status", Access::Read)?;
    let (mut piece, mut line, mut length) = ([0; 512], [0; 32], 0);
    let (mut peak_bytes, mut file_bytes) = (None, None);
    loop {
        let count = status.read(&mut piece)?;
        for &byte in piece.get(..count)? {
            if byte != b'\n' {
                line.get_mut(length).into_iter().for_each(|stored| *stored = byte);
                length += 1;
                continue;
            }
            // `VmHWM:      1692 kB`
            let whole = line.get(..std::mem::take(&mut length)).unwrap_or_default();
            let bytes = |name: &[u8]| {
                let digits = whole.strip_prefix(name)?.strip_suffix(b" kB")?.trim_ascii();
                str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(1024)
            };
            (peak_bytes, file_bytes) = (peak_bytes.or(bytes(b"VmHWM:")), file_bytes.or(bytes(b"RssFile:")));
            if let Some(shared_bytes) = bytes(b"RssShmem:") {
                return Some(Resident { peak_bytes: peak_bytes?, file_bytes: file_bytes? + shared_bytes });
            }
        }
    }
}

/// The file that is mapped at some address.
pub struct MappedFile<'a> {
    pub path: &'a [u8],
    /// The address at which the file's first page, with its ELF header, is mapped.
    pub header: u64,
}

/// Reads the list of mappings as far as `address`, which takes long in a process with many threads.
pub fn file_at(address: u64, buffer: &mut LineBuffer) -> Option<MappedFile<'_>> {
    let maps = File::open(c"/proc/thread-self/maps", Access::Read)?;
    let (mut filled, mut header) = (0, None);
    loop {
        filled += maps.read(buffer.get_mut(filled..)?)?;
        let mut consumed = 0;
        while let Some(length) = buffer.get(consumed..filled)?.iter().position(|&byte| byte == b'\n') {
            let end = consumed + length;
            let line = Line::parse(buffer.get(consumed..end)?)?;
            if line.file_offset == 0
                && line.is_readable
                && header.is_none_or(|(_, inode)| inode != line.inode)
            {
                header = Some((line.start, line.inode));
            }
            if (line.start..line.end).contains(&address) {
                let (header, _) = header.filter(|&(_, inode)| inode == line.inode && inode != ANONYMOUS)?;
                return Some(MappedFile { path: buffer.get(end - line.path_bytes..end)?, header });
            }
            consumed = end + 1;
        }
        buffer.copy_within(consumed..filled, 0);
        filled -= consumed;
    }
}

/// The inode of memory that no file backs.
const ANONYMOUS: u64 = 0;

/// A line of `maps`, such as `55d0-55e0 r-xp 00001000 fe:00 1234    /path`.
struct Line {
    start: u64,
    end: u64,
    is_readable: bool,
    file_offset: u64,
    inode: u64,
    path_bytes: usize,
}

impl Line {
    fn parse(line: &[u8]) -> Option<Self> {
        let number = |field: &[u8], radix| u64::from_str_radix(str::from_utf8(field).ok()?, radix).ok();
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut range = fields.next()?.split(|&byte| byte == b'-');
        Some(Self {
            start: number(range.next()?, 16)?,
            end: number(range.next()?, 16)?,
            is_readable: fields.next()?.starts_with(b"r"),
            file_offset: number(fields.next()?, 16)?,
            inode: number(fields.nth(1)?, 10)?,
            path_bytes: fields.next().unwrap_or_default().trim_ascii_start().len(),
        })
    }
}
