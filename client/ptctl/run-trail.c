#include "client/ptctl/run-trail.h"

#include <sys/mman.h>

#include "common/io.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/section.h"
#include "proto/trail.h"

/* The hooks' own section says so even in a static program that has been stripped. */
static bool has_hooks(const char *program) {
    _cleanup_close_ int fd = open_regular_at(AT_FDCWD, program);
    _cleanup_(elf_endp) Elf *elf = NULL;
    Error ignored;

    return fd >= 0 && elf_open_x86_64(fd, &elf, &ignored) >= 0 &&
           section_exists(elf, TRAIL_HOOKS_SECTION);
}

bool run_wants_trail(const AttachRequest *request, const char *program) {
    const char *file = getenv("PTTRAIL_FILE");

    if (file && *file)
        return false;
    if (request->engines.count == 0 || strings_contain(&request->engines, "auto"))
        return has_hooks(program);
    return strings_contain(&request->engines, "trail");
}

/* If this fails, the daemon finds no area and says so. The mapping tells it to look. */
void run_prepare_trail(void) {
    int fd = trail_area_create();

    if (fd >= 0 && fcntl(fd, F_SETFD, 0) == 0)
        (void)mmap(NULL, sizeof(TrailHeader), PROT_READ, MAP_SHARED, fd, 0);
}
