//! Opens the files that another process has open or mapped.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::paths::{descriptors, entry, executable, seen_from};
use super::{Mapping, Pid};

/// A copy of one of the process's descriptors. It takes the right to ptrace the process, and Linux 5.6.
pub fn duplicate(process: Pid, descriptor: i32) -> io::Result<File> {
    let pid = rustix::process::Pid::from_raw(process.cast_signed()).filter(|_| descriptor >= 0);
    let pid = pid.ok_or(io::ErrorKind::NotFound)?;
    Ok(pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?.into())
}

/// Opens the file behind a mapping, even if that is deleted, is in memory or is in a container. Only root can
/// open it through the mapping itself. Others need a path or a descriptor that still leads to it.
pub fn open_mapped(process: Pid, mapping: &Mapping) -> Option<File> {
    let Mapping { addresses, name, inode, .. } = mapping;
    let by_mapping = entry(process, &format!("map_files/{:x}-{:x}", addresses.start, addresses.end));
    // Some file systems show other inode numbers in `maps`. A name that no longer leads to its file has a suffix.
    let certain = [by_mapping, seen_from(process, name.as_ref())].into_iter();
    let open = descriptors(process).read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let others = [executable(process)].into_iter().chain(open).filter(|path| {
        path.read_link().is_ok_and(|it| *it.as_os_str() == **name)
            && path.metadata().is_ok_and(|it| it.ino() == *inode)
    });
    certain.chain(others).filter(|path| path.is_file()).find_map(|path| File::open(path).ok())
}
