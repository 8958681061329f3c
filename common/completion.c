#include "common/completion.h"

#include "common/text.h"

/* The option with a value that `word` names, as "-o", "--output" or "--output=FILE", or NULL. */
static const Option *find_valued(const Option *const *options, const char *word) {
    for (; *options; options++) {
        const char *rest = skip_prefix(skip_prefix(word, "--") ?: "", (*options)->name);

        if ((rest && (!*rest || *rest == '=')) ||
            ((*options)->letter && streq(word, (char[]){'-', (*options)->letter, '\0'})))
            return (*options)->argument ? *options : NULL;
    }
    return NULL;
}

static const char *left_to_shell(const char *placeholder) {
    static const char *const kinds[][2] = {
        {"DIR", "directories"}, {"FILE", "files"},   {"PATH", "files"},
        {"SOURCE", "files"},    {"BEFORE", "files"}, {"PID", "pids"},
    };

    for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
        if (skip_prefix(placeholder, kinds[i][0]))
            return kinds[i][1];
    return "nothing";
}

/* In a LIST, the choices follow the items that have been typed. */
static void print_choices(const char *kind, Choices *choices, const char *typed_list) {
    const char *comma = strrchr(typed_list, ',');

    /* Listing them may wait on a daemon, until the shell gives up. */
    puts(kind);
    for (size_t i = 0; fflush(stdout) == 0 && choices && choices(i); i++)
        printf("%.*s%s\n", comma ? (int)(comma + 1 - typed_list) : 0, typed_list, choices(i));
}

static void print_values(const Option *option, const char *typed) {
    print_choices(streq(option->name, "unit") ? "units" : left_to_shell(option->argument),
                  option->choices, streq(option->argument, "LIST") ? typed : "");
}

void completion_print(const Usage *usage, const Option *const *options, char **words) {
    const Option *option = NULL;
    size_t last = 0;

    while (words[last + 1])
        last++;
    for (size_t i = 0; i <= last; i++) {
        bool dashes = i < last && streq(words[i], "--");

        if (!option && usage->options_come_first && (*words[i] != '-' || dashes)) {
            printf("command %zu\n", last + 1 - i - dashes);
            return;
        }
        if (i < last)
            option = option || strchr(words[i], '=') ? NULL : find_valued(options, words[i]);
    }

    const char *equals = strchr(words[last], '=');
    if (option) {
        print_values(option, words[last]);
    } else if (equals && (option = find_valued(options, words[last]))) {
        print_values(option, equals + 1);
    } else if (*words[last] == '-' || !usage->operands) {
        for (puts("nothing"); *options; options++)
            printf("--%s\t%s\n", (*options)->name, (*options)->help);
    } else {
        print_choices(left_to_shell(usage->operands), usage->choices, "");
    }
}
