//! Symbols as people read them: demangled, and without what changes from build to build.

use crate::support::runtimes::{ASYNC_BLOCK, ASYNC_FN};
use crate::support::text::{cxx, symbol};
use crate::support::toolchain::suffixes;

/// Demangles legacy Rust, v0 and C++ names. Other text comes back with only its hashes removed.
pub fn readable(symbol: &str) -> String {
    symbol::with_arrows(demangled(symbol))
}

fn demangled(symbol: &str) -> String {
    let symbol = symbol.split(suffixes::LLVM_UNIQUE).next().unwrap_or(symbol);
    if let Ok(demangled) = rustc_demangle::try_demangle(symbol) {
        return format!("{demangled:#}");
    }
    if let Some(name) = cxx::short_name(symbol) {
        return name;
    }
    // An old perf takes a legacy symbol for C++, which splits the path and leaves the escapes.
    let symbol = without_hash(symbol);
    if symbol.contains("$LT$") || symbol.contains("$u7b$") {
        let path: String = symbol.split("::").map(|segment| format!("{}{segment}", segment.len())).collect();
        if let Ok(demangled) = rustc_demangle::try_demangle(&format!("_ZN{path}E")) {
            return format!("{demangled:#}");
        }
    }
    without_crate_hashes(symbol)
}

/// Renames `serve::{{closure}}` to `serve::{async_fn}` if the debug info shows it to be an async body.
pub fn with_async_body(function: String, source_name: impl FnOnce() -> Option<String>) -> String {
    let renamed = || {
        let (outer, _) =
            function.rsplit_once("::").filter(|(_, last)| last.starts_with('{') && last.ends_with('}'))?;
        let source_name = source_name()?;
        let kind = [ASYNC_FN, ASYNC_BLOCK].into_iter().find(|kind| source_name.starts_with(kind))?;
        Some(format!("{outer}::{kind}}}"))
    };
    renamed().unwrap_or(function)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn without_hash(symbol: &str) -> &str {
    symbol
        .rsplit_once("::h")
        .filter(|(_, hash)| hash.len() == 16 && is_hex(hash))
        .map_or(symbol, |(name, _)| name)
}

/// `core::x` for `core[c1f1a4ba060b9bfa]::x`, as some demanglers print v0 names.
fn without_crate_hashes(symbol: &str) -> String {
    let mut parts = symbol.split('[');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once("]::").filter(|(hash, _)| hash.len() >= 12 && is_hex(hash)) {
            Some((_, rest)) => name.extend(["::", rest]),
            None => name.extend(["[", part]),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn every_mangling_loses_its_hash() {
        for (symbol, name) in [
            ("_ZN4demo5parse17h0123456789abcdefE.llvm.123", "demo::parse"),
            ("_RNvCs1234_4demo5parse", "demo::parse"),
            ("_ZN4demo35B$LT$fn$LP$$RP$$u20$.$GT$$u20$T$GT$1f17h0123456789abcdefE", "demo::B<fn() -> T>::f"),
            ("_ZN2ns1fEi", "ns::f"),
            ("demo::parse::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "demo::parse::{{closure}}"),
            ("core[c1f1a4ba060b9bfa]::drop::<[u8; 4]>", "core::drop::<[u8; 4]>"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
