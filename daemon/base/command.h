/* The command that runs after each recording, as a configuration file gives it. */
#pragma once

#include "common/options.h"
#include "common/schema.h"

typedef struct Command {
    bool given; /* With no words, it switches off the daemon's own. */
    Strings words;
    uint64_t timeout_ns; /* 0 if not given. */
} Command;

DECLARE_SCHEMA(Command, command)

/* after-recording and after-recording-timeout, within a Command. */
extern const Option command_keys[];

/* With {path} and {name} filled in. The path comes last if no word asks for it. */
int command_expand(const Command *command, const char *recording, Strings *ret);
