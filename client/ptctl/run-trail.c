#include "client/ptctl/run-trail.h"

#include <sys/mman.h>

#include "common/io.h"
#include "common/symbols/elf-symbols.h"
#include "common/text.h"
#include "proto/trail.h"

/* The hooks' own section says so even in a static program that has been stripped. */
static bool has_hooks(const char *program) {
    _cleanup_close_ int path_fd = open(program, O_PATH | O_CLOEXEC), fd = reopen_regular(path_fd);
    _cleanup_(elf_endp) Elf *elf = NULL;
    size_t names;
    Error ignored;

    if (fd < 0 || elf_open_x86_64(fd, &elf, &ignored) < 0 || elf_getshdrstrndx(elf, &names) < 0)
        return false;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) &&
            streq(elf_strptr(elf, names, header.sh_name) ?: "", TRAIL_HOOKS_SECTION))
            return true;
    }
    return false;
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
