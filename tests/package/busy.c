/* Something to record. It works for a while and says so, at first and for each byte of input. */
#include <stdio.h>
#include <time.h>

__attribute__((noinline)) static void crunch(void) {
    for (volatile int i = 0; i < 1000000; i++) {
    }
}

static void crunch_for_a_while(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
        crunch();
}

int main(void) {
    do
        crunch_for_a_while();
    while (puts("worked") >= 0 && fflush(stdout) == 0 && getchar() != EOF);
    return 0;
}
