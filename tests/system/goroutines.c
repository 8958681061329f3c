/* Parked goroutines, at a snapshot and in a slow call. */
#include "common/io.h"
#include "tests/support/puppet.h"
#include "tests/system/binaries.h"
#include "tests/system/verdict.h"

SUITE(goroutines);

#define SOURCE source_path("tests/programs/bank.go")
#define BINARY program("bank-go")
#define NOT_SHOWN "parked goroutines of"

static Child *bank_start(void) {
    return target_start(ARGV(BINARY));
}

static const char *stack_of(json_object *group) {
    return json_to_line(json_at(group, "/stack"));
}

/* NULL if the report lacks that. */
static json_object *find_in_report(const char *recording, const char *pointer) {
    json_object *found = NULL;

    json_pointer_get(report_of(recording), pointer, &found);
    return found;
}

static size_t length_of(json_object *groups) {
    return groups ? json_object_array_length(groups) : 0;
}

/* The first with this function in its stack, or NULL. */
static json_object *group_in(json_object *groups, const char *function) {
    for (size_t i = 0; i < length_of(groups); i++)
        if (strstr(stack_of(json_object_array_get_idx(groups, i)), format("\"%s\"", function)))
            return json_object_array_get_idx(groups, i);
    return NULL;
}

static json_object *parked_in(const char *recording) {
    return find_in_report(recording, "/goroutines/parked");
}

static int64_t count_in(json_object *groups, const char *function) {
    json_object *group = group_in(groups, function);

    return group ? int_at(group, "/count") : 0;
}

/* A goroutine that has been started is not parked at once. */
static const char *snapshot_with(const char *session, const char *function, int64_t count) {
    const char *recording;

    AWAIT(count_in(parked_in(recording = snapshot(session)), function) == count);
    return recording;
}

static const char *waiting_line(void) {
    return format("main.readBalance (bank.go:%jd)", line_with(SOURCE, "The wait."));
}

static void assert_listed(const char *configuration, const char *binary) {
    daemon_start(configuration);
    Child *bank = target_start(ARGV(program(binary)));
    const char *session = attach(bank, "--engine", "sample");

    puppet_do(bank, "park 300");
    puppet_do(bank, "jam 7");
    const char *recording;
    json_object *parked;
    AWAIT(count_in(parked = parked_in(recording = snapshot(session)), "main.awaitOrder") == 300 &&
          count_in(parked, "main.readBalance") == 7);
    Result report = ptctl("report", recording);

    cr_assert_str_eq(text_at(group_in(parked, "main.awaitOrder"), "/reason"), "chan receive");
    assert_contains(stack_of(group_in(parked, "main.readBalance")),
                    "\"main.handleRequest\",\"main.readBalance\",\"sync.(*Mutex).Lock\"");
    assert_contains(text_at(group_in(parked, "main.readBalance"), "/stack/0"), "runtime.goexit");
    cr_assert_null(group_in(parked, "runtime.forcegchelper"));
    assert_contains(ok(report), "300  chan receive\n           main.awaitOrder (bank.go:");
    assert_lacks(report.err, NOT_SHOWN);

    assert_contains(incident_screen(ARGV(recording)), "7 goroutines waited for a lock");
    assert_contains(incident_screen(ARGV(recording)), waiting_line());
    AWAIT(strstr(ok(ptctl("report", snapshot(session))),
                 "In the last second the process ran mostly in\n    main.mergePages"));
}

Test(goroutines, a_snapshot_lists_them_by_stack_and_reason) {
    assert_listed(NULL, "bank-go");
}

Test(goroutines, that_takes_neither_the_hooks_nor_a_fixed_address) {
    assert_listed(NO_HOOKS, "bank-go-pie");
}

static size_t count_recordings(void) {
    return length_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings");
}

static const char *record_slow_request(const char *binary, const char *command) {
    Child *bank = target_start(ARGV(program(binary)));

    puppet_do(bank, "park 10");
    const char *session = attach(bank, "--engine=sample", "--frequency=999", "--max-snapshots=1",
                                 "--on-slow=main.handleRequest:200ms");
    snapshot(session); /* It waits until the worker has the binary. */

    size_t before = count_recordings();
    puppet_do(bank, command);
    const char *recording = await_recording(before + 1);
    ok(ptctl("stop", session));
    child_finish(bank);
    return recording;
}

