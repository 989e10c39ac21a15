//! The standard library of C++, and the functions of C that only stand in front of `malloc`.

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
    const FUNCTIONS: [&str; 9] =
        ["malloc", "calloc", "zalloc", "realloc", "reallocarray", "strdup", "strndup", "memdup", "memalign"];
    const PREFIXES: &str = "x e z x_ g_ g_try_ av_ my_ safe_ checked_ must_ uv__ crypto_ openssl_ sqlite3 sqlite3_ \
        pymem_ pymem_raw _pymem_raw pyobject_ _pyobject_ ruby_x git__";
    const SUFFIXES: [&str; 7] = ["", "0", "z", "_n", "0_n", "64", "_or_die"];
    let name = function.to_ascii_lowercase();
    FUNCTIONS.iter().filter_map(|it| name.split_once(it)).any(|(prefix, suffix)| {
        SUFFIXES.contains(&suffix)
            && (suffix == "_or_die" || PREFIXES.split_whitespace().any(|it| it == prefix))
    })
}
