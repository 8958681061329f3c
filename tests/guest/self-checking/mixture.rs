// The counterpart of mixture.c in Rust: generics, trait objects, enums, drops and unwinding.
use std::cell::Cell;
use std::io::BufRead;
use std::panic;
use std::sync::atomic::{AtomicU64, Ordering};

static SHARED: AtomicU64 = AtomicU64::new(0);
thread_local!(static PER_THREAD: Cell<u64> = Cell::new(0));

// Hides a value from the optimizer.
#[inline(always)]
fn opaque<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

trait Shape {
    fn area(&self) -> f64;
}

struct Square(f64);

impl Shape for Square {
    #[inline(never)]
    fn area(&self) -> f64 {
        self.0 * self.0
    }
}

struct Guard(u64);

impl Drop for Guard {
    #[inline(never)]
    fn drop(&mut self) {
        SHARED.fetch_add(self.0, Ordering::SeqCst);
    }
}

#[derive(Clone, Copy)]
enum Operation {
    Add(u64),
    Rotate,
    Divide(u64),
    Count,
    Convert,
}

#[inline(never)]
fn bits_of(real: f64) -> u64 {
    real.to_bits()
}

#[inline(never)]
fn multiply_add(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[inline(never)]
fn rotate(word: u64) -> u64 {
    word.rotate_left(13)
}

#[inline(never)]
fn wide_product(a: u64, b: u64) -> u128 {
    a as u128 * b as u128
}

#[inline(never)]
fn exchange(word: u64) -> u64 {
    SHARED.swap(word, Ordering::SeqCst)
}

#[inline(never)]
fn exchange_per_thread(word: u64) -> u64 {
    PER_THREAD.with(|cell| cell.replace(word))
}

#[inline(never)]
fn dot(a: &[i32], b: &[i32]) -> i32 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

#[inline(never)]
fn reversed(mut words: [u64; 8]) -> [u64; 8] {
    words.reverse();
    words
}

#[inline(never)]
fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(never)]
fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

#[inline(never)]
fn apply(operation: Operation, word: u64) -> u64 {
    match operation {
        Operation::Add(amount) => word + amount,
        Operation::Rotate => rotate(word),
        Operation::Divide(by) => word.checked_div(by).unwrap_or(0),
        Operation::Count => word.count_ones().into(),
        Operation::Convert => bits_of(word as f64),
    }
}

#[inline(never)]
fn area_of(shape: &dyn Shape) -> f64 {
    shape.area()
}

#[inline(never)]
fn after_area_of(shape: &dyn Shape) -> u64 {
    area_of(shape).to_bits() + 1
}

#[inline(never)]
fn may_unwind(word: u64) -> u64 {
    let _guard = Guard(word);

    if word % 2 == 1 {
        panic::resume_unwind(Box::new(()));
    }
    word
}

#[inline(never)]
fn catching(word: u64) -> u64 {
    panic::catch_unwind(|| may_unwind(word)).unwrap_or(99)
}

#[inline(never)]
fn run_all() -> Vec<u64> {
    use Operation::*;
    let numbers: Vec<i32> = (0..opaque(67)).map(|i| i * 37 % 41).collect();

    exchange(opaque(13));
    exchange_per_thread(opaque(12));
    let mut results = vec![
        bits_of(multiply_add(opaque(-7.0), opaque(0.25), opaque(3.1))),
        (wide_product(opaque(u64::MAX), opaque(77)) >> 60) as u64,
        dot(&numbers, &numbers[1..]) as u64,
        reversed(opaque([1, 2, 3, 4, 5, 6, 7, 8]))[2],
        larger(opaque(3), opaque(4)),
        bits_of(larger(opaque(2.5), opaque(0.5))),
        fibonacci(opaque(6)),
        after_area_of(opaque(&Square(1.5) as &dyn Shape)),
        catching(opaque(2)),
        catching(opaque(3)),
        exchange(opaque(0)),
        exchange_per_thread(opaque(0)),
    ];
    for operation in [Add(3), Rotate, Divide(7), Divide(0), Count, Convert] {
        results.push(apply(opaque(operation), opaque(1000003)));
    }
    results
}

fn main() {
    let first = run_all();

    println!("ready");
    for _ in std::io::stdin().lock().lines() {
        let again = run_all();

        println!("{:x?}", again);
        assert_eq!(again, first);
    }
}
