//! `heap list|map BLOCKS`: holds that many small blocks until its input ends.

use std::collections::HashMap;
use std::hint::black_box;

struct Link {
    _next: Option<Box<Link>>,
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let blocks = 0..arguments[1].parse::<u64>().expect("BLOCKS is a number");
    let (mut list, mut map) = (None, HashMap::new());
    match arguments[0].as_str() {
        "list" => list = blocks.fold(None, |next, _| Some(Box::new(Link { _next: next }))),
        // Its pointers lead all over the heap.
        _ => map.extend(blocks.map(|key| (key, Box::new(key)))),
    }
    println!("ready");
    std::io::read_to_string(std::io::stdin()).expect("the input is text");
    black_box((&list, &map));
    std::process::exit(0);
}
