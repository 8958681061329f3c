#include "daemon/engine/pt/pmu.h"

#include <cpuid.h>
#include <inttypes.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"

/* The largest block that the kernel's page allocator has. */
#define CONTIGUOUS_MAX_BYTES (4 * MIB)

enum {
    MTC_PERIOD = 3,    /* A packet every 2^3 crystal ticks, or about 300 ns. */
    CYC_THRESHOLD = 1, /* As fine as it goes. */
    PSB_PERIOD = 3,    /* A place where decoding can start every 2^(3+11) bytes. */
    PSB_PERIOD_BIAS = 11,
    MIN_PSBS_IN_RING_LOG2 = 4,

    /* MTC packets flow outside a filter too, and at the usual period fill 6 MB in a second. */
    FILTERED_MTC_PERIOD = 6,
};

/* A file that is absent reads as 0, which is what the kernel means by leaving it out. */
static uint32_t read_number(int dir_fd, const char *path, int base) {
    int64_t number = 0;

    read_number_at(dir_fd, path, base, &number);
    return (uint32_t)number;
}

/* "A" or "A<separator>B" after a prefix. B defaults to A. */
static bool read_pair(int dir_fd, const char *path, const char *prefix, uint32_t pair[2]) {
    _cleanup_free_ char *text = NULL;
    char *end;

    if (read_text_at(dir_fd, path, 64, &text) < 0 || !skip_prefix(text, prefix))
        return false;
    pair[0] = (uint32_t)strtoul(text + strlen(prefix), &end, 10);
    pair[1] = *end == '-' || *end == ':' ? (uint32_t)strtoul(end + 1, NULL, 10) : pair[0];
    return true;
}

static uint64_t read_format(int dir_fd, const char *path) {
    uint32_t bits[2];

    if (!read_pair(dir_fd, path, "config:", bits) || bits[0] > bits[1] || bits[1] > 63)
        return 0;
    return UINT64_MAX >> (63 - bits[1]) & UINT64_MAX << bits[0];
}

/* The kernel calls every core from Skylake to Comet Lake "skylake". */
static bool excludes_lbr(int dir_fd) {
    _cleanup_free_ char *core = NULL;

    return read_text_at(dir_fd, "../cpu/caps/pmu_name", 64, &core) >= 0 &&
           (skip_prefix(core, "broadwell") || skip_prefix(core, "skylake"));
}

bool cpu_is_virtual(void) {
    enum { HYPERVISOR_BIT = 1U << 31 };
    unsigned eax, ebx, ecx = 0, edx;

    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return ecx & HYPERVISOR_BIT;
}

static int explain_absence(Error *error) {
    unsigned eax, ebx = 0, ecx = 0, edx;

    __get_cpuid(0, &eax, &ebx, &ecx, &edx);
    if (ebx != signature_INTEL_ebx)
        return error_set(error, -EOPNOTSUPP, "Intel PT needs an Intel CPU, and this is none");
    if (cpu_is_virtual())
        return error_set(error, -EOPNOTSUPP,
                         "this virtual machine does not expose Intel PT (bare-metal hosts do)");
    return error_set(error, -EOPNOTSUPP,
                     "this CPU or kernel has no Intel PT (it takes Broadwell or later, and "
                     "CONFIG_PERF_EVENTS)");
}

int pt_pmu_read(const char *directory, PtPmu *ret, Error *error) {
    uint32_t ratio[2] = {0};
    int64_t type;

    _cleanup_close_ int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? negative_errno() : read_number_at(fd, "type", 10, &type);
    if (r == -ENOENT)
        return explain_absence(error);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", directory);

    read_pair(fd, "tsc_art_ratio", "", ratio);
    *ret = (PtPmu){
        .type = (uint32_t)type,
        .has_psb_cyc = read_number(fd, "caps/psb_cyc", 16),
        .has_mtc = read_number(fd, "caps/mtc", 16),
        .needs_contiguous_ring = !read_number(fd, "caps/topa_multiple_entries", 16),
        .excludes_lbr = excludes_lbr(fd),
        .psb_periods = read_number(fd, "caps/psb_periods", 16),
        .mtc_periods = read_number(fd, "caps/mtc_periods", 16),
        .cycle_thresholds = read_number(fd, "caps/cycle_thresholds", 16),
        .filters = read_number(fd, "caps/num_address_ranges", 16),
        .max_nonturbo_ratio = read_number(fd, "max_nonturbo_ratio", 10),
        .tsc_art_numerator = ratio[0],
        .tsc_art_denominator = ratio[1],
        .format.pt = read_format(fd, "format/pt"),
        .format.branch = read_format(fd, "format/branch"),
        .format.tsc = read_format(fd, "format/tsc"),
        .format.noretcomp = read_format(fd, "format/noretcomp"),
        .format.mtc = read_format(fd, "format/mtc"),
        .format.mtc_period = read_format(fd, "format/mtc_period"),
        .format.cyc = read_format(fd, "format/cyc"),
        .format.cyc_thresh = read_format(fd, "format/cyc_thresh"),
        .format.psb_period = read_format(fd, "format/psb_period"),
    };
    ret->filters = MIN(ret->filters, (uint32_t)PT_MAX_FILTERS);
    return 0;
}

