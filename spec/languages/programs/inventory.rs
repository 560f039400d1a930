// Work for the standard library, most of which the compiler inlines.
use std::collections::{BTreeMap, HashMap};

fn next_random(state: &mut u32) -> u32 {
    *state = state.wrapping_mul(1664525).wrapping_add(1013904223);
    *state >> 8
}

#[inline(never)]
fn audit(state: &mut u32) -> usize {
    let mut items: Vec<(String, u32)> = (0..2000)
        .map(|_| ((next_random(state) % 700).to_string(), next_random(state)))
        .collect();
    items.sort_by_key(|item| item.1);

    let mut by_price = BTreeMap::new();
    let mut by_name = HashMap::new();
    for (name, price) in &items {
        *by_price.entry(price % 512).or_insert(0) += name.len();
        *by_name.entry(name).or_insert(0) += price.min(&1000);
    }
    by_price.values().sum::<usize>() + by_name.len()
}

fn main() {
    let mut state = 1;
    assert!((0..500).map(|_| audit(&mut state)).sum::<usize>() > 0);
}
