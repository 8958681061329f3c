/* Where the kernel would bind a filter's range, and what a filtered ring is taken to hold. */
#include <sys/sysmacros.h>

#include "daemon/engine/pt/contents.h"
#include "daemon/engine/pt/kernel-filter.h"
#include "tests/support/support.h"

SUITE(pt_filter);

#define OTHER_FILE "1000-9000 r--p 00000000 fe:01 8 /other\n"
#define HEADERS(end) "10000-" end " r--p 00000000 fe:01 7 /lib\n"
#define TEXT "21000-25000 r-xp 00001000 fe:01 7 /lib\n"
#define DATA "25000-26000 r--p 00004000 fe:01 7 /lib\n"

static FilterRange in_text(uint64_t start, uint64_t end) {
    return (FilterRange){{start, end}, {0x21000, 0x25000}, makedev(0xfe, 1), 7, start - 0x20000};
}

static uint64_t to_skip(uint64_t start, uint64_t end, const char *maps) {
    FilterRange range = in_text(start, end);

    return kernel_filter_bytes_to_skip(&range, maps);
}

Test(pt_filter, a_range_must_not_touch_the_segment_before_its_own) {
    const char *adjacent = OTHER_FILE HEADERS("11000") TEXT DATA;
    const char *sharing_a_page = HEADERS("12000") TEXT DATA;

    cr_assert_eq(to_skip(0x21010, 0x21100, adjacent), 0);
    cr_assert_eq(to_skip(0x21000, 0x25000, adjacent), 1);
    cr_assert_eq(to_skip(0x21000, 0x25000, sharing_a_page), 0x1001);
    cr_assert_eq(to_skip(0x21010, 0x21100, sharing_a_page), UINT64_MAX);
    cr_assert_eq(to_skip(0x22001, 0x22100, sharing_a_page), 0);
}

Test(pt_filter, a_range_does_not_bind_past_its_mapping_or_under_a_view_of_the_whole_file) {
    cr_assert_eq(to_skip(0x24000, 0x25001, TEXT DATA), UINT64_MAX);
    cr_assert_eq(to_skip(0x23000, 0x23100, HEADERS("19000") TEXT), UINT64_MAX);
    cr_assert_eq(to_skip(0x23000, 0x23100, OTHER_FILE), UINT64_MAX);
    cr_assert_eq(to_skip(0x23000, 0x23100, NULL), UINT64_MAX);
}

Test(pt_filter, addresses_follow_their_code_across_an_exec) {
    FilterRange range = in_text(0x22000, 0x22100);
    Mapping mappings[] = {
        {0x21000, 0x25000, 0x1000, range.device, 8},
        {0x71000, 0x75000, 0x1000, range.device, 7},
    };
    AddressRange now;

    cr_assert_eq(filter_range_follow(&range, &(Mappings){mappings, 2}, &now), 0);
    cr_assert(now.start == 0x72000 && now.end == 0x72100);
    cr_assert_eq(filter_range_follow(&range, &(Mappings){mappings, 1}, &now), -ENOENT);
}

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define TSC_TMA_CBR "\x19\x11\x11\x11\x11\x11\x11\x11\x02\x73\x11\x11\x00\x11\x00\x02\x03\x11\x00"
#define HEADER PSB TSC_TMA_CBR "\x02\x23"
#define CYC_MTC_PAD "\x0f\x11\x10\x59\x11\x00"
#define TIP_PGE "\x31\x00\x10"
#define CONTENTS(text) pt_contents((Bytes){(const uint8_t *)(text), sizeof(text) - 1})

Test(pt_filter, only_timing_packets_count_as_never_entered) {
    cr_assert_eq(CONTENTS(""), PT_HOLDS_NOTHING);
    cr_assert_eq(CONTENTS(HEADER CYC_MTC_PAD HEADER), PT_HOLDS_TIMING);
    cr_assert_eq(CONTENTS("\x11" HEADER CYC_MTC_PAD), PT_HOLDS_TIMING, "a wrapped ring");
    cr_assert_eq(CONTENTS(HEADER CYC_MTC_PAD TIP_PGE), PT_HOLDS_MORE);
    cr_assert_eq(CONTENTS(HEADER "\x02\xf3"), PT_HOLDS_MORE, "an overflow may hide branches");
    cr_assert_eq(CONTENTS(CYC_MTC_PAD), PT_HOLDS_MORE, "without a PSB, nothing can be told");
}
