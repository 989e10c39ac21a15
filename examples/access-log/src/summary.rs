//! Counting requests and printing the counts.

use std::collections::BTreeMap;

use crate::Request;

pub fn hits_by_path(requests: &[Request]) -> BTreeMap<String, usize> {
    let mut hits = BTreeMap::new();
    for request in requests {
        *hits.entry(request.path.clone()).or_default() += 1;
    }
    hits
}

pub fn render_table(hits: &BTreeMap<String, usize>) -> String {
    let mut table = String::new();
    for (path, count) in hits {
        table += &format!("{count:>6} {path}\n");
    }
    table
}
