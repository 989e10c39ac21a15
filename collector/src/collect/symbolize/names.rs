//! Symbols as people read them: demangled, and without what changes from build to build.

use crate::support::toolchain::suffixes;

/// Demangles legacy Rust, v0 and C++ names. Other text comes back with only its hashes removed.
pub fn readable(symbol: &str) -> String {
    let symbol = symbol.split(suffixes::LLVM_UNIQUE).next().unwrap_or(symbol);
    if let Ok(demangled) = rustc_demangle::try_demangle(symbol) {
        return format!("{demangled:#}");
    }
    if symbol.starts_with("_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
        && let Ok(demangled) = parsed.demangle()
    {
        return demangled;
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
            ("_ZN2ns1fEi", "ns::f(int)"),
            ("demo::parse::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "demo::parse::{{closure}}"),
            ("core[c1f1a4ba060b9bfa]::drop::<[u8; 4]>", "core::drop::<[u8; 4]>"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
