/* What a probed call costs, and how soon after a hit the rings are frozen. It is its own target. */
#include <json-c/json.h>

#include "common/text.h"
#include "tests/bench/measure.h"

/* A batch fits in the ring of hits, and the pause lets the daemon take it: none is dropped. */
enum { BATCHES = 21, BATCH_CALLS = 500, HITS = 51, PAUSE_US = 100000, SLOW_US = 5000 };

/* The kernel emulates a push, and has to step over most other instructions. */
void begins_with_push(void), begins_with_lea(void);
__asm__(".pushsection .text\n"
        ".type begins_with_push, @function\n"
        "begins_with_push: push %rbp; pop %rbp; ret\n"
        ".size begins_with_push, . - begins_with_push\n"
        ".type begins_with_lea, @function\n"
        "begins_with_lea: lea 1(%rdi), %rax; ret\n"
        ".size begins_with_lea, . - begins_with_lea\n"
        ".popsection");

static void print_call_time(void (*function)(void)) {
    _cleanup_(array_clear) Figures us = {0};

    for (int batch = 0; batch < BATCHES; batch++) {
        double start_ms = now_ms();

        for (int i = 0; i < BATCH_CALLS; i++)
            function();
        figures_add(&us, (now_ms() - start_ms) * 1000 / BATCH_CALLS);
        usleep(PAUSE_US);
    }
    printf("%f\n", figures_quantile(&us, 0.5));
}

static volatile int served;

__attribute__((noinline)) static void serve(void) {
    usleep(SLOW_US);
    served++;
}

static void play(const char *scene) {
    if (!streq(scene, "serve"))
        print_call_time(streq(scene, "begins_with_push") ? begins_with_push : begins_with_lea);
    else
        while (served < HITS) {
            usleep(PAUSE_US);
            serve();
        }
}

static char *trace(const char *scene, const char *trigger, const char *limit) {
    return output_of(ARGV(built("client/ptctl/ptctl"), "run", "--engine=sample", trigger, limit,
                          built("tests/bench/bench-triggers"), scene));
}

static void show_cost(const char *function) {
    _cleanup_free_ char *alone = output_of(ARGV(built("tests/bench/bench-triggers"), function));
    _cleanup_free_ char *call =
        trace(function, format("--on-call=%s", function), "--max-snapshots=1");
    _cleanup_free_ char *slow =
        trace(function, format("--on-slow=%s:1s", function), "--max-snapshots=1");

    printf("%s: %.1f us a call with --on-call, %.1f us with --on-slow\n", function,
           strtod(call, NULL) - strtod(alone, NULL), strtod(slow, NULL) - strtod(alone, NULL));
}

static int64_t number_at(json_object *root, const char *pointer) {
    json_object *value;

    return json_pointer_get(root, pointer, &value) < 0 ? 0 : json_object_get_int64(value);
}

static void show_delay(const char *trigger) {
    _cleanup_free_ char *recordings = trace("serve", trigger, "--min-interval=0s");
    _cleanup_(array_clear) Figures ms = {0};

    for (const char *path = strtok(recordings, "\n"); path; path = strtok(NULL, "\n")) {
        json_object *manifest = json_object_from_file(format("%s/manifest.json", path));
        int64_t hit_ns = number_at(manifest, "/trigger/timeNs");

        if (hit_ns)
            figures_add(&ms, (double)(number_at(manifest, "/frozenAt/ns") - hit_ns) / NS_PER_MS);
        json_object_put(manifest);
    }
    if (ms.count != HITS)
        die("%s made %zu recordings of %d hits", trigger, ms.count, HITS);
    expect_at_most(1, figures_quantile(&ms, 0.5),
                   "%s: median ms from the hit to frozen rings (90%% within %.2f, all within %.2f)",
                   trigger, figures_quantile(&ms, 0.9), figures_quantile(&ms, 1));
}

int main(int argc, char **argv) {
    if (argc == 2) {
        play(argv[1]);
        return EXIT_SUCCESS;
    }

    show_cost("begins_with_push");
    show_cost("begins_with_lea");
    show_delay("--on-call=serve");
    show_delay("--on-slow=serve:1ms");
    return verdict();
}
