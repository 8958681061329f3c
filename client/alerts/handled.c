#include "client/alerts/handled.h"

#include <inttypes.h>

#include "common/io.h"

enum { FLEETING = 1, LASTING };

static void read_identities(Handled *handled, char *text) {
    size_t damaged = 0;

    for (char *line; (line = strsep(&text, "\r\n"));) {
        char *end;
        uint64_t identity = strtoull(line, &end, 16);

        if (*end)
            damaged++;
        else if (*line)
            recent_set(&handled->identities, identity, LASTING);
    }
    if (damaged > 0)
        print_note("%zu lines of %s are damaged, so their alerts may be carried out again", damaged,
                   handled->path);
}

int handled_open(Handled *handled, const AlertsConfig *config, Error *error) {
    const char *directory = config->state_directory;
    _cleanup_free_ char *text = NULL;

    if (!directory)
        return 0;

    int r = make_directories(directory, 0700);
    if (r >= 0 && access(directory, W_OK) < 0)
        r = negative_errno();
    if (r < 0)
        return error_set(error, r, "cannot keep state in %s: %s; give another --state-directory",
                         directory, strerror(-r));

    /* Named after the socket, as the receivers of several daemons may share a directory. */
    uint64_t daemon = hash_text(0, config->socket ?: getenv("PTTRACE_SOCKET"));
    handled->path = text_format("%s/handled-%016" PRIx64, directory, daemon);
    if (!handled->path)
        return error_oom(error);

    r = read_text_at(AT_FDCWD, handled->path, MIB, &text);
    if (r < 0 && r != -ENOENT)
        return error_set_errno(error, r, "cannot read %s", handled->path);
    read_identities(handled, text);
    return 0;
}

void handled_clear(Handled *handled) {
    free(TAKE_PTR(handled->path));
}

bool handled_has(Handled *handled, uint64_t identity) {
    return recent_get(&handled->identities, identity) != 0;
}

/* There is no fsync(): if the host crashes, the worst that follows is one more recording. */
static int save(Handled *handled) {
    Recent *identities = &handled->identities;
    _cleanup_free_ char *draft = text_format("%s.new", handled->path);
    FILE *file = draft ? fopen(draft, "we") : NULL;
    if (!file)
        return negative_errno();

    recent_sort(identities);
    for (size_t i = 0; i < identities->count; i++)
        if (identities->entries[i].value == LASTING)
            fprintf(file, "%016" PRIx64 "\n", identities->entries[i].key);

    bool failed = ferror(file);
    return fclose(file) != 0 || failed || rename(draft, handled->path) < 0 ? negative_errno() : 0;
}

void handled_add(Handled *handled, uint64_t identity, bool lasting) {
    recent_set(&handled->identities, identity, lasting ? LASTING : FLEETING);
    if (!handled->path || !lasting)
        return;

    int r = save(handled);
    if (r < 0 && !handled->unsaved)
        print_note("cannot write %s, so a restart may repeat alerts: %s", handled->path,
                   strerror(-r));
    handled->unsaved = r < 0;
}
