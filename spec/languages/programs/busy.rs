// Formats, hashes and sorts strings, in the standard library and the allocator.
use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn digest(count: u64) -> usize {
    let key = |i: u64| format!("{:x}", i.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let hashed: HashMap<_, _> = (0..count).map(|i| (key(i), i)).collect();
    hashed.into_iter().collect::<BTreeMap<_, _>>().len()
}

fn main() {
    println!("{}", (0..20).map(|_| digest(100_000)).sum::<usize>());
}
