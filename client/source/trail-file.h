/* The file that libpttrail writes under PTTRAIL_FILE, as a source. */
#pragma once

#include "client/trace/trace.h"

/* `fd` may be an O_PATH descriptor. */
bool trail_file_recognize(int fd);

/* Damage costs the chunks that it touches, and a warning. `file` must outlive the trace. */
int trail_file_read(Trace *trace, Bytes file, Error *error);
