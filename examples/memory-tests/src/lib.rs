//! Small programs with and without a memory fault. `tests/memory.rs` tells them apart.

use std::collections::HashMap;

/// Sums the digits of the numbers below `n`, one short-lived string at a time.
pub fn digit_sum(n: usize) -> usize {
    let digits =
        |number: usize| number.to_string().bytes().map(|digit| usize::from(digit - b'0')).sum::<usize>();
    (0..n).map(digits).sum()
}

/// Counts the odd numbers below `n`, and forgets to free each one's flag.
pub fn count_odd_leaking(n: usize) -> usize {
    let mut odd = 0;
    for number in 0..n {
        let flag = Box::leak(Box::new(number % 2 == 1)); // leaks a byte
        odd += usize::from(*std::hint::black_box(flag));
    }
    odd
}

/// Sums the numbers up to `n` with no heap at all, and a stack frame for each.
pub fn sum_recursively(n: usize) -> usize {
    // Without `black_box`, an optimised build would turn this into a loop.
    if n == 0 { 0 } else { n + std::hint::black_box(sum_recursively(n - 1)) }
}

/// Splits each template once, however often it is rendered.
#[derive(Default)]
pub struct Templates {
    pieces: HashMap<String, Vec<String>>,
}

impl Templates {
    pub fn render(&mut self, template: &str, value: &str) -> String {
        let split = || template.split("{}").map(str::to_owned).collect();
        self.pieces.entry(template.to_owned()).or_insert_with(split).join(value)
    }
}

/// All that a script can see while it runs.
struct Environment {
    variables: Vec<u64>,
}

impl Environment {
    fn new() -> Self {
        Self { variables: vec![7; 512] } // kept by every closure
    }

    fn first(&self) -> u64 {
        self.variables[0]
    }
}

/// Caches a closure for each run of a script.
#[derive(Default)]
pub struct Interpreter {
    results: Vec<Box<dyn Fn() -> u64>>,
}

impl Interpreter {
    /// The closure needs one number, but captures the whole environment.
    pub fn run(&mut self) -> u64 {
        let environment = Environment::new();
        let result = Box::new(move || environment.first());
        let value = result();
        self.results.push(result);
        value
    }
}
