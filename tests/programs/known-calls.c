/* Says "ready", waits for a line or the end of its input, makes a known set of calls, says "done".
 */
#include <stdio.h>

static volatile unsigned long leaves;

static __attribute__((noinline)) void leaf(void) {
    leaves++;
}

/* A full binary tree: 2^depth calls of leaf(), and one less than twice as many of node(). */
static __attribute__((noinline)) void node(unsigned depth) {
    if (depth == 0) {
        leaf();
    } else {
        node(depth - 1);
        node(depth - 1);
    }
    __asm__ volatile(""); /* no tail calls */
}

int main(void) {
    setbuf(stdout, NULL);
    puts("ready");
    getchar();
    node(8);
    puts("done");
    getchar();
    return 0;
}
