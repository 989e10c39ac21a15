//! Where the running code is, found without allocating.

/// Non-zero, and different for all threads that are alive.
pub fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}

/// An address in the calling function's frame.
#[inline(always)]
pub fn stack_pointer() -> usize {
    // The register is better than a local's address, as AddressSanitizer keeps locals elsewhere.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        let address: u64;
        // SAFETY: this only copies a register.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mov {}, sp", out(reg) address, options(nomem, preserves_flags));
        }
        address as usize
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let local = 0_usize;
        std::hint::black_box(&raw const local).expose_provenance()
    }
}
