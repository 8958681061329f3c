/* The program in tests/recordings/version-*. It needs no libc, which keeps those small. */
#include <sys/syscall.h>
#include <time.h>

#define FRAME __attribute__((noinline, used)) static

static volatile unsigned long sink;

FRAME void call_kernel(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
}

FRAME void await_input(void) {
    call_kernel(SYS_read, 0, (long)&sink, 1);
}

FRAME void count(void) {
    for (unsigned i = 0; i < 30 * 1000 * 1000; i++)
        sink += i;
}

FRAME void rest(void) {
    call_kernel(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = 10 * 1000 * 1000}, 0, 0);
}

void begin(void);

void begin(void) {
    __asm__(".cfi_undefined rip");
    await_input();
    count();
    rest();
    call_kernel(SYS_exit, 0, 0, 0);
}
