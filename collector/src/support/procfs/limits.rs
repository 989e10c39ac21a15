//! How much more memory a process can get, and its other limits.

use std::fs;
use std::path::Path;

use super::Pid;
use super::paths::{OWN, read};
use super::status::status;

/// The first number after `name`, in a text with one name at the start of each line.
fn figure(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// How many more bytes the process can map under `ulimit -v` and `ulimit -d`. `None` if it has neither limit.
pub fn address_room(process: Pid) -> Option<u64> {
    let limits = read(process, "limits").ok()?;
    let of_all =
        figure(&limits, "Max address space").and_then(|it| Some((it, status(process)?.now.virtual_bytes)));
    let of_data = figure(&limits, "Max data size").and_then(|it| Some((it, status(process)?.data_bytes?)));
    of_all.into_iter().chain(of_data).map(|(limit, used)| limit.saturating_sub(used)).min()
}

/// The size that `ulimit -f` lets a file of the process have. `None` if there is no limit.
pub fn largest_file(process: Pid) -> Option<u64> {
    figure(&read(process, "limits").ok()?, "Max file size")
}

/// How many more bytes this process can fill, on this machine and in its control groups, before one is killed.
pub fn memory_room() -> Option<u64> {
    let machine = fs::read_to_string("/proc/meminfo").ok()?;
    let swap = figure(&machine, "SwapFree:").unwrap_or(0) << 10;
    let groups = read(OWN, "cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let in_groups = Path::new(own).ancestors().filter_map(|group| {
        let text = |name| fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join(name)).ok();
        let (limit, used) = (figure(&text("memory.max")?, "")?, text("memory.stat")?);
        let swap = text("memory.swap.max").and_then(|it| figure(&it, "")).map_or(swap, |most| most.min(swap));
        // The group's cache of files is given up when it needs the room.
        Some(limit.saturating_add(swap).saturating_sub(figure(&used, "anon ")? + figure(&used, "shmem ")?))
    });
    in_groups.chain(figure(&machine, "MemAvailable:").map(|kib| (kib << 10) + swap)).min()
}
