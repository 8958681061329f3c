/* The ptgen command: runs a program, then writes out its streams and the truth about them. */
#include <getopt.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/rigs/ptgen/perf-data.h"
#include "tests/rigs/ptgen/recording.h"

enum { EXIT_USAGE = 2, MAX_PERIOD = 15, AWKWARD_INTERRUPTS = 20000 };

static const char usage[] =
    "Usage: ptgen [OPTION...] -o DIRECTORY [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs PROGRAM under qemu-x86_64 and makes the Intel PT packets that a CPU tracing user mode\n"
    "would. Threads are numbered from 0 as they begin. The new DIRECTORY gets:\n"
    "\n"
    "  N.pt        thread N's packets\n"
    "  N.truth     a line `thread TID`, then a line `KIND FROM TO NS OFFSET` for each event that\n"
    "              the packets hold. KIND is call, return, syscall, interrupt, signal, sigreturn,\n"
    "              overflow or psb. FROM and TO are addresses, in hex. OFFSET is a place in N.pt.\n"
    "  recording/  the same packets, the mapped files and any generated code, for ptctl\n"
    "\n"
    "  --timing none|tsc|mtc|cyc  each adds packets to the one before (default cyc)\n"
    "  --mtc-period N             an MTC every 2^N crystal ticks (default 3)\n"
    "  --psb-period N             a PSB about every 2^(N+11) bytes (default 3)\n"
    "  --noretcomp                do not compress returns\n"
    "  --long-tnt                 up to 47 branches in a TNT packet\n"
    "  --deferred-tips            let a TNT packet span indirect branches\n"
    "  --awkward                  as on hardware: a stray FUP in half the PSBs (erratum BDM70),\n"
    "                             changes of frequency, padding, long stays in the kernel, and\n"
    "                             unless told otherwise an interrupt every 20000 instructions\n"
    "  --skylake                  a direct branch out of the filter hides its target (SKL014)\n"
    "  --kernel                   trace a kernel too, that of tests/programs/kernel.S\n"
    "  --interrupts N             an interrupt about every N instructions\n"
    "  --overflows N              lose packets about every N instructions\n"
    "  --seed N                   for interrupts, overflows and PSBs\n"
    "  --filter START-END         trace only these addresses; END is exclusive\n"
    "  --tsc N                    the time stamp counter at the start\n"
    "  --limit BYTES              end the program when a stream is this long (K and M may follow)\n"
    "  --ring BYTES               keep only the end of each stream, as a full ring does\n"
    "  --perf-data                also write perf.data, for perf script --itrace=cr\n"
    "  --perf-form WORD,...       the same, in other forms than one snapshot of each thread:\n"
    "      pipe         as from perf record -o -\n"
    "      per-cpu      a stream for each CPU, and context switches\n"
    "      chunk=BYTES  a full trace, in records of this size\n"
    "      torn         which may end in the middle of a packet\n"
    "      snapshots    instead, after each chunk a snapshot of the last three\n"
    "      lossy        without the fifth chunk, or without the snapshots that hold it\n"
    "      family       later threads pose as child processes, which exec halfway through\n"
    "  --switches                 leave the CPU at every system call and interrupt\n"
    "\n"
    "The CPU runs one instruction a tick at 2.6 GHz: max_nonturbo_ratio is 26 and tsc_art_ratio\n"
    "216:2. There is no vDSO, and code outside files is traced but not saved. Child processes are\n"
    "not traced. If the program fails, the files are still written and ptgen exits with 1. After a\n"
    "fatal signal, each stream ends at its last system call or interrupt.\n";

typedef struct Options {
    Settings settings;
    const char *directory;
    uint64_t ring;
    bool perf_data;
    PerfForm perf_form;
} Options;

static bool parse_number(const char *text, uint64_t most, uint64_t *ret) {
    char *end;
    uint64_t value = strtoull(text, &end, 0);
    uint64_t unit = *end == 'K' ? KIB : *end == 'M' ? MIB : 1;

    if (end == text || end[unit > 1] != '\0' || value > most / unit)
        return false;
    *ret = value * unit;
    return true;
}

