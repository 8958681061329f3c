/* Debian's servers, each of several processes, with one slow request among healthy ones. */
#include <arpa/inet.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/system/verdict.h"

SUITE(services);

#define INCIDENT "latest-incident"

/* It stays bound until the test ends, so only a server that asks for it by number can take it. */
static const char *reserve_port(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};

    cr_assert_eq(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    cr_assert(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0);
    return format("%u", ntohs(address.sin_port));
}

/* Killing the first process would leave the others behind. */
static void shut_down(void *server) {
    kill(((Child *)server)->pid, SIGINT);
    child_finish(server);
}

static Child *server_start(const char *const *argv) {
    return at_teardown(shut_down, child_start(argv));
}

/* PostgreSQL */

#define AS_NOBODY                                                                             \
    "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL", "env", \
        "-C", "/"

static Child *postgresql_start(void) {
    const char *data = scratch("data"), *port = reserve_port();
    glob_t found;

    cr_assert_eq(glob("/usr/lib/postgresql/*/bin", 0, NULL, &found), 0);
    const char *bin = format("%s", found.gl_pathv[0]);
    globfree(&found);
    cr_assert(mkdir(data, 0700) == 0 && chown(data, 65534, 65534) == 0);
    ok(run(AS_NOBODY, format("%s/initdb", bin), "-N", "-A", "trust", "-U", "app", "--no-locale",
           data));

    Child *postmaster = server_start(ARGV(AS_NOBODY, format("%s/postgres", bin), "-D", data, "-h",
                                          "127.0.0.1", "-p", port, "-k", "", "-F",
                                          "--log_lock_waits=on", "--deadlock_timeout=500ms"));
    setenv("PGHOST", "127.0.0.1", 1);
    setenv("PGPORT", port, 1);
    setenv("PGUSER", "app", 1);
    setenv("PGDATABASE", "postgres", 1);
    AWAIT(run("pg_isready").status == 0);
    ok(run("psql", "-Xc", "CREATE TABLE orders AS SELECT 1 AS total"));
    ok(run("pgbench", "-i", "-I", "dtGp"));
    return postmaster;
}

typedef struct Backend {
    Child *psql;
    const char *pid;
} Backend;

static void await_answer(Backend backend) {
    child_write_line(backend.psql, "\\echo done");
    while (!streq(child_read_line(backend.psql), "done"))
        continue;
}

static Backend backend_start(void) {
    Child *psql = child_start(ARGV("psql", "-XqAt", "-v", "ON_ERROR_STOP=1"));

    child_write_line(psql, "SELECT pg_backend_pid();");
    return (Backend){psql, child_read_line(psql)};
}

typedef struct RowLock {
    Backend holder, waiter;
} RowLock;

/* The holder runs the statement while the waiter waits. Both are new, and have no past to learn
 * from. */
static RowLock hold_row(const Child *postmaster, const char *statement) {
    RowLock lock = {backend_start(), backend_start()};

    child_write_line(lock.holder.psql, "BEGIN; UPDATE orders SET total = 2;");
    await_answer(lock.holder);
    child_write_line(lock.waiter.psql, "UPDATE orders SET total = 3;");
    AWAIT(strstr(read_text(format("/proc/%s/cmdline", lock.waiter.pid)), "waiting"));
    if (!*statement)
        AWAIT(strstr(read_text(postmaster->err_path),
                     format("process %s still waiting", lock.waiter.pid)));
    child_write_line(lock.holder.psql, format("%s COMMIT;", statement));
    await_answer(lock.waiter);
    return lock;
}

/* `function` is in the holder's stack, and `state` ends its title. */
static void assert_holder_named(json_object *report, RowLock lock, const char *function,
                                const char *state) {
    json_object *stall = stall_in(report, lock.waiter.pid, "XactLockTableWait");
    const char *screen = incident_screen(ARGV(INCIDENT, "--thread", lock.waiter.pid));

    cr_assert_str_eq(json_to_line(json_at(stall, "/causes/1/pid")), lock.holder.pid, "%s", screen);
    assert_in_stack(json_at(stall, "/causes/1"), function);
    assert_contains(text_at(stall, "/title"), "UPDATE waiting");
    assert_contains(screen,
                    format("process %s (postgres: app postgres 127.0.0.1(", lock.holder.pid));
    assert_contains(screen, format(") %s), which", state));
}

