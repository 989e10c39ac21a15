//! Splits the test code of one file into items, each with the names that it declares and those that it uses.
//!
//! That is enough to tell which tests an edit can reach, without resolving any name.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::attributes::{Attributes, inside, is_punct, string_value};
use super::outline::{MAX_DEPTH, braces, has_test_function, item_length};

/// The name of an item follows one of these words.
const DECLARING_WORDS: [&str; 9] =
    ["fn", "struct", "enum", "union", "trait", "type", "const", "static", "macro_rules"];
/// These words may stand between a declaring word and the name.
const MODIFIERS: [&str; 6] = ["mut", "ref", "!", "unsafe", "async", "extern"];
/// An item with one of these attributes takes effect without being named.
const GLOBAL_ATTRIBUTES: [&str; 5] = ["global_allocator", "ctor", "no_mangle", "link_section", "export_name"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemKind {
    TestFunction,
    /// The call of a macro, which may write tests or helpers.
    MacroCall,
    /// An `impl` block, with the words of its header.
    Impl(Vec<String>),
    /// One of the names that a `use` imports.
    Import,
    /// Any other item that code must name in order to use it.
    Named,
    /// Code that can affect every test, such as an allocator or a statement under `cfg(test)`.
    Global,
}

/// Something by which an item may refer to another item or to a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mention {
    Name(String),
    /// A call `name()` with no path and no arguments, which is how one test calls another.
    BareCall(String),
    /// The last fixed part of a string that may be a path: `cases` in `"tests/cases/{name}.txt"`.
    PathPart(String),
}

#[derive(Clone, Debug)]
pub struct TestItem {
    pub kind: ItemKind,
    /// The inline modules around it.
    pub modules: Vec<String>,
    pub names: Vec<String>,
    pub mentions: Vec<Mention>,
    /// This ignores comments, layout, and the name of a test function.
    pub checksum: u32,
}

impl TestItem {
    /// The items of test code in `text`. With `is_all_tests`, that is all of them. What is not Rust has none.
    pub fn read(text: &str, is_all_tests: bool) -> Vec<Self> {
        let mut walk = Walk::default();
        if let Ok(tokens) = text.trim_start_matches('\u{feff}').parse::<TokenStream>() {
            walk.block(&Vec::from_iter(tokens), is_all_tests, 0);
        }
        // proc-macro2 keeps a copy of every text that it has parsed until this is called.
        proc_macro2::extra::invalidate_current_thread_spans();
        walk.items
    }
}

#[derive(Default)]
struct Walk {
    items: Vec<TestItem>,
    modules: Vec<String>,
}

fn word(token: &TokenTree) -> Option<String> {
    match token {
        TokenTree::Group(_) | TokenTree::Literal(_) => None,
        other => Some(other.to_string().trim_start_matches("r#").to_owned()),
    }
}

fn identifiers(tokens: &[TokenTree]) -> impl Iterator<Item = String> {
    tokens.iter().filter(|token| matches!(token, TokenTree::Ident(_))).filter_map(word)
}

/// The names that follow declaring words in `tokens`, outside any brackets.
fn declared(tokens: &[TokenTree]) -> Vec<String> {
    let mut words =
        Vec::from_iter(tokens.iter().filter_map(word).filter(|it| !MODIFIERS.contains(&it.as_str())));
    // The `static` of a lifetime declares nothing.
    words.dedup_by(|_, before| (before == "'").then(|| before.clear()).is_some());
    let declares = |word: &String| DECLARING_WORDS.contains(&word.as_str());
    let is_name =
        |word: &String| !declares(word) && word.starts_with(|c: char| c.is_alphabetic() || c == '_');
    words.windows(2).filter(|pair| declares(&pair[0]) && is_name(&pair[1])).map(|it| it[1].clone()).collect()
}

/// Spells out `tokens` without their doc comments, and collects what they mention.
fn scan(tokens: &[TokenTree], depth: usize, words: &mut Vec<String>, mentions: &mut Vec<Mention>) {
    for (at, token) in tokens.iter().enumerate() {
        let before = at.checked_sub(1).and_then(|at| word(&tokens[at])).unwrap_or_default();
        if let TokenTree::Group(group) = token {
            let tokens = inside(group);
            if before == "#" && tokens.first().and_then(word).is_some_and(|name| name == "doc") {
                words.pop();
            } else if depth < MAX_DEPTH {
                words.push(format!("{:?}", group.delimiter()));
                scan(&tokens, depth + 1, words, mentions);
                words.push(")".into());
            }
            continue;
        }
        // A formatter adds and removes trailing commas.
        words.extend((at + 1 < tokens.len() || !is_punct(token, ',')).then(|| token.to_string()));
        if let Some(text) = string_value(token) {
            let is_fixed = |part: &&str| !part.is_empty() && !part.contains(['{', '*', '?']);
            mentions.extend(text.rsplit('/').find(is_fixed).map(|part| Mention::PathPart(part.into())));
            // A format string can capture a constant.
            let captured = text.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
            mentions.extend(captured.map(|name| Mention::Name(name.into())));
        } else if let Some(name) = word(token).filter(|_| matches!(token, TokenTree::Ident(_))) {
            let is_call = matches!(tokens.get(at + 1), Some(TokenTree::Group(it)) if it.stream().is_empty());
            if is_call && ![".", ":", "fn"].contains(&before.as_str()) {
                mentions.push(Mention::BareCall(name.clone()));
            }
            mentions.push(Mention::Name(name));
        }
    }
}