static bool parse_timing(const char *text, Timing *ret) {
    static const char *const names[] = {"none", "tsc", "mtc", "cyc"};

    for (Timing timing = TIMING_NONE; timing <= TIMING_CYC; timing++)
        if (strcmp(text, names[timing]) == 0) {
            *ret = timing;
            return true;
        }
    return false;
}

static bool parse_filter(const char *text, Settings *settings) {
    char *dash;

    settings->filter_start = strtoull(text, &dash, 0);
    return *dash == '-' && parse_number(dash + 1, UINT64_MAX, &settings->filter_end);
}

static bool parse_perf_form(const char *text, PerfForm *form) {
    static char *const words[] = {"pipe",   "per-cpu", "snapshots", "lossy",
                                  "family", "torn",    "chunk",     NULL};
    bool *const flags[] = {&form->pipe,  &form->per_cpu, &form->snapshots,
                           &form->lossy, &form->family,  &form->torn};
    _cleanup_free_ char *copy = strdup(text);

    for (char *rest = copy, *value; rest && *rest;) {
        int word = getsubopt(&rest, words, &value);

        if (word >= 0 && word < (int)ELEMENTSOF(flags))
            *flags[word] = true;
        else if (word < 0 || !value || !parse_number(value, SIZE_MAX, &form->chunk))
            return false;
    }
    return copy;
}

static bool parse_option(Options *options, int option, const char *value) {
    Settings *settings = &options->settings;

    switch (option) {
    case 'o':
        return (options->directory = value);
    case 't':
        return parse_timing(value, &settings->timing);
    case 'm':
        return parse_number(value, MAX_PERIOD, &settings->mtc_period);
    case 'p':
        return parse_number(value, MAX_PERIOD, &settings->psb_period);
    case 'n':
        return (settings->no_return_compression = true);
    case 'L':
        return (settings->long_tnt = true);
    case 'd':
        return (settings->deferred_tips = true);
    case 'a':
        settings->interrupt_every = settings->interrupt_every ?: AWKWARD_INTERRUPTS;
        return (settings->awkward = true);
    case 'S':
        return (settings->skylake = true);
    case 'k':
        return (settings->kernel = true);
    case 'i':
        return parse_number(value, UINT32_MAX, &settings->interrupt_every);
    case 'O':
        return parse_number(value, UINT32_MAX, &settings->overflow_every);
    case 's':
        return parse_number(value, UINT64_MAX, &settings->seed);
    case 'f':
        return parse_filter(value, settings);
    case 'T':
        return parse_number(value, INT64_MAX, &settings->first_tsc);
    case 'l':
        return parse_number(value, SPOOL_CAPACITY / 2, &settings->limit);
    case 'r':
        return parse_number(value, SIZE_MAX, &options->ring);
    case 'w':
        return (settings->always_switch = true);
    case 'F':
        return (options->perf_data = parse_perf_form(value, &options->perf_form));
    case 'P':
        return (options->perf_data = true);
    default:
        return false;
    }
}

/* Leaves optind at the program. */
static bool parse_options(Options *options, int argc, char **argv) {
    static const struct option table[] = {
        {"help", no_argument, NULL, 'h'},
        {"timing", required_argument, NULL, 't'},
        {"mtc-period", required_argument, NULL, 'm'},
        {"psb-period", required_argument, NULL, 'p'},
        {"noretcomp", no_argument, NULL, 'n'},
        {"long-tnt", no_argument, NULL, 'L'},
        {"deferred-tips", no_argument, NULL, 'd'},
        {"awkward", no_argument, NULL, 'a'},
        {"skylake", no_argument, NULL, 'S'},
        {"kernel", no_argument, NULL, 'k'},
        {"interrupts", required_argument, NULL, 'i'},
        {"overflows", required_argument, NULL, 'O'},
        {"seed", required_argument, NULL, 's'},
        {"filter", required_argument, NULL, 'f'},
        {"tsc", required_argument, NULL, 'T'},
        {"limit", required_argument, NULL, 'l'},
        {"ring", required_argument, NULL, 'r'},
        {"perf-form", required_argument, NULL, 'F'},
        {"switches", no_argument, NULL, 'w'},
        {"perf-data", no_argument, NULL, 'P'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "+ho:", table, NULL)) >= 0;) {
        if (option == 'h') {
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
        if (!parse_option(options, option, optarg)) {
            fprintf(stderr, "ptgen: cannot use %s; see ptgen --help\n", argv[optind - 1]);
            return false;
        }
    }
    if (!options->directory || optind == argc)
        fputs("ptgen: name a directory with -o, and a program; see ptgen --help\n", stderr);
    return options->directory && optind < argc;
}

