/* The operations whose replies need checking or unpacking. */
#include "common/cursor.h"
#include "daemon/job/job.h"
#include "daemon/worker/worker.h"

#define _cleanup_attachment_ _cleanup_(attachment_clear)

/* The kernel drops a descriptor that the daemon has no room for. */
int call_for_fd(Worker *worker, Operation operation, const void *request, int fd, void *reply,
                int *ret_fd, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;

    int r = worker_call(worker, operation, request, (Attachment){fd}, reply, &out, error);
    if (r < 0)
        return r;
    if (out.fd < 0)
        return error_set_errno(error, -EMFILE, "cannot take a descriptor from a worker");
    *ret_fd = TAKE_FD(out.fd);
    return 0;
}

int worker_enter(Worker *worker, int thread_fd, int *ret_root_fd, Error *error) {
    return call_for_fd(worker, OPERATION_enter, NULL, thread_fd, NULL, ret_root_fd, error);
}

int worker_use_root(Worker *worker, int root_fd, Error *error) {
    return call_use_root(worker, NULL, (Attachment){root_fd}, NULL, NULL, error);
}

int worker_list_mappings(Worker *worker, Mappings *ret, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;
    MappedRange range;

    int r = call_list_mappings(worker, NULL, NO_ATTACHMENT, NULL, &out, error);
    Cursor cursor = cursor_over(buffer_bytes(&out.bytes));
    while (cursor.left > 0 && !cursor.failed) {
        cursor_read(&cursor, &range, offsetof(MappedRange, path));

        Mapping mapping = mapping_from_range(&range);
        if (ARRAY_RESERVE(ret, 1) < 0 || !(mapping.path = strdup(cursor_string(&cursor))))
            return error_oom(error);
        ret->items[ret->count++] = mapping;
    }
    return r;
}

static int open_image(Worker *worker, const Mapping *mapping, bool for_probes, int *ret_fd,
                      ImageReply *reply, Error *error) {
    ImageRequest request = {for_probes};
    _cleanup_close_ int fd = -1;

    mapped_range_from(mapping, &request.range);
    int r = call_for_fd(worker, OPERATION_open_image, &request, -1, reply, &fd, error);
    if (r >= 0 && reply->may_be_twin && worker_has_found_twin(worker, mapping, &reply->identity))
        return error_set(error, -ENOENT, "another file has been mounted in its place");
    if (r >= 0)
        *ret_fd = TAKE_FD(fd);
    return r;
}

int worker_open_image(Worker *worker, const Mapping *mapping, int *ret_fd,
                      FileIdentity *ret_identity, Error *error) {
    ImageReply reply = {0};

    int r = open_image(worker, mapping, false, ret_fd, &reply, error);
    *ret_identity = reply.identity;
    return r;
}

int worker_open_mapped_inode(Worker *worker, const Mapping *mapping, int *ret_fd, Error *error) {
    _cleanup_close_ int fd = -1;
    ImageReply reply = {0};

    int r = open_image(worker, mapping, false, &fd, &reply, error);
    if (r < 0)
        return r;
    if (reply.is_layered)
        return error_set(error, -EXDEV, "its file is on overlayfs or FUSE");
    *ret_fd = TAKE_FD(fd);
    return 0;
}

int worker_open_for_probes(Worker *worker, const Mapping *mapping, int *ret_fd, ImageReply *ret,
                           Error *error) {
    return open_image(worker, mapping, true, ret_fd, ret, error);
}

int worker_read_image(Worker *worker, int fd, const FileIdentity *identity, uint64_t offset,
                      Buffer *ret, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;

    int r = call_read_image(worker, &(PieceRequest){*identity, offset}, (Attachment){fd}, NULL,
                            &out, error);
    if (r >= 0 && (out.bytes.count == 0 || out.bytes.count > identity->size - offset))
        return error_set(error, -ESTALE, "the file is not as long as it claims");
    *ret = TAKE_STRUCT(out.bytes);
    return r;
}

int worker_open_tmp(Worker *worker, int *ret_fd, Error *error) {
    return call_for_fd(worker, OPERATION_open_tmp, NULL, -1, NULL, ret_fd, error);
}

