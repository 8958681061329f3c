/* The few names that come closest to one that was not found, closest first. */
#pragma once

#include <stdint.h>

enum { MAX_NEAR_NAMES = 3 };

typedef struct NearNames {
    struct {
        uint32_t distance;
        char text[124];
    } items[MAX_NEAR_NAMES]; /* An empty text ends them. */
} NearNames;

void near_names_add(NearNames *near, uint32_t distance, const char *text);
