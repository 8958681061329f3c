#include "client/ptctl/attach-options.h"

#include "common/text.h"

int attach_and_tell(Client *client, const AttachRequest *request, AttachReply *ret, Error *error) {
    int r = client_call(client, "Attach", &attach_request_schema, request, &attach_reply_schema,
                        ret, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(note, &ret->notes)
        print_note("%s: %s", ret->session.group ?: ret->session.name, *note);
    return 0;
}
