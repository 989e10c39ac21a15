//! The `bpf` system call. Each struct here is the start of one member of `union bpf_attr` in
//! `include/uapi/linux/bpf.h`, under the same field names. None has implicit padding.

use std::ffi::{CStr, CString};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, anyhow};

use super::assembler::Instruction;
use crate::collect::kernel::register::Probes;

const MAP_CREATE: i32 = 0;
const MAP_LOOKUP_ELEM: i32 = 1;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const LINK_CREATE: i32 = 28;
const MAP_TYPE_HASH: u32 = 1;
const MAP_TYPE_RINGBUF: u32 = 27;
const PROG_TYPE_KPROBE: u32 = 2;
const PROG_TYPE_RAW_TRACEPOINT: u32 = 17;
const TRACE_UPROBE_MULTI: u32 = 48;
const VERIFIER_LOG_LEVEL: u32 = 1;
const VERIFIER_LOG_BYTES: u32 = 256 << 10;
/// What `bpftool` shows for our maps and programs.
const NAME: [u8; 16] = *b"alloc_flame\0\0\0\0\0";

#[derive(Default)]
#[repr(C)]
struct MapCreate {
    map_type: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    map_flags: u32,
    inner_map_fd: u32,
    numa_node: u32,
    map_name: [u8; 16],
}

#[derive(Default)]
#[repr(C)]
struct MapElement {
    map_fd: u32,
    padding: u32,
    key: u64,
    value: u64,
    flags: u64,
}

#[derive(Default)]
#[repr(C)]
struct ProgramLoad {
    prog_type: u32,
    insn_cnt: u32,
    insns: u64,
    license: u64,
    log_level: u32,
    log_size: u32,
    log_buf: u64,
    kern_version: u32,
    prog_flags: u32,
    prog_name: [u8; 16],
    prog_ifindex: u32,
    expected_attach_type: u32,
}

#[repr(C)]
struct RawTracepointOpen {
    name: u64,
    prog_fd: u32,
    padding: u32,
}

#[derive(Default)]
#[repr(C)]
struct UprobeMultiLinkCreate {
    prog_fd: u32,
    target_fd: u32,
    attach_type: u32,
    flags: u32,
    path: u64,
    offsets: u64,
    ref_ctr_offsets: u64,
    cookies: u64,
    cnt: u32,
    uprobe_flags: u32,
    pid: u32,
    padding: u32,
}

fn number(fd: &OwnedFd) -> u32 {
    fd.as_raw_fd().cast_unsigned()
}

