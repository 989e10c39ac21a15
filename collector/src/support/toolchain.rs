//! The names and paths that identify other people's code: std, libtest, allocators, the C runtime, and the
//! folders of rustc and cargo. None of them is a stable interface, so when a toolchain renames something,
//! this is the file to change. Function names are demangled unless a comment says otherwise.

pub mod stdlib {
    pub const CRATES: [&str; 7] =
        ["std", "core", "alloc", "hashbrown", "panic_unwind", "__rustc", "std_detect"];
    /// The crates behind backtraces and libtest's flags, which ship without debug info.
    pub const BUNDLED_CRATES: [&str; 7] =
        ["gimli", "addr2line", "object", "miniz_oxide", "adler2", "rustc_demangle", "getopts"];
    /// The prefix of the Rust runtime's unmangled functions.
    pub const RUNTIME_PREFIX: &str = "__rust_";
    /// The prefixes of methods on primitive types, whose names contain no crate.
    pub const PRIMITIVE_IMPLS: [&str; 3] = ["<str>::", "<[", "<char>::"];
    /// Part of the name of every method of `Fn`, `FnMut` and `FnOnce`.
    pub const FN_TRAITS: &str = "ops::function::Fn";
    /// Part of the names of those methods, and also of the impls that forward a call through a reference.
    pub const FN_MODULE: &str = "ops::function::";
    /// Part of the source locations in std's panic messages, which survive stripping.
    pub const IN_MESSAGES: &str = "library/std/src/";
    pub const SHARED_LIBRARY_PREFIX: &str = "libstd-";
    /// std and libtest each call the user's code through a function of this name.
    pub const BACKTRACE_START: &str = "__rust_begin_short_backtrace";
    /// Part of the name of the function in which a hash table grows.
    pub const REHASH: &str = "reserve_rehash";
    pub const VEC_MACRO: &str = "vec!";

    /// The functions that std's macros call. Each row has the function's short name, the source text that
    /// shows a direct call to it, and the macro to name if that text is absent.
    pub const MACRO_CALLS: [(&str, &str, &str); 4] = [
        ("Box::new_uninit", "new_uninit", VEC_MACRO),
        ("alloc::exchange_malloc", "Box::new", VEC_MACRO),
        ("vec::from_elem", "from_elem", VEC_MACRO),
        ("fmt::format", "format(", "format!"),
    ];

    pub fn is_clone(function: &str) -> bool {
        function.ends_with("::clone") && function.contains("core::clone::Clone")
    }

    /// Whether the function makes one level of a deep copy. A vector or string has several `clone`s on its way to
    /// `to_vec`, which stands for them all.
    pub fn copies_a_value(function: &str) -> bool {
        const WRAPPERS: [&str; 6] = [
            "<alloc::vec::",
            "<alloc::string::",
            "<alloc::ffi::",
            "<std::",
            "<hashbrown::map",
            "<hashbrown::set",
        ];
        function.contains("ConvertVec>::to_vec")
            || is_clone(function) && !WRAPPERS.iter().any(|start| function.starts_with(start))
    }

    /// Whether the blocks that a function of std allocates are for its own use, so that its caller has no say in
    /// their type or capacity.
    pub fn allocates_for_itself(function: &str) -> bool {
        const CONTAINERS: [&str; 8] = [
            "collections::",
            "path::",
            "ffi::",
            "sys::os_str::",
            "io::",
            "alloc::",
            "thread::local::",
            "sys::alloc::",
        ];
        let module = function.trim_start_matches('<').strip_prefix("std::");
        module.is_some_and(|module| !CONTAINERS.iter().any(|start| module.starts_with(start)))
            || ["std::io::stdio::", "slice::sort::"].iter().any(|part| function.contains(part))
            // These collect into a vector first, to sort it.
            || function.contains("collections::btree::") && function.contains("from_iter")
    }

    /// Whether the function writes through a `fmt::Formatter` that it is given.
    pub fn takes_formatter(function: &str) -> bool {
        ["core::fmt::Formatter", "core::fmt::builders::"].iter().any(|part| function.contains(part))
            || function.ends_with("::fmt")
    }

    pub fn starts_thread_or_main(function: &str) -> bool {
        function.contains("::thread_start") || function.starts_with("std::rt::lang_start")
    }

