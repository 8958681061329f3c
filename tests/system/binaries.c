#include "tests/system/binaries.h"

#include <elf.h>

#include "common/io.h"

bool wants_every_toolchain(void) {
    return getenv("PTTRACE_EVERY_TOOLCHAIN");
}

void move(const char *from, const char *to) {
    cr_assert_eq(make_directories(format("%.*s", (int)(path_basename(to) - to), to), 0755), 0);
    cr_assert_eq(rename(from, to), 0);
}

void drop_section_headers(const char *path) {
    Bytes file = read_file(path);
    Elf64_Ehdr *header = (Elf64_Ehdr *)file.data;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(file.data + header->e_phoff);
    size_t size = 0;

    for (size_t i = 0; i < header->e_phnum; i++)
        size = MAX(size, segments[i].p_offset + segments[i].p_filesz);
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    write_file(path, file.data, size);
}

int64_t line_with(const char *path, const char *text) {
    const char *at = read_text(path), *found = strstr(at, text);
    int64_t line = 1;

    cr_assert_not_null(found, "%s lacks %s", path, text);
    for (; at < found; at++)
        line += *at == '\n';
    return line;
}

double share_of_stacks(const char *folded, const char *part, const char *whole) {
    char *rest = format("%s", folded);
    double all = 0, right = 0;

    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, part) || strstr(line, "[preempted]") || strstr(line, "[blocked]"))
            continue;

        double weight = strtod(strrchr(line, ' '), NULL);
        all += weight;
        right += strstr(line, whole) ? weight : 0;
    }
    return all > 0 ? 100 * right / all : 0;
}
