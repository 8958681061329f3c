#include "client/decode/pt/pt-config.h"

#include "client/decode/pt/pt-clock.h"
#include "common/text.h"

enum { FILTER_TRACES_RANGE = 1, MAX_FILTER_RANGES = 4 };

/* What libipt 2.2 knows of the family 6 models that are newer than 2.0.5. */
static struct pt_errata newer_errata(uint8_t model) {
    switch (model) {
    case 0xaa:
    case 0xac:
    case 0xb5:
    case 0xb7:
    case 0xba:
    case 0xbd:
    case 0xc5:
    case 0xc6:
    case 0xcc:
    case 0xd5:
        return (struct pt_errata){.bdm70 = 1, .skd022 = 1, .apl11 = 1};
    case 0xad:
    case 0xae:
    case 0xcf:
        return (struct pt_errata){.bdm70 = 1, .skd022 = 1, .skz84 = 1};
    case 0xaf:
    case 0xb6:
    case 0xdd:
        return (struct pt_errata){.apl11 = 1};
    default:
        return (struct pt_errata){0};
    }
}

static void set_cpu(struct pt_config *config, const Cpu *cpu) {
    if (!cpu->vendor || !streq(cpu->vendor, "GenuineIntel"))
        return;

    config->cpu = (struct pt_cpu){pcv_intel, cpu->family, cpu->model, cpu->stepping};
    if (pt_cpu_errata(&config->errata, &config->cpu) < 0 && cpu->family == 6)
        config->errata = newer_errata(cpu->model);
}

/* With erratum SKL014, only the ranges tell at which branch tracing stopped. */
static void set_filters(struct pt_conf_addr_filter *filter, const AddressRanges *ranges) {
    enum { BITS_PER_RANGE = 4 };
    uint64_t *first[] = {&filter->addr0_a, &filter->addr1_a, &filter->addr2_a, &filter->addr3_a};
    uint64_t *last[] = {&filter->addr0_b, &filter->addr1_b, &filter->addr2_b, &filter->addr3_b};

    for (size_t i = 0; i < MIN(ranges->count, MAX_FILTER_RANGES); i++) {
        *first[i] = ranges->items[i].start;
        *last[i] = ranges->items[i].end - 1;
        filter->config.addr_cfg |= (uint64_t)FILTER_TRACES_RANGE << i * BITS_PER_RANGE;
    }
}

bool pt_filter_passes(const PtSettings *settings, uint64_t address) {
    const AddressRanges *ranges = &settings->filters;

    for (size_t i = 0; i < MIN(ranges->count, MAX_FILTER_RANGES); i++)
        if (address >= ranges->items[i].start && address <= ranges->items[i].end - 1)
            return true;
    return false;
}

struct pt_config pt_config_for(const Manifest *manifest, Bytes stream) {
    const PtSettings *settings = &manifest->pt;
    struct pt_config config;

    pt_config_init(&config);
    config.begin = (uint8_t *)stream.data; /* Only an encoder writes there. */
    config.end = config.begin + stream.size;
    config.cpuid_0x15_ebx = settings->tsc_art_numerator;
    config.cpuid_0x15_eax = settings->tsc_art_denominator;
    config.mtc_freq = pt_mtc_period(settings);
    config.nom_freq = settings->max_nonturbo_ratio;
    set_cpu(&config, &manifest->host.cpu);
    config.errata.bdm70 = true; /* Harmless on any CPU, and pt-piece.c assumes it. */
    set_filters(&config.addr_filter, &settings->filters);
    return config;
}
