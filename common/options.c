#include "common/options.h"

#include <getopt.h>

#include "common/completion.h"
#include "common/labels.h"
#include "common/quantity.h"
#include "common/text.h"

enum { MAX_OPTIONS = 48, FIRST_LONG_CODE = 256, HELP_COLUMN = 26 };

int option_flag(_unused_ const char *value, void *member, _unused_ Error *error) {
    *(bool *)member = true;
    return 0;
}

int option_string(const char *value, void *member, Error *error) {
    *(const char **)member = value;
    return *value ? 0 : error_set(error, -EINVAL, "the value is empty");
}

int option_text(const char *value, void *member, Error *error) {
    return text_assign(member, value) < 0 ? error_oom(error) : 0;
}

int option_count(const char *value, void *member, Error *error) {
    uint64_t count = 0;
    int r = parse_number(value, 1, INT32_MAX, &count, error);

    *(uint32_t *)member = (uint32_t)count;
    return r;
}

int option_size(const char *value, void *member, Error *error) {
    int r = parse_size(value, member, error);

    if (r >= 0 && *(uint64_t *)member == 0)
        return error_set(error, -EINVAL, "the size must be above 0");
    return r;
}

int option_duration(const char *value, void *member, Error *error) {
    return parse_duration(value, member, error);
}

int option_label(const char *value, void *member, Error *error) {
    _cleanup_free_ char *copy = strdup(value);
    if (!copy)
        return error_oom(error);

    char *rest = copy, *key = text_trim(strsep(&rest, "="));
    if (!rest || !*key)
        return error_set(error, -EINVAL, "'%s' is not of the form KEY=VALUE", value);
    return labels_set(member, key, text_trim(rest)) < 0 ? error_oom(error) : 0;
}

int option_choose(Choices *choices, const char *value, Error *error) {
    error_format(error, 0, "'%s' is not one of", value);
    for (int i = 0; choices(i); i++) {
        if (strcasecmp(choices(i), value) == 0)
            return i;
        error_format(error, 0, "%s%s %s", error->text, i > 0 ? "," : "", choices(i));
    }
    return -EINVAL;
}

int usage_error(const Usage *usage, const char *format, ...) {
    Error problem;

    FORMAT_ARGUMENTS(problem.text, format);
    print_note("%s; see '%s --help'", problem.text, usage->command);
    return EXIT_USAGE;
}

static const Option help_option = {"help", NULL, "Show this help", .letter = 'h'};
static const Option version_option = {"version", NULL, "Show the version"};

/* A command's options in one list, and in the two forms that getopt_long() wants. */
typedef struct Tables {
    const Option *all[MAX_OPTIONS + 1];
    size_t offsets[MAX_OPTIONS];
    size_t count;
    struct option longs[MAX_OPTIONS + 1];
    char letters[2 * MAX_OPTIONS + sizeof("+:")];
} Tables;

static void tables_add(Tables *tables, const Option *option, size_t base) {
    size_t index = tables->count++, used = strlen(tables->letters);

    tables->all[index] = option;
    tables->offsets[index] = base + option->offset;
    tables->longs[index] = (struct option){
        .name = option->name,
        .has_arg = option->argument ? required_argument : no_argument,
        .val = option->letter ? option->letter : FIRST_LONG_CODE + (int)index,
    };
    tables->letters[used] = option->letter;
    if (option->letter && option->argument)
        tables->letters[used + 1] = ':';
}

static void tables_init(Tables *tables, const Usage *usage) {
    *tables = (Tables){0};
    snprintf(tables->letters, sizeof(tables->letters), "%s:", usage->options_come_first ? "+" : "");
    for (size_t i = 0; i < USAGE_MAX_TABLES; i++)
        for (const Option *option = usage->options[i]; option && option->name; option++)
            tables_add(tables, option, usage->bases[i]);
    tables_add(tables, &help_option, 0);
    tables_add(tables, &version_option, 0);
}

static const Option *tables_find(const Tables *tables, int code, size_t *ret_offset) {
    for (size_t i = 0; i < tables->count; i++)
        if (tables->longs[i].val == code) {
            *ret_offset = tables->offsets[i];
            return tables->all[i];
        }
    return NULL;
}

static void print_help(const Usage *usage, const Tables *tables) {
    printf("Usage: %s [OPTION...]%s%s\n\n%s\n\nOptions:\n", usage->command,
           usage->operands ? " " : "", usage->operands ?: "", usage->summary);
    for (size_t i = 0; i < tables->count; i++) {
        const Option *option = tables->all[i];
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

        width += printf("--%s %s", option->name, option->argument ?: "");
        if (width + 2 > HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
    printf("\nExample:\n  %s\n", usage->example);
}

Operands options_parse(const Usage *usage, int argc, char **argv, void *settings) {
    Tables tables;
    Error error;

    tables_init(&tables, usage);
    if (argc > 2 && streq(argv[1], COMPLETE_OPTION)) {
        completion_print(usage, tables.all, argv + 2);
        exit(EXIT_SUCCESS);
    }

    optind = 0;
    for (int code; (code = getopt_long(argc, argv, tables.letters, tables.longs, NULL)) >= 0;) {
        size_t offset = 0;
        const Option *option = tables_find(&tables, code, &offset);

        if (code == ':')
            exit(usage_error(usage, "%s needs a value", argv[optind - 1]));
        if (!option && optopt > 0 && optopt < FIRST_LONG_CODE)
            exit(usage_error(usage, "unknown option '-%c'", optopt));
        if (!option)
            exit(usage_error(usage, "unknown option '%s'", argv[optind - 1]));
        if (option == &help_option) {
            print_help(usage, &tables);
            exit(EXIT_SUCCESS);
        }
        if (option == &version_option) {
            printf("%s %s\n", program_invocation_short_name, PTTRACE_VERSION);
            exit(EXIT_SUCCESS);
        }
        if (option->parse(optarg, (char *)settings + offset, &error) < 0)
            exit(usage_error(usage, "--%s: %s", option->name, error.text));
    }
    return (Operands){argv + optind, (size_t)(argc - optind)};
}
