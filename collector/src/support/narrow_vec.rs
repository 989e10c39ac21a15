//! A vector of `u32` that stores each value in one, two or four bytes, as its largest value requires.

#[derive(Clone, Debug)]
pub enum NarrowVec {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

impl Default for NarrowVec {
    fn default() -> Self {
        Self::U8(Vec::new())
    }
}

impl NarrowVec {
    /// The value at `index`, or 0 if none was set.
    #[inline]
    pub fn get(&self, index: u32) -> u32 {
        let index = index as usize;
        match self {
            Self::U8(values) => values.get(index).map_or(0, |&value| value.into()),
            Self::U16(values) => values.get(index).map_or(0, |&value| value.into()),
            Self::U32(values) => values.get(index).map_or(0, |&value| value),
        }
    }

    #[inline]
    pub fn set(&mut self, index: u32, value: u32) {
        while !match self {
            Self::U8(values) => try_set(values, index, value),
            Self::U16(values) => try_set(values, index, value),
            Self::U32(values) => try_set(values, index, value),
        } {
            self.widen();
        }
    }

    #[cold]
    fn widen(&mut self) {
        match self {
            Self::U8(values) => *self = Self::U16(values.iter().map(|&value| value.into()).collect()),
            Self::U16(values) => *self = Self::U32(values.iter().map(|&value| value.into()).collect()),
            Self::U32(_) => {}
        }
    }
}

/// Stores the value if it fits in `T`, and returns whether it did.
#[inline]
fn try_set<T: TryFrom<u32> + Copy + Default>(values: &mut Vec<T>, index: u32, value: u32) -> bool {
    let Ok(value) = T::try_from(value) else { return false };
    if let Some(slot) = values.get_mut(index as usize) {
        *slot = value;
    } else {
        values.resize(index as usize, T::default());
        values.push(value);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::NarrowVec;

    #[test]
    fn values_outlast_each_widening() {
        let (mut list, values) = (NarrowVec::default(), [255, 256, 65_535, 65_536, u32::MAX]);
        for (index, value) in (0..).step_by(2).zip(values) {
            list.set(index, value);
        }
        let read: Vec<u32> = (0..10).map(|index| list.get(index)).collect();
        assert_eq!(read, values.map(|value| [value, 0]).concat());
    }
}