    pub fn is_in_thread_module(function: &str) -> bool {
        function.trim_start_matches('<').starts_with("std::thread::")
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

    /// Whether this is the compiler's code that runs a value's destructors.
    pub fn drops_a_value(function: &str) -> bool {
        ["core::ptr::drop_in_place", "core::ptr::drop_glue"].iter().any(|start| function.starts_with(start))
    }

    pub fn builds_command(function: &str) -> bool {
        function.contains("::process::") && function.contains("::Command")
    }

    pub fn is_panic_hook(function: &str) -> bool {
        function.starts_with("std::panicking::default_hook")
    }

    pub fn writes_to_vec(function: &str) -> bool {
        // The `Write` trait is moving from std to core, so its path depends on the version of Rust.
        let is_io = ["::io::Write", "::io::write::Write"].iter().any(|name| function.contains(name));
        is_io && function.contains("alloc::vec::Vec")
    }

    pub fn prints_backtrace(function: &str) -> bool {
        function.contains("BacktraceLock>::print") || function.contains("BacktraceLock::print")
    }
}

/// Rust's built-in test harness.
pub mod one_time {
    /// The modules through which an initialiser runs once: for a static, or once for each thread.
    const OF_STATICS: [&str; 10] = [
        "std::sync::once::",
        "std::sync::poison::once::",
        "std::sys::sync::once::",
        "std::sys_common::once::",
        "std::sync::lazy_lock::",
        "std::sys::thread_local::",
        "std::sys::common::thread_local::",
        "lazy_static::",
        "once_cell::sync::Lazy",
        "spin::once::",
    ];
    /// The modules of cells that are filled once, and that are as often a field of a value as a static.
    const OF_CELLS: [&str; 2] = ["std::sync::once_lock::", "once_cell::"];

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Initialiser {
        OfStatic,
        OfCell,
    }

    /// Which kind of initialiser the function runs, if any.
    pub fn initialiser(function: &str) -> Option<Initialiser> {
        // A cell's `Clone`, `Debug` or `Drop` is ordinary work.
        let path = Some(function.trim_start_matches('<')).filter(|path| !path.contains(" as "))?;
        let is_in = |modules: &[&str]| modules.iter().any(|module| path.starts_with(module));
        is_in(&OF_STATICS)
            .then_some(Initialiser::OfStatic)
            .or(is_in(&OF_CELLS).then_some(Initialiser::OfCell))
    }
}

pub mod libtest {
    /// The mangled forms of its [`BACKTRACE_START`](super::stdlib::BACKTRACE_START): v0 and legacy.
    pub const MANGLED_TEST_START: [&str; 2] =
        ["4test28___rust_begin_short_backtrace", "4test28__rust_begin_short_backtrace"];
    /// Part of the mangled name of the function that a test binary's `main` calls, even in a shared libtest.
    /// Newer releases have the second.
    pub const MANGLED_MAIN: [&str; 2] = ["4test16test_main_static", "4test18test_main_env_args"];
    pub const SHARED_LIBRARY_PREFIX: &str = "libtest-";
    /// A user's `tests/test.rs` is a crate named `test` too, so libtest is recognized by its top-level items.
    const ITEMS: [&str; 13] = [
        super::stdlib::BACKTRACE_START,
        "run_test",
        "run_tests",
        "run_test_in_process",
        "test_main",
        "test_main_static",
        "test_main_env_args",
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
    /// Part of a mangled name that is linked only if the program has no `#[global_allocator]`.
    pub const DEFAULT_SYMBOL: &str = "__rdl_dealloc";
    /// The functions that a `#[global_allocator]` defines, without the mangling of Rust 1.88 and later.
    pub const FUNCTIONS: [&str; 4] = ["__rust_alloc", "__rust_alloc_zeroed", DEALLOC, "__rust_realloc"];
    pub const DEALLOC: &str = "__rust_dealloc";
    /// Before Rust 1.71, a `#[global_allocator]` defined these, and [`FUNCTIONS`] forwarded to them.
    pub const OLD_FUNCTIONS: [&str; 4] = ["__rg_alloc", "__rg_alloc_zeroed", OLD_DEALLOC, "__rg_realloc"];
    pub const OLD_DEALLOC: &str = "__rg_dealloc";
    /// A program imports this if `System` is its global allocator, because std's backtrace code asks for
    /// zeroed memory. `malloc` would prove nothing, since std also calls `System` directly.
    pub const SYSTEMS_IMPORT: &str = "calloc";
    pub const TRAIT: &str = "GlobalAlloc";

    /// An allocator that is written in C.
    pub struct InC {
        pub name: &'static str,
        /// The allocator is linked in if one of these functions is, with any of the [`C_PREFIXES`].
        pub functions: &'static [&'static str],
        /// Part of its error messages, which identifies it in a stripped binary.
        pub text: &'static str,
        /// Crates whose `GlobalAlloc` passes every call on to it. Empty if the shim cannot watch it.
        pub crates: &'static [&'static str],
    }

