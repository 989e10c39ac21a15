//! The values of a budget: `1200`, `"64 KiB"`, `"2.5%"` and `"unlimited"`.

use std::fmt;

use crate::profile::Metric;
use crate::support::text::grouped;

const UNITS: [(&str, u64); 9] = [
    ("B", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
];
/// Decimals are kept as whole millionths, so that 10% of 30 is exactly 3.
const MILLION: u128 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Fixed(u64),
    /// Millionths of a percent of the base's figure.
    Share(u64),
    Unlimited,
}

fn millionths(number: &str) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let whole = u128::from(whole.replace('_', "").parse::<u64>().ok()?);
    let fraction = format!("{fraction:0<6}").parse::<u128>().ok().filter(|_| fraction.len() <= 6)?;
    Some(whole * MILLION + fraction)
}

impl Amount {
    /// Parses a budget's value. The error tells the user which forms are accepted.
    pub fn parse(value: &toml::Value, metric: Metric) -> Result<Self, &'static str> {
        let parsed = match value {
            toml::Value::Integer(count) => u64::try_from(*count).ok().map(Self::Fixed),
            toml::Value::String(text) => Self::from_text(text.trim(), metric),
            _ => None,
        };
        parsed.ok_or(if metric.is_bytes() {
            r#"write bytes as 4096 or "64 KiB" (B, KiB, MiB, GiB, TiB, kB, MB, GB, TB), a growth as "5%", or "unlimited""#
        } else {
            r#"write a count as 100, a growth as "5%", or "unlimited""#
        })
    }

    fn from_text(text: &str, metric: Metric) -> Option<Self> {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_');
        let number = || millionths(&text[..text.len() - unit.len()]);
        let scale = match unit.trim_start() {
            "unlimited" if unit == text => return Some(Self::Unlimited),
            "%" => return number()?.try_into().ok().map(Self::Share),
            "" if number()? % MILLION == 0 => 1,
            unit => UNITS.iter().find(|(name, _)| metric.is_bytes() && name.eq_ignore_ascii_case(unit))?.1,
        };
        (number()?.checked_mul(scale.into())? / MILLION).try_into().ok().map(Self::Fixed)
    }

    /// The amount as a count, for a test whose figure in the base is `base`.
    pub fn allows(self, base: u64) -> u64 {
        match self {
            Self::Fixed(amount) => amount,
            Self::Share(share) => {
                (u128::from(base) * u128::from(share) / (100 * MILLION)).try_into().unwrap_or(u64::MAX)
            }
            Self::Unlimited => u64::MAX,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Fixed(amount) => f.write_str(&grouped(amount)),
            Self::Share(share) => write!(f, "{}%", share as f64 / MILLION as f64),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bytes(text: &str) -> Option<Amount> {
        Amount::parse(&text.into(), Metric::Bytes).ok()
    }

    #[test]
    fn sizes_and_shares_are_exact() {
        assert_eq!(bytes("64 KiB"), Some(Amount::Fixed(65_536)));
        assert_eq!(bytes(" 1.5MB"), Some(Amount::Fixed(1_500_000)));
        assert_eq!(bytes("10%").map(|share| [29, 30].map(|base| share.allows(base))), Some([2, 3]));
        for wrong in ["", "KiB", "-1", "1.5", "1 K", "1,5 KiB", "1.2.3 MB", "99999999 TiB", "5 unlimited"] {
            assert_eq!(bytes(wrong), None, "{wrong}");
        }
        assert!(Amount::parse(&"1 KiB".into(), Metric::Calls).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_size_is_its_product_or_refused(count: u64, shift in 0..64, unit in 0..UNITS.len()) {
            let (count, (name, scale)): (u64, _) = (count >> shift, UNITS[unit]);
            prop_assert_eq!(bytes(&format!("{count} {name}")), count.checked_mul(scale).map(Amount::Fixed));
        }

        #[test]
        fn what_is_accepted_starts_with_a_digit(text in "[0-9._ %KiBé-]{0,30}") {
            prop_assert!(bytes(&text).is_none() || text.trim_start_matches([' ', '_']).starts_with(char::is_numeric));
        }
    }
}
