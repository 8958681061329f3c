/* For a program whose incident must not begin before its victim waits. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

/* Its name must have no space in it. */
static inline bool is_asleep(pid_t pid) {
    char path[32], state = 0;

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    FILE *status = fopen(path, "re");
    if (!status || fscanf(status, "%*s %*s %c", &state) != 1)
        abort();
    fclose(status);
    return state == 'S';
}
