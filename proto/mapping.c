#include "proto/mapping.h"

#include "common/text.h"

void mappings_clear(Mappings *mappings) {
    ARRAY_FOREACH(mapping, mappings)
        free(mapping->path);
    array_clear(mappings);
}

bool mapping_is_generated(const Mapping *mapping) {
    const char *path = mapping->path;

    if (skip_prefix(path, "/SYSV") || skip_prefix(path, "/memfd:") ||
        skip_prefix(path, "[anon_shmem:") || streq(path, "/dev/zero (deleted)"))
        return mapping->shared;
    return mapping->inode == 0 ? !streq(path, "[vdso]") : streq(path, "/anon_hugepage (deleted)");
}

bool mapping_is_named(const Mapping *mapping, const char *name) {
    const char *rest =
        skip_prefix(strchr(name, '/') ? mapping->path : path_basename(mapping->path), name);

    return mapping->inode && rest && (!*rest || strchr(".- ", *rest));
}

bool mapping_is_vdso(const Mapping *mapping) {
    return mapping->inode == 0 && streq(mapping->path, "[vdso]");
}
