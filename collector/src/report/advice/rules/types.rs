//! What the name of a block's type tells about the fixes that it allows.

use crate::profile::Element;
use crate::report::advice::blocks::{Blocks, Stack};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container<'a> {
    /// A string or a path.
    Text,
    /// A vector or a boxed slice, with its element.
    List(&'a str),
    Table,
    /// Another buffer that can be cleared and filled again.
    Queue,
    /// A `Box`, an `Arc`, or a node of a tree or list.
    Value,
    Unknown,
}

impl<'a> Container<'a> {
    pub fn of(type_: Option<&'a str>) -> Self {
        let Some(type_) = type_ else { return Self::Unknown };
        let (name, inner) = type_.strip_suffix('>').and_then(|it| it.split_once('<')).unwrap_or((type_, ""));
        let element =
            inner.strip_prefix('[').and_then(|it| it.strip_suffix(']')).filter(|it| !it.contains(';'));
        match (name, element) {
            ("String" | "OsString" | "PathBuf" | "CString", _) => Self::Text,
            ("Box", _) if inner == "str" => Self::Text,
            ("Box", Some(element)) => Self::List(element),
            ("Vec", _) => Self::List(inner),
            ("HashMap" | "HashSet" | "HashTable" | "RawTable", _) => Self::Table,
            ("VecDeque" | "BinaryHeap", _) => Self::Queue,
            _ => Self::Value,
        }
    }
}

impl Stack<'_> {
    pub fn container(&self) -> Container<'_> {
        Container::of(self.type_())
    }
}

impl<'a> Blocks<'a> {
    pub fn container(&self) -> Container<'a> {
        Container::of(Self::type_of(self.stacks).map(|type_| &**type_))
    }

    pub fn element(&self) -> Option<Element> {
        self.sum.writes.as_ref()?.element
    }

    /// The size of an element, if all the blocks are lists of one type and the run shows it.
    pub fn element_bytes(&self) -> Option<u64> {
        /// The first `push` makes room for this many elements of 2 to 1,024 bytes.
        const FIRST_CAPACITY: u64 = 4;
        let container @ Container::List(element) = self.container() else { return None };
        self.stacks.iter().all(|stack| stack.container() == container).then_some(())?;
        let mut made = self.stacks.iter().filter(|it| it.figures.allocations > 0).map(|it| it.figures.sizes);
        let first_push = || {
            let (size, _) = made.next()??;
            let is_push = matches!(self.site.call.as_deref(), Some("Vec::push" | "Vec::insert"));
            // Eight bytes are also the first capacity of single bytes, and a larger block may be one element.
            (is_push && (9..=1024).contains(&size) && made.all(|sizes| sizes == Some((size, size))))
                .then_some(size / FIRST_CAPACITY)
        };
        let by_debug_info = self.element().map(|element| element.bytes).filter(|&bytes| bytes > 0);
        by_debug_info.or_else(|| primitive_bytes(element)).or_else(first_push)
    }
}

fn primitive_bytes(type_: &str) -> Option<u64> {
    Some(match type_ {
        "u8" | "i8" | "bool" => 1,
        "u16" | "i16" => 2,
        "u32" | "i32" | "f32" | "char" => 4,
        "u64" | "i64" | "f64" | "usize" | "isize" => 8,
        "u128" | "i128" | "&str" => 16,
        "String" => 24,
        _ => return None,
    })
}