/// `attributes` must be the struct for `command`, and each address in it valid for the kernel's use of it.
unsafe fn call<A>(command: i32, mut attributes: A) -> io::Result<i32> {
    // SAFETY: the caller guarantees the addresses inside `attributes`, and the kernel is told its exact size.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attributes, size_of::<A>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// # Safety
/// As for [`call`], and `command` must return a new descriptor.
unsafe fn open<A>(command: i32, attributes: A) -> io::Result<OwnedFd> {
    // SAFETY: the caller meets the conditions of `call`, and the command returns a descriptor that nobody
    // owns.
    unsafe { call(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

fn create_map(attributes: MapCreate) -> io::Result<OwnedFd> {
    // SAFETY: the attributes hold no address.
    unsafe { open(MAP_CREATE, MapCreate { map_name: NAME, ..attributes }) }
}

pub fn create_ring(bytes: u32) -> io::Result<OwnedFd> {
    create_map(MapCreate { map_type: MAP_TYPE_RINGBUF, max_entries: bytes, ..MapCreate::default() })
}

/// What a [`Map`] can hold.
///
/// # Safety
/// The type has no padding, and any bytes are a valid value of it.
pub unsafe trait MapValue: Default {}

/// A hash map whose keys are 64-bit words.
pub struct Map<V> {
    pub fd: OwnedFd,
    value: PhantomData<V>,
}

impl<V: MapValue> Map<V> {
    pub fn new(max_entries: u32) -> io::Result<Self> {
        let (key_size, value_size) = (size_of::<u64>() as u32, size_of::<V>() as u32);
        let attributes =
            MapCreate { map_type: MAP_TYPE_HASH, key_size, value_size, max_entries, ..MapCreate::default() };
        Ok(Self { fd: create_map(attributes)?, value: PhantomData })
    }

    fn access(&self, command: i32, key: u64, value: Option<&mut V>) -> io::Result<()> {
        let (key, value) = (&raw const key as u64, value.map_or(0, |value| std::ptr::from_mut(value) as u64));
        // SAFETY: the key and the value have the sizes that the map was made with.
        unsafe { call(command, MapElement { map_fd: number(&self.fd), key, value, ..MapElement::default() }) }
            .map(drop)
    }

    pub fn insert(&self, key: u64, mut value: V) -> io::Result<()> {
        self.access(MAP_UPDATE_ELEM, key, Some(&mut value))
    }

    pub fn get(&self, key: u64) -> io::Result<V> {
        let mut value = V::default();
        self.access(MAP_LOOKUP_ELEM, key, Some(&mut value)).map(|()| value)
    }

    pub fn remove(&self, key: u64) -> io::Result<V> {
        let value = self.get(key)?;
        self.access(MAP_DELETE_ELEM, key, None).map(|()| value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProgramKind {
    Uprobe,
    /// A program for [`attach_to_sites`], which needs Linux 6.6.
    UprobeMulti,
    RawTracepoint,
}

pub fn load(kind: ProgramKind, instructions: &[Instruction]) -> Result<OwnedFd> {
    let mut log = vec![0_u8; VERIFIER_LOG_BYTES as usize];
    let (prog_type, expected_attach_type) = match kind {
        ProgramKind::Uprobe => (PROG_TYPE_KPROBE, 0),
        ProgramKind::UprobeMulti => (PROG_TYPE_KPROBE, TRACE_UPROBE_MULTI),
        ProgramKind::RawTracepoint => (PROG_TYPE_RAW_TRACEPOINT, 0),
    };
    let attributes = ProgramLoad {
        prog_type,
        insn_cnt: instructions.len() as u32,
        insns: instructions.as_ptr() as u64,
        license: c"Dual MIT/GPL".as_ptr() as u64,
        log_level: VERIFIER_LOG_LEVEL,
        log_size: VERIFIER_LOG_BYTES,
        log_buf: log.as_mut_ptr() as u64,
        prog_name: NAME,
        expected_attach_type,
        ..ProgramLoad::default()
    };
    // SAFETY: the instructions and the log are as long as stated, and the licence is a C string.
    unsafe { open(PROG_LOAD, attributes) }.map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        // The last line of the verifier's log is statistics, and the one before it is the reason.
        let reason = log.lines().nth_back(1).unwrap_or_default();
        anyhow!("the kernel refused the BPF program ({error}) {reason}")
    })
}

pub fn attach_to_tracepoint(program: &OwnedFd, name: &CStr) -> io::Result<OwnedFd> {
    let attributes = RawTracepointOpen { name: name.as_ptr() as u64, prog_fd: number(program), padding: 0 };
    // SAFETY: the only address is that of `name`, a C string that outlives the call.
    unsafe { open(RAW_TRACEPOINT_OPEN, attributes) }
}

/// When a site is hit, the program can read the number of its probe as the cookie.
pub fn attach_to_sites(program: &OwnedFd, probes: &Probes) -> io::Result<OwnedFd> {
    let (path, sites) = (CString::new(probes.path.as_os_str().as_bytes())?, &probes.sites);
    let offsets = Vec::from_iter(sites.iter().map(|(_, site)| site.file_offset));
    let semaphores = Vec::from_iter(sites.iter().map(|(_, site)| site.semaphore_offset.unwrap_or(0)));
    let cookies = Vec::from_iter(sites.iter().map(|&(probe, _)| probe as u64));
    let attributes = UprobeMultiLinkCreate {
        prog_fd: number(program),
        attach_type: TRACE_UPROBE_MULTI,
        path: path.as_ptr() as u64,
        offsets: offsets.as_ptr() as u64,
        ref_ctr_offsets: semaphores.as_ptr() as u64,
        cookies: cookies.as_ptr() as u64,
        cnt: sites.len() as u32,
        ..UprobeMultiLinkCreate::default()
    };
    // SAFETY: the path is a C string, and each column has `cnt` words.
    unsafe { open(LINK_CREATE, attributes) }
}

pub fn attach_to_event(program: &OwnedFd, event: &OwnedFd) -> io::Result<()> {
    // SAFETY: this ioctl takes a descriptor and no address, and both descriptors are open.
    let result = unsafe { perf_event_open_sys::ioctls::SET_BPF(event.as_raw_fd(), number(program)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
