//! The C runtime, the loader and the kernel.

/// The outermost function of a whole stack is one of these.
pub const OUTERMOST_FUNCTIONS: [&str; 5] = ["_start", "clone", "clone3", "__clone", "__clone3"];
/// Part of the names of glibc's functions that call `main`.
pub const LIBC_START: &str = "__libc_start";
/// How the name of a frame in the loader starts if it has no symbol.
pub const UNNAMED_IN_LOADER: &str = "[ld-";
/// Where distributions install sources and headers.
pub const SOURCE_FOLDER: &str = "/usr/";
/// Where distributions install separate debug info.
pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Whether the function is the entry point of a thread or program, or glibc's `start_thread` just inside
/// it.
pub fn starts_thread(function: &str) -> bool {
    OUTERMOST_FUNCTIONS.contains(&function) || function == "start_thread"
}

/// Whether a complete stack can end at this function. Unwinders differ in how far out they go.
pub fn ends_stack(function: &str) -> bool {
    starts_thread(function) || function == "thread_start" || function.starts_with(LIBC_START)
}

/// Whose the blocks are that a function of libc leaves allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// They are libc's, which keeps them for later calls.
    Cache,
    /// They are a stream, which the caller must close.
    Stream,
    /// They are a stream's buffer, which goes when the stream is closed.
    StreamBuffer,
    /// They are the loader's, and some go when a library is closed.
    Loader,
}

/// The loader's function that allocates the record of a library. Only libc's debug info names it.
pub const NEW_LIBRARY: &str = "_dl_new_object";

/// The functions that hand out no block that they allocate, without underscores in front or `_r` behind.
const CACHING_FUNCTIONS: &str = "pthread_create pthread_setspecific tls_get_addr cxa_thread_atexit_impl \
    cxa_atexit on_exit register_atfork setlocale dcgettext dcigettext bindtextdomain textdomain strerror \
    strerror_l xpg_strerror strsignal wcsmbs_load_conv gconv_load_conf gconv_find_transform dlerror dlsym \
    dlvsym libc_dlopen_mode tzset tz_convert localtime gmtime mktime strftime strftime_l getpwuid getpwnam \
    getpwent getgrgid getgrnam getgrent getgrouplist getlogin gethostbyname gethostbyname2 gethostbyaddr \
    getservbyname getservbyport getprotobyname getprotobynumber getnameinfo nss_database_get \
    nss_lookup_function resolv_context_get res_init res_hconf_init check_pf ttyname getmntent";

/// `None` for a function that says nothing about it, so that its blocks are its caller's.
pub fn ownership(function: &str) -> Option<Ownership> {
    let name = function.split('@').next()?.trim_start_matches("__GI_").trim_start_matches('_');
    match name.trim_end_matches("_2_1").trim_end_matches("_r") {
        "fopen" | "fopen64" | "fopen_internal" | "IO_new_fopen" | "fdopen" | "IO_new_fdopen" | "popen"
        | "IO_new_popen" | "tmpfile" | "tmpfile64" | "fmemopen" | "fopencookie" => Some(Ownership::Stream),
        "IO_file_doallocate" | "IO_wfile_doallocate" | "IO_wdoallocbuf" => Some(Ownership::StreamBuffer),
        "dlopen" => Some(Ownership::Loader),
        name => CACHING_FUNCTIONS.split(' ').any(|it| it == name).then_some(Ownership::Cache),
    }
}

/// Whether the file is the loader or a part of the C library, glibc's or musl's.
pub fn is_libc(file_name: &str) -> bool {
    let prefixes = ["libc.so", "libc-2.", "ld-linux", "ld-2.", "ld-musl", "libpthread.so", "libpthread-2."];
    prefixes.iter().any(|prefix| file_name.starts_with(prefix))
}

pub fn owns_file(file_name: &str) -> bool {
    let prefixes =
        ["libc.so", "libc-2.", "ld-", "libpthread", "libdl.so", "libm.so", "libgcc_s", "[", "vmlinux"];
    prefixes.iter().any(|prefix| file_name.starts_with(prefix))
}
