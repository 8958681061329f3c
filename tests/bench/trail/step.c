/* The function that calls.c calls, in the executable or in a library. */
unsigned step(unsigned value);

unsigned step(unsigned value) {
    return value + 1;
}
