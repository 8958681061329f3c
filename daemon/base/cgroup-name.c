#include "daemon/base/cgroup-name.h"

#include <ctype.h>
#include <limits.h>

#include "common/text.h"

#define HEXADECIMAL "0123456789abcdef"

static const char *skip_mount_point(const char *path) {
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd",
                                         "/sys/fs/cgroup"};

    for (size_t i = 0; i < ELEMENTSOF(mounts); i++)
        if (cgroup_is_within(path, mounts[i]))
            return path + strlen(mounts[i]);
    return skip_prefix(path, "0::") ?: path;
}

int cgroup_path_complete(const char *given, char **ret, Error *error) {
    char path[PATH_MAX / 2] = "/";
    size_t length = 0;

    if (!*given || strlen(given) >= sizeof(path) - 1 || strchr(given, '\n'))
        return error_set(error, -EINVAL, "'%.80s' is not the path of a cgroup", given);
    for (const char *name = skip_mount_point(given); *(name += strspn(name, "/"));) {
        size_t size = strcspn(name, "/");

        if (size <= 2 && strspn(name, ".") == size)
            return error_set(error, -EINVAL,
                             "'%.80s' is not the path of a cgroup: it has . or .. in it", given);
        length += (size_t)snprintf(path + length, sizeof(path) - length, "/%.*s", (int)size, name);
        name += size;
    }
    return text_assign(ret, path) < 0 ? error_oom(error) : 0;
}

bool cgroup_is_within(const char *path, const char *top) {
    const char *rest = path ? skip_prefix(path, top) : NULL;

    return rest && (!*rest || *rest == '/' || streq(top, "/"));
}

int container_id_complete(const char *given, char **ret, Error *error) {
    const char *scheme_end = strstr(given, "://");
    _cleanup_free_ char *id = strdup(scheme_end ? scheme_end + strlen("://") : given);
    if (!id)
        return error_oom(error);

    for (char *c = id; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (!*id || id[strspn(id, HEXADECIMAL)] || strlen(id) > CONTAINER_ID_DIGITS)
        return error_set(
            error, -EINVAL,
            "'%.80s' is not a container's ID, which is hexadecimal; 'docker ps' or its like shows that",
            given);
    return text_assign(ret, id) < 0 ? error_oom(error) : 0;
}

/*
 * With systemd's driver the name is PREFIX-ID.scope, and with the other the ID, maybe after a
 * prefix. containerd also writes SLICE:cri-containerd:ID. The conmon of Podman and CRI-O is no part
 * of it.
 */
bool cgroup_is_container(const char *name, const char *id) {
    static const char *const prefixes[] = {"docker-", "cri-containerd-", "nerdctl-", "crio-",
                                           "libpod-", "crun-",           "runc-"};
    const char *colon = strrchr(name, ':'), *digits = colon ? colon + 1 : name;

    for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
        digits = skip_prefix(name, prefixes[i]) ?: digits;

    size_t length = strspn(digits, HEXADECIMAL);
    return length >= CONTAINER_SHORT_ID_DIGITS &&
           (!digits[length] || streq(digits + length, ".scope")) && skip_prefix(digits, id);
}

size_t cgroup_container_length(const char *path, const char *id) {
    char name[NAME_MAX + 1];

    for (const char *at = path; at && *at; at = strchr(at + 1, '/')) {
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(at + 1, "/"), at + 1);
        if (cgroup_is_container(name, id))
            return (size_t)(at + 1 - path) + strlen(name);
    }
    return 0;
}
