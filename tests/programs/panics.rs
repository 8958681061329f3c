// Panics once it has read a line, beside a busy thread.
#[inline(never)]
fn look_up_price(prices: &[u32], index: usize) -> u32 {
    prices[index]
}

#[inline(never)]
fn bystander_work() {
    loop {
        std::hint::spin_loop();
    }
}

fn main() {
    let mut line = String::new();

    std::thread::spawn(bystander_work);
    println!("ready");
    std::io::stdin().read_line(&mut line).unwrap();
    println!("{}", look_up_price(&[1], line.len()));
}
