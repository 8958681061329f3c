#include "client/ptctl/commands.h"
#include "common/text.h"

static const struct {
    const char *name;
    Command *run;
    const char *summary;
} commands[] = {
    {"decode", command_decode, "Turn a recording into a timeline"},
    {"report", command_report, "Show where a recording's time went"},
    {"help", NULL, "Show this help"},
};

static const Usage usage = {.command = "ptctl"};

int fail(const Error *error) {
    print_note("%s", error->text);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 1 && i < ELEMENTSOF(commands); i++)
        if (commands[i].run && streq(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    return usage_error(&usage, "no such command");
}
