//! Numbers as failure messages write them.

/// `1,234,567`.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 call`, `1,200 calls`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}

/// `bytes` divided by `units`, to at most two decimals: `1 byte`, `0.13 bytes`.
pub fn bytes_per(bytes: usize, units: usize) -> String {
    let (bytes, units) = (bytes as u128, units.max(1) as u128);
    match (bytes * 100 + units / 2) / units {
        0 if bytes > 0 => "under 0.01 bytes".to_owned(),
        hundredths if hundredths.is_multiple_of(100) => count((hundredths / 100) as usize, "byte"),
        hundredths => format!("{}.{:02} bytes", grouped((hundredths / 100) as u64), hundredths % 100),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_prose() {
        assert_eq!([0, 999, 1000, -123_456].map(grouped), ["0", "999", "1,000", "-123,456"]);
        assert_eq!([count(1, "call"), count(1200, "call")], ["1 call", "1,200 calls"]);
        let rates = [(8, 8), (1, 8), (8193, 2), (1, 1000), (0, 5)].map(|(bytes, n)| bytes_per(bytes, n));
        assert_eq!(rates, ["1 byte", "0.13 bytes", "4,096.50 bytes", "under 0.01 bytes", "0 bytes"]);
    }
}