    pub const C_PREFIXES: [&str; 3] = ["", "_rjem_", "je_"];
    pub const IN_C: [InC; 5] = [
        InC {
            name: "jemalloc",
            functions: &["sdallocx", "dallocx", "mallocx"],
            text: "<jemalloc>: ",
            crates: &["tikv_jemallocator", "jemallocator"],
        },
        InC {
            name: "mimalloc",
            functions: &["mi_free"],
            text: "mimalloc: ",
            crates: &["mimalloc", "mimalloc_safe", "mimalloc_rust"],
        },
        InC { name: "snmalloc", functions: &["sn_rust_dealloc"], text: "snmalloc", crates: &["snmalloc_rs"] },
        InC { name: "rpmalloc", functions: &["rpfree"], text: "rpmalloc", crates: &[] },
        InC { name: "tcmalloc", functions: &["tc_free", "tc_free_sized"], text: "tcmalloc: ", crates: &[] },
    ];
    /// The `mimalloc` crate calls this, since version 3, with a size in words.
    pub const ROUNDING_FUNCTION: &str = "mi_wmalloc_small";

    /// A symbol and the name of each sanitizer that replaces `malloc`. LeakSanitizer is last, as others
    /// contain it.
    pub const SANITIZERS: [(&str, &str); 5] = [
        ("__hwasan_init", "HWAddressSanitizer"),
        ("__asan_init", "AddressSanitizer"),
        ("__tsan_init", "ThreadSanitizer"),
        ("__msan_init", "MemorySanitizer"),
        ("__lsan_init", "LeakSanitizer"),
    ];

    /// Whether the library with this file name holds an allocator that it does not use by default. Python has
    /// held mimalloc since 3.13.
    pub fn is_idle_in(library: &str) -> bool {
        library.starts_with("libpython")
    }

    pub fn is_entry(function: &str) -> bool {
        let name = function.trim_start_matches("__rustc::");
        let operation = ["__rust_", "__rdl_", "__rg_"].iter().find_map(|prefix| name.strip_prefix(prefix));
        matches!(operation, Some("alloc" | "alloc_zeroed" | "realloc" | "dealloc"))
            || function.contains("GlobalAlloc>::")
            || function.contains("GlobalAlloc for ")
    }

    /// Whether the function belongs to jemalloc, mimalloc or snmalloc. Each way by which they come to map
    /// memory passes through such a function, also from a constructor or a background thread.
    pub fn is_internal_to_c(function: &str) -> bool {
        const PREFIXES: [&str; 5] = ["_rjem_", "je_", "mi_", "_mi_", "sn_"];
        const OF_JEMALLOC: [&str; 4] =
            ["jemalloc_constructor", "malloc_init_hard", "background_thread_entry", "os_pages_map"];
        match function.split_once("::") {
            Some((namespace, _)) => namespace.ends_with("snmalloc"),
            None => PREFIXES.iter().chain(&OF_JEMALLOC).any(|start| function.starts_with(start)),
        }
    }

    /// Whether the type's `GlobalAlloc` is std's own, or only counts calls to another.
    pub fn is_transparent(type_: &str) -> bool {
        type_ == "std::alloc::System"
            || type_.split_once("::").is_some_and(|(krate, _)| super::helpers::CRATES.contains(&krate))
    }
}

/// `probe-alloc`, and the crates that it replaces.
pub mod helpers {
    pub const CRATES: [&str; 3] = ["probe_alloc", "stats_alloc_helper", "stats_alloc"];
    /// The suffix of the function that marks a region on the stack.
    pub const REGION_FRAME: &str = "::region_frame";
    /// The suffix of the function that marks a call of `untracked` on the stack.
    pub const UNTRACKED_FRAME: &str = "::untracked_frame";

