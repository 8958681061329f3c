/* The paths of cgroups, and the IDs of containers as their runtimes write them there. */
#pragma once

#include "common/error.h"

enum { CONTAINER_ID_DIGITS = 64, CONTAINER_SHORT_ID_DIGITS = 12 };

/* Gives "/a/b" for that, "a/b/", "/sys/fs/cgroup/a/b" and "0::/a/b". */
int cgroup_path_complete(const char *given, char **ret, Error *error);

/* Whether `path`, which may be NULL, is `top` or lies below it. */
bool cgroup_is_within(const char *path, const char *top);

/* An ID or its start, in lower case. It may come as Kubernetes has it, after "containerd://". */
int container_id_complete(const char *given, char **ret, Error *error);

/* Whether a cgroup of this name is the top one of a container whose ID starts so. */
bool cgroup_is_container(const char *name, const char *id);

/* How much of a path, which may be NULL, leads to such a cgroup. 0 if it lies in none. */
size_t cgroup_container_length(const char *path, const char *id);
