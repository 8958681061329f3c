/*
 * The daemon's log: structured entries under the journal, lines on stderr otherwise. Either can
 * block, so a thread of its own writes them. When it falls far behind, entries are dropped and
 * counted.
 */
#pragma once

#include <sys/types.h>
#include <syslog.h>

#include "common/macro.h"

/* Which session an entry is about. */
typedef struct LogSubject {
    const char *session;
    pid_t pid;
    uid_t owner;
} LogSubject;

int log_open(void);
void log_close(void);

/* `subject` may be NULL. Any thread may call this. */
void log_about(const LogSubject *subject, int priority, const char *format, ...) _printf_(3, 4);
