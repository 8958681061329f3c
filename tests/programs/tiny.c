/* The program in tests/recordings/version-1. It needs no libc, which keeps that recording small. */
#include <sys/syscall.h>
#include <time.h>

#define FRAME __attribute__((noinline)) static

static volatile unsigned long sink;

FRAME void call_kernel(long number, const void *argument) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(argument), "S"(0) : "rcx", "r11", "memory");
}

FRAME void count(void) {
    for (unsigned i = 0; i < 30 * 1000 * 1000; i++)
        sink += i;
}

FRAME void rest(void) {
    call_kernel(SYS_nanosleep, &(struct timespec){.tv_nsec = 10 * 1000 * 1000});
}

void begin(void);

void begin(void) {
    __asm__(".cfi_undefined rip");
    count();
    rest();
    call_kernel(SYS_exit, NULL);
}