/* MTC packets count crystal ticks, and are of no use without their ratio to the TSC. */
static bool offers_mtc(const PtPmu *pmu) {
    return pmu->has_mtc && pmu->format.mtc && pmu->mtc_periods && pmu->tsc_art_numerator &&
           pmu->tsc_art_denominator;
}

Timing pt_pmu_best_timing(const PtPmu *pmu, Timing wanted) {
    if (wanted == TIMING_HIGH && pmu->has_psb_cyc && pmu->format.cyc)
        return TIMING_HIGH;
    return wanted != TIMING_LOW && offers_mtc(pmu) ? TIMING_NORMAL : TIMING_LOW;
}

/* The largest legal value up to `wanted`, or else the smallest legal one. */
static uint32_t nearest_legal(uint32_t legal, int wanted) {
    uint32_t up_to_wanted = legal & ((2U << MAX(wanted, 0)) - 1);

    if (up_to_wanted)
        return 31 - (uint32_t)__builtin_clz(up_to_wanted);
    return legal ? (uint32_t)__builtin_ctz(legal) : 0;
}

static uint64_t place(uint64_t mask, uint32_t value) {
    return mask ? (uint64_t)value << __builtin_ctzll(mask) & mask : 0;
}

uint64_t pt_pmu_fit_ring(const PtPmu *pmu, uint64_t wanted, Strings *notes) {
    if (!pmu->needs_contiguous_ring || wanted <= CONTIGUOUS_MAX_BYTES)
        return wanted;

    strings_add(notes,
                "the PT buffer is %s, the most that this CPU can use: Broadwell needs each ring in "
                "one piece of physical memory",
                format_size(CONTIGUOUS_MAX_BYTES).text);
    return CONTIGUOUS_MAX_BYTES;
}

PtSettings pt_pmu_settings(const PtPmu *pmu, Timing timing, uint64_t buffer_bytes, bool filtered) {
    /* Return compression stays off. It saves bytes, but decoders disagree on it once a program
     * switches stacks, and a return without a packet of its own has no time of its own. */
    PtSettings settings = {
        .config = pmu->format.tsc | pmu->format.noretcomp,
        .buffer_bytes = buffer_bytes,
        .tsc = pmu->format.tsc,
        .mtc = timing != TIMING_LOW && offers_mtc(pmu),
        .cyc = timing == TIMING_HIGH,
        .return_compression = !pmu->format.noretcomp,
        .max_nonturbo_ratio = pmu->max_nonturbo_ratio,
        .tsc_art_numerator = pmu->tsc_art_numerator,
        .tsc_art_denominator = pmu->tsc_art_denominator,
    };

    /* The kernel takes these two together or not at all. Without them, it traces branches too. */
    if (pmu->format.pt && pmu->format.branch)
        settings.config |= pmu->format.pt | pmu->format.branch;
    if (settings.mtc) {
        settings.mtc_period =
            nearest_legal(pmu->mtc_periods, filtered ? FILTERED_MTC_PERIOD : MTC_PERIOD);
        settings.config |= pmu->format.mtc | place(pmu->format.mtc_period, settings.mtc_period);
    }
    if (settings.cyc)
        settings.config |=
            pmu->format.cyc |
            place(pmu->format.cyc_thresh, nearest_legal(pmu->cycle_thresholds, CYC_THRESHOLD));
    if (pmu->has_psb_cyc) {
        int fitting = __builtin_ctzll(buffer_bytes) - MIN_PSBS_IN_RING_LOG2 - PSB_PERIOD_BIAS;

        settings.config |= place(pmu->format.psb_period,
                                 nearest_legal(pmu->psb_periods, MIN(fitting, PSB_PERIOD)));
    }
    return settings;
}

struct perf_event_attr pt_pmu_event(const PtPmu *pmu, const PtSettings *settings) {
    return (struct perf_event_attr){
        .type = pmu->type,
        .config = settings->config,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

void pt_pmu_describe(const PtPmu *pmu, Error *ret) {
    error_format(ret, 0, "every call; --timing up to %s; %" PRIu32 " --filter ranges",
                 timing_names[pt_pmu_best_timing(pmu, TIMING_HIGH)], pmu->filters);
    if (pmu->needs_contiguous_ring)
        error_format(ret, 0, "%s; --buffer up to %s", ret->text,
                     format_size(CONTIGUOUS_MAX_BYTES).text);
    if (pmu->excludes_lbr)
        error_format(ret, 0,
                     "%s; while it records, nothing on this host can use LBR (perf record -b)",
                     ret->text);
}