/* Most of the wait, however long the holder has been idle since its transaction began. */
#define HOLDING_TIME "(make_interval(secs => 0.7) + 2 * (statement_timestamp() - now()))"

Test(services, a_row_lock_in_postgresql_leads_to_the_backend_that_holds_it) {
    daemon_start_with_hooks(NULL);
    Child *postmaster = postgresql_start();
    const char *group = attach(postmaster, "--children", "--engine=sample");

    child_start(ARGV("pgbench", "-n", "-c", "3", "-R", "300", "-T", "600"));
    AWAIT(streq(ok(run("psql", "-XAtc", "SELECT count(*) > 100 FROM pgbench_history")), "t"));

    RowLock working = hold_row(
        postmaster, "DO 'BEGIN WHILE clock_timestamp() < statement_timestamp() + " HOLDING_TIME
                    " LOOP END LOOP; END';");
    RowLock sleeping =
        hold_row(postmaster, "SELECT pg_sleep(extract(epoch FROM " HOLDING_TIME "));");
    RowLock idle = hold_row(postmaster, "");
    snapshot(group);

    json_object *report = report_of(INCIDENT);
    assert_holder_named(report, working, "plpgsql_inline_handler", "DO");
    assert_holder_named(report, sleeping, "pg_sleep", "SELECT");
    assert_holder_named(report, idle, "secure_read", "idle in transaction");
}

/* nginx before gunicorn */

static const char application[] =
    "import os, time\n"
    "def app(request, start_response):\n"
    "    if request['PATH_INFO'] == '/sleep':\n"
    "        time.sleep(0.7)\n"
    "    end = time.monotonic() + (0.7 if request['PATH_INFO'] == '/work' else 0)\n"
    "    while time.monotonic() < end:\n"
    "        pass\n"
    "    start_response('200 OK', [])\n"
    "    return [b'%d' % os.getpid()]\n";

static Result request(const char *path) {
    return run("curl", "-sf", "--unix-socket", scratch("nginx.sock"),
               format("http://nginx%s", path));
}

/* Returns nginx's wait. `function` is in the worker's stack. */
static json_object *assert_worker_named(const char *address, bool has_traffic, const char *path,
                                        const char *function) {
    write_text(scratch("shop.py"), application);
    daemon_start_with_hooks(NULL);
    Child *gunicorn = server_start(
        ARGV("gunicorn", "--chdir", scratch(""), "-w", "3", "-b", address, "shop:app"));
    Child *nginx = nginx_start(format("location / { proxy_pass http://%s; }", address));

    AWAIT(request("/").status == 0);
    snapshot(attach(gunicorn, "--children", "--engine=sample")); /* From then on, with names. */
    attach(nginx, "--engine=sample");
    ok(request("/[1-60]"));

    /* With other requests meanwhile, nginx never waits for long at a time. */
    if (has_traffic)
        child_start(
            ARGV("sh", "-c",
                 "exec curl -s --rate 50/s --unix-socket \"$0\" 'http://nginx/[1-9999]' >/dev/null",
                 scratch("nginx.sock")));
    const char *worker = ok(request(path));
    snapshot("--all");

    const char *screen = incident_screen(ARGV(INCIDENT));
    json_object *wait = stall_in(report_of(INCIDENT), format("%d", nginx->pid), "epoll_wait");
    cr_assert_str_eq(json_to_line(json_at(wait, "/causes/1/pid")), worker, "%s", screen);
    assert_in_stack(json_at(wait, "/causes/1"), function);
    assert_contains(screen, format("for process %s", worker));
    return wait;
}

Test(services, nginx_leads_over_a_unix_socket_to_the_worker_that_slept) {
    assert_worker_named(format("unix:%s", scratch("app.sock")), true, "/sleep", "clock_nanosleep");
}

Test(services, nginx_leads_over_tcp_to_the_worker_that_worked) {
    const char *address = format("127.0.0.1:%s", reserve_port());
    json_object *wait = assert_worker_named(address, false, "/work", "\"app\"");

    cr_assert_str_eq(text_at(wait, "/causes/0/object"), format("tcp %s", address));
}
