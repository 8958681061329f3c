#include "client/alerts/alertmanager.h"

#include "client/alerts/pem.h"
#include "client/alerts/token.h"
#include "common/quantity.h"

#define ALERTS_PATH "/api/v2/alerts"

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

/* libcurl's codes for its URLs and options are 0 for success, so these chain with ||. */
#define SET_PART(url, part, value) (curl_url_set(url, CURLUPART_##part, value, 0) != CURLUE_OK)
#define SET_OPTION(server, option, value) \
    (curl_easy_setopt((server)->request, CURLOPT_##option, value) != CURLE_OK)

static int parse_url(const char *text, CURLU *url, Error *error) {
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text, 0);
    bool is_http = strncasecmp(text, "http://", strlen("http://")) == 0 ||
                   strncasecmp(text, "https://", strlen("https://")) == 0;

    if (is_http && code == CURLUE_OK)
        return 0;
    return error_set(error, -EINVAL,
                     "'%s' is no URL of an Alertmanager: %s; write https://HOST:9093, and repeat "
                     "the setting for each peer",
                     strchr(text, '@') ? "..." : text, /* It may hold a password. */
                     is_http ? curl_url_strerror(code) : "it must start with https:// or http://");
}

static void cut_suffix(char *text, const char *suffix) {
    size_t length = strlen(text);

    if (length >= strlen(suffix) && streq(text + length - strlen(suffix), suffix))
        text[length - strlen(suffix)] = '\0';
}

/* People paste the address of the API, or of a page of the UI, as well as that of the server. */
static int keep_root(CURLU *url) {
    _cleanup_(curl_freep) char *path = NULL;

    if (curl_url_get(url, CURLUPART_PATH, &path, 0) != CURLUE_OK)
        return -ENOMEM;
    cut_suffix(path, "/");
    cut_suffix(path, ALERTS_PATH);
    cut_suffix(path, "/api/v2");
    if (SET_PART(url, PATH, *path ? path : NULL) || SET_PART(url, QUERY, NULL) ||
        SET_PART(url, FRAGMENT, NULL))
        return -ENOMEM;
    return 0;
}

/* The URL without its last slash. NULL without memory. */
static char *format_url(CURLU *url) {
    _cleanup_(curl_freep) char *text = NULL;

    if (curl_url_get(url, CURLUPART_URL, &text, 0) != CURLUE_OK)
        return NULL;
    cut_suffix(text, "/");
    return strdup(text);
}

/* Adds &filter=KEY="VALUE", quoted for Alertmanager's matchers and then for a URL. */
static int add_filter(CURLU *url, const Label *label) {
    _cleanup_free_ char *filter =
        malloc(sizeof("filter==\"\"") + strlen(label->key) + 2 * strlen(label->value));
    if (!filter)
        return -ENOMEM;

    char *end = filter + sprintf(filter, "filter=%s=\"", label->key);
    for (const char *c = label->value; *c; *end++ = *c++)
        if (*c == '"' || *c == '\\')
            *end++ = '\\';
    stpcpy(end, "\"");

    unsigned flags = CURLU_APPENDQUERY | CURLU_URLENCODE;
    return curl_url_set(url, CURLUPART_QUERY, filter, flags) == CURLUE_OK ? 0 : -ENOMEM;
}

/*
 * The API's defaults list silenced and inhibited alerts too, with their state. They are wanted,
 * since another peer may not have heard of the silence.
 */
static int set_address(Alertmanager *server, CURLU *url) {
    _cleanup_free_ char *root = keep_root(url) < 0 ? NULL : format_url(url);
    _cleanup_free_ char *address = root ? text_format("%s" ALERTS_PATH, root) : NULL;

    if (!address || SET_PART(url, USER, NULL) || SET_PART(url, PASSWORD, NULL) ||
        !(server->name = format_url(url)) || SET_PART(url, URL, address))
        return -ENOMEM;
    ARRAY_FOREACH(label, &server->config->polling.match)
        if (add_filter(url, label) < 0)
            return -ENOMEM;

    _cleanup_free_ char *whole = format_url(url);
    return !whole || SET_OPTION(server, URL, whole) ? -ENOMEM : 0;
}

static size_t on_data(char *data, _unused_ size_t one, size_t size, void *context) {
    Buffer *body = context;

    return size <= LISTING_MAX_BYTES - body->count && buffer_append(body, data, size) >= 0 ? size
                                                                                           : 0;
}

/*
 * With no proxy and no redirects, the token goes only to the host in the URL. QUICK_EXIT keeps a
 * timeout from waiting for the thread that is still looking up the host's name.
 */
static int set_behaviour(Alertmanager *server) {
    long timeout_ms = (long)MAX(server->config->polling.timeout_ns / NS_PER_MS, 1);

    if (SET_OPTION(server, PROXY, "") || SET_OPTION(server, FOLLOWLOCATION, 0L) ||
        SET_OPTION(server, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
        SET_OPTION(server, TIMEOUT_MS, MIN(timeout_ms, INT32_MAX)) ||
        SET_OPTION(server, QUICK_EXIT, 1L) || SET_OPTION(server, NOSIGNAL, 1L) ||
        SET_OPTION(server, USERAGENT, "pttrace-alerts/" PTTRACE_VERSION) ||
        SET_OPTION(server, WRITEFUNCTION, on_data) ||
        SET_OPTION(server, WRITEDATA, &server->body) ||
        SET_OPTION(server, ERRORBUFFER, server->complaint))
        return -ENOMEM;
    return 0;
}

static int set_token(Alertmanager *server, const char *path, Error *error) {
    Token token;

    int r = token_load(path, &token, error);
    if (r < 0)
        return r;
    if (SET_OPTION(server, HTTPAUTH, CURLAUTH_BEARER) ||
        SET_OPTION(server, XOAUTH2_BEARER, token.text))
        return error_oom(error);
    return 0;
}

/* These take the place of the system's authorities. */
static int set_authorities(Alertmanager *server, const char *path, Error *error) {
    _cleanup_free_ char *text = NULL;

    int r = pem_load(path, &text, error);
    if (r < 0)
        return r;
    if (!strstr(text, "CERTIFICATE-----"))
        return error_set(error, -EINVAL, "%s holds no certificate", path);

    struct curl_blob blob = {text, strlen(text), CURL_BLOB_COPY};
    if (SET_OPTION(server, CAINFO_BLOB, &blob) || SET_OPTION(server, CAINFO, NULL) ||
        SET_OPTION(server, CAPATH, NULL))
        return error_oom(error);
    return 0;
}

static bool is_in_the_clear(const char *url) {
    const char *host = skip_prefix(url, "http://");

    return host && !skip_prefix(host, "127.0.0.1:") && !skip_prefix(host, "localhost:") &&
           !skip_prefix(host, "[::1]:");
}

int alertmanager_init(Alertmanager *server, const char *url_text, const AlertsConfig *config,
                      Error *error) {
    _cleanup_(curl_url_cleanupp) CURLU *url = curl_url();
    const Polling *polling = &config->polling;

    server->config = config;
    server->request = curl_easy_init();
    if (!url || !server->request)
        return error_oom(error);

    int r = parse_url(url_text, url, error);
    if (r >= 0 && (set_address(server, url) < 0 || set_behaviour(server) < 0))
        return error_oom(error);
    if (r >= 0 && polling->token_file)
        r = set_token(server, polling->token_file, error);
    if (r >= 0 && polling->ca_file)
        r = set_authorities(server, polling->ca_file, error);
    if (r >= 0 && (polling->token_file || strchr(url_text, '@')) && is_in_the_clear(server->name))
        print_note("without https, the credentials for %s cross the network in the clear",
                   server->name);
    return r;
}

void alertmanager_clear(Alertmanager *server) {
    curl_easy_cleanup(server->request);
    array_clear(&server->body);
    free(server->name);
}

/* No part of the answer is quoted, as a server may echo the request and so the token. */
static int check_status(const Alertmanager *server, long status, Error *error) {
    const char *advice = "";

    if (status == 200)
        return 0;
    if (status / 100 == 3)
        advice = ", a redirect, which is never followed; give the final URL";
    else if (status == 404)
        advice = "; the URL must have Alertmanager's route prefix, if it has one";
    else if ((status == 401 || status == 403) && server->config->polling.token_file)
        advice = "; check the token in alertmanager-token-file";
    else if (status == 401 || status == 403)
        advice = "; give alertmanager-token-file, or a user and a password in the URL";
    return error_set(error, -EPROTO, "it answered with status %ld%s", status, advice);
}

static int check_transfer(const Alertmanager *server, CURLcode result, Error *error) {
    const char *why = *server->complaint ? server->complaint : curl_easy_strerror(result);
    long status = 0;

    curl_easy_getinfo(server->request, CURLINFO_RESPONSE_CODE, &status);
    if (result == CURLE_OK)
        return check_status(server, status, error);
    if (result == CURLE_WRITE_ERROR)
        return error_set(error, -EFBIG,
                         "its answer is over the limit of %s; narrow it with alertmanager-match",
                         format_size(LISTING_MAX_BYTES).text);
    if (result == CURLE_OPERATION_TIMEDOUT)
        return error_set(error, -ETIMEDOUT, "it did not answer within %s (poll-timeout)",
                         format_duration(server->config->polling.timeout_ns).text);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return error_set(error, -EPROTO, "%s; check the URL and alertmanager-ca-file", why);
    return error_set(error, -EIO, "%s", why);
}

/* A proxy on the way may drop the filter, and another host's pid is another process here. */
static void drop_unwanted(AlertBatch *batch, const Labels *wanted) {
    size_t kept = 0;

    ARRAY_FOREACH(alert, &batch->alerts)
        if (labels_include(&alert->labels, wanted))
            batch->alerts.items[kept++] = *alert;
        else
            alert_clear(alert);
    batch->alerts.count = kept;
}

int alertmanager_take_listing(Alertmanager *server, CURLcode result, AlertBatch *ret,
                              Error *error) {
    _cleanup_(array_clear) Buffer body = TAKE_STRUCT(server->body);

    int r = check_transfer(server, result, error);
    if (r < 0)
        return r;

    r = listing_parse(buffer_bytes(&body), ret, error);
    if (r < 0)
        return error_set(error, r, "its answer is no list of alerts: %s", error->text);
    drop_unwanted(ret, &server->config->polling.match);
    return 0;
}
