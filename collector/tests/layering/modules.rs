//! Reads a crate's modules: the names that each one has, and the paths that it writes.
//! Code that exists only in tests is left out, and all other `cfg` variants count at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, ImplItem, Item, ItemMod, Lit, Meta, MetaList, Token, UseTree};

/// The segments of a path. A module's own starts below the crate's root.
pub type Segments = Vec<String>;
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    pub defined: BTreeSet<String>,
    /// Each name that a `use` brings in, with its path.
    pub used: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// The paths outside `use`: in types, expressions, macros and attributes.
    pub written: BTreeSet<Segments>,
}

/// The crate whose `lib.rs` is in `folder`.
pub fn read(folder: &Path) -> Modules {
    let mut modules = Modules::new();
    read_file(&mut modules, Vec::new(), &folder.join("lib.rs"), folder.to_owned());
    modules
}

fn read_file(modules: &mut Modules, name: Segments, file: &Path, children: PathBuf) {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    modules.entry(name.clone()).or_default();
    Reader { modules, name, folder: file.parent().unwrap().to_owned(), children }.visit_file(&syntax);
}

struct Reader<'a> {
    modules: &'a mut Modules,
    name: Segments,
    /// What a `#[path]` is relative to.
    folder: PathBuf,
    /// Where the files of other child modules are.
    children: PathBuf,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.name.clone()).or_default()
    }

    fn read_child(&mut self, child: &ItemMod) {
        let name = [&self.name[..], &[child.ident.to_string()]].concat();
        let children = self.children.join(child.ident.to_string());
        if let Some((_, items)) = &child.content {
            self.modules.entry(name.clone()).or_default();
            let mut reader = Reader { modules: self.modules, name, folder: children.clone(), children };
            return items.iter().for_each(|item| reader.visit_item(item));
        }
        for path in child.attrs.iter().flat_map(|attribute| given_paths(&attribute.meta)) {
            let file = self.folder.join(path);
            read_file(self.modules, name.clone(), &file, file.parent().unwrap().to_owned());
        }
        let has_fixed_path = child.attrs.iter().any(|attribute| attribute.path().is_ident("path"));
        let usual = [children.with_extension("rs"), children.join("mod.rs")];
        if let Some(file) = usual.iter().find(|file| file.exists() && !has_fixed_path) {
            read_file(self.modules, name.clone(), file, children);
        }
        assert!(self.modules.contains_key(&name), "module {} has no file", name.join("::"));
    }

    fn read_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &syn::Ident| match last.to_string() {
            last if last == "self" && !prefix.is_empty() => prefix.to_vec(),
            last => [prefix, &[last]].concat(),
        };
        match tree {
            UseTree::Path(path) => self.read_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.read_use(prefix, tree)),
            UseTree::Glob(_) => self.module().globs.push(prefix.to_vec()),
            UseTree::Rename(used) => self.module().used.push((used.rename.to_string(), with(&used.ident))),
            UseTree::Name(used) => {
                let path = with(&used.ident);
                self.module().used.push((path.last().unwrap().clone(), path));
            }
        }
    }

    /// Takes each run of `a::b::c` for a path. `$crate::a` reads as `crate::a`.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(ident) if colons == 2 => path.push(ident.to_string()),
                TokenTree::Ident(ident) => self.write(std::mem::replace(&mut path, vec![ident.to_string()])),
                TokenTree::Group(group) => self.read_tokens(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => self.write(std::mem::take(&mut path)),
            }
            colons = 0;
        }
        self.write(path);
    }

    fn write(&mut self, path: Segments) {
        if !path.is_empty() {
            self.module().written.insert(path);
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Enum(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Fn(item) => (&item.attrs[..], Some(&item.sig.ident)),
            Item::Macro(item) => (&item.attrs[..], item.ident.as_ref()),
            Item::Static(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Struct(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Trait(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Type(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Union(item) => (&item.attrs[..], Some(&item.ident)),
            Item::Impl(item) => (&item.attrs[..], None),
            Item::Mod(item) => (&item.attrs[..], None),
            Item::Use(item) => (&item.attrs[..], None),
            _ => (&[][..], None),
        };
        if is_test_only(attributes) {
            return;
        }
        self.module().defined.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(child) => self.read_child(child),
            Item::Use(used) => self.read_use(&[], &used.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test_only(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.write(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &MetaList) {
        self.read_tokens(list.tokens.clone());
        if list.path.is_ident("serde") {
            // serde takes its paths as strings.
            let strings = list.tokens.clone().into_iter().filter_map(|token| syn::parse2(token.into()).ok());
            strings.filter_map(|text: syn::LitStr| text.parse().ok()).for_each(|path| self.visit_path(&path));
        }
    }

    /// `pub(super)` and `pub(in path)` import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn arguments(list: &MetaList) -> Punctuated<Meta, Token![,]> {
    list.parse_args_with(Punctuated::parse_terminated).unwrap_or_default()
}

/// The files of `#[path = ".."]` and `#[cfg_attr(.., path = "..")]`.
fn given_paths(attribute: &Meta) -> Vec<String> {
    match attribute {
        Meta::NameValue(pair) if pair.path.is_ident("path") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => vec![path.value()],
            _ => Vec::new(),
        },
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            arguments(list).iter().flat_map(given_paths).collect()
        }
        _ => Vec::new(),
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && needs_test(&attribute.meta))
}

fn needs_test(condition: &Meta) -> bool {
    let is = |name: &str| condition.path().is_ident(name);
    match condition {
        Meta::List(list) if is("cfg") || is("all") => arguments(list).iter().any(needs_test),
        Meta::List(list) if is("any") => arguments(list).iter().all(needs_test),
        _ => is("test") || is("doctest") || is("fuzzing"),
    }
}
