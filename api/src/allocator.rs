//! Keeps a program that has glibc's allocator within its memory budget.

/// By default glibc learns to keep freed blocks of up to 32 MiB, and a task that spills state frees many.
/// `bench/loop-backlog` then takes half as much again as its budget.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "only a C function sets this")]
pub(crate) fn return_large_blocks() {
    const LARGE_BYTES: libc::c_int = 128 << 10;
    if std::env::var_os("MALLOC_MMAP_THRESHOLD_").is_none() {
        // SAFETY: it takes two integers, and changes a limit under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES) };
    }
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn return_large_blocks() {}
