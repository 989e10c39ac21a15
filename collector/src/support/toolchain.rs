//! The names and paths by which other people's code is known: std, libtest, allocators, the C
//! runtime, and the folders of rustc and cargo. None is a stable interface, so when a toolchain
//! renames something, this is the file to change. Function names are demangled unless it says so.

/// Rust's standard library.
pub mod stdlib {
    pub const CRATES: [&str; 7] =
        ["std", "core", "alloc", "hashbrown", "panic_unwind", "__rustc", "std_detect"];
    /// The crates behind backtraces and libtest's flags, which ship without debug info.
    pub const BUNDLED_CRATES: [&str; 7] =
        ["gimli", "addr2line", "object", "miniz_oxide", "adler2", "rustc_demangle", "getopts"];
    /// Starts the names of the runtime's unmangled functions.
    pub const RUNTIME_PREFIX: &str = "__rust_";
    /// Start the names of primitive types' methods, which name no crate.
    pub const PRIMITIVE_IMPLS: [&str; 3] = ["<str>::", "<[", "<char>::"];
    /// In the names of `Fn`, `FnMut` and `FnOnce`'s methods.
    pub const FN_TRAITS: &str = "ops::function::Fn";
    /// In the names of those, and of the impls that pass a call on through a reference.
    pub const FN_MODULE: &str = "ops::function::";
    /// Starts the file name of std as a shared library.
    pub const SHARED_LIBRARY_PREFIX: &str = "libstd-";
    /// std and libtest each call the user's code through a function of this name.
    pub const BACKTRACE_START: &str = "__rust_begin_short_backtrace";

    /// What std's macros call: its short name, the text of a call by hand, and the macro.
    pub const MACRO_CALLS: [(&str, &str, &str); 4] = [
        ("Box::new_uninit", "new_uninit", "vec!"),
        ("alloc::exchange_malloc", "Box::new", "vec!"),
        ("vec::from_elem", "from_elem", "vec!"),
        ("fmt::format", "format(", "format!"),
    ];

    pub fn is_clone(function: &str) -> bool {
        function.contains("core::clone::Clone") && function.ends_with("::clone")
    }

    pub fn starts_thread_or_main(function: &str) -> bool {
        function.contains("::thread_start") || function.starts_with("std::rt::lang_start")
    }

    pub fn calls_global_allocator(function: &str) -> bool {
        function.contains("alloc::raw_vec") || function.starts_with("alloc::alloc::")
    }

    pub fn runs_spawn_hooks(function: &str) -> bool {
        function.contains("std::thread::spawnhook::")
    }

    pub fn prints_to_capture(function: &str) -> bool {
        function.contains("print_to_buffer_if_capture_used")
    }

    pub fn calls_panic_hook(function: &str) -> bool {
        function.starts_with("std::panicking::") && function.contains("panic_with_hook")
    }

    pub fn is_panic_hook(function: &str) -> bool {
        function.starts_with("std::panicking::default_hook")
    }

    pub fn writes_to_vec(function: &str) -> bool {
        function.contains("std::io::Write") && function.contains("alloc::vec::Vec")
    }

    pub fn prints_backtrace(function: &str) -> bool {
        function.contains("BacktraceLock>::print") || function.contains("BacktraceLock::print")
    }
}

/// The test harness.
pub mod libtest {
    /// The mangled forms of its [`BACKTRACE_START`](super::stdlib::BACKTRACE_START): v0 and legacy.
    pub const MANGLED_TEST_START: [&str; 2] =
        ["4test28___rust_begin_short_backtrace", "4test28__rust_begin_short_backtrace"];
    /// `tests/test.rs` is a crate named `test` too, so libtest is known by its items.
    const ITEMS: [&str; 12] = [
        super::stdlib::BACKTRACE_START,
        "run_test",
        "run_tests",
        "run_test_in_process",
        "test_main",
        "test_main_static",
        "test_main_with_exit_callback",
        "assert_test_result",
        "console",
        "formatters",
        "test_result",
        "types",
    ];

    pub fn owns(function: &str) -> bool {
        let path = function.trim_start_matches('<').strip_prefix("test::").unwrap_or_default();
        path.split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .is_some_and(|item| ITEMS.contains(&item))
    }

    /// Whether the function runs only on the thread that starts the tests.
    pub fn is_on_main_thread(function: &str) -> bool {
        ["test::test_main", "test::console::", "test::run_tests"]
            .iter()
            .any(|start| function.starts_with(start))
    }
}

/// Rust's global allocator.
pub mod allocator {
    /// In a mangled name that is linked only if the program has no `#[global_allocator]`.
    pub const DEFAULT_SYMBOL: &str = "__rdl_dealloc";
    /// In a mangled name of the global allocator, or of a well-known one that it may be inlined into.
    pub const SYMBOLS: [&str; 6] =
        ["__rust_dealloc", "_rjem_malloc", "mi_malloc", "snmalloc", "rpmalloc", "tcmalloc"];

