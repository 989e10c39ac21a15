//! Shifts the code that rustdoc generates for a doctest, so that its line numbers match the original file.
//!
//! rustc shifts the lines of its messages by rustdoc's offset, but not those of the debug info, and
//! the offset is often wrong by a line or two.

/// rustdoc names the function around a doctest after its file and line.
const WRAPPER: &str = "_doctest_main_";
/// How many lines on either side of rustdoc's offset are searched for the true one.
const MAX_ERROR: i64 = 16;

/// Renames rustdoc's wrapper function, so that its name stays the same when the doctest moves.
pub fn without_place(code: &str) -> String {
    let Some(start) = code.find(&format!("fn {WRAPPER}")).map(|at| at + "fn ".len()) else {
        return code.to_owned();
    };
    let name = code[start..].split('(').next().unwrap_or(WRAPPER);
    code.replace(name, "doctest")
}

/// Whether the doctest may assert on its own line numbers, in which case it must not be shifted.
pub fn reads_own_lines(code: &str) -> bool {
    code.contains("line!()") || code.contains(".line()") && code.to_lowercase().contains("location")
}

/// What to add to a line of `code` to get its line in `file`: the shift at which most of them agree.
fn true_offset(code: &str, file: &str, offset: i64) -> Option<i64> {
    let file: Vec<&str> = file.lines().map(str::trim_end).collect();
    let agreeing = |offset: i64| {
        let lines = (offset..)
            .zip(code.lines().map(str::trim))
            .filter(|(_, line)| line.contains(char::is_alphanumeric));
        let in_file = |index: i64| file.get(usize::try_from(index).ok()?);
        lines.filter(|&(index, line)| in_file(index).is_some_and(|it| it.ends_with(line))).count()
    };
    let candidates = offset - MAX_ERROR..=offset + MAX_ERROR;
    candidates.max_by_key(|&it| (agreeing(it), -(it - offset).abs())).filter(|&it| agreeing(it) > 0)
}

/// Shifts `code` down with empty lines, or up by joining rustdoc's first lines. Returns `None` if the code is
/// not in the text `file`, as when a macro wrote it or it comes from an included file.
pub fn in_place(code: &str, file: &str, offset: i32) -> Option<String> {
    let offset = true_offset(code, file, offset.into())?;
    let mut placed = "\n".repeat(usize::try_from(offset).unwrap_or(0));
    let mut to_join = -offset;
    for line in code.split_inclusive('\n') {
        // Joining is safe only for a line that cannot hold a comment or part of a string.
        if to_join > 0 && !line.contains(['/', '"']) {
            placed.extend([line.trim_end(), " "]);
            to_join -= 1;
        } else {
            placed.push_str(line);
            to_join = 0;
        }
    }
    Some(placed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn each_statement_gets_its_line_in_the_file(above in 0..40_usize, count in 1..6_usize, error in -3..=3) {
            let body: String = (0..count).map(|n| format!("call({n});\n")).collect();
            let comment: String = body.lines().map(|line| format!("    /// {line}\n")).collect();
            let file = format!("{}/// ```\n{comment}/// ```\n", "fn f() {}\n".repeat(above));
            let name = format!("_doctest_main_src_lib_rs_{above}_0");
            let code = format!("#![allow(unused)]\nextern crate r#demo;\nfn main() {{ fn {name}() {{\n{body}}} {name}() }}");
            let placed = in_place(&without_place(&code), &file, above as i32 - 2 + error).unwrap();
            prop_assert_eq!(in_place(&code, "#![doc = include_str!(\"a.md\")]\n}", 0), None);
            prop_assert!(!placed.contains(WRAPPER));
            for statement in body.lines() {
                let line_in = |text: &str| text.lines().position(|line| line.ends_with(statement));
                prop_assert_eq!(line_in(&placed), line_in(&file));
            }
        }
    }
}
