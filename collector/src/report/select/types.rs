//! The types behind one figure. A line in generic code, or one that calls other code, has several.

use std::cmp::Reverse;
use std::sync::Arc;

use super::growth::is_active;
use crate::profile::{Metric, Site};

pub const UNKNOWN_TYPE: &str = "(unknown type)";
const TYPES_NAMED: usize = 2;

/// Each type's share of the figure, sorted by type. `None` stands for blocks of unknown type.
#[derive(Clone, Debug, Default)]
pub struct Types(Vec<(Option<Arc<str>>, u64)>);

impl Types {
    pub fn add(&mut self, site: &Site, metric: Metric) {
        // A ranking by growth also lists active sites that do not grow, and those need their types too.
        if metric.of(site) > 0 || metric == Metric::Growth && site.series.as_deref().is_some_and(is_active) {
            match self.0.binary_search_by(|(type_, _)| type_.cmp(&site.type_)) {
                Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(metric.of(site)),
                Err(at) => self.0.insert(at, (site.type_.clone(), metric.of(site))),
            }
        }
    }

    /// Each type with its share, largest first.
    pub fn shares(&self) -> Vec<(Option<&str>, u64)> {
        let mut shares: Vec<_> = self.0.iter().map(|(type_, value)| (type_.as_deref(), *value)).collect();
        shares.sort_by_key(|&(type_, value)| (Reverse(value), type_.is_none()));
        shares
    }

    pub fn largest(&self) -> Option<&str> {
        self.shares().first()?.0
    }

    /// `Vec<Token>`, or `String 80%, Vec<Token> 15% and 2 more`. `None` if no type is known.
    pub fn phrase(&self) -> Option<String> {
        let shares = self.shares();
        if let [] | [_] = shares[..] {
            return self.largest().map(str::to_owned);
        }
        let total: u128 = shares.iter().map(|&(_, value)| u128::from(value)).sum();
        if total == 0 {
            let named = shares.iter().take(TYPES_NAMED).map(|&(type_, _)| type_.unwrap_or(UNKNOWN_TYPE));
            return Some(named.collect::<Vec<_>>().join(", "));
        }
        let named = shares.iter().take(TYPES_NAMED).map(|&(type_, value)| {
            let percent = Some(u128::from(value) * 100 / total).filter(|&percent| percent > 0);
            let percent = percent.map_or_else(|| "under 1".into(), |percent| percent.to_string());
            format!("{} {percent}%", type_.unwrap_or(UNKNOWN_TYPE))
        });
        let more =
            Some(shares.len() - TYPES_NAMED).filter(|&more| more > 0).map(|it| format!(" and {it} more"));
        Some(format!("{}{}", named.collect::<Vec<_>>().join(", "), more.unwrap_or_default()))
    }
}