/*
 * The looks must come while the call lasts, and work shows only if it gets a CPU. A crowded machine
 * promises neither, so the request is repeated until the first screen has both texts.
 */
static const char *record_until_shown(const char *binary, const char *command, const char *wait,
                                      const char *cause) {
    if (geteuid() != 0)
        cr_skip_test("probes need root");
    daemon_start(NULL);

    for (uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);;) {
        const char *recording = record_slow_request(binary, command);
        const char *screen = incident_screen(ARGV(recording));

        if (strstr(screen, wait) && strstr(screen, cause))
            return recording;
        cr_log_info("repeating the request, after:\n%s", screen);
        pause_or_give_up(began_ns, format("'%s' and '%s' are in:\n%s", wait, cause, screen));
    }
}

static const char *record_wait_for_ledger(const char *command, const char *cause) {
    const char *recording =
        record_until_shown("bank-go", command, "with 3 others for a lock", cause);
    json_object *call = json_at(report_of(recording), "/goroutines/slowCall");
    const char *screen = first_screen(recording);

    cr_assert_gt(count_in(json_at(call, "/places"), "main.readBalance"), 0);
    cr_assert_eq(count_in(json_at(call, "/parked"), "main.readBalance"), 4);
    assert_contains(screen, waiting_line());
    assert_lacks(screen, "runtime.goexit");
    assert_lacks(screen, "awaitOrder");
    return recording;
}

Test(goroutines, a_slow_call_shows_its_mutex_and_what_ran_meanwhile) {
    const char *recording = record_wait_for_ledger("compact 4", "main.compactLedger");
    const char *folded = ok(ptctl("decode", recording, "--format", "folded", "-o", "-"));

    cr_assert_geq(share_of_stacks(folded, "main.mergePages",
                                  ";main.keepLedger;main.compactLedger;main.mergePages"),
                  95, "%.6000s", folded);
}

Test(goroutines, a_holder_that_was_parked_itself_is_shown_too) {
    const char *recording = record_wait_for_ledger("audit 4", "main.callAuditor");

    cr_assert_eq(
        count_in(find_in_report(recording, "/goroutines/slowCall/parked"), "main.callAuditor"), 1);
    assert_lacks(first_screen(recording), "WaitGroup");
}

Test(goroutines, a_call_that_stays_parked_is_shown_as_well) {
    assert_contains(first_screen(record_wait_for_ledger("jam 4", "main.compactForEver")),
                    "has not returned");
}

Test(goroutines, without_dwarf_one_note_says_what_to_do_and_no_thread_is_blamed) {
    const char *recording = record_until_shown("bank-go-no-dwarf", "audit 4",
                                               "goroutine was mostly off", "is not known");
    Result report = ptctl("report", recording);

    cr_assert_eq(count_lines(report.err, "without -ldflags=-s or -w"), 1, "%s", report.err);
    assert_lacks(first_screen(recording), "runtime.futex");
    assert_lacks(ok(report), "GOROUTINES");
}

Test(goroutines, an_unknown_version_gets_a_note_and_no_list) {
    const char *copy = scratch("bank");

    daemon_start(NULL);
    ok(run("cp", BINARY, copy));
    ok(run("perl", "-0777", "-pi", "-e", "s/(\\xff Go buildinf:.{19}go1\\.)../${1}99/s", copy));
    Child *bank = target_start(ARGV(copy));

    puppet_do(bank, "park 3");
    Result report = ptctl("report", snapshot(attach(bank, "--engine", "sample")));

    cr_assert_eq(count_lines(report.err, NOT_SHOWN " Go 1.99"), 1, "%s", report.err);
    assert_lacks(ok(report), "GOROUTINES");
}

