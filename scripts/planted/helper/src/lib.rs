use std::hint::black_box;

pub fn work() {
    for n in 0..1 {
        black_box(Box::new(n));
    }
}

/// Runs the iterator on a thread whose stack has no frame of the caller's crate.
pub fn drain(items: impl Iterator + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| items.for_each(|item| drop(black_box(item))));
    });
}
