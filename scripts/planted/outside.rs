pub const COUNT: usize = 1;
