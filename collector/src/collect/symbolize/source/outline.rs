//! The outline of one Rust file. It is read from tokens, not from a syntax tree, since tests and
//! modules are often declared inside macros, where a parser does not look.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crc32fast::Hasher;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use super::attributes::{Attributes, inside, is_punct};

/// How deep brackets may be nested.
pub(super) const MAX_DEPTH: usize = 200;
/// After one of these keywords, a comma is part of the item. Elsewhere it ends a field or a match arm.
const ITEM_WORDS: [&str; 9] = ["fn", "impl", "struct", "enum", "union", "trait", "type", "const", "static"];

type Lines = RangeInclusive<u32>;

/// A declaration `mod name;`, whose contents are in another file.
#[derive(Debug)]
pub struct Module {
    /// The inline modules around it, as folders.
    pub within: PathBuf,
    pub name: String,
    /// The value of its `#[path]` attribute.
    pub path: Option<String>,
    pub is_test: bool,
}

#[derive(Debug, Default)]
pub struct Outline {
    pub modules: Vec<Module>,
    /// A checksum of the file that ignores test code, comments and formatting.
    pub without_tests: u32,
    test_code: Vec<Lines>,
    /// Each test function, with a checksum of its body.
    bodies: Vec<(Lines, u32)>,
    derived_clones: Vec<Lines>,
}

impl Outline {
    /// `None` if the text is not Rust.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let outline = text.parse::<TokenStream>().ok().and_then(|tokens| {
            let mut walk = Walk::default();
            walk.block(&Vec::from_iter(tokens), 1..=u32::MAX, &Context::default())?;
            Some(Self { without_tests: walk.checksum.finalize(), ..walk.outline })
        });
        // proc-macro2 keeps a copy of every text that it has parsed until this is called.
        proc_macro2::extra::invalidate_current_thread_spans();
        outline
    }

    pub fn is_test_code(&self, line: u32) -> bool {
        self.test_code.iter().any(|lines| lines.contains(&line))
    }

    pub fn derives_clone(&self, line: u32) -> bool {
        self.derived_clones.iter().any(|lines| lines.contains(&line))
    }

    /// The checksum of the body of the test function around `line`.
    pub fn test_body(&self, line: u32) -> Option<u32> {
        self.bodies.iter().find(|(lines, _)| lines.contains(&line)).map(|&(_, checksum)| checksum)
    }
}

#[derive(Clone, Default)]
struct Context {
    within: PathBuf,
    is_test: bool,
    depth: usize,
}

#[derive(Default)]
struct Walk {
    outline: Outline,
    checksum: Hasher,
}

fn lines(first: &TokenTree, last: &TokenTree) -> Lines {
    first.span().start().line as u32..=last.span().end().line as u32
}

pub(super) fn braces(token: &TokenTree) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    }
}

/// The number of tokens in the item, field or statement that `tokens` start with.
pub(super) fn item_length(tokens: &[TokenTree]) -> usize {
    let mut is_item = false;
    for (at, token) in tokens.iter().enumerate() {
        is_item |= matches!(token, TokenTree::Ident(word) if ITEM_WORDS.iter().any(|it| word == it));
        if is_punct(token, ';') || is_punct(token, ',') && !is_item {
            return at + 1;
        }
        if braces(token).is_some() {
            return at + 1 + usize::from(tokens.get(at + 1).is_some_and(|next| is_punct(next, ';')));
        }
    }
    tokens.len()
}

/// Whether the arguments of a macro declare a test function.
pub(super) fn has_test_function(arguments: &[TokenTree]) -> bool {
    arguments.windows(2).any(|pair| Attributes::take_outer(pair).0.is_test_function)
}

impl Walk {
    /// Walks the contents of a file or of a pair of brackets. Returns `None` if they are nested too deeply.
    fn block(&mut self, tokens: &[TokenTree], whole: Lines, outer: &Context) -> Option<()> {
        let (attributes, rest) = Attributes::take_inner(tokens);
        let is_test = outer.is_test || attributes.needs_test;
        let context = Context { is_test, depth: outer.depth + 1, ..outer.clone() };
        self.outline.test_code.extend(attributes.needs_test.then_some(whole));
        self.count_attributes(&tokens[..tokens.len() - rest.len()], &context);
        (context.depth <= MAX_DEPTH).then(|| self.items(rest, &context))?
    }

    fn items(&mut self, mut tokens: &[TokenTree], context: &Context) -> Option<()> {
        while let Some(first) = tokens.first() {
            let (attributes, rest) = Attributes::take_outer(tokens);
            let (item, after) = rest.split_at(item_length(rest));
            let context =
                Context { is_test: context.is_test || attributes.is_test_code(), ..context.clone() };
            if let Some(last) = item.last() {
                let outline = &mut self.outline;
                outline.test_code.extend(attributes.is_test_code().then(|| lines(first, last)));
                outline.derived_clones.extend(attributes.derives_clone.then(|| lines(first, last)));
                if attributes.is_test_function {
                    outline.bodies.push((lines(first, last), crc32fast::hash(last.to_string().as_bytes())));
                }
            }
            self.count_attributes(&tokens[..tokens.len() - rest.len()], &context);
            self.item(item, attributes.path, &context)?;
            tokens = after;
        }
        Some(())
    }

    fn item(&mut self, tokens: &[TokenTree], path: Option<String>, context: &Context) -> Option<()> {
        let mut inner = context.clone();
        if let [.., TokenTree::Ident(word), TokenTree::Ident(name), end] = tokens
            && word == "mod"
        {
            let name = name.to_string().trim_start_matches("r#").to_owned();
            if braces(end).is_some() {
                inner.within.push(path.unwrap_or(name));
            } else {
                let (within, is_test) = (context.within.clone(), context.is_test);
                self.outline.modules.push(Module { within, name, path, is_test });
            }
        }
        for (at, token) in tokens.iter().enumerate() {
            let TokenTree::Group(group) = token else {
                self.count(&token.to_string(), context);
                continue;
            };
            let tokens_inside = inside(group);
            if let [.., name @ TokenTree::Ident(_), bang] = &tokens[..at]
                && is_punct(bang, '!')
                && has_test_function(&tokens_inside)
            {
                // The code that a macro such as `proptest!` wraps around its tests has the line of its name.
                self.outline.test_code.push(lines(name, name));
            }
            self.count(&format!("{:?}", group.delimiter()), context);
            self.block(&tokens_inside, lines(token, token), &inner)?;
            self.count(")", context);
        }
        Some(())
    }

    fn count(&mut self, token: &str, context: &Context) {
        if !context.is_test {
            self.checksum.update(token.as_bytes());
            self.checksum.update(b" ");
        }
    }

    /// Adds attributes to the checksum, except for the `doc` attributes that doc comments are turned into.
    fn count_attributes(&mut self, tokens: &[TokenTree], context: &Context) {
        for token in tokens {
            if let TokenTree::Group(attribute) = token
                && attribute.stream().into_iter().next().is_some_and(|name| name.to_string() != "doc")
            {
                self.count(&attribute.to_string(), context);
            }
        }
    }
}
