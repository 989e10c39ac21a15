//! The kernel's list of uprobe events. Its format is in `Documentation/trace/uprobetracer.rst`.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rustix::mount::MountFlags;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
/// The kernel splits each line at spaces, so a path that has any is registered through a link in this folder.
const LINKS: &str = "/run/alloc-flame";
/// The first character of a line that adds a probe, and of one that removes it.
const ADD_PROBE: char = 'p';
const REMOVE_PROBE: char = '-';
/// The kernel's `isspace` includes this byte, which is part of letters such as `à`.
const LATIN1_NO_BREAK_SPACE: u8 = 0xa0;

/// One site of one event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// The event's name as tracefs writes it: `group/name`.
    pub event: String,
    pub path: PathBuf,
    pub file_offset: u64,
    pub semaphore_offset: Option<u64>,
    /// How the kernel fetches each argument, such as `%di:u64`.
    pub arguments: Vec<String>,
}

impl Definition {
    /// The event's name as perf writes it: `group:name`.
    pub fn perf_name(&self) -> String {
        self.event.replacen('/', ":", 1)
    }

    /// Parses a line such as `p:group/name /path:0x1234(0x5678) arg1=%di:u64`.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.split(|&byte| byte == b' ');
        let event = str::from_utf8(words.next()?.strip_prefix(b"p:")?).ok()?.to_owned();
        let mut place = words.next()?.rsplitn(2, |&byte| byte == b':');
        let offsets = str::from_utf8(place.next()?).ok()?.trim_end_matches(')');
        let mut offsets =
            offsets.split('(').map(|hex| u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok());
        Some(Self {
            event,
            path: OsStr::from_bytes(place.next()?).into(),
            file_offset: offsets.next()??,
            semaphore_offset: offsets.next().flatten(),
            arguments: words
                .filter_map(|word| Some(str::from_utf8(word).ok()?.split_once('=')?.1.to_owned()))
                .collect(),
        })
    }

    fn line(&self, verb: char) -> Vec<u8> {
        let mut line = format!("{verb}:{} ", self.event).into_bytes();
        line.extend(registered_path(&self.path).as_os_str().as_bytes());
        // To remove a site, the offset must be spelled as the kernel lists it, with 16 digits.
        line.extend(format!(":{:#018x}", self.file_offset).bytes());
        line.extend(self.semaphore_offset.iter().flat_map(|offset| format!("({offset:#x})").into_bytes()));
        line
    }
}

/// The path to give the kernel for `path`, which is a link if the kernel could not parse `path` itself.
pub fn registered_path(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    if bytes.iter().any(|&byte| byte <= b' ' || byte == b'#' || byte == LATIN1_NO_BREAK_SPACE) {
        Path::new(LINKS).join(format!("{:08x}-{}", crc32fast::hash(bytes), bytes.len()))
    } else {
        path.to_owned()
    }
}

pub struct Tracefs {
    list: PathBuf,
}

impl Tracefs {
    /// Finds the file system and, like perf, mounts it if nobody has.
    pub fn open() -> Result<Self> {
        let list_in = |folder| Path::new(folder).join("uprobe_events");
        let find = || MOUNT_POINTS.into_iter().map(list_in).find(|list| list.exists());
        let mount = || rustix::mount::mount("tracefs", MOUNT_POINTS[0], "tracefs", MountFlags::empty(), None);
        let list = find().or_else(|| mount().ok().and_then(|()| find()));
        let is_root = rustix::process::geteuid().is_root();
        match list.filter(|list| OpenOptions::new().append(true).open(list).is_ok()) {
            Some(list) => Ok(Self { list }),
            None if is_root => Err(anyhow!(
                "this kernel or container offers no uprobe events in tracefs; use `alloc-flame test`, which needs none"
            )),
            None => Err(anyhow!(
                "registering probes needs root (permission denied on tracefs); run `{}`",
                crate::support::io::terminal::this_command_with_sudo()
            )),
        }
    }

    /// The number by which `perf_event_open` knows the event `group/name`.
    pub fn event_id(event: &str) -> Option<u64> {
        let read = |folder| std::fs::read_to_string(format!("{folder}/events/{event}/id")).ok();
        MOUNT_POINTS.iter().find_map(|folder| read(folder)?.trim().parse().ok())
    }

    pub fn definitions(&self) -> Result<Vec<Definition>> {
        let list =
            std::fs::read(&self.list).with_context(|| format!("cannot read {}", self.list.display()))?;
        Ok(list.split(|&byte| byte == b'\n').filter_map(Definition::parse).collect())
    }

    /// Appends one line. Opening the list any other way would erase everybody's probes.
    fn append(&self, mut line: Vec<u8>) -> std::io::Result<()> {
        line.push(b'\n');
        OpenOptions::new().append(true).open(&self.list)?.write_all(&line)
    }

    pub fn add(&self, definition: &Definition) -> Result<()> {
        let add = || {
            let mut line = definition.line(ADD_PROBE);
            for (number, fetch) in (1..).zip(&definition.arguments) {
                write!(line, " arg{number}={fetch}")?;
            }
            let link = registered_path(&definition.path);
            if link == definition.path {
                return self.append(line);
            }
            // The kernel holds on to the file itself, so the link is needed only while the line is written.
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(LINKS)?;
            let _ = std::fs::remove_file(&link);
            std::os::unix::fs::symlink(&definition.path, &link)?;
            self.append(line).and(std::fs::remove_file(&link))
        };
        add().with_context(|| {
            format!("the kernel refused {} for {}", definition.perf_name(), definition.path.display())
        })
    }

    /// Removes one site. The other sites of its event stay.
    pub fn remove(&self, definition: &Definition) -> Result<()> {
        match self.append(definition.line(REMOVE_PROBE)) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => Err(anyhow!(
                "{} is in use; stop the `perf record` that reads it first",
                definition.perf_name()
            )),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("cannot remove {}", definition.perf_name())),
        }
    }
}