impl Walk {
    fn block(&mut self, tokens: &[TokenTree], is_test: bool, depth: usize) {
        let (attributes, mut tokens) = Attributes::take_inner(tokens);
        let is_test = is_test || attributes.needs_test;
        while !tokens.is_empty() && depth < MAX_DEPTH {
            let (attributes, rest) = Attributes::take_outer(tokens);
            let (whole, after) = tokens.split_at(tokens.len() - rest.len() + item_length(rest));
            let item = &whole[tokens.len() - rest.len()..];
            let is_test = is_test || attributes.is_test_code();
            match item {
                [.., keyword, name, end] if word(keyword).is_some_and(|it| it == "mod") => {
                    self.modules.push(word(name).unwrap_or_default());
                    self.block(&braces(end).map(inside).unwrap_or_default(), is_test, depth + 1);
                    self.modules.pop();
                }
                _ if is_test => self.test_item(whole, item, &attributes, depth),
                _ => {
                    for token in item {
                        let TokenTree::Group(group) = token else { continue };
                        self.block(&inside(group), false, depth + 1);
                    }
                }
            }
            tokens = after;
        }
    }

    /// `whole` is `item` with its attributes.
    fn test_item(&mut self, whole: &[TokenTree], item: &[TokenTree], attributes: &Attributes, depth: usize) {
        let group_at = item.iter().rposition(|token| matches!(token, TokenTree::Group(_)));
        let body = match group_at.map(|at| &item[at]) {
            Some(TokenTree::Group(group)) => inside(group),
            _ => Vec::new(),
        };
        let header = Vec::from_iter(identifiers(item));
        let name = declared(item).into_iter().next();
        let is_macro_call = group_at.is_some_and(|at| item[..at].last().is_some_and(|it| is_punct(it, '!')));
        let is_global = whole[..whole.len() - item.len()].iter().any(|attribute| {
            let text = attribute.to_string();
            !text.starts_with("[doc") && GLOBAL_ATTRIBUTES.iter().any(|name| text.contains(name))
        });
        let (kind, names) = match name {
            _ if is_global => (ItemKind::Global, Vec::new()),
            _ if header.iter().take(2).any(|it| it == "impl") => (ItemKind::Impl(header), declared(&body)),
            Some(name) if attributes.is_test_function => (ItemKind::TestFunction, vec![name]),
            Some(name) => (ItemKind::Named, vec![name]),
            None if is_macro_call && has_test_function(&body) => return self.block(&body, true, depth + 1),
            None if is_macro_call => {
                let names = Some(declared(&body)).filter(|names| !names.is_empty());
                (ItemKind::MacroCall, names.unwrap_or_else(|| identifiers(&body).take(1).collect()))
            }
            None if header.iter().any(|it| it == "use" || it == "extern") => {
                return self.imports(item, &[], depth);
            }
            None => (ItemKind::Global, Vec::new()),
        };
        let (mut words, mut mentions) = (Vec::new(), Vec::new());
        scan(whole, depth, &mut words, &mut mentions);
        if kind == ItemKind::TestFunction
            && let Some(at) = words.iter().position(|word| word == "fn").filter(|at| at + 1 < words.len())
        {
            words.remove(at + 1);
            mentions.iter().position(|it| *it == Mention::Name(names.concat())).map(|at| mentions.remove(at));
        }
        self.add(kind, names, mentions, &words);
    }

    /// Adds an item for each name that a `use` imports, so that one more name is no edit to the others.
    fn imports(&mut self, tree: &[TokenTree], outer: &[String], depth: usize) {
        let path = Vec::from_iter(outer.iter().cloned().chain(identifiers(tree)));
        match tree.iter().rfind(|token| !is_punct(token, ';')) {
            Some(TokenTree::Group(list)) if list.delimiter() == Delimiter::Brace && depth < MAX_DEPTH => {
                for branch in inside(list).split(|token| is_punct(token, ',')) {
                    self.imports(branch, &path, depth + 1);
                }
            }
            Some(TokenTree::Ident(_)) => {
                let mentions = path.iter().cloned().map(Mention::Name).collect();
                self.add(ItemKind::Import, path.last().cloned().into_iter().collect(), mentions, &path);
            }
            _ => {}
        }
    }

    fn add(&mut self, kind: ItemKind, names: Vec<String>, mentions: Vec<Mention>, words: &[String]) {
        let checksum = crc32fast::hash(words.join(" ").as_bytes());
        self.items.push(TestItem { kind, modules: self.modules.clone(), names, mentions, checksum });
    }
}