    /// Whether the function is in these crates' own tests, which count as user code.
    pub fn is_own_test(function: &str) -> bool {
        let mut segments = function.split("::");
        segments.next().is_some_and(|krate| CRATES.contains(&krate))
            && segments.take_while(|it| !it.contains('<')).any(|it| it == "tests" || it == "test")
    }

    pub fn is_locked_allocator(function: &str) -> bool {
        function.contains("LockedAllocator") || function.contains("probe_alloc")
    }

    pub fn is_allocators_method(function: &str) -> bool {
        function.trim_start_matches('<').starts_with("probe_alloc::allocator::locked::LockedAllocator")
    }

    /// Whether the symbol, mangled or not, is where one of `probe-alloc`'s probes fires.
    pub fn fires_probe(symbol: &str) -> bool {
        symbol.contains("probe_alloc") && symbol.contains("usdt")
    }

    /// Whether the function runs only during a measurement, when the `_locked` probes fire.
    pub fn is_measuring(function: &str) -> bool {
        function.contains("stats_alloc_helper") || function.ends_with("_locked")
    }
}

/// What `alloc-flame test` adds to a build.
pub mod ours {
    /// The name of its wrapper of rustc, and of the folder in the target directory that holds it.
    pub const WRAPPER: &str = "alloc-flame-rustc";

    /// Whether a function without debug info is the recorder's, in a static executable.
    pub fn is_linked_recorder(function: &str) -> bool {
        function == "alloc_flame_recorder" || function.starts_with("__wrap_")
    }
}

/// The C runtime, the loader and the kernel.
pub mod system {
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
            "fopen" | "fopen64" | "fopen_internal" | "IO_new_fopen" | "fdopen" | "IO_new_fdopen"
            | "popen" | "IO_new_popen" | "tmpfile" | "tmpfile64" | "fmemopen" | "fopencookie" => {
                Some(Ownership::Stream)
            }
            "IO_file_doallocate" | "IO_wfile_doallocate" | "IO_wdoallocbuf" => Some(Ownership::StreamBuffer),
            "dlopen" => Some(Ownership::Loader),
            name => CACHING_FUNCTIONS.split(' ').any(|it| it == name).then_some(Ownership::Cache),
        }
    }

    /// Whether the file is the loader or a part of the C library, glibc's or musl's.
    pub fn is_libc(file_name: &str) -> bool {
        let prefixes =
            ["libc.so", "libc-2.", "ld-linux", "ld-2.", "ld-musl", "libpthread.so", "libpthread-2."];
        prefixes.iter().any(|prefix| file_name.starts_with(prefix))
    }

    pub fn owns_file(file_name: &str) -> bool {
        let prefixes =
            ["libc.so", "libc-2.", "ld-", "libpthread", "libdl.so", "libm.so", "libgcc_s", "[", "vmlinux"];
        prefixes.iter().any(|prefix| file_name.starts_with(prefix))
    }
}

/// The standard library of C++, and the functions of C that only stand in front of `malloc`.
pub mod cxx {
    /// Part of the path of the standard library's headers.
    pub const HEADERS: &str = "/include/c++/";

    pub fn owns_file(file_name: &str) -> bool {
        ["libstdc++.so", "libc++.so", "libc++abi.so"].iter().any(|prefix| file_name.starts_with(prefix))
    }

    pub fn owns_function(function: &str) -> bool {
        ["__gnu_cxx::", "operator new"].iter().any(|prefix| function.starts_with(prefix))
    }

    /// Whether the name is that of a usual wrapper, such as `xmalloc`, `g_malloc0` or `malloc_or_die`.
    pub fn wraps_malloc(function: &str) -> bool {
        const FUNCTIONS: [&str; 9] = [
            "malloc",
            "calloc",
            "zalloc",
            "realloc",
            "reallocarray",
            "strdup",
            "strndup",
            "memdup",
            "memalign",
        ];
        const PREFIXES: &str = "x e z x_ g_ g_try_ av_ my_ safe_ checked_ must_ uv__ crypto_ openssl_ sqlite3 sqlite3_ \
            pymem_ pymem_raw _pymem_raw pyobject_ _pyobject_ ruby_x git__";
        const SUFFIXES: [&str; 7] = ["", "0", "z", "_n", "0_n", "64", "_or_die"];
        let name = function.to_ascii_lowercase();
        FUNCTIONS.iter().filter_map(|it| name.split_once(it)).any(|(prefix, suffix)| {
            SUFFIXES.contains(&suffix)
                && (suffix == "_or_die" || PREFIXES.split_whitespace().any(|it| it == prefix))
        })
    }
}

