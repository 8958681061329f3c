/* ptctl: finds the command and runs it. */
#include "client/ptctl/remote.h"
#include "common/completion.h"
#include "common/text.h"

static const struct {
    const char *name;
    Command *run;
    const char *summary;
} commands[] = {
    {"attach", command_attach, "Start recording running processes"},
    {"run", command_run, "Record a command from its start to its exit"},
    {"snapshot", command_snapshot, "Write a session's recent past to a recording"},
    {"arm", command_arm, "Add triggers to a session"},
    {"stop", command_stop, "End a session"},
    {"list", command_list, "Show the sessions"},
    {"recordings", command_recordings, "Show the stored recordings"},
    {"rm", command_rm, "Delete recordings"},
    {"watch", command_watch, "Print each recording as it lands"},
    {"doctor", command_doctor, "Tell what this host can do, and how to fix what it cannot"},
    {"report", command_report, "Show where a recording's time went"},
    {"diff", command_diff, "Show what changed from one recording to another"},
    {"view", command_view, "Open a recording's timeline in a browser"},
    {"decode", command_decode, "Turn a recording into a timeline or a picture"},
};

static const char *command_choice(size_t index) {
    static char line[128];

    if (index >= ELEMENTSOF(commands))
        return NULL;
    snprintf(line, sizeof(line), "%s\t%s", commands[index].name, commands[index].summary);
    return line;
}

static const Usage usage = {"ptctl", "COMMAND", .options = {remote_options},
                            .choices = command_choice};

int fail(const Error *error) {
    print_note("%s", error->text);
    return EXIT_FAILURE;
}

static int print_help(void) {
    puts("Usage: ptctl [--socket PATH] COMMAND [OPTION...]\n\n"
         "A flight recorder for Linux processes.\n\nCommands:");
    for (size_t i = 0; i < ELEMENTSOF(commands); i++)
        printf("  %-12s%s\n", commands[i].name, commands[i].summary);
    puts("\nExample:\n  ptctl attach 4242\n  ptctl report \"$(ptctl snapshot 4242)\"\n\n"
         "'ptctl COMMAND --help' tells more.");
    return EXIT_SUCCESS;
}

static Command *find_command(const char *name) {
    for (size_t i = 0; i < ELEMENTSOF(commands); i++)
        if (streq(name, commands[i].name))
            return commands[i].run;
    return NULL;
}

/* Takes --socket and --json before the command too. Returns the index of the first other word. */
static int skip_leading_options(int argc, char **argv, bool *json) {
    int i = 1;

    for (; i < argc; i++) {
        if (streq(argv[i], "--json"))
            *json = true;
        else if (skip_prefix(argv[i], "--socket="))
            setenv("PTTRACE_SOCKET", skip_prefix(argv[i], "--socket="), true);
        else if (streq(argv[i], "--socket") && i + 1 < argc)
            setenv("PTTRACE_SOCKET", argv[++i], true);
        else
            break;
    }
    return i;
}

/* Passes the words after the command on to it. The last word is the one being typed. */
static int complete(int argc, char **argv) {
    bool json;
    int first = 1 + skip_leading_options(argc - 2, argv + 1, &json);
    Command *command = first < argc - 1 ? find_command(argv[first]) : NULL;

    if (!command) {
        options_parse(&usage, argc, argv, NULL);
        return EXIT_SUCCESS;
    }

    /* A --socket anywhere says which daemon to ask for names. */
    for (int i = first; i < argc - 1; i++)
        skip_leading_options(argc - 1 - i, argv + i, &json);
    argv[first] = COMPLETE_OPTION;
    return command(argc - first + 1, argv + first - 1);
}

static int dispatch(int argc, char **argv) {
    bool json = false;
    int first = skip_leading_options(argc, argv, &json);
    if (first == argc)
        return usage_error(&usage, "no command given");

    char *name = argv[first];
    if (streq(name, "help") && first + 1 < argc && find_command(argv[first + 1]))
        return find_command(argv[first + 1])(2, (char *[]){argv[first + 1], "--help", NULL});
    if (streq(name, "help") || streq(name, "--help") || streq(name, "-h"))
        return print_help();
    if (streq(name, "--version"))
        return puts("ptctl " PTTRACE_VERSION) < 0;

    Command *command = find_command(name);
    if (!command)
        return usage_error(&usage, "unknown %s '%s'", *name == '-' ? "option" : "command", name);
    if (json) {
        argv[first--] = "--json";
        argv[first] = name;
    }
    return command(argc - first, argv + first);
}

int main(int argc, char **argv) {
    bool completing = argc > 2 && streq(argv[1], COMPLETE_OPTION);
    int status = completing ? complete(argc, argv) : dispatch(argc, argv);

    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
        print_note("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
