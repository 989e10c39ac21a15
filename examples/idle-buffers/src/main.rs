//! Five buffers of one size that live equally long. Only `--inspect` tells them apart.
//!
//! ```sh
//! alloc-flame collect --inspect -o profile.json -- target/debug/idle-buffers
//! alloc-flame render profile.json --format text --metric bytes --top 5
//! ```

use std::hint::black_box;
use std::time::Duration;

const BYTES: usize = 1 << 20;
const STEPS: usize = 100;

fn read(buffer: &[u8]) {
    black_box(black_box(buffer)[0]);
}

fn main() {
    let hot = vec![1_u8; BYTES];
    let lagging = vec![1_u8; BYTES];
    let dragging = vec![1_u8; BYTES];
    let void = black_box(vec![1_u8; BYTES]);
    let mut nearly_empty = Vec::<u8>::with_capacity(BYTES);
    for step in 0..STEPS {
        read(&hot);
        if step >= STEPS * 3 / 4 {
            read(&lagging);
        }
        if step < STEPS / 4 {
            read(&dragging);
        }
        black_box(&mut nearly_empty).push(1);
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(void);
}
