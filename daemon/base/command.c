#include "daemon/base/command.h"

#include <ctype.h>

#include "common/settings.h"
#include "common/text.h"

// clang-format off
const Schema command_schema = SCHEMA(Command,
    FIELD(Command, given, "given"),
    STRINGS_FIELD(Command, words, "words"),
    FIELD(Command, timeout_ns, "timeoutNs"));
// clang-format on

/* Quotes hold a word together, and nothing else is special. Moves `*text` past the word. */
static int take_word(const char **text, Strings *words, Error *error) {
    _cleanup_free_ char *word = calloc(1, strlen(*text) + 1);
    const char *c = *text;
    char quote = '\0';

    if (!word)
        return error_oom(error);
    for (char *out = word; *c && (quote || !isspace((unsigned char)*c)); c++) {
        if (*c == quote)
            quote = '\0';
        else if (!quote && (*c == '"' || *c == '\''))
            quote = *c;
        else
            *out++ = *c;
    }
    if (quote)
        return error_set(error, -EINVAL, "the quote %c is not closed", quote);

    *text = c;
    return strings_add(words, "%s", word) < 0 ? error_oom(error) : 0;
}

static int parse_words(const char *value, void *member, Error *error) {
    Command *command = member;

    command->given = true;
    strings_clear(&command->words);
    while (*value) {
        int r = 0;

        if (isspace((unsigned char)*value))
            value++;
        else
            r = take_word(&value, &command->words, error);
        if (r < 0)
            return r;
    }
    if (command->words.count > 0 && *command->words.items[0] != '/')
        return error_set(error, -EINVAL, "'%s' is not an absolute path", command->words.items[0]);
    return 0;
}

const Option command_keys[] = {
    {"after-recording", "COMMAND", .parse = parse_words, 0},
    {"after-recording-timeout", "DURATION", .parse = setting_timeout,
     offsetof(Command, timeout_ns)},
    {0},
};

static int expand_word(const char *word, const char *recording, Strings *arguments) {
    _cleanup_(array_clear) Buffer text = {0};
    const char *name = path_basename(recording);
    int r = 0;

    for (const char *rest; r >= 0 && *word; word = rest ?: word + 1) {
        if ((rest = skip_prefix(word, "{path}")))
            r = buffer_append(&text, recording, strlen(recording));
        else if ((rest = skip_prefix(word, "{name}")))
            r = buffer_append(&text, name, strlen(name));
        else
            r = buffer_append(&text, word, 1);
    }
    if (r >= 0)
        r = buffer_append(&text, "", 1);
    return r < 0 ? r : strings_add(arguments, "%s", (const char *)text.items);
}

int command_expand(const Command *command, const char *recording, Strings *ret) {
    bool has_path = false;

    ARRAY_FOREACH(word, &command->words) {
        has_path |= strstr(*word, "{path}") != NULL;
        if (expand_word(*word, recording, ret) < 0)
            return -ENOMEM;
    }
    return has_path ? 0 : strings_add(ret, "%s", recording);
}
