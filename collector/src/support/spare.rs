//! Gives memory that holds nothing back to the kernel.

use rustix::mm::{Advice, madvise};

/// From now on, each large block gets a mapping of its own, which goes when the block is freed. glibc would otherwise
/// serve ever larger blocks from its heaps, where tables that grow on several threads leave gaps.
pub fn map_large_blocks() {
    // SAFETY: `mallopt` takes no pointer, and may be called at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Releases the free pages in glibc's heaps. Each thread has its own heap, so another would not use them again.
pub fn trim_heaps() {
    // SAFETY: `malloc_trim` takes no pointer, and leaves every live block as it is.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Releases a vector's spare capacity. Use this for over-aligned items, where `shrink_to_fit` would copy them and
/// briefly hold both copies.
pub fn release<T>(items: &mut Vec<T>) {
    let (spare, page) = (items.spare_capacity_mut().as_mut_ptr_range(), rustix::param::page_size());
    let start = spare.start.map_addr(|start| start.next_multiple_of(page));
    let bytes = spare.end.addr().saturating_sub(start.addr()) / page * page;
    // SAFETY: those whole pages lie within the spare capacity, which holds no value.
    let _ = unsafe { madvise(start.cast(), bytes, Advice::LinuxDontNeed) };
}

#[test]
fn only_whole_spare_pages_are_released() {
    let page = rustix::param::page_size();
    for kept in [0, 1, page, 3 * page + 1, 8 * page - 1] {
        let mut bytes = vec![7_u8; 8 * page];
        bytes.truncate(kept);
        release(&mut bytes);
        assert!(bytes.iter().all(|&byte| byte == 7));

        // SAFETY: each of these bytes was written, and a released page reads as zeros.
        unsafe { bytes.set_len(8 * page) };
        let zeros = bytes.iter().filter(|&&byte| byte == 0).count();
        assert!(zeros % page == 0 && zeros + 2 * page > 8 * page - kept, "{kept}: {zeros}");
    }
}
