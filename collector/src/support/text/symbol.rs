//! Taking demangled Rust symbols apart. Both manglings are understood:
//! `alloc::vec::Vec<T,A>::push` (legacy) and `<alloc::vec::Vec<u8>>::push` (v0).

/// Splits at each `separator` that is outside all brackets.
pub fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let bytes = text.as_bytes();
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if index > 0 && bytes[index - 1] == b'-' => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && index >= start && bytes[index..].starts_with(separator.as_bytes()) => {
                parts.push(&text[start..index]);
                start = index + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

pub fn segments(path: &str) -> Vec<&str> {
    split_outside_brackets(path, "::")
}

/// The legacy mangling has no `-`, so it spells `fn() -> T` as `fn() .> T`.
pub fn with_arrows(name: String) -> String {
    if name.contains(" .> ") { name.replace(" .> ", " -> ") } else { name }
}

/// Whether a segment is made by the compiler: `{{closure}}`, `{closure#0}`, `{shim:vtable#0}`.
pub fn is_generated(segment: &str) -> bool {
    segment.starts_with('{')
}

/// The type and trait of `<Type as Trait>`, `<impl Trait for Type>`, `<impl Type>` or `<Type>`.
pub fn impl_parts(segment: &str) -> Option<(&str, Option<&str>)> {
    let inner = segment.strip_prefix('<')?.strip_suffix('>')?;
    Some(match inner.strip_prefix("impl ") {
        Some(header) => match split_outside_brackets(header, " for ")[..] {
            [trait_, type_] => (type_, Some(trait_)),
            _ => (header, None),
        },
        None => match split_outside_brackets(inner, " as ")[..] {
            [type_, trait_] => (type_, Some(trait_)),
            _ => (inner, None),
        },
    })
}

/// The crate that a path or type starts with; `None` for `T`, `str`, `[u8]` and the like.
pub fn first_crate(path: &str) -> Option<&str> {
    let path = path.trim_start_matches('&').trim_start_matches("mut ").trim_start_matches("dyn ");
    let (first, _) = path.split_once("::")?;
    first.chars().all(|c| c.is_alphanumeric() || c == '_').then_some(first)
}

/// The crates that could define a function: the first in its path, or those of its impl's type and trait.
pub fn home_crates(function: &str) -> Vec<&str> {
    match impl_parts(segments(function)[0]) {
        Some((type_, trait_)) => {
            [Some(type_), trait_].into_iter().flatten().filter_map(first_crate).collect()
        }
        None => first_crate(function).into_iter().collect(),
    }
}

fn without_generics(segment: &str) -> &str {
    segment.split('<').next().unwrap_or(segment)
}

/// The last name of a type or trait: `Vec` for `alloc::vec::Vec<T>`, `slice` for `[T]`.
fn type_name(type_: &str) -> &str {
    if let Some(inside) = type_.strip_prefix('[') {
        return if split_outside_brackets(inside, ";").len() > 1 { "array" } else { "slice" };
    }
    without_generics(segments(type_).last().copied().unwrap_or(type_))
}

/// A std function as its caller would write it: `Vec::push`, `String::clone`, `fmt::format`.
pub fn short_name(function: &str) -> String {
    // Only C++ has operators, and functions directly in `std`. Its names are short already.
    if let Some(rest) = function.strip_prefix("std::")
        && (segments(rest).len() == 1 || rest.contains("::operator"))
    {
        return rest.to_owned();
    }
    let (mut names, mut owner): (Vec<&str>, _) = (Vec::new(), None);
    for (index, segment) in segments(function).into_iter().enumerate() {
        match impl_parts(segment) {
            Some((type_, trait_)) if index == 0 || segment.starts_with("<impl ") => {
                let name = type_name(type_);
                let is_parameter = name.len() <= 1 || name.starts_with(['&', '(']);
                names.push(trait_.filter(|_| is_parameter).map_or(name, type_name));
                owner = names.last().copied();
            }
            Some(_generic_arguments) => {}
            None if is_generated(segment) => {}
            None => names.push(without_generics(segment)),
        }
    }
    // A free function goes under its public module, which is the first: `thread::spawn`.
    let owner = owner.or_else(|| names.iter().copied().rfind(|name| name.starts_with(char::is_uppercase)));
    match names[..] {
        [first, ref modules @ .., name] => {
            format!("{}::{name}", owner.or(modules.first().copied()).unwrap_or(first))
        }
        [name] if !name.is_empty() => name.to_owned(),
        _ => function.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_read_like_the_call() {
        for (function, short) in [
            ("alloc::vec::Vec<T,A>::push", "Vec::push"),
            ("<alloc::vec::Vec<[u8; 32]>>::push", "Vec::push"),
            ("<alloc::string::String as core::clone::Clone>::clone", "String::clone"),
            ("<T as alloc::string::ToString>::to_string", "ToString::to_string"),
            ("alloc::str::<impl alloc::borrow::ToOwned for str>::to_owned", "str::to_owned"),
            ("alloc::slice::<impl [T]>::to_vec", "slice::to_vec"),
            ("alloc::fmt::format::{{closure}}", "fmt::format"),
            ("std::thread::functions::spawn::<fn() -> u8, u8>", "thread::spawn"),
            ("strdup", "strdup"),
        ] {
            assert_eq!(short_name(function), short);
        }
    }

    #[test]
    fn an_impl_belongs_to_its_type_or_its_trait() {
        assert_eq!(home_crates("<alloc::vec::Vec<T> as demo::Parse>::parse"), ["alloc", "demo"]);
        assert_eq!(home_crates("<&T as core::fmt::Debug>::fmt"), ["core"]);
        assert_eq!(home_crates("demo::run::{{closure}}"), ["demo"]);
        assert!(home_crates("malloc").is_empty());
    }
}
