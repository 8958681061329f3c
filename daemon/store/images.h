/*
 * The binaries that sessions hold on to. Each is pinned when it is first seen, so that it outlives
 * deletion, and copied to its user's directory soon after, so that it outlives being overwritten.
 * One user's sessions share each Image. To the daemon its bytes are opaque.
 *
 * Everything here may block, and any thread may call it.
 */
#pragma once

#include "daemon/store/draft.h"
#include "daemon/worker/worker.h"

typedef struct ImageTable ImageTable;
typedef struct Image Image;

int image_table_new(const Store *store, Quota *quota, ImageTable **ret);
void image_table_free(ImageTable *table);

/* Takes over `path_fd`. */
int image_table_pin(ImageTable *table, uid_t owner, const FileIdentity *identity, int path_fd,
                    Image **ret, Error *error);

/* The vDSO of 64-bit processes, which is the same as the daemon's own. */
int image_table_pin_vdso(ImageTable *table, uid_t owner, Image **ret, Error *error);

const FileIdentity *image_identity(const Image *image);

/* No other Image has it, before or after. */
uint64_t image_number(const Image *image);

Image *image_ref(Image *image);

/* Dropping the last reference removes the copy, unless a recording links to it. */
void image_unref(Image *image);

/* Makes the copy, unless that is done. These three give -ESTALE if the original cannot be read. */
int image_keep(Image *image, Worker *worker, Error *error);

/* Returns a descriptor for reading the copy. */
int image_open(Image *image, Worker *worker, Error *error);

/* The same without making one: negative if there is none. */
int image_open_copy(Image *image);

/* Links the copy into a recording, under a name that starts like `path`'s. */
int image_add_to_draft(Image *image, Worker *worker, const char *path, Draft *draft,
                       char **ret_name, Error *error);
