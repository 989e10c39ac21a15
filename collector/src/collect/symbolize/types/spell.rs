//! Spells a type as people write it: without module paths or default parameters, and with closures named by
//! their place.

use super::clue::split_generics;
use crate::support::text::symbol::{segments, split_outside_brackets};

/// Parts nested deeper than this are spelled `..`, since iterator adapters and futures nest very deeply.
const MAX_DEPTH: usize = 8;
/// A type that is longer than this is spelled again with less depth.
const MAX_BYTES: usize = 160;
const DEFAULT_PARAMETERS: [&str; 3] = ["Global", "RandomState", "DefaultHashBuilder"];
const FN_TRAITS: [&str; 3] = ["Fn", "FnMut", "FnOnce"];
const PREFIXES: [&str; 7] = ["&mut ", "&", "*mut ", "*const ", "dyn ", "unsafe ", "extern \"C\" "];

struct Speller<'a> {
    place_of: &'a mut dyn FnMut(&str) -> Option<String>,
}

impl Speller<'_> {
    fn list(&mut self, items: &[&str], depth: usize) -> Vec<String> {
        items.iter().map(|item| self.type_(item, depth)).collect()
    }

    fn type_(&mut self, text: &str, depth: usize) -> String {
        let Some(inner) = depth.checked_sub(1) else { return "..".into() };
        if let Some((prefix, rest)) = PREFIXES.iter().find_map(|it| Some((it, text.strip_prefix(it)?))) {
            let bounds = self.list(&split_outside_brackets(rest, " + "), inner);
            return format!("{prefix}{}", bounds.join(" + "));
        }
        if let [function, _, ..] = split_outside_brackets(text, " -> ")[..] {
            let result = self.type_(&text[function.len() + " -> ".len()..], inner);
            return format!("{} -> {result}", self.type_(function, depth));
        }
        for (open, separator, close) in [("fn(", ", ", ")"), ("(", ", ", ")"), ("[", "; ", "]")] {
            match text.strip_prefix(open).and_then(|text| text.strip_suffix(close)) {
                Some("") => return text.into(),
                Some(object) if open == "(" && object.starts_with("dyn ") => {
                    return self.type_(object, inner);
                }
                Some(items) => {
                    let items = self.list(&split_outside_brackets(items, separator), inner);
                    return format!("{open}{}{close}", items.join(separator));
                }
                None => {}
            }
        }
        match split_outside_brackets(text, "=")[..] {
            [name, value] => format!("{name} = {}", self.type_(value, inner)),
            _ => self.path(text, inner),
        }
    }

    fn path(&mut self, text: &str, depth: usize) -> String {
        let segments = segments(text);
        let Some((last, modules)) = segments.split_last() else { return String::new() };
        let (name, arguments) = split_generics(last);
        if let Some((kind, number)) = name.strip_prefix('{').and_then(|name| name.split_once("_env#")) {
            return self.generated(modules, kind, number);
        }
        let mut arguments = self.list(&arguments, depth);
        while arguments.len() > 1 && arguments.pop_if(|last| DEFAULT_PARAMETERS.contains(&&**last)).is_some()
        {
        }
        if arguments.is_empty() || FN_TRAITS.contains(&name) {
            return name.into();
        }
        format!("{name}<{}>", arguments.join(", "))
    }

    /// Spells the type of a closure or async body. `a::f::{closure_env#0}` belongs to `a::f::{closure#0}`.
    fn generated(&mut self, modules: &[&str], kind: &str, number: &str) -> String {
        let function = modules.iter().rfind(|segment| !segment.starts_with('{')).unwrap_or(&"");
        if kind == "async_fn" {
            return format!("{{async fn {function}}}");
        }
        let place = (self.place_of)(&format!("{}::{{{kind}#{number}", modules.join("::")));
        let place = place.map_or_else(|| format!("in {function}"), |place| format!("at {place}"));
        format!("{{{} {place}}}", kind.replace('_', " "))
    }
}

/// `place_of` gives `lib.rs:24` for a closure's function, such as `a::f::{closure#0}`.
pub fn spell(type_: &str, place_of: &mut dyn FnMut(&str) -> Option<String>) -> String {
    let mut speller = Speller { place_of };
    let mut spelled = String::new();
    for depth in (1..=MAX_DEPTH).rev() {
        spelled = speller.type_(type_, depth);
        if spelled.len() <= MAX_BYTES {
            break;
        }
    }
    spelled
}

/// `Vec<u8>` for `Box<[u8; 3]>`, which is how `vec![1, 2, 3]` starts out.
pub fn vec_of_boxed_array(type_: &str) -> Option<String> {
    let array = type_.strip_prefix("Box<[")?.strip_suffix("]>")?;
    let [element, _] = split_outside_brackets(array, "; ")[..] else { return None };
    Some(format!("Vec<{element}>"))
}