/* Returns how many of the groups are blue ones that wait for their turn. */
static size_t assert_unmixed(json_object *groups) {
    size_t blue = 0;

    for (size_t i = 0; i < length_of(groups); i++) {
        json_object *group = json_object_array_get_idx(groups, i);
        const char *stack = stack_of(group);

        if (!strstr(stack, "main.blue"))
            continue;
        assert_lacks(stack, "main.red");
        if (strstr(stack,
                   "\"main.blue\",\"runtime.chanrecv1\",\"runtime.chanrecv\",\"runtime.gopark\"")) {
            assert_contains(stack, "\"main.changeColours\",\"main.blue\"");
            blue++;
        }
    }
    return blue;
}

Test(goroutines, one_that_moves_is_never_given_a_mixed_stack) {
    size_t rounds_with_blue = 0;

    daemon_start(NULL);
    Child *bank = bank_start();
    const char *session = attach(bank, "--engine", "sample");

    puppet_do(bank, "churn 40");
    AWAIT((rounds_with_blue += assert_unmixed(parked_in(snapshot(session))) > 0) == 5);
}

/* How many are read depends on the machine, as there is a limit on time too. */
Test(goroutines, past_the_limits_they_are_only_counted) {
    enum { LIMIT = 100000, STARTED = LIMIT + 500 };
    const char *recording;

    daemon_start(NULL);
    Child *bank = bank_start();

    puppet_do(bank, format("park %d", STARTED));
    const char *session = attach(bank, "--engine", "sample");
    int64_t listed;
    AWAIT((listed = count_in(parked_in(recording = snapshot(session)), "main.awaitOrder")) > 0 &&
          listed + int_at(report_of(recording), "/goroutines/notListed") >= STARTED);
    cr_assert_lt(listed, LIMIT);
    assert_contains(ok(ptctl("report", recording)), "Not listed: ");
}

static off_t address_of(const char *variable) {
    return (off_t)strtoull(ok(run("sh", "-c", "nm \"$0\" | grep \" $1$\"", BINARY, variable)), NULL,
                           16);
}

static uint64_t peek(int fd, off_t address) {
    uint64_t word;

    cr_assert_eq(pread(fd, &word, sizeof(word), address), sizeof(word));
    return word;
}

static void poke(int fd, off_t address, uint64_t word) {
    cr_assert_eq(pwrite(fd, &word, sizeof(word), address), sizeof(word));
}

/* Every Go has the stack's two ends in its goroutine's first words, and soon after sp and pc. */
static void scribble_on_goroutines(int fd, uint64_t count) {
    static const off_t offsets[] = {0, 8, 56, 64};
    uint64_t length = peek(fd, address_of("runtime.allglen"));
    uint64_t list = peek(fd, address_of("runtime.allgptr"));
    unsigned seed = 1;

    for (uint64_t i = length - count; i < length; i++) {
        off_t slot = (off_t)(list + i * sizeof(uint64_t)), goroutine = (off_t)peek(fd, slot);
        uint64_t noise = (uint64_t)rand_r(&seed) << i % 40;

        poke(fd, i % 5 == 4 ? slot : goroutine + offsets[i % 5], noise);
    }
}

Test(goroutines, a_process_that_scribbles_on_them_spoils_only_its_own) {
    setenv("GOGC", "off", true); /* The collector would end it. */
    Child *daemon = daemon_start(NULL);
    Child *vandal = bank_start(), *neighbour = bank_start();
    const char *its = attach(vandal, "--engine", "sample", "--name", "vandal");
    const char *other = attach(neighbour, "--engine", "sample", "--name", "neighbour");
    _cleanup_close_ int fd = open(format("/proc/%d/mem", vandal->pid), O_RDWR | O_CLOEXEC);

    puppet_do(vandal, "park 200");
    puppet_do(neighbour, "park 20");
    snapshot_with(its, "main.awaitOrder", 200);
    const char *workers = history_workers(daemon);

    scribble_on_goroutines(fd, 100);
    const char *recording;
    AWAIT(count_in(parked_in(recording = snapshot(its)), "main.awaitOrder") >= 100);
    cr_assert_geq(int_at(report_of(recording), "/goroutines/notListed"), 40);

    poke(fd, address_of("runtime.allglen"), UINT64_MAX);
    assert_contains(ptctl("report", snapshot(its)).err, "its list of them could not be read");

    snapshot_with(other, "main.awaitOrder", 20);
    cr_assert_str_eq(history_workers(daemon), workers);
}
