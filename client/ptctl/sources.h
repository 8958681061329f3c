/* From the words that name sources on a command line to their paths. */
#pragma once

#include "client/ptctl/remote.h"

#define SOURCE_LATEST_INCIDENT "latest-incident"

bool is_incident_id(const char *word);

typedef struct Sources {
    Strings paths; /* For sources_open(). Never empty. */
    char *name;    /* To name an output after: "incident-ID", or else the first path. */
} Sources;

/*
 * The path that `word` stands for, to be freed. Unless a file is so named, the daemon at `socket`
 * (NULL for the usual one) is asked about "latest" and about the bare name of a recording.
 */
int source_resolve(const char *socket, const char *word, char **ret, Error *error);

/*
 * What the operands stand for, for as long as the process lives. Each may also be an incident's ID
 * or "latest-incident". Prints any error, and exits. It may be called twice.
 */
const Sources *source_operands(const Usage *usage, Operands operands);
