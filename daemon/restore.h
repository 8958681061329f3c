/* Takes up what the previous daemon was recording. Each is an ordinary attach, with all its checks.
 */
#pragma once

#include "daemon/control/server.h"
#include "daemon/group/groups.h"

/* Runs the loop until that is done. One that takes long is left to finish by itself. */
int restore_sessions(const Server *server, Groups *groups, Error *error);
