/*
 * Functions that begin, return and leave in as many ways as C compilers have. main() runs them all
 * once, prints "ready", and runs them again for each line of input. It prints the results, and
 * fails if they are not those of the first time.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Weak, so that no compiler folds a call away or gives the function a convention of its own. */
#define FUNCTION __attribute__((noinline, weak))

typedef double Doubles __attribute__((vector_size(16)));
typedef int32_t Integers __attribute__((vector_size(16)));
typedef uint64_t Step(uint64_t);

typedef struct Record {
    uint64_t words[8];
} Record;

typedef struct Point {
    float x, y;
    double weight;
} Point;

enum { LENGTH = 67, MAX_RESULTS = 64 };

typedef struct Results {
    uint64_t values[MAX_RESULTS];
    size_t count;
} Results;

static _Thread_local uint64_t per_thread;
static _Atomic uint64_t shared;
static uint64_t global;
static jmp_buf landing;

/* Leaves, whose first instruction is often their last but one. */

FUNCTION void nothing(void) {
}

FUNCTION uint64_t bits_of(double real) {
    uint64_t bits;

    memcpy(&bits, &real, sizeof(bits));
    return bits;
}

FUNCTION uint32_t bits_of_float(float real) {
    uint32_t bits;

    memcpy(&bits, &real, sizeof(bits));
    return bits;
}

FUNCTION double from_integer(int64_t integer) {
    return (double)integer;
}

FUNCTION double multiply_add(double a, double b, double c) {
    return a * b + c;
}

FUNCTION long double extended(long double real) {
    return real * real + 1;
}

FUNCTION uint64_t rotate(uint64_t word) {
    return word << 13 | word >> 51;
}

FUNCTION uint64_t shift(uint64_t word, unsigned by) {
    return word >> by;
}

