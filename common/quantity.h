/* Numbers, sizes and durations, as people type and read them. */
#pragma once

#include "common/error.h"

/* A whole decimal number within [min, max]. */
int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret, Error *error);

/* "4096", "64K", "4m", "1.5 MiB", "2GB". All units are powers of 1024. */
int parse_size(const char *text, uint64_t *ret, Error *error);

/* "500us", "1.5s", "5 min", "1h30m", "7d". Only 0 may go without a unit. */
int parse_duration(const char *text, uint64_t *ret_ns, Error *error);

/* "10%", "2.5 %", "10". In thousandths of a percent, from 1 to 100,000. */
int parse_percentage(const char *text, uint32_t *ret, Error *error);
enum { PERCENT = 1000, HUNDRED_PERCENT = 100 * PERCENT };

/* Returned by value, so that `format_size(n).text` can be passed straight to printf(). */
typedef struct QuantityText {
    char text[24];
} QuantityText;

QuantityText format_size(uint64_t bytes);  /* "4 MiB" */
QuantityText format_duration(uint64_t ns); /* "1.25 ms" */
