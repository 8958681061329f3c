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
    assert_stacks(stacks, ";deflate;", ";PyEval_EvalCode;", 5);
    assert_stacks(stacks, ";BZ2_compressBlock", ";Py_BytesMain;", 5); /* Loaded after attach. */
    assert_contains(stacks, ";deflate;libz.so.1");
    assert_nearly_all_whole(stacks);
}

/* Debian 12's Python is too old for -X perf, so the script makes the same stub. */
Test(sample_debian, python_functions_are_named_amid_the_interpreters) {
    daemon_start(NULL);
    Child *python = target_start(
        ARGV("/usr/bin/python3", "-u", "-c",
             "import ctypes as c, mmap, sys, time\n"
             "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
             "page.write(bytes.fromhex('4883ec08 ffd1 4883c408 c3'))\n"
             "stub = c.addressof(c.c_char.from_buffer(page))\n"
             "with open(sys.argv[1], 'w') as names: names.write(f'{stub:x} b py::price:a.py\\n')\n"
             "def price():\n"
             "    until = time.process_time() + 0.1\n"
             "    while time.process_time() < until: sum(range(5000))\n"
             "Body = c.CFUNCTYPE(None)\n"
             "print('ready'); input()\n"
             "c.CFUNCTYPE(None, c.c_long, c.c_long, c.c_long, Body)(stub)(0, 0, 0, Body(price))\n"
             "print(0); input()",
             scratch("perf.map")));
    const char *session = attach(python, "--engine", "sample", "--frequency", "999");

    perform(python, "");
    const char *recording = snapshot(session), *map = scratch("perf.map");
    assert_stacks(ok(ptctl("decode", recording, "--format=events", "--perf-map", map)), "py::price",
                  "Py_BytesMain", 5);

    const char *text = ok(ptctl("report", recording, "--perf-map", map));
    assert_contains(strstr(text, "LONGEST STAYS") ?: "", "< py::price:a.py");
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

Test(sample_debian, nginx) {
    daemon_start(NULL);
    write_text(scratch("page"), ok(run("seq", "100000")));
    Child *nginx = nginx_start("");
    const char *session = attach(nginx, "--engine", "sample", "--frequency", "999");

    for (int i = 0; i < 10; i++)
        fetch_page();

    const char *stacks = stacks_of(snapshot(session));
    assert_stacks(stacks, ";deflate;", ";ngx_single_process_cycle;ngx_process_events_and_timers;",
                  10);
    assert_stacks(stacks, ";deflate;", ";ngx_http_core_run_phases;", 10);
    assert_nearly_all_whole(stacks);

    /* Debian strips the names of nginx's static functions, which must not crowd out the rest. */
    const char *report = ok(ptctl("report", "latest"));
    assert_contains(report, " << ngx_http_output_filter");
    for (char *rest = format("%s", report), *line; (line = strsep(&rest, "\n"));)
        cr_assert_not(strstr(line, " -  nginx+0x") && strstr(line, " 0.0% "), "%s", line);
    if (geteuid() == 0)
        assert_contains(stacks, ";epoll_wait;[blocked]\n");
}
