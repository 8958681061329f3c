// A module, a generic function and a trait's method, for tests/system/names.c.
mod shop {
    pub trait Priced {
        fn price(&self) -> u32;
    }

    pub struct Pear;

    impl Priced for Pear {
        fn price(&self) -> u32 {
            0
        }
    }

    pub fn total<T: Priced>(item: T) -> u32 {
        item.price()
    }
}

fn main() {
    std::process::exit(shop::total(shop::Pear) as i32);
}
