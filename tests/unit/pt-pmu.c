/* The PT configuration that follows from what sysfs says. */
#include "daemon/engine/pt/pmu.h"

#include "tests/support/support.h"

SUITE(pt_pmu);

enum {
    PT = 1 << 0,
    CYC = 1 << 1,
    MTC = 1 << 9,
    TSC = 1 << 10,
    NORETCOMP = 1 << 11,
    BRANCH = 1 << 13,
    ALWAYS = PT | BRANCH | TSC | NORETCOMP,
    MTC_PERIOD_SHIFT = 14,
    CYC_THRESH_SHIFT = 19,
    PSB_PERIOD_SHIFT = 24,
};

static void write_pairs(const char *const *pairs) {
    for (; *pairs; pairs += 2)
        write_text(scratch(format("intel_pt/%s", pairs[0])), format("%s\n", pairs[1]));
}

static PtPmu pmu_with(const char *const *capabilities) {
    PtPmu pmu;
    Error error;

    ok(run("mkdir", "-p", scratch("intel_pt/caps"), scratch("intel_pt/format"),
           scratch("cpu/caps")));
    write_pairs(ARGV("type", "10", "format/pt", "config:0", "format/cyc", "config:1", "format/mtc",
                     "config:9", "format/tsc", "config:10", "format/noretcomp", "config:11",
                     "format/branch", "config:13", "format/mtc_period", "config:14-17",
                     "format/cyc_thresh", "config:19-22", "format/psb_period", "config:24-27"));
    write_pairs(capabilities);
    cr_assert_eq(pt_pmu_read(scratch("intel_pt"), &pmu, &error), 0, "%s", error.text);
    cr_assert_eq(pmu.type, 10);
    return pmu;
}

static uint64_t config_for(const PtPmu *pmu, Timing wanted, uint64_t buffer_bytes) {
    return pt_pmu_settings(pmu, pt_pmu_best_timing(pmu, wanted), buffer_bytes, false).config;
}

Test(pt_pmu, a_skylake_offers_every_timing) {
    PtPmu pmu = pmu_with(ARGV("caps/psb_cyc", "1", "caps/mtc", "1", "caps/psb_periods", "3f",
                              "caps/mtc_periods", "249", "caps/cycle_thresholds", "3fff",
                              "tsc_art_ratio", "216:2"));
    uint64_t low = ALWAYS | 3 << PSB_PERIOD_SHIFT, normal = low | MTC | 3 << MTC_PERIOD_SHIFT;

    cr_assert_eq(config_for(&pmu, TIMING_LOW, 4 * MIB), low);
    cr_assert_eq(config_for(&pmu, TIMING_NORMAL, 4 * MIB), normal);
    cr_assert_eq(config_for(&pmu, TIMING_HIGH, 4 * MIB), normal | CYC | 1 << CYC_THRESH_SHIFT);
    cr_assert_eq(config_for(&pmu, TIMING_LOW, 4 * KIB), ALWAYS, "a small ring needs close PSBs");
}

Test(pt_pmu, a_broadwell_gets_no_bit_that_it_would_refuse) {
    PtPmu pmu = pmu_with(ARGV("caps/psb_cyc", "0", "caps/mtc", "0", "tsc_art_ratio", "0:0"));

    cr_assert_eq(pt_pmu_best_timing(&pmu, TIMING_HIGH), TIMING_LOW);
    cr_assert_eq(config_for(&pmu, TIMING_HIGH, 4 * MIB), ALWAYS);
}

Test(pt_pmu, periods_are_legal_even_where_the_usual_one_is_not) {
    PtPmu pmu = pmu_with(ARGV("caps/psb_cyc", "0", "caps/mtc", "1", "caps/mtc_periods", "240",
                              "tsc_art_ratio", "168:2"));

    cr_assert_eq(config_for(&pmu, TIMING_HIGH, 4 * MIB), ALWAYS | MTC | 6 << MTC_PERIOD_SHIFT);
}

Test(pt_pmu, a_filter_slows_the_timing_packets) {
    PtPmu pmu =
        pmu_with(ARGV("caps/mtc", "1", "caps/mtc_periods", "249", "tsc_art_ratio", "216:2"));
    PtSettings settings = pt_pmu_settings(&pmu, TIMING_NORMAL, 4 * MIB, true);

    cr_assert_eq(settings.config, ALWAYS | MTC | 6 << MTC_PERIOD_SHIFT);
    cr_assert_eq(settings.mtc_period, 6);
}

static const char *description_of(const char *core, const char *multiple_entries) {
    PtPmu pmu = pmu_with(
        ARGV("../cpu/caps/pmu_name", core, "caps/topa_multiple_entries", multiple_entries));
    Error description;

    pt_pmu_describe(&pmu, &description);
    return format("%s", description.text);
}

Test(pt_pmu, doctor_hears_of_lbr_and_of_small_rings_only_where_they_matter) {
    assert_contains(description_of("broadwell", "0"), "--buffer up to 4");
    assert_contains(description_of("broadwell", "0"), "LBR");
    assert_lacks(description_of("skylake", "1"), "--buffer");
    assert_contains(description_of("skylake", "1"), "LBR");
    assert_lacks(description_of("icelake", "1"), "LBR");
}