int worker_open_perf_map(Worker *worker, int tmp_fd, pid_t pid, uid_t owner, int *ret_fd,
                         uint64_t *ret_size, Error *error) {
    return call_for_fd(worker, OPERATION_open_perf_map, &(PerfMapRequest){pid, owner}, tmp_fd,
                       ret_size, ret_fd, error);
}

int worker_read_perf_map(Worker *worker, int fd, Buffer *text, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;

    int r =
        call_read_perf_map(worker, &(uint64_t){text->count}, (Attachment){fd}, NULL, &out, error);
    if (r >= 0 && buffer_append(text, out.bytes.items, out.bytes.count) < 0)
        return error_oom(error);
    return r < 0 ? r : out.bytes.count > 0;
}

int worker_read_pages(Worker *worker, uint64_t start, uint64_t size, uint64_t *ret_start,
                      Buffer *ret, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;

    int r = call_read_pages(worker, &(Span){start, size}, NO_ATTACHMENT, ret_start, &out, error);
    if (r >= 0 && (*ret_start - start > size || out.bytes.count > size - (*ret_start - start)))
        return error_set(error, -EBADMSG, "a worker process read other pages than it was asked to");
    *ret = TAKE_STRUCT(out.bytes);
    return r;
}

FunctionQuery function_query(const char *path, const char *name, const char *version, bool exits) {
    FunctionQuery query = {.exits = exits};

    snprintf(query.path, sizeof(query.path), "%s", path);
    snprintf(query.name, sizeof(query.name), "%s", name ?: "");
    snprintf(query.version, sizeof(query.version), "%s", version ?: "");
    return query;
}

int worker_find_probes(Worker *worker, int fd, const FunctionQuery *query, ProbeSites *ret,
                       char **caveat, Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;
    Error remark = {""};

    int r = call_find_probes(worker, query, (Attachment){fd}, &remark, &out, error);
    if (!*caveat && *remark.text)
        *caveat = strndup(remark.text, sizeof(remark.text));
    for (Cursor cursor = cursor_over(buffer_bytes(&out.bytes)); cursor.left > 0;) {
        ProbeSite site;

        cursor_read(&cursor, &site, sizeof(site));
        if (cursor.failed || site.role >= PROBE_ROLES || ret->count == MAX_PROBE_SITES)
            return error_set(error, -EBADMSG, "a worker process named places that make no sense");
        if (ARRAY_PUSH(ret, site) < 0)
            return error_oom(error);
    }
    return r;
}

int worker_find_near_names(Worker *worker, int fd, const FunctionQuery *query, NearNames *near,
                           Error *error) {
    NearNames found = {0};

    int r = call_find_near_names(worker, query, (Attachment){fd}, &found, NULL, error);
    for (size_t i = 0; i < MAX_NEAR_NAMES && *found.items[i].text; i++) {
        found.items[i].text[sizeof(found.items[i].text) - 1] = '\0';
        near_names_add(near, found.items[i].distance, found.items[i].text);
    }
    return r;
}

int worker_check_sites(Worker *worker, int fd, const ProbeSites *sites, SiteVerdict *ret,
                       Error *error) {
    _cleanup_attachment_ Attachment out = NO_ATTACHMENT;
    Attachment in = {fd, {(uint8_t *)sites->items, sites->count * sizeof(ProbeSite)}};

    int r = call_check_sites(worker, NULL, in, NULL, &out, error);
    bytes_read_versioned(buffer_bytes(&out.bytes), ret, sites->count * sizeof(*ret));
    return r;
}

static int append_strings(Buffer *bytes, const Strings *strings) {
    ARRAY_FOREACH(string, strings)
        if (buffer_append(bytes, *string, strlen(*string) + 1) < 0)
            return -ENOMEM;
    return 0;
}

int worker_run_command(Worker *worker, const Strings *arguments, const Strings *environment,
                       uint64_t timeout_ns, Error *error) {
    _cleanup_attachment_ Attachment in = NO_ATTACHMENT;
    Deadline *deadline = job_deadline();

    if (append_strings(&in.bytes, arguments) < 0 || append_strings(&in.bytes, environment) < 0)
        return error_oom(error);
    deadline->timeout_ns += timeout_ns;
    deadline->left_ns += timeout_ns;
    return call_run_command(worker, &(CommandRequest){timeout_ns, arguments->count}, in, NULL, NULL,
                            error);
}
