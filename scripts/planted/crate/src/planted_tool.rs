fn main() {
    for n in 0..1 {
        std::hint::black_box(Box::new(n));
    }
}