static void write_truth(const RunThread *thread, FILE *file) {
    static const char *const kinds[] = {
        [TRUTH_CALL] = "call",           [TRUTH_RETURN] = "return", [TRUTH_SYSCALL] = "syscall",
        [TRUTH_INTERRUPT] = "interrupt", [TRUTH_SIGNAL] = "signal", [TRUTH_SIGRETURN] = "sigreturn",
        [TRUTH_OVERFLOW] = "overflow",   [TRUTH_PSB] = "psb",
    };

    fprintf(file, "thread %d\n", thread->tid);
    for (const Truth *truth = thread->truths; truth < thread->truths + thread->n_truths; truth++)
        fprintf(file, "%s 0x%" PRIx64 " 0x%" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
                kinds[truth->kind], truth->from, truth->to, run_ns(truth->tsc),
                truth->offset - thread->cut);
}

static FILE *create_numbered(size_t number, const char *suffix) {
    char name[32];

    snprintf(name, sizeof(name), "%zu.%s", number, suffix);
    return fopen(name, "wxe");
}

static int finish_file(FILE *file) {
    return fflush(file) != 0 || ferror(file) ? negative_errno() : 0;
}

static int write_thread(const RunThread *thread, size_t number) {
    _cleanup_fclose_ FILE *stream = create_numbered(number, "pt");
    _cleanup_fclose_ FILE *truth = create_numbered(number, "truth");
    if (!stream || !truth)
        return negative_errno();

    fwrite(thread->stream.data, 1, thread->stream.size, stream);
    write_truth(thread, truth);

    int r = finish_file(stream);
    return r < 0 ? r : finish_file(truth);
}

static int write_perf_data(const Run *run, const PerfForm *form) {
    _cleanup_fclose_ FILE *file = fopen("perf.data", "wxe");
    if (!file)
        return negative_errno();

    int r = perf_data_write(run, form, file);
    return r < 0 ? r : finish_file(file);
}

static int generate(const Options *options, char **command, Error *error) {
    _cleanup_(run_clear) Run run = {.settings = options->settings};
    char directory[PATH_MAX];

    if (mkdir(options->directory, 0777) < 0 || !realpath(options->directory, directory))
        return error_set_errno(error, negative_errno(), "cannot create %s", options->directory);

    int r = run_program(&run, directory, command, error);
    if (r < 0)
        return r;
    run_cut_to_ring(&run, options->ring);

    r = chdir(directory) < 0 ? negative_errno() : 0;
    for (size_t i = 0; r >= 0 && i < run.threads.count; i++)
        r = write_thread(&run.threads.items[i], i);
    if (r >= 0 && options->perf_data)
        r = write_perf_data(&run, &options->perf_form);
    if (r < 0)
        return error_set_errno(error, r, "cannot write in %s", directory);

    r = recording_write(&run, "recording", error);
    if (r < 0)
        return r;

    if (WIFSIGNALED(run.status))
        return error_set(error, -ECHILD, "%s died of signal %d", run.name, WTERMSIG(run.status));
    if (run.status != 0)
        return error_set(error, -ECHILD, "%s exited with %d", run.name, WEXITSTATUS(run.status));
    return 0;
}

int main(int argc, char **argv) {
    Options options = {
        .settings.timing = TIMING_CYC,
        .settings.mtc_period = 3,
        .settings.psb_period = 3,
        .settings.limit = SPOOL_CAPACITY / 2,
        .settings.filter_end = UINT64_MAX,
        .settings.first_tsc = UINT64_C(1) << 40,
        .ring = SIZE_MAX,
    };
    Error error;

    if (!parse_options(&options, argc, argv))
        return EXIT_USAGE;
    if (generate(&options, argv + optind, &error) < 0) {
        fprintf(stderr, "ptgen: %s\n", error.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
