#include "client/ptctl/self-test.h"

#include <cpuid.h>
#include <sys/utsname.h>

#include "client/ptctl/self-test-trial.h"
#include "client/ptctl/table.h"
#include "common/io.h"
#include "common/text.h"

#define PT_DIRECTORY "/sys/bus/event_source/devices/intel_pt"

static const Trial trials[] = {
    {"pt", FEATURE_CALLS},
    {"pt", FEATURE_PROBE},
    {"pt", FEATURE_FILTER},
    {"trail", FEATURE_CALLS, PROGRAM_WITH_SPANS},
    {"trail", FEATURE_PROBE, PROGRAM_WITH_SPANS},
    {"sample", FEATURE_CALLS, PROGRAM_SLOW},
    {"sample", FEATURE_PROBE, PROGRAM_SLOW},
};

static const char *const feature_names[] = {"calls", "probe", "filter"};
static const char *const outcome_names[] = {"passed", "failed", "unchecked", NULL};

typedef struct Check {
    char *name;
    Outcome outcome;
    char *detail;
} Check;

typedef struct SelfTest {
    char *versions;
    char *kernel;
    char *cpu;
    bool stand_in;
    ARRAY(Check) checks;
    char *verdict;
} SelfTest;

// clang-format off
static const Schema check_schema = SCHEMA(Check,
    FIELD(Check, name, "name"),
    ENUM_FIELD(Check, outcome, "result", outcome_names),
    FIELD(Check, detail, "detail"));

static const Schema self_test_schema = SCHEMA(SelfTest,
    FIELD(SelfTest, versions, "versions"),
    FIELD(SelfTest, kernel, "kernel"),
    FIELD(SelfTest, cpu, "cpu"),
    FIELD(SelfTest, stand_in, "standIn"),
    OBJECTS_FIELD(SelfTest, checks, "checks", check_schema),
    FIELD(SelfTest, verdict, "verdict"));
// clang-format on

/* The kernel's own driver registers only on a CPU that says it has PT. */
static bool pt_is_stand_in(void) {
    enum { EXTENDED_FEATURES = 7, PT_BIT = 1U << 25 };
    unsigned eax, ebx = 0, ecx, edx;

    __get_cpuid_count(EXTENDED_FEATURES, 0, &eax, &ebx, &ecx, &edx);
    return access(PT_DIRECTORY, F_OK) == 0 && !(ebx & PT_BIT);
}

static char *describe_cpu(void) {
    enum { SIGNATURE = 1, HYPERVISOR_BIT = 1U << 31, BRAND_PARTS = 3 };
    const unsigned first_brand_leaf = 0x80000002;
    unsigned brand[BRAND_PARTS + 1][4] = {0}, eax = 0, ebx, ecx = 0, edx;

    for (unsigned i = 0; i < BRAND_PARTS; i++)
        __get_cpuid(first_brand_leaf + i, &brand[i][0], &brand[i][1], &brand[i][2], &brand[i][3]);
    __get_cpuid(SIGNATURE, &eax, &ebx, &ecx, &edx);
    return text_format("%s, signature %#x%s", text_trim((char *)brand), eax,
                       ecx & HYPERVISOR_BIT ? ", in a virtual machine" : "");
}

static bool cpu_can_filter(void) {
    int64_t ranges = 0;

    read_number_at(AT_FDCWD, PT_DIRECTORY "/caps/num_address_ranges", 16, &ranges);
    return ranges > 0;
}

/* Why this host cannot run the trial, or NULL. */
static const char *obstacle(const Trial *trial, const DiagnoseReply *host) {
    const EngineInfo *engine = NULL;

    ARRAY_FOREACH(candidate, &host->engines)
        if (streq(candidate->name, trial->engine))
            engine = candidate;
    if (!engine)
        return "the daemon has no such engine";
    if (!engine->usable)
        return engine->detail;
    if (trial->feature == FEATURE_PROBE && !host->triggers.usable)
        return host->triggers.detail ?: "the daemon has no triggers";
    if (trial->feature == FEATURE_FILTER && !cpu_can_filter())
        return "this CPU cannot filter by address";
    return NULL;
}

static void run_trials(Client *client, const DiagnoseReply *host, SelfTest *test) {
    if (ARRAY_RESERVE(&test->checks, ELEMENTSOF(trials)) < 0)
        return;

    for (size_t i = 0; i < ELEMENTSOF(trials); i++) {
        Trial trial = trials[i];
        const char *why_not = obstacle(&trial, host);
        Error detail;

        trial.stand_in = test->stand_in && streq(trial.engine, "pt");
        Outcome outcome = why_not ? OUTCOME_UNCHECKED : trial_run(&trial, client, &detail);
        test->checks.items[test->checks.count++] =
            (Check){text_format("%s %s", trial.engine, feature_names[trial.feature]), outcome,
                    strdup(why_not ?: detail.text)};
    }
}

static int give_verdict(SelfTest *test) {
    size_t counts[OUTCOME_UNCHECKED + 1] = {0};

    ARRAY_FOREACH(check, &test->checks)
        counts[check->outcome]++;
    test->verdict =
        text_format("%s (%zu passed, %zu failed, %zu unchecked)",
                    counts[OUTCOME_FAILED] > 0      ? "FAILED"
                    : counts[OUTCOME_PASSED] == 0   ? "nothing could be checked"
                    : counts[OUTCOME_UNCHECKED] > 0 ? "no failure, but not everything was checked"
                                                    : "everything works",
                    counts[OUTCOME_PASSED], counts[OUTCOME_FAILED], counts[OUTCOME_UNCHECKED]);
    return counts[OUTCOME_PASSED] > 0 && counts[OUTCOME_FAILED] == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_self_test(const SelfTest *test) {
    _cleanup_(table_clear) Table table =
        table_with((const char *[]){"CHECK", "RESULT", "DETAIL", NULL});

    printf("%s\n%s on %s\n", test->versions ?: "", test->kernel ?: "", test->cpu ?: "");
    if (test->stand_in)
        puts("The Intel PT device is a stand-in, and no hardware: this CPU has none.");
    putchar('\n');
    ARRAY_FOREACH(check, &test->checks) {
        table_add(&table, "%s", check->name ?: "");
        table_add(&table, "%s", outcome_names[check->outcome]);
        table_add(&table, "%s", check->detail ?: "");
    }
    table_print(&table);
    printf("\nVerdict: %s\n", test->verdict ?: "");
}

int self_test(const Remote *remote) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    _cleanup_(diagnose_reply_clear) DiagnoseReply host = {0};
    struct utsname names;
    Error error;

    if (client_connect(remote->socket, &client, &error) < 0 ||
        client_call(&client, "Diagnose", &empty_schema, NULL, &diagnose_reply_schema, &host,
                    &error) < 0)
        return fail(&error);

    uname(&names);
    SelfTest test = {
        .versions = text_format("ptctl " PTTRACE_VERSION ", pttraced %s %s root", host.version,
                                host.privileged ? "as" : "without"),
        .kernel = text_format("Linux %s", names.release),
        .cpu = describe_cpu(),
        .stand_in = pt_is_stand_in(),
    };
    run_trials(&client, &host, &test);

    int status = give_verdict(&test);
    if (remote->json)
        print_json(&self_test_schema, &test);
    else
        print_self_test(&test);
    schema_clear(&self_test_schema, &test);
    return status;
}
