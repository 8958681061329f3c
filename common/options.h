/* Command lines. One table for each command drives its parser, its --help and its completion. */
#pragma once

#include "common/array.h"
#include "common/error.h"

enum { EXIT_USAGE = 2 };

typedef struct Option Option;

/* Reads `value`, which is NULL for a flag, into `member`. */
typedef int OptionParser(const char *value, void *member, Error *error);

/* Lists the words that may stand somewhere: number `index`, or NULL after the last. */
typedef const char *Choices(size_t index);

struct Option {
    const char *name;     /* Without the dashes. */
    const char *argument; /* Such as "SIZE"; NULL for a flag. */
    const char *help;
    OptionParser *parse;
    size_t offset; /* Of the member, within the struct given to options_parse(). */
    char letter;
    Choices *choices; /* For completion; may be NULL. */
};

OptionParser option_flag;     /* bool */
OptionParser option_string;   /* const char *, pointing into argv */
OptionParser option_text;     /* char *, a copy */
OptionParser option_count;    /* uint32_t, above 0 */
OptionParser option_size;     /* uint64_t, above 0 */
OptionParser option_duration; /* uint64_t */
OptionParser option_label;    /* Labels, from K=V */

/* The index of `value` among the choices, in any letter case. The error lists them. */
int option_choose(Choices *choices, const char *value, Error *error);

enum { USAGE_MAX_TABLES = 3 };

typedef struct Usage {
    const char *command;  /* "ptctl stop" */
    const char *operands; /* "WHICH" */
    const char *summary;
    const char *example;
    const Option *options[USAGE_MAX_TABLES]; /* Each ends with a NULL name. */
    size_t bases[USAGE_MAX_TABLES];          /* Where each table's offsets count from. */
    bool options_come_first;                 /* The first operand ends them, as for env(1). */
    Choices *choices;                        /* Of operands, likewise. */
} Usage;

typedef struct Operands {
    char **items; /* Ends with NULL, as argv does. */
    size_t count;
} Operands;

/* Answers --help, --version and --complete itself, and exits. Exits with 2 on a wrong call. */
Operands options_parse(const Usage *usage, int argc, char **argv, void *settings);

/* Says what is wrong with the call and where help is. Returns EXIT_USAGE. */
int usage_error(const Usage *usage, const char *format, ...) _printf_(2, 3);
