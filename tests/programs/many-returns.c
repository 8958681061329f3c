/* Calls a slow function that has more returns than a thread has hardware breakpoints. */
#include <unistd.h>

int many_returns(useconds_t us);

__asm__(".text\n"
        ".type many_returns, @function\n"
        "many_returns: push %rbp; call usleep@PLT; pop %rbp\n"
        ".irp value, 1, 2, 3, 4, 5; cmp $\\value, %eax; jne 1f; ret; 1:; .endr\n"
        "ret\n"
        ".size many_returns, . - many_returns");

int main(void) {
    volatile int failed = many_returns(3000000);

    return failed;
}