    /// A symbol of each runtime that has a `malloc`, and its name. The first ones include the last.
    pub const SANITIZERS: [(&str, &str); 5] = [
        ("__hwasan_init", "HWAddressSanitizer"),
        ("__asan_init", "AddressSanitizer"),
        ("__tsan_init", "ThreadSanitizer"),
        ("__msan_init", "MemorySanitizer"),
        ("__lsan_init", "LeakSanitizer"),
    ];

    pub fn is_entry(function: &str) -> bool {
        let name = function.trim_start_matches("__rustc::");
        let operation = ["__rust_", "__rdl_", "__rg_"].iter().find_map(|prefix| name.strip_prefix(prefix));
        matches!(operation, Some("alloc" | "alloc_zeroed" | "realloc" | "dealloc"))
            || function.contains("GlobalAlloc>::")
            || function.contains("GlobalAlloc for ")
    }

    /// Whether an entry is `System`'s, which can be called without being the global allocator.
    pub fn is_system(entry: &str) -> bool {
        entry.contains("System")
    }
}

/// `probe-alloc`, and the crates that it replaces.
pub mod helpers {
    pub const CRATES: [&str; 3] = ["probe_alloc", "stats_alloc_helper", "stats_alloc"];
    /// Ends the name of the function that marks a region on the stack.
    pub const REGION_FRAME: &str = "::region_frame";
    /// Ends the name of the function that marks `untracked` on the stack.
    pub const UNTRACKED_FRAME: &str = "::untracked_frame";

    pub fn is_locked_allocator(function: &str) -> bool {
        function.contains("LockedAllocator") || function.contains("probe_alloc")
    }

    /// Whether the function runs only during a measurement, when the `_locked` probes fire.
    pub fn is_measuring(function: &str) -> bool {
        function.contains("stats_alloc_helper") || function.ends_with("_locked")
    }
}

/// The C runtime, the loader and the kernel.
pub mod system {
    /// The outermost function of a whole stack is one of these.
    pub const OUTERMOST_FUNCTIONS: [&str; 5] = ["_start", "clone", "clone3", "__clone", "__clone3"];
    /// In the names of glibc's functions that call `main`.
    pub const LIBC_START: &str = "__libc_start";
    /// Where distributions install sources and headers.
    pub const SOURCE_FOLDER: &str = "/usr/";
    /// Where distributions install separate debug info.
    pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

    /// Whether the function is the first of a thread or program, or the one that it calls.
    pub fn starts_thread(function: &str) -> bool {
        OUTERMOST_FUNCTIONS.contains(&function) || function == "start_thread"
    }

    /// The same in a statically linked musl.
    pub fn starts_musl_thread(function: &str) -> bool {
        function == "start" || function.starts_with("libc_start") || function.starts_with("_start")
    }

    pub fn owns_file(file_name: &str) -> bool {
        let prefixes =
            ["libc.so", "libc-2.", "ld-", "libpthread", "libdl.so", "libm.so", "libgcc_s", "[", "vmlinux"];
        prefixes.iter().any(|prefix| file_name.starts_with(prefix))
    }
}

/// What LLVM and GCC add to a function's name.
pub mod suffixes {
    /// Comes before a number that differs from build to build.
    pub const LLVM_UNIQUE: &str = ".llvm.";
    /// Mark a copy or a part of a function.
    pub const COPIES: [&str; 5] = [LLVM_UNIQUE, ".cold", ".isra.", ".constprop.", ".part."];
}

/// Source paths, as debug info has them.
pub mod paths {
    /// `/rustc/COMMIT/library/..`: the Rust repository, in a released toolchain.
    pub const RUST_REPOSITORY: &str = "/rustc/";
    /// `../lib/rustlib/src/rust/library/..`: the same, from the `rust-src` component.
    pub const RUST_SRC: &str = "/lib/rustlib/src/rust/";
    /// `/rust/deps/NAME-VERSION/..`: a dependency of std.
    pub const RUST_DEPENDENCIES: &str = "/rust/deps/";
    /// libtest's folder in the Rust repository.
    pub const LIBTEST: &str = "library/test/";
    /// `CARGO_HOME/registry/src/INDEX/NAME-VERSION/..`
    pub const REGISTRY: &str = "/registry/src/";
    /// `CARGO_HOME/git/checkouts/NAME-HASH/REVISION/..`
    pub const GIT_CHECKOUTS: &str = "/git/checkouts/";
    /// `WORKSPACE/vendor/..`
    pub const VENDOR: &str = "/vendor/";
    /// `../build/NAME-HASH/out/..`: what comes before and after the folder of a build script's run.
    pub const OUT_DIR: (&str, &str) = ("/build/", "/out/");

    /// `demo` for `demo-87a6fc047a4a7409`, as cargo names a test binary or a folder.
    pub fn without_cargo_hash(file_name: &str) -> &str {
        match file_name.rsplit_once('-') {
            Some((name, hash)) if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                name
            }
            _ => file_name,
        }
    }

    /// The nearest folder above `path` that is a cargo workspace's root.
    pub fn workspace_around(path: &std::path::Path) -> Option<&std::path::Path> {
        path.ancestors().find(|folder| folder.join("Cargo.lock").exists())
    }
}
