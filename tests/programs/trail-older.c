/* Stays in main() and serve(). For each line of input it makes a call, or with "spin" never stops.
 */
#include <pttrail.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long steps;
static volatile int spinning = 1;
static jmp_buf landing;

APART static void step(void) {
    steps++;
}

APART static void leap(void) {
    longjmp(landing, 1);
}

/* Its first call is under way when the test attaches, and is left by a jump. */
APART static void await_line(char *line, int size) {
    puts("ready");
    if (fgets(line, size, stdin))
        leap();
}

APART PTTRAIL_SKIP static int read_line(char *line, int size) {
    puts("done");
    return fgets(line, size, stdin) != NULL;
}

APART __attribute__((cold)) PTTRAIL_SKIP static void pause_rarely(void) {
    usleep(1000);
}

APART static void serve(void) {
    static char line[16];

    if (setjmp(landing) == 0)
        await_line(line, sizeof(line));
    do {
        if (strcmp(line, "pause\n") == 0)
            pause_rarely(); /* gcc moves this to serve.cold. */
        step();
    } while (strcmp(line, "spin\n") == 0 ? spinning : read_line(line, sizeof(line)));
}

int main(void) {
    setlinebuf(stdout);
    serve();
    steps++;
    return 0;
}
