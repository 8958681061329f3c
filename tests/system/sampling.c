#include "tests/system/sampling.h"

int64_t perform(Child *target, const char *command) {
    child_write_line(target, command);
    return strtoll(child_read_line(target), NULL, 10);
}

static const char *frame_at(json_object *stack, size_t depth) {
    return json_object_get_string(json_object_array_get_idx(stack, depth));
}

static bool is_cancellation_frame(const char *name) {
    return skip_prefix(name, "libc.so.6+0x") || strstr(name, "syscall_cancel");
}

/* From glibc 2.41, up to three helpers lie between read() or its like and the kernel. */
static void drop_cancellation_frames(json_object *stack) {
    for (int dropped = 0; dropped < 3; dropped++) {
        size_t n = json_object_array_length(stack);

        if (n < 2 || !streq(frame_at(stack, n - 1), "[blocked]") ||
            !is_cancellation_frame(frame_at(stack, n - 2)))
            return;
        json_object_array_del_idx(stack, n - 2, 1);
    }
}

char *stacks_of(const char *recording) {
    json_object *events = events_of(recording), *stack;
    FILE *file = fopen(scratch("stacks"), "we");

    cr_assert_not_null(file);
    for (size_t i = 0; i < json_object_array_length(events); i++) {
        if (!json_object_object_get_ex(json_object_array_get_idx(events, i), "stack", &stack))
            continue;

        drop_cancellation_frames(stack);
        for (size_t depth = 0, n = json_object_array_length(stack); depth < n; depth++)
            fprintf(file, "%s%c", frame_at(stack, depth), depth + 1 < n ? ';' : '\n');
    }
    fclose(file);
    return read_text(scratch("stacks"));
}

size_t count_lines(const char *text, const char *part) {
    size_t count = 0;

    for (; text && *text && (text = strstr(text, part)); count++)
        text = strchr(text + 1, '\n');
    return count;
}

void assert_stacks(const char *stacks, const char *leaf, const char *whole, size_t least) {
    char *rest = format("%s", stacks);
    size_t count = 0;

    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, leaf))
            continue;
        if (!strstr(line, whole))
            cr_assert_fail("expected \"%s\" in %s", whole, line);
        count++;
    }
    cr_assert_geq(count, least, "only %zu stacks with %s in:\n%.4000s", count, leaf, stacks);
}

int64_t figure_of(json_object *report, const char *function, const char *pointer) {
    json_object *entry = function_in(report, function);

    cr_assert_not_null(entry, "%s is not in the report", function);
    return int_at(entry, pointer);
}

Child *nginx_start(const char *directives) {
    write_text(scratch("nginx.conf"),
               format("daemon off; master_process off; pid nginx.pid;\n"
                      "error_log stderr notice; events {}\n"
                      "http {\n"
                      "  access_log off; gzip on; gzip_types *; gzip_http_version 1.0;\n"
                      "  client_body_temp_path temp; proxy_temp_path temp; scgi_temp_path temp;\n"
                      "  fastcgi_temp_path temp; uwsgi_temp_path temp;\n"
                      "  server { listen unix:%s; root .; %s }\n"
                      "}\n",
                      scratch("nginx.sock"), directives));
    Child *nginx = child_start(ARGV("sh", "-c", "exec \"$@\" 2>&1", "sh", "/usr/sbin/nginx", "-e",
                                    "stderr", "-p", scratch(""), "-c", "nginx.conf"));

    /* It listens before it logs this. */
    while (!strstr(child_read_line(nginx), "getrlimit"))
        continue;
    return nginx;
}