/// What LLVM and GCC add to a function's name.
pub mod suffixes {
    /// This precedes a number that differs from build to build.
    pub const LLVM_UNIQUE: &str = ".llvm.";
    /// These mark a specialized copy of a function, or a part that was split off from it.
    pub const COPIES: [&str; 5] = [LLVM_UNIQUE, ".cold", ".isra.", ".constprop.", ".part."];
}

/// Source paths, as debug info has them.
pub mod paths {
    /// std's sources are in `../library/FOLDER/..`, where `FOLDER` is one of [`STD_FOLDERS`].
    pub const LIBRARY: &str = "library";
    pub const STD_FOLDERS: [&str; 13] = [
        "alloc",
        "backtrace",
        "compiler-builtins",
        "core",
        "panic_abort",
        "panic_unwind",
        "portable-simd",
        "proc_macro",
        "std",
        "std_detect",
        "stdarch",
        "test",
        "unwind",
    ];
    pub const LIBTEST: &str = "library/test/";
    /// The sources of std's own dependencies are in `/rust/deps/NAME-VERSION/..`.
    pub const RUST_DEPENDENCIES: &str = "/rust/deps/";
    /// Older releases of Rust have them here, and Linux distributions in a folder named `vendor`.
    pub const OLD_RUST_DEPENDENCIES: &str = "/cargo/registry/src";
    pub const STD_DEPENDENCIES: [&str; 13] = [
        "addr2line",
        "adler",
        "adler2",
        "cfg-if",
        "compiler_builtins",
        "getopts",
        "gimli",
        "hashbrown",
        "libc",
        "memchr",
        "miniz_oxide",
        "object",
        "rustc-demangle",
    ];
    /// Cargo puts a file of this name into each package or checkout that it downloads.
    pub const DOWNLOADED_MARK: &str = ".cargo-ok";
    /// `cargo vendor` and Linux distributions put a file of this name into each package.
    pub const VENDORED_MARK: &str = ".cargo-checksum.json";
    /// The path of a downloaded package contains one of these folders, even after `trim-paths`.
    pub const CARGO_FOLDERS: [&str; 3] = ["registry", "cargo", "vendor"];
    /// Git dependencies are in `CARGO_HOME/git/checkouts/NAME-HASH/REVISION/..`.
    pub const GIT_CHECKOUTS: [&str; 2] = ["git", "checkouts"];

    pub fn is_cargo_hash(text: &str) -> bool {
        text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// `demo` for `demo-87a6fc047a4a7409`, as cargo names a test binary or a folder.
    pub fn without_cargo_hash(file_name: &str) -> &str {
        file_name.rsplit_once('-').filter(|(_, hash)| is_cargo_hash(hash)).map_or(file_name, |(name, _)| name)
    }

    /// `target/debug` for a test binary in its `deps`, or with newer cargo in its `build/NAME/HASH/out`.
    pub fn profile_folder(test_binary: &std::path::Path) -> Option<&std::path::Path> {
        let name = |levels| test_binary.ancestors().nth(levels)?.file_name()?.to_str();
        let is_by_unit = name(4) == Some("build") && name(2).is_some_and(is_cargo_hash);
        test_binary.ancestors().nth(if is_by_unit { 5 } else { 2 })
    }

    /// `path` as seen from `folder`, with `..` where needed. Both must start from the same place.
    pub fn relative(path: &std::path::Path, folder: &std::path::Path) -> std::path::PathBuf {
        let shared = path.iter().zip(folder).take_while(|(ours, theirs)| ours == theirs).count();
        folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
    }

    /// The nearest folder above `path` that is a cargo workspace's root.
    pub fn workspace_around(path: &std::path::Path) -> Option<&std::path::Path> {
        path.ancestors().find(|folder| folder.join("Cargo.lock").exists())
    }
}
