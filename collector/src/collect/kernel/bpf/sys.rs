//! The `bpf` system call. Each command's attributes are laid out as in `include/uapi/linux/bpf.h`,
//! here in 64-bit words.

use std::ffi::CStr;
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Result, anyhow};

const MAP_CREATE: i32 = 0;
const MAP_LOOKUP_ELEM: i32 = 1;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const LINK_CREATE: i32 = 28;
const MAP_TYPE_HASH: u32 = 1;
const MAP_TYPE_RINGBUF: u32 = 27;
const TRACE_UPROBE_MULTI: u32 = 48;
/// What `bpftool` shows for our maps and programs.
const NAME: [u8; 16] = *b"alloc_flame\0\0\0\0\0";

/// Two 32-bit fields as one word.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(second) << 32 | u64::from(first)
}

fn number(fd: &OwnedFd) -> u32 {
    fd.as_raw_fd() as u32
}

/// # Safety
/// Every address in `attributes` must be valid for what `command` does with it.
unsafe fn call(command: i32, attributes: &mut [u64]) -> io::Result<i32> {
    // SAFETY: the caller's promise; the kernel uses no more of the attributes than their size.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), size_of_val(attributes)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// # Safety
/// As for [`call`], and `command` must return a new descriptor.
unsafe fn open(command: i32, attributes: &mut [u64]) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { call(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

fn create_map(kind: u32, key_bytes: u32, value_bytes: u32, capacity: u32) -> io::Result<OwnedFd> {
    let name = u128::from_le_bytes(NAME) << 32;
    let mut attributes =
        [pair(kind, key_bytes), pair(value_bytes, capacity), 0, name as u64, (name >> 64) as u64];
    // SAFETY: the attributes hold no address.
    unsafe { open(MAP_CREATE, &mut attributes) }
}

pub fn create_ring(bytes: u32) -> io::Result<OwnedFd> {
    create_map(MAP_TYPE_RINGBUF, 0, 0, bytes)
}

/// A hash map from one word to `WORDS` words.
pub struct Map<const WORDS: usize> {
    pub fd: OwnedFd,
    value: PhantomData<[u64; WORDS]>,
}

impl<const WORDS: usize> Map<WORDS> {
    pub fn new(capacity: u32) -> io::Result<Self> {
        Ok(Self { fd: create_map(MAP_TYPE_HASH, 8, 8 * WORDS as u32, capacity)?, value: PhantomData })
    }

    fn access(&self, command: i32, key: u64, value: Option<&mut [u64; WORDS]>) -> io::Result<()> {
        let value = value.map_or(0, |value| value.as_mut_ptr() as u64);
        // SAFETY: the key and the value have the sizes that the map was made with.
        unsafe { call(command, &mut [number(&self.fd).into(), &raw const key as u64, value, 0]) }.map(drop)
    }

    pub fn insert(&self, key: u64, mut value: [u64; WORDS]) -> io::Result<()> {
        self.access(MAP_UPDATE_ELEM, key, Some(&mut value))
    }

    pub fn remove(&self, key: u64) -> io::Result<[u64; WORDS]> {
        let mut value = [0; WORDS];
        self.access(MAP_LOOKUP_ELEM, key, Some(&mut value))?;
        self.access(MAP_DELETE_ELEM, key, None).map(|()| value)
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Uprobe,
    /// For [`attach_to_sites`], which needs Linux 6.6.
    ManyUprobes,
    RawTracepoint,
}

pub fn load(kind: Kind, instructions: &[u64]) -> Result<OwnedFd> {
    let (program_type, attach_type) = match kind {
        Kind::Uprobe => (2, 0),
        Kind::ManyUprobes => (2, TRACE_UPROBE_MULTI),
        Kind::RawTracepoint => (17, 0),
    };
    let (mut log, name) = (vec![0_u8; 1 << 18], u128::from_le_bytes(NAME));
    let mut attributes = [
        pair(program_type, instructions.len() as u32),
        instructions.as_ptr() as u64,
        c"Dual MIT/GPL".as_ptr() as u64,
        pair(1, log.len() as u32),
        log.as_mut_ptr() as u64,
        0,
        name as u64,
        (name >> 64) as u64,
        pair(0, attach_type),
    ];
    // SAFETY: the instructions and the log are as long as stated, and the licence is a C string.
    unsafe { open(PROG_LOAD, &mut attributes) }.map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        // The verifier's last line is a count, and the one before says what it disliked.
        anyhow!(
            "the kernel refused the BPF program ({error}) {}",
            log.lines().nth_back(1).unwrap_or_default()
        )
    })
}

pub fn attach_to_tracepoint(program: &OwnedFd, name: &CStr) -> io::Result<OwnedFd> {
    // SAFETY: the name is a C string.
    unsafe { open(RAW_TRACEPOINT_OPEN, &mut [name.as_ptr() as u64, number(program).into()]) }
}

/// Each site is a file offset, its semaphore's or 0, and a cookie for the program.
pub fn attach_to_sites(program: &OwnedFd, path: &CStr, sites: &[[u64; 3]]) -> io::Result<OwnedFd> {
    let columns = [0, 1, 2].map(|column| sites.iter().map(|site| site[column]).collect::<Vec<_>>());
    let [offsets, semaphores, cookies] = columns.each_ref().map(|column| column.as_ptr() as u64);
    let (program, kind, count) = (number(program).into(), TRACE_UPROBE_MULTI.into(), sites.len() as u64);
    // SAFETY: the path is a C string, and each column has `count` words.
    unsafe {
        open(LINK_CREATE, &mut [program, kind, path.as_ptr() as u64, offsets, semaphores, cookies, count, 0])
    }
}

pub fn attach_to_event(program: &OwnedFd, event: &OwnedFd) -> io::Result<()> {
    // SAFETY: both descriptors are open.
    let result = unsafe { perf_event_open_sys::ioctls::SET_BPF(event.as_raw_fd(), number(program)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
