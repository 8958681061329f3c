#include "client/decode/pt/pt-mismatches.h"

#include "common/lock.h"
#include "common/text.h"

enum {
    FEWEST_TO_TELL = 8,
    SMALLEST_SHARE =
        20, /* One in so many. A wrong file also causes a few in those that it calls. */
};

void mismatches_clear(Mismatches *mismatches) {
    array_clear(&mismatches->files);
}

int mismatches_count(Mismatches *mismatches, const char *path) {
    LOCK_SCOPE(&mismatches->lock);

    mismatches->total++;
    ARRAY_FOREACH(file, &mismatches->files)
        if (streq(file->path, path)) {
            file->count++;
            return 0;
        }
    return ARRAY_PUSH(&mismatches->files, (FileMismatches){path, 1});
}

/* It goes first, as only so many warnings are shown. */
static int warn_of(const char *path, Strings *warnings) {
    if (strings_add(warnings,
                    "%s probably differs from the file that was traced, as the trace keeps "
                    "contradicting its code; distrust its calls, or see --symfs",
                    path) < 0)
        return -ENOMEM;

    char *warning = warnings->items[warnings->count - 1];
    memmove(warnings->items + 1, warnings->items, (warnings->count - 1) * sizeof(warning));
    warnings->items[0] = warning;
    return 0;
}

int mismatches_warn(Mismatches *mismatches, Strings *warnings) {
    LOCK_SCOPE(&mismatches->lock);

    ARRAY_FOREACH(file, &mismatches->files)
        if (file->count >= MAX(FEWEST_TO_TELL, mismatches->total / SMALLEST_SHARE) &&
            !TAKE(file->told, true) && warn_of(file->path, warnings) < 0)
            return -ENOMEM;
    return 0;
}
