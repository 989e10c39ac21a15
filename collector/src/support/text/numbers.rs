//! Numbers as people read them.

/// `1234567` as `1,234,567`.
pub fn grouped(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 test`, `1,200 tests`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `980 B`, `20.5 MB`.
pub fn size(bytes: u64) -> String {
    let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    let unit = units.into_iter().find(|&(_, scale)| bytes as f64 >= scale);
    unit.map_or_else(|| format!("{bytes} B"), |(name, scale)| format!("{:.1} {name}", bytes as f64 / scale))
}

/// `250ms`, `4.0s`, `12.5m` or `30.0h`: the form that command-line flags accept.
pub fn time(millis: u64) -> String {
    let units = [("h", 3_600_000, 3), ("m", 60_000, 10), ("s", 1000, 1)];
    match units.into_iter().find(|&(_, scale, least)| millis >= scale * least) {
        Some((name, scale, _)) => format!("{:.1}{name}", millis as f64 / scale as f64),
        None if millis == 0 => "0s".to_owned(),
        None => format!("{millis}ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_group_in_threes() {
        assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([1, 1200].map(|n| counted(n, "test")), ["1 test", "1,200 tests"]);
    }
}
