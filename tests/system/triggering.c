#include "tests/system/triggering.h"

#include "common/io.h"

static Stage start(const char *configuration, const char *const *command) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    Stage stage = {.daemon = daemon_start(configuration)};
    stage.watch = watch_start();
    stage.target = target_start(command);
    return stage;
}

Stage stage_start_configured(const char *configuration) {
    return start(configuration, ARGV(program("incidents")));
}

Stage stage_start_argv(const char *const *command, const char *const *options) {
    Stage stage = start(NULL, command);
    const char *argv[16] = {product("ptctl"), "attach", format("%d", stage.target->pid),
                            "--name=it"};
    for (size_t i = 0; options[i]; i++)
        argv[4 + i] = options[i];
    if (options[0])
        ok(run_argv(argv));
    return stage;
}

const char *next_recording(const Stage *stage) {
    return text_at(watch_await(stage->watch, "recording"), "/recording/path");
}

json_object *next_trigger(const Stage *stage) {
    return json_at(manifest_of(next_recording(stage)), "/trigger");
}

void await_notice(const Stage *stage, const char *part) {
    while (!strstr(text_at(watch_await(stage->watch, "notice"), "/message"), part))
        continue;
}

void assert_stops_with(size_t recordings) {
    json_object *reply = parse_json(ok(ptctl("stop", "it", "--json")));

    cr_assert_eq(length_at(reply, "/recordings"), recordings, "%s", json_to_line(reply));
}

static size_t count_changes(int memory_fd, const char *line) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest + 1, &rest, 16) - start;
    uint64_t offset = strtoull(rest + strlen(" r-xp "), NULL, 16);
    Bytes file = read_file(strchr(line, '/'));
    _cleanup_free_ uint8_t *code = malloc(size);
    size_t count = 0;

    cr_assert_eq(pread(memory_fd, code, size, (off_t)start), (ssize_t)size);
    for (size_t i = 0; i < size && offset + i < file.size; i++)
        count += code[i] != file.data[offset + i];
    return count;
}

size_t count_probes(const Child *target) {
    _cleanup_close_ int fd = open(format("/proc/%d/mem", target->pid), O_RDONLY | O_CLOEXEC);
    char *maps = read_text(format("/proc/%d/maps", target->pid));
    size_t count = 0;

    for (const char *line; (line = strsep(&maps, "\n"));)
        if (strstr(line, " r-xp ") && strchr(line, '/'))
            count += count_changes(fd, line);
    return count;
}

void await_probes(const Stage *stage, size_t count) {
    AWAIT(count_probes(stage->target) == count);
}

json_object *trigger_state(size_t index) {
    return json_at(session_named("it"), format("/triggerStates/%zu", index));
}

void await_state(size_t index, const char *state, const char *reason) {
    AWAIT(strstr(json_to_line(trigger_state(index)), format("\"state\":\"%s\"", state)) &&
          strstr(json_to_line(trigger_state(index)), reason));
}
