/* What the commands that talk to the daemon share. */
#pragma once

#include "client/control/client.h"
#include "client/ptctl/commands.h"

#define SOURCE_LATEST "latest"

/* The first member of each such command's settings. */
typedef struct Remote {
    const char *socket;
    bool json;
} Remote;

extern const Option remote_options[];

/* For a command without operands or options of its own. Exits on a wrong call. */
Remote remote_parse(const Usage *usage, int argc, char **argv);

/* Connects, and makes one call. */
int remote_call(const Remote *remote, const char *method, const Schema *request_schema,
                const void *request, const Schema *reply_schema, void *ret, Error *error);

/* What the daemon has. Recordings go by path or by name, and begin with "latest". */
Choices session_choices, unit_choices, recording_choices, recording_name_choices;

/* One line. */
void print_json(const Schema *schema, const void *value);

/*
 * Tells on stderr how much time the recordings of the newest incident among these cover, and what
 * they lack. What is the same for a whole group is told once.
 */
void print_incident_notes(const RecordingInfos *recordings);
