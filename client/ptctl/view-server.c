#include "client/ptctl/view-server.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/json.h"
#include "common/text.h"

#define LIBRARY "libmicrohttpd.so.12"
#define TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"

/* A local UI still loads parts of itself after it has the timeline. */
#define UI_QUIET_NS (5 * NS_PER_S)

enum { MAX_CONNECTIONS = 64, IDLE_SECONDS = 60, TURN_MS = 200 };

/* The handshake is that of https://perfetto.dev/docs/visualization/embedding-the-ui. */
static const char page[] =
    "<!doctype html><meta charset=utf-8><title>ptctl view</title><link rel=icon href=data:,>\n"
    "<style>body{margin:0;font:16px sans-serif}p{margin:1em}\n"
    "iframe{position:fixed;width:100%;height:100%;border:0}</style>\n"
    "<p>Waiting for the Perfetto UI. Without access to it, use <code>ptctl view --ui DIR</code>.</p>\n"
    "<iframe allow=clipboard-write></iframe><script type=module>\n"
    "const note = document.querySelector('p'), frame = document.querySelector('iframe');\n"
    "const get = async path => {\n"
    "  const reply = await fetch(path);\n"
    "  if (!reply.ok) throw new Error(await reply.text());\n"
    "  return reply;\n"
    "};\n"
    "try {\n"
    "  const {title, ui} = await (await get('about')).json();\n"
    "  document.title = title;\n"
    "  frame.src = ui + '#!/viewer';\n"
    "  const origin = new URL(frame.src).origin, viewer = frame.contentWindow;\n"
    "  const pings = setInterval(() => viewer.postMessage('PING', '*'), 100);\n"
    "  await new Promise(ready => addEventListener('message', event => {\n"
    "    if (event.source === viewer && event.data === 'PONG') ready();\n"
    "  }));\n"
    "  clearInterval(pings);\n"
    "  const buffer = await (await get('timeline')).arrayBuffer();\n"
    "  viewer.postMessage({perfetto: {buffer, title, fileName: title + '.pftrace.gz'}}, origin, [buffer]);\n"
    "  note.remove();\n"
    "  frame.focus();\n"
    "} catch (error) {\n"
    "  note.textContent = `Run ptctl view again: ${error.message}`;\n"
    "}\n"
    "</script>\n";

