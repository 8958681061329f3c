#include "tests/bench/servers.h"

#include <arpa/inet.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"

#define HOST "127.0.0.1"

enum { SERVER_CPU = 0 };

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static Server server_new(const char *name, double (*count_requests)(const Server *),
                         void (*start_client)(Server *)) {
    _cleanup_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = loopback(0);
    char *directory = mkdtemp(format("/tmp/pttrace-bench.XXXXXX"));

    if (!directory || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        die("cannot find a port and a directory for %s", name);
    return (Server){name, .port = format("%u", ntohs(address.sin_port)), directory, count_requests,
                    start_client};
}

int server_connect(const Server *server) {
    struct sockaddr_in address = loopback((uint16_t)strtoul(server->port, NULL, 10));
    _cleanup_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -1 : TAKE_FD(fd);
}

static void launch(Server *server, const char *const *argv) {
    server->pid = server->leader = spawn_target(-1, argv);
    for (;; usleep(10000)) {
        _cleanup_close_ int fd = server_connect(server);

        if (fd >= 0)
            return;
        if (waitpid(server->leader, NULL, WNOHANG) != 0)
            die("%s did not start", server->name);
    }
}

Server server_keep_busy(Server server) {
    run_command(ARGV("taskset", "-apc", format("%d", SERVER_CPU), format("%d", server.leader)));
    server.start_client(&server);
    return server;
}

void server_stop(Server *server) {
    if (server->client)
        end_target(server->client);
    kill(server->leader, SIGINT);
    waitpid(server->leader, NULL, 0);
    remove_tree_at(AT_FDCWD, server->directory);
}

static double number_from(const char *const *argv, const char *key) {
    _cleanup_free_ char *text = output_of(argv);

    if (!strstr(text, key))
        die("%s printed no '%s'", argv[0], key);
    return strtod(strstr(text, key) + strlen(key), NULL);
}

static double count_commands(const Server *server) {
    return number_from(ARGV("redis-cli", "-p", server->port, "info", "stats"),
                       "total_commands_processed:");
}

static void start_redis_benchmark(Server *server) {
    server->client = spawn_target(SERVER_CPU, ARGV("redis-benchmark", "-p", server->port, "-c", "1",
                                                   "-n", "2000000000", "-q", "get", "key"));
}

Server redis_start(void) {
    Server server = server_new("Redis", count_commands, start_redis_benchmark);

    launch(&server, ARGV("redis-server", "--bind", HOST, "--port", server.port, "--save", "",
                         "--dir", server.directory, "--enable-debug-command", "yes"));
    return server;
}

/* The third number on the status page's third line. */
static double count_pages(const Server *server) {
    return number_from(ARGV("sh", "-c", "curl -s --noproxy '*' \"$0\" | awk 'NR == 3 { print $3 }'",
                            format("http://" HOST ":%s/count", server->port)),
                       "");
}

static void start_wrk(Server *server) {
    server->client =
        spawn_target(SERVER_CPU, ARGV("wrk", "-t", "1", "-c", "1", "-d", "1h",
                                      format("http://" HOST ":%s/page", server->port)));
}

Server nginx_start(void) {
    Server server = server_new("nginx", count_pages, start_wrk);

    write_text(format("%s/page", server.directory), format("%1000s", "text"));
    write_text(format("%s/nginx.conf", server.directory),
               format("daemon off; master_process off; pid nginx.pid; events {}\n"
                      "http {\n"
                      "  access_log off; keepalive_requests 2000000000;\n"
                      "  client_header_timeout 1h; keepalive_timeout 1h;\n"
                      "  client_body_temp_path temp; proxy_temp_path temp; scgi_temp_path temp;\n"
                      "  fastcgi_temp_path temp; uwsgi_temp_path temp;\n"
                      "  server { listen " HOST ":%s; root .; location /count { stub_status; } }\n"
                      "}\n",
                      server.port));
    launch(&server,
           ARGV("/usr/sbin/nginx", "-e", "stderr", "-p", server.directory, "-c", "nginx.conf"));
    return server;
}

#define AS_NOBODY                                                                             \
    "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL", "env", \
        "-C", "/"
#define TO_DATABASE(server) "-h", HOST, "-p", (server)->port, "-U", "bench"

static double query(const Server *server, const char *text) {
    return number_from(ARGV("psql", "-XqAt", TO_DATABASE(server), "-c", text, "postgres"), "");
}

static double count_queries(const Server *server) {
    return query(server, "SELECT last_value FROM requests");
}

/* pgbench's select-only script, with a count that can be read at any moment. */
static void start_pgbench(Server *server) {
    const char *script = format("%s/script", server->directory);

    write_text(script,
               "\\set aid random(1, 100000)\n"
               "SELECT abalance, nextval('requests') FROM pgbench_accounts WHERE aid = :aid;\n");
    server->client = spawn_target(SERVER_CPU, ARGV("pgbench", "-n", "-T", "3600", "-f", script,
                                                   TO_DATABASE(server), "postgres"));
    while (count_queries(server) < 100)
        usleep(10000);
    server->pid =
        (pid_t)query(server, "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'");
}

Server postgresql_start(void) {
    Server server = server_new("PostgreSQL", count_queries, start_pgbench);
    const char *data = format("%s/data", server.directory);
    glob_t found;

    if (glob("/usr/lib/postgresql/*/bin", 0, NULL, &found) != 0 ||
        chown(server.directory, 65534, 65534) < 0)
        die("cannot set up PostgreSQL");

    const char *bin = found.gl_pathv[0];
    run_command(ARGV(AS_NOBODY, format("%s/initdb", bin), "-N", "-A", "trust", "-U", "bench",
                     "--no-locale", data));
    launch(&server, ARGV(AS_NOBODY, format("%s/postgres", bin), "-D", data, "-h", HOST, "-p",
                         server.port, "-k", "", "-c", "log_min_messages=fatal"));
    run_command(ARGV("sh", "-c", "until pg_isready \"$@\"; do sleep 0.1; done", "sh",
                     TO_DATABASE(&server), "-d", "postgres"));
    run_command(
        ARGV("sh", "-c", "pgbench \"$@\" 2>&1", "sh", "-i", TO_DATABASE(&server), "postgres"));
    query(&server, "CREATE UNLOGGED SEQUENCE requests");
    globfree(&found);
    return server;
}
