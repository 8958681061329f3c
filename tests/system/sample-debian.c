/* Debian's own programs, as shipped: stripped, and without frame pointers. */
#include <sys/socket.h>
#include <sys/un.h>

#include "common/io.h"
#include "tests/system/sampling.h"

SUITE(sample_debian);

/* A sample can fall where the kernel cannot read the stack, as in a page fault on it. */
static void assert_nearly_all_whole(const char *stacks) {
    cr_assert_leq(count_lines(stacks, "[outer frames unknown]") * 20, count_lines(stacks, ";"),
                  "%.4000s", stacks);
}

Test(sample_debian, python) {
    daemon_start(NULL);
    Child *python = target_start(ARGV("/usr/bin/python3", "-u", "-c",
                                      "import time, zlib\n"
                                      "print('ready'); input()\n"
                                      "import _bz2\n"
                                      "until = time.process_time() + 0.2\n"
                                      "while time.process_time() < until:\n"
                                      "    text = repr(list(range(5000))).encode()\n"
                                      "    zlib.compress(text)\n"
                                      "    packer = _bz2.BZ2Compressor(1)\n"
                                      "    packer.compress(text); packer.flush()\n"
                                      "print(0); input()"));
    const char *session = attach(python, "--engine", "sample", "--frequency", "999");

    perform(python, "");
    const char *stacks = stacks_of(snapshot(session));
    assert_stacks(stacks, ";deflate;", ";_PyEval_EvalFrameDefault;", 5);
    assert_stacks(stacks, ";BZ2_compressBlock", ";Py_BytesMain;", 5); /* Loaded after attach. */
    assert_contains(stacks, ";deflate;libz.so.1");
    assert_nearly_all_whole(stacks);
}

static int connect_to(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -1 : TAKE_FD(fd);
}

static void fetch_page(void) {
    static const char request[] = "GET /page HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n";
    _cleanup_(array_clear) Buffer answer = {0};
    _cleanup_close_ int fd = connect_to(scratch("nginx.sock"));

    cr_assert_eq(write_all(fd, request, strlen(request)), 0);
    cr_assert_eq(read_to_end(fd, 16 * MIB, &answer), 0);
    assert_contains((char *)answer.items, "Content-Encoding: gzip");
}

static Child *start_nginx(void) {
    write_text(scratch("nginx.conf"),
               format("daemon off; master_process off; pid nginx.pid;\n"
                      "error_log stderr notice; events {}\n"
                      "http {\n"
                      "  access_log off; gzip on; gzip_types *; gzip_http_version 1.0;\n"
                      "  client_body_temp_path temp; proxy_temp_path temp; scgi_temp_path temp;\n"
                      "  fastcgi_temp_path temp; uwsgi_temp_path temp;\n"
                      "  server { listen unix:%s; root .; }\n"
                      "}\n",
                      scratch("nginx.sock")));
    Child *nginx = child_start(ARGV("sh", "-c", "exec \"$@\" 2>&1", "sh", "/usr/sbin/nginx", "-e",
                                    "stderr", "-p", scratch(""), "-c", "nginx.conf"));

    /* It listens before it logs this. */
    while (!strstr(child_read_line(nginx), "getrlimit"))
        continue;
    return nginx;
}

Test(sample_debian, nginx) {
    daemon_start(NULL);
    write_text(scratch("page"), ok(run("seq", "100000")));
    Child *nginx = start_nginx();
    const char *session = attach(nginx, "--engine", "sample", "--frequency", "999");

    for (int i = 0; i < 10; i++)
        fetch_page();

    const char *stacks = stacks_of(snapshot(session));
    assert_stacks(stacks, ";deflate;", ";ngx_single_process_cycle;ngx_process_events_and_timers;",
                  10);
    assert_stacks(stacks, ";deflate;", ";ngx_http_core_run_phases;", 10);
    assert_nearly_all_whole(stacks);
    if (geteuid() == 0)
        assert_contains(stacks, ";epoll_wait;[blocked]\n");
}
