// Templates, overloads, an operator, a stub and an inlined member, for tests/system/names.c.
namespace shop {

volatile int sink;

template <typename Item, int size> struct Basket {
    __attribute__((always_inline)) void note() {
        sink = size;
    }
    __attribute__((noinline)) void add(const Item &) {
        note();
    }
    __attribute__((noinline)) void operator+=(long) {
        sink = 1;
    }
};

template <typename Price> __attribute__((noinline)) Price total(Price price) {
    return price + price;
}

} // namespace shop

int main() {
    auto *basket = new shop::Basket<char, 3>;

    basket->add('a');
    *basket += 2;
    delete basket;
    return shop::total(0) + static_cast<int>(shop::total(0.0));
}
