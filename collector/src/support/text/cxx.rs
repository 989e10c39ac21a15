//! Shortens C++ names, so that they read as Rust's do: `std::vector::push_back`, `std::make_shared<Widget>`.

use cpp_demangle::{DemangleOptions, Symbol};

use super::symbol::segments;

/// A function keeps its own template arguments if they are no longer than this.
const LONGEST_ARGUMENTS: usize = 32;
/// How many shorter forms are tried of a symbol that cannot be parsed.
const MOST_TRIES: usize = 64;
/// The namespaces that only give a version to the standard library.
const INLINE_NAMESPACES: [&str; 3] = ["__cxx11", "__1", "__ndk1"];

/// `None` unless the symbol is one of C++.
pub fn short_name(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangle = |text: &str| Symbol::new(text).ok()?.demangle_with_options(&options).ok();
    // GCC mangles some return types in a way that the parser does not know. The name comes before those.
    let starts = symbol.match_indices('E').take(MOST_TRIES).map(|(at, _)| &symbol[..=at]);
    let name = [symbol].into_iter().chain(starts).filter(|it| it.starts_with("_Z")).find_map(demangle)?;
    Some(shortened(&name.replace("[abi:cxx11]", "")))
}

/// Splits `f<int>` into `f` and `<int>`. The brackets of `operator<` are part of its name.
fn split_arguments(segment: &str) -> (&str, &str) {
    let mut depth = 0;
    let start = segment.char_indices().rev().find(|&(_, c)| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0
    });
    match start {
        Some((at, '<')) if at > 0 && &segment[..at] != "operator" => {
            (segment[..at].trim_end(), &segment[at..])
        }
        _ => (segment, ""),
    }
}

fn shortened(name: &str) -> String {
    let mut parts = segments(name);
    parts.retain(|part| !INLINE_NAMESPACES.contains(part));
    let is_std = parts.first() == Some(&"std");
    let (_, arguments) = split_arguments(parts.last().unwrap_or(&""));
    let mut names = Vec::from_iter(parts.into_iter().map(|part| {
        // A function that encloses a lambda is named with its parameters.
        let is_function =
            part.starts_with(|c: char| c.is_alphabetic() || c == '_') && !part.starts_with("operator");
        let (name, _) = split_arguments(part.split('(').next().filter(|_| is_function).unwrap_or(part));
        name.strip_prefix("basic_").filter(|_| is_std).unwrap_or(name)
    }));
    match names[..] {
        ["std", operator] if operator.starts_with("operator") => {
            names.splice(
                1..1,
                (operator == "operator+" && arguments.contains("char_traits")).then_some("string"),
            );
            names.join("::")
        }
        [_, _, _, ..] if is_std => names.join("::"),
        _ if arguments.len() > LONGEST_ARGUMENTS => names.join("::"),
        _ => names.join("::") + &arguments.replace(", >", ">"),
    }
}

#[test]
fn a_name_keeps_only_what_its_caller_wrote() {
    for (symbol, name) in [
        ("_ZN2ns1fEi", "ns::f"),
        (
            "_ZSt11make_sharedI6WidgetJEESt10shared_ptrINSt9enable_ifIXntsrSt8is_arrayIT_E5valueES4_E4typeEEDpOT0_",
            "std::make_shared<Widget>",
        ),
        (
            "_ZStplIcSt11char_traitsIcESaIcEENSt7__cxx1112basic_stringIT_T0_T1_EEOS8_S9_",
            "std::string::operator+",
        ),
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
        ("_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE7reserveEm", "std::string::reserve"),
        ("_ZN3app3BoxIiElsEi", "app::Box::operator<<"),
        ("_ZNK3app3BoxIiEptEv", "app::Box::operator->"),
        ("_Znwm", "operator new"),
    ] {
        assert_eq!(short_name(symbol).as_deref(), Some(name));
    }
    assert_eq!(short_name("_Z"), None);
}