FUNCTION uint64_t high_product(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

FUNCTION uint64_t exchange_global(uint64_t word) {
    uint64_t old = global;

    global = word;
    return old;
}

FUNCTION uint64_t exchange_per_thread(uint64_t word) {
    uint64_t old = per_thread;

    per_thread = word;
    return old;
}

FUNCTION void add_atomically(uint64_t word) {
    shared += word;
}

FUNCTION uint64_t exchange_atomically(uint64_t word) {
    return atomic_exchange(&shared, word);
}

/* Vectors */

FUNCTION Integers either(Integers a, Integers b) {
    return a | b;
}

FUNCTION Integers equal(Integers a, Integers b) {
    return a == b;
}

FUNCTION void store(Integers vector, Integers *to) {
    *to = vector;
}

FUNCTION double across(Doubles vector) {
    return vector[0] - vector[1];
}

FUNCTION int32_t dot(const int32_t *a, const int32_t *b, size_t count) {
    int32_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Arguments and results that do not fit in a register */

FUNCTION Record reversed(Record record) {
    Record result;

    for (size_t i = 0; i < 8; i++)
        result.words[i] = record.words[7 - i];
    return result;
}

FUNCTION Point mirrored(Point point) {
    return (Point){point.y, point.x, -point.weight};
}

FUNCTION double average(int count, ...) {
    va_list arguments;
    double sum = 0;

    va_start(arguments, count);
    for (int i = 0; i < count; i++)
        sum += va_arg(arguments, double);
    va_end(arguments);
    return sum / count;
}

FUNCTION uint64_t on_the_stack(size_t size) {
    volatile uint8_t *bytes = __builtin_alloca(size);

    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(i * i);
    return bytes[size / 2] + bytes[size - 1];
}

/* Recursion, switches and tail calls */

FUNCTION uint64_t fibonacci(uint64_t n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

uint64_t is_odd(uint64_t n);

FUNCTION uint64_t is_even(uint64_t n) {
    return n == 0 ? 1 : is_odd(n - 1);
}

FUNCTION uint64_t is_odd(uint64_t n) {
    return n == 0 ? 0 : is_even(n - 1);
}

FUNCTION uint64_t choose(unsigned which, uint64_t word) {
    switch (which) {
    case 0:
        return word + 3;
    case 1:
        return rotate(word);
    case 2:
        return word / 7;
    case 3:
        return shift(word, 2) + 1;
    case 4:
        return (uint64_t)__builtin_popcountll(word);
    case 5:
        return bits_of((double)word);
    default:
        return 0;
    }
}

FUNCTION uint64_t through_pointer(Step *step, uint64_t word) {
    return step(word);
}

FUNCTION size_t into_library(const char *text) {
    return strlen(text);
}

FUNCTION double twice(double real) {
    return real * 2;
}

FUNCTION double to_twice(double real) {
    return twice(real + 1);
}

/* The instruction after its call moves a vector register. */
FUNCTION uint64_t after_to_twice(double real) {
    double result = to_twice(real);
    uint64_t bits;

    memcpy(&bits, &result, sizeof(bits));
    return bits + 1;
}

/* Rare paths, which a compiler may move out of the function, and leaving without a return */

FUNCTION __attribute__((cold)) uint64_t rarely(uint64_t word) {
    return ~word;
}

FUNCTION uint64_t mostly(uint64_t word) {
    if (__builtin_expect(word % 4 == 0, 0))
        return rarely(word) * rarely(word + 1);
    return word;
}

FUNCTION void escape(int value) {
    if (value)
        longjmp(landing, value);
}

FUNCTION uint64_t catch_escape(int value) {
    if (setjmp(landing) != 0)
        return 1;
    escape(value);
    return 2;
}

FUNCTION int compare(const void *a, const void *b) {
    return (*(const int32_t *)a > *(const int32_t *)b) -
           (*(const int32_t *)a < *(const int32_t *)b);
}

FUNCTION void note(Results *results, uint64_t value) {
    if (results->count == MAX_RESULTS)
        abort();
    results->values[results->count++] = value;
}

FUNCTION void run_scalars(Results *results) {
    nothing();
    note(results, bits_of(multiply_add(from_integer(-7), 0.25, M_PI)));
    note(results, bits_of_float((float)extended(1.5L)));
    note(results, high_product(rotate(0x123456789abcdef), shift(UINT64_MAX, 5)));
    exchange_global(11);
    exchange_per_thread(12);
    exchange_atomically(13);
    add_atomically(100);
    note(results, exchange_global(0));
    note(results, exchange_per_thread(0));
    note(results, exchange_atomically(0));
}

FUNCTION void run_aggregates(Results *results) {
    Integers a = {1, 2, 3, 4}, b = {8, 2, 16, 4}, stored = {0};
    Point point = mirrored((Point){1, 2, 3});
    int32_t numbers[LENGTH];

    store(either(a, b) + equal(a, b), &stored);
    for (size_t i = 0; i < 4; i++)
        note(results, (uint64_t)stored[i]);
    for (int32_t i = 0; i < LENGTH; i++)
        numbers[i] = i * 37 % 41;
    qsort(numbers, 6, sizeof(*numbers), compare);
    note(results, (uint64_t)dot(numbers, numbers + 1, LENGTH - 1));
    note(results, bits_of(across((Doubles){point.x, point.weight})));
    note(results, reversed((Record){{1, 2, 3, 4, 5, 6, 7, 8}}).words[2]);
    note(results, bits_of(average(3, 1.0, 2.5, 9.0)));
    note(results, on_the_stack(100));
}

FUNCTION void run_control(Results *results) {
    note(results, fibonacci(6));
    note(results, is_even(4) * 2 + is_even(5));
    for (unsigned which = 0; which < 7; which++)
        note(results, choose(which, 1000003));
    note(results, through_pointer(rotate, 5));
    note(results, into_library("probe"));
    note(results, after_to_twice(1.5));
    note(results, mostly(7) + mostly(8));
    note(results, catch_escape(0) * 4 + catch_escape(1));
}

FUNCTION Results run_all(void) {
    Results results = {0};

    run_scalars(&results);
    run_aggregates(&results);
    run_control(&results);
    return results;
}

int main(void) {
    Results first = run_all();

    setlinebuf(stdout);
    puts("ready");
    for (char line[16]; fgets(line, sizeof(line), stdin);) {
        Results again = run_all();

        for (size_t i = 0; i < again.count; i++)
            printf("%lx ", again.values[i]);
        putchar('\n');
        if (memcmp(&first, &again, sizeof(first)) != 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
