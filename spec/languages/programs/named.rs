// Calls functions with every kind of Rust name. `parse` panics for multiples of three.
use std::fs::metadata;

pub struct Till(i64);

pub trait Sell {
    fn sell(&mut self, n: i64) -> i64;
}

impl Sell for Till {
    #[inline(never)]
    fn sell(&mut self, n: i64) -> i64 {
        self.0 += n;
        self.0
    }
}

#[inline(never)]
fn widen<T: Into<i64>>(n: T) -> i64 {
    n.into() * 3
}

#[inline(never)]
fn measure(text: &str, n: i64) -> i64 {
    metadata(text).is_ok() as i64 + n
}

#[inline(never)]
fn parse(n: i64) -> i64 {
    assert!(n % 3 != 0);
    n * 2
}

#[inline(never)]
fn forward(n: i64) -> i64 {
    parse(n + 30)
}

fn main() {
    let one = std::env::args().count() as i64;
    let mut sum = Till(40).sell(one) + widen(one as i32 + 1) + measure(&"/".repeat(one as usize), one + 2);
    std::panic::set_hook(Box::new(|_| {}));
    for n in one..one + 6 {
        sum += std::panic::catch_unwind(|| forward(n)).unwrap_or(0);
    }
    std::process::exit((sum == 0) as i32);
}
