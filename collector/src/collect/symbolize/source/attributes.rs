//! What the attributes in front of an item say about it.

use proc_macro2::{Delimiter, Group, TokenTree};

/// The last path segments of the attributes that turn a function into a test, as in `tokio::test`.
const TEST_MARKS: [&str; 6] = ["test", "bench", "rstest", "test_case", "quickcheck", "proptest"];
/// How deep a `cfg` predicate is followed.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub struct Attributes {
    pub is_test_function: bool,
    /// A `cfg` excludes the item from every build except that of the tests.
    pub needs_test: bool,
    pub derives_clone: bool,
    /// The value of `#[path]`.
    pub path: Option<String>,
}

impl Attributes {
    /// Reads the outer attributes that `tokens` start with, and returns what follows them.
    pub fn take_outer(mut tokens: &[TokenTree]) -> (Self, &[TokenTree]) {
        let mut found = Self::default();
        while let [mark, TokenTree::Group(inside), rest @ ..] = tokens
            && is_punct(mark, '#')
            && inside.delimiter() == Delimiter::Bracket
        {
            found.add(inside);
            tokens = rest;
        }
        (found, tokens)
    }

    /// Like [`Self::take_outer`], for inner attributes (`#![..]`).
    pub fn take_inner(mut tokens: &[TokenTree]) -> (Self, &[TokenTree]) {
        let mut found = Self::default();
        while let [mark, bang, TokenTree::Group(inside), rest @ ..] = tokens
            && is_punct(mark, '#')
            && is_punct(bang, '!')
        {
            found.add(inside);
            tokens = rest;
        }
        (found, tokens)
    }

    pub fn is_test_code(&self) -> bool {
        self.is_test_function || self.needs_test
    }

    fn add(&mut self, attribute: &Group) {
        let tokens = inside(attribute);
        let is_in_path = |token: &&TokenTree| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':');
        let name = tokens.iter().take_while(is_in_path).last().map(ToString::to_string).unwrap_or_default();
        match (name.as_str(), tokens.last()) {
            ("cfg", Some(TokenTree::Group(predicate))) => {
                self.needs_test |= needs_test(&inside(predicate), 0)
            }
            ("derive" | "cfg_attr", Some(list)) => {
                self.derives_clone |=
                    list.to_string().split(|c: char| !c.is_alphanumeric()).any(|it| it == "Clone");
            }
            ("path", Some(value)) => self.path = string_value(value),
            (name, _) => self.is_test_function |= TEST_MARKS.contains(&name),
        }
    }
}

pub fn inside(group: &Group) -> Vec<TokenTree> {
    group.stream().into_iter().collect()
}

pub fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// What is between the quotes of a string literal.
pub fn string_value(token: &TokenTree) -> Option<String> {
    let TokenTree::Literal(literal) = token else { return None };
    Some(literal.to_string().split_once('"')?.1.rsplit_once('"')?.0.to_owned())
}

/// Whether a `cfg` predicate is false whenever `test` is.
fn needs_test(predicate: &[TokenTree], depth: usize) -> bool {
    match predicate {
        [TokenTree::Ident(name)] => name == "test",
        [TokenTree::Ident(name), TokenTree::Group(list)] if depth < MAX_DEPTH => {
            let list = inside(list);
            let parts = list.split(|token| is_punct(token, ',')).filter(|part| !part.is_empty());
            let mut answers = parts.map(|part| needs_test(part, depth + 1));
            if name == "all" { answers.any(|it| it) } else { name == "any" && answers.all(|it| it) }
        }
        _ => false,
    }
}