// clang-format off
#define FUNCTIONS(X) \
    X(start_daemon) X(run_wait) X(stop_daemon) X(lookup_connection_value) \
    X(create_response_from_buffer) X(create_response_from_fd64) X(add_response_header) \
    X(queue_response) X(destroy_response)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define DECLARE(name) __typeof__(&MHD_##name) name;
#define LOOK_UP(name) whole = whole && (mhd.name = dlsym(library, "MHD_" #name));

static struct { FUNCTIONS(DECLARE) } mhd;

typedef struct MHD_Connection Connection;

typedef struct Server {
    ViewSite *site;
    const char *about;
    bool fetched;
    unsigned requests; /* Under way, with the secret. */
    uint64_t active_ns;
} Server;

/* What a request's own pointer is set to. */
static char for_timeline, for_other;

int view_server_load(Error *error) {
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    bool whole = library;

    FUNCTIONS(LOOK_UP)
    return whole ? 0 : error_set(error, -ELIBACC, "cannot serve HTTP: %s", dlerror());
}

static enum MHD_Result reply(Connection *connection, unsigned status, const char *type,
                             struct MHD_Response *response) {
    if (!response)
        return MHD_NO;

    bool queued = mhd.add_response_header(response, "Content-Type", type) &&
                  mhd.add_response_header(response, "Cache-Control", "no-store") &&
                  mhd.add_response_header(response, "Referrer-Policy", "no-referrer") &&
                  mhd.add_response_header(response, "X-Content-Type-Options", "nosniff") &&
                  mhd.queue_response(connection, status, response);
    mhd.destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

static enum MHD_Result reply_text(Connection *connection, unsigned status, const char *type,
                                  const char *text) {
    return reply(
        connection, status, type,
        mhd.create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result reply_not_found(Connection *connection) {
    return reply_text(connection, MHD_HTTP_NOT_FOUND, TEXT,
                      "Not found. Use the whole address that ptctl view printed.\n");
}

static enum MHD_Result reply_file(Connection *connection, int path_fd, const char *type) {
    _cleanup_close_ int fd = path_fd < 0 ? -1 : reopen_regular(path_fd);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return reply_not_found(connection);

    struct MHD_Response *response = mhd.create_response_from_fd64((uint64_t)status.st_size, fd);
    if (response)
        TAKE_FD(fd);
    return reply(connection, MHD_HTTP_OK, type, response);
}

static const char *type_of(const char *path) {
    static const char *const types[][2] = {
        {".html", HTML},
        {".js", "text/javascript"},
        {".css", "text/css"},
        {".wasm", "application/wasm"},
        {".json", "application/json"},
        {".png", "image/png"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < ELEMENTSOF(types); i++)
        if (streq(strrchr(path, '.') ?: "", types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

static enum MHD_Result reply_ui(const ViewSite *site, Connection *connection, const char *path) {
    if (site->ui_fd < 0 || *path == '/' || strstr(path, ".."))
        return reply_not_found(connection);

    path = *path ? path : "index.html";
    _cleanup_close_ int fd = openat(site->ui_fd, path, O_PATH | O_CLOEXEC);
    return reply_file(connection, fd, type_of(path));
}

/* Any port will do, as a forward may have another at its near end. */
static bool names_loopback(const char *host) {
    const char *rest = skip_prefix(host, "127.0.0.1") ?: skip_prefix(host, "localhost") ?: skip_prefix(host, "[::1]");

    return rest && (!*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]));
}

/* What follows "/SECRET/", or NULL. The time taken tells nothing of how much was right. */
static const char *skip_secret(const ViewSite *site, const char *url) {
    size_t length = strlen(site->secret);
    unsigned difference = 0;

    if (strlen(url) < length + 2 || url[0] != '/' || url[length + 1] != '/')
        return NULL;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned)(url[i + 1] ^ site->secret[i]);
    return difference == 0 ? url + length + 2 : NULL;
}

static enum MHD_Result on_request(void *context, Connection *connection, const char *url,
                                  const char *method, _unused_ const char *version,
                                  _unused_ const char *upload, _unused_ size_t *upload_size,
                                  void **request) {
    Server *server = context;
    const char *path = skip_secret(server->site, url);

    if (!names_loopback(mhd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host") ?: ""))
        return reply_text(connection, MHD_HTTP_FORBIDDEN, TEXT,
                          "The host must be 127.0.0.1 or localhost.\n");
    if (!path)
        return reply_not_found(connection);
    if (!streq(method, "GET"))
        return reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, TEXT, "Only GET is served.\n");

    server->requests += !*request;
    *request = &for_other;
    if (!*path)
        return reply_text(connection, MHD_HTTP_OK, HTML, page);
    if (streq(path, "about"))
        return reply_text(connection, MHD_HTTP_OK, "application/json", server->about);
    if (skip_prefix(path, "ui/"))
        return reply_ui(server->site, connection, skip_prefix(path, "ui/"));
    if (!streq(path, "timeline"))
        return reply_not_found(connection);
    if (server->fetched)
        return reply_text(connection, MHD_HTTP_GONE, TEXT, "The timeline is served only once.\n");

    *request = &for_timeline;
    return reply_file(connection, server->site->timeline_fd, "application/gzip");
}

static void on_completed(void *context, _unused_ Connection *connection, void **request,
                         enum MHD_RequestTerminationCode how) {
    Server *server = context;

    if (!*request)
        return;
    server->fetched |= *request == &for_timeline && how == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    server->requests--;
    server->active_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool is_done(const Server *server) {
    return server->fetched &&
           (server->site->ui_fd < 0 ||
            (server->requests == 0 && clock_ns(CLOCK_MONOTONIC) - server->active_ns > UI_QUIET_NS));
}

int view_server_run(ViewSite *site, const volatile sig_atomic_t *stop, Error *error) {
    _cleanup_json_ json_object *about = json_object_new_object();
    Server server = {site};

    if (!about || json_set(about, "title", json_new_text(site->title)) < 0 ||
        json_set(about, "ui", json_new_text(site->ui_url)) < 0)
        return error_oom(error);

    server.about = json_to_line(about);
    if (!server.about)
        return error_oom(error);

    struct MHD_Daemon *daemon = mhd.start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, on_request, &server, MHD_OPTION_LISTEN_SOCKET,
        TAKE_FD(site->listener.fd), MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
        &server, MHD_OPTION_END);
    if (!daemon)
        return error_set(error, -EIO, "cannot serve HTTP on %s", site->listener.address);

    while (!is_done(&server) && !*stop && mhd.run_wait(daemon, TURN_MS))
        continue;
    mhd.stop_daemon(daemon);
    return server.fetched ? 0
                          : error_set(error, *stop ? -EINTR : -EIO,
                                      "stopped before a browser fetched the timeline");
}
