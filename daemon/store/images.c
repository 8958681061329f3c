#include "daemon/store/images.h"

#include <ctype.h>
#include <elf.h>

#include <sys/auxv.h>
#include <sys/stat.h>

#include "common/hash.h"
#include "common/io.h"
#include "common/lock.h"
#include "common/text.h"

/* Well below what any file system allows, so that a file that is shared has links to spare. */
enum { MAX_SHARED_LINKS = 30000 };

typedef struct ImageKey {
    uint64_t owner;
    FileIdentity identity;
} ImageKey;

struct Image {
    ImageTable *table;
    ImageKey key;
    uint64_t number;
    int path_fd;   /* -1 for the vDSO. */
    unsigned refs; /* Under the table's lock. */
    Charge charge;
    UT_hash_handle hh;

    pthread_mutex_t lock;
    Checksum checksum;
    bool synced;
    DraftName copy; /* Its .held-* link, or "" until it has been copied. */
    uint64_t copy_inode;
    int64_t copy_modified_ns;
};

struct ImageTable {
    const Store *store;
    Quota *quota;
    pthread_mutex_t lock;
    Image *images;
    uint64_t last_number;
};

int image_table_new(const Store *store, Quota *quota, ImageTable **ret) {
    ImageTable *table = malloc(sizeof(*table));
    if (!table)
        return -ENOMEM;

    *table = (ImageTable){store, quota, PTHREAD_MUTEX_INITIALIZER};
    *ret = table;
    return 0;
}

void image_table_free(ImageTable *table) {
    free(table);
}

static int add_image(ImageTable *table, const ImageKey *key, int *path_fd, Image **ret,
                     Error *error) {
    Account *account = quota_account(table->quota, (uid_t)key->owner);
    _cleanup_(charge_release) Charge charge = charge_of(account, RESOURCE_OPEN_FILES);
    _cleanup_free_ Image *image = malloc(sizeof(*image));
    if (!account || !image)
        return error_oom(error);

    int r =
        descriptors_check_reserve(RESERVE_SMALL, *path_fd, error) ?: charge_add(&charge, 1, error);
    if (r < 0)
        return r;

    *image = (Image){table, *key, ++table->last_number, .lock = PTHREAD_MUTEX_INITIALIZER};
    HASH_ADD(hh, table->images, key, sizeof(*key), image);
    if (!HASH_WAS_ADDED(image))
        return error_oom(error);

    image->path_fd = TAKE_FD(*path_fd);
    image->charge = TAKE_STRUCT(charge);
    *ret = TAKE_PTR(image);
    return 0;
}

int image_table_pin(ImageTable *table, uid_t owner, const FileIdentity *identity, int path_fd,
                    Image **ret, Error *error) {
    ImageKey key = {owner, *identity};

    pthread_mutex_lock(&table->lock);
    HASH_FIND(hh, table->images, &key, sizeof(key), *ret);
    int r = *ret ? 0 : add_image(table, &key, &path_fd, ret, error);
    if (*ret)
        (*ret)->refs++;
    pthread_mutex_unlock(&table->lock);

    closep(&path_fd);
    return r;
}

/* The vDSO's size is not published, but its section headers come last. */
static Bytes own_vdso(void) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return (Bytes){0};
    return (Bytes){(const uint8_t *)header,
                   header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

int image_table_pin_vdso(ImageTable *table, uid_t owner, Image **ret, Error *error) {
    return image_table_pin(table, owner, &(FileIdentity){.size = own_vdso().size}, -1, ret, error);
}

const FileIdentity *image_identity(const Image *image) {
    return &image->key.identity;
}

uint64_t image_number(const Image *image) {
    return image->number;
}

static int open_owner_dir(const Image *image, Error *error) {
    return store_open_user_dir(image->table->store, (uid_t)image->key.owner, error);
}

/* By its path in the store, as there may be no descriptor left to open the user_dir with. */
static void drop_copy(Image *image) {
    const Store *store = image->table->store;
    uid_t owner = (uid_t)image->key.owner;
    char path[48];

    snprintf(path, sizeof(path), "%u/%s", owner, image->copy.text);
    unlinkat(store->fd, path, 0);
    image->synced = false;
    image->copy = (DraftName){0};
    ledger_release_image(store->ledger, owner, image->copy_inode);
}

Image *image_ref(Image *image) {
    if (!image)
        return NULL;

    pthread_mutex_lock(&image->table->lock);
    image->refs++;
    pthread_mutex_unlock(&image->table->lock);
    return image;
}

void image_unref(Image *image) {
    if (!image)
        return;

    ImageTable *table = image->table;
    pthread_mutex_lock(&table->lock);
    bool last = --image->refs == 0;
    if (last)
        HASH_DEL(table->images, image);
    pthread_mutex_unlock(&table->lock);
    if (!last)
        return;

    if (*image->copy.text)
        drop_copy(image);
    closep(&image->path_fd);
    charge_release(&image->charge);
    free(image);
}

static int explain_write(const Image *image, int code, Error *error) {
    return error_set_errno(error, code, "cannot write to %s", image->table->store->path);
}

static int copy_bytes(const Image *image, Worker *worker, int fd, Error *error) {
    const FileIdentity *identity = &image->key.identity;
    int r = image->path_fd < 0 ? write_all(fd, own_vdso().data, identity->size) : 0;

    for (uint64_t done = 0; r >= 0 && image->path_fd >= 0 && done < identity->size;) {
        _cleanup_(array_clear) Buffer piece = {0};

        r = worker_read_image(worker, image->path_fd, identity, done, &piece, error);
        if (r < 0)
            return worker_is_lost(worker) ? r : -ESTALE;

        r = write_all(fd, piece.items, piece.count);
        done += piece.count;
    }
    return r < 0 ? explain_write(image, r, error) : 0;
}

/* The checksum is quick and can be forged, so an equal name does not prove equal bytes. */
static bool can_share(int user_fd, const char *path, Bytes bytes) {
    _cleanup_close_ int fd = openat(user_fd, path, O_RDONLY | O_CLOEXEC);
    _cleanup_(unmap_file) Bytes held = {0};
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink < MAX_SHARED_LINKS &&
           map_file(fd, &held) >= 0 && held.size == bytes.size &&
           (bytes.size == 0 || memcmp(held.data, bytes.data, bytes.size) == 0);
}

/* Gives a fresh copy its lasting name, or finds an older copy with the same bytes. */
static int link_copy(int user_fd, const char *fresh, Bytes bytes, const Checksum *checksum,
                     const DraftName *held, ImageName *ret) {
    for (unsigned variant = 0;; variant++) {
        snprintf(ret->text, sizeof(ret->text), STORE_IMAGES "/%s.%u", checksum->text, variant);
        if (linkat(user_fd, fresh, user_fd, ret->text, 0) == 0)
            return renameat(user_fd, fresh, user_fd, held->text) < 0 ? negative_errno() : 0;
        if (errno != EEXIST)
            return negative_errno();

        /* Linked before it is compared, as the other name can go at any moment. */
        if (linkat(user_fd, ret->text, user_fd, held->text, 0) == 0 &&
            can_share(user_fd, held->text, bytes))
            return 0;
        unlinkat(user_fd, held->text, 0);
    }
}

static int file_copy(Image *image, int user_fd, const char *fresh, int fd, Charge *reserved) {
    _cleanup_(unmap_file) Bytes bytes = {0};
    DraftName held = store_name_held();
    struct stat status = {0};
    ImageName shared;

    int r = map_file(fd, &bytes);
    if (r < 0)
        return r;

    image->checksum = checksum_of(bytes);
    r = link_copy(user_fd, fresh, bytes, &image->checksum, &held, &shared);
    if (r >= 0 && fstatat(user_fd, held.text, &status, 0) < 0)
        r = negative_errno();
    if (r >= 0)
        r = ledger_hold_image(image->table->store->ledger, (uid_t)image->key.owner,
                              (FileSize){status.st_ino, (uint64_t)status.st_blocks * S_BLKSIZE},
                              &shared, reserved);
    if (r < 0) {
        unlinkat(user_fd, held.text, 0);
        return r;
    }
    image->copy = held;
    image->copy_inode = status.st_ino;
    image->copy_modified_ns = timespec_ns(status.st_mtim);
    return 0;
}

/* Every recording links to the copy, so editing a binary in one of them edits this too. */
static bool copy_is_intact(Image *image, int user_fd) {
    struct stat status;

    if (fstatat(user_fd, image->copy.text, &status, 0) < 0 ||
        (uint64_t)status.st_size != image->key.identity.size)
        return false;

    int64_t modified_ns = timespec_ns(status.st_mtim);
    if (TAKE(image->copy_modified_ns, modified_ns) == modified_ns)
        return true;

    _cleanup_close_ int fd = openat(user_fd, image->copy.text, O_RDONLY | O_CLOEXEC);
    _cleanup_(unmap_file) Bytes bytes = {0};
    image->synced = false;
    return fd >= 0 && map_file(fd, &bytes) >= 0 &&
           streq(checksum_of(bytes).text, image->checksum.text);
}

static int keep_locked(Image *image, Worker *worker, int user_fd, Error *error) {
    _cleanup_(charge_release) Charge reserved = {0};
    Ledger *ledger = image->table->store->ledger;
    uid_t owner = (uid_t)image->key.owner;

    if (*image->copy.text && copy_is_intact(image, user_fd))
        return 0;
    if (*image->copy.text)
        drop_copy(image);

    int r = ledger_reserve(ledger, owner, &reserved, image->key.identity.size, error);
    if (r < 0)
        return r;

    DraftName fresh = store_name_draft();
    _cleanup_close_ int fd =
        openat(user_fd, fresh.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0440);
    if (fd < 0)
        return explain_write(image, negative_errno(), error);

    r = copy_bytes(image, worker, fd, error);
    if (r >= 0 && (r = file_copy(image, user_fd, fresh.text, fd, &reserved)) < 0)
        explain_write(image, r, error);
    unlinkat(user_fd, fresh.text, 0);
    return r;
}

/* For copies made outside a draft. A draft evicts only at its commit, once all of it fits. */
static int keep_and_make_room(Image *image, Worker *worker, int user_fd, Error *error) {
    int r = keep_locked(image, worker, user_fd, error);

    if (r >= 0)
        ledger_make_room(image->table->store->ledger, (uid_t)image->key.owner);
    return r;
}

int image_keep(Image *image, Worker *worker, Error *error) {
    LOCK_SCOPE(&image->lock);

    if (*image->copy.text)
        return 0;

    _cleanup_close_ int user_fd = open_owner_dir(image, error);
    return user_fd < 0 ? user_fd : keep_and_make_room(image, worker, user_fd, error);
}

int image_open(Image *image, Worker *worker, Error *error) {
    LOCK_SCOPE(&image->lock);
    _cleanup_close_ int user_fd = open_owner_dir(image, error);

    int r = user_fd < 0 ? user_fd : keep_and_make_room(image, worker, user_fd, error);
    if (r < 0)
        return r;

    int fd = openat(user_fd, image->copy.text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_set_errno(error, negative_errno(), "cannot open a stored binary") : fd;
}

int image_open_copy(Image *image) {
    Error ignored;
    LOCK_SCOPE(&image->lock);
    _cleanup_close_ int user_fd = open_owner_dir(image, &ignored);

    return user_fd < 0 ? user_fd : openat(user_fd, image->copy.text, O_RDONLY | O_CLOEXEC);
}

/* "images/libc.so.6-0123456789abcdef" */
static char *name_in_recording(const Image *image, const char *path) {
    char plain[64];
    size_t length = 0;

    for (const char *c = path_basename(path); *c && length < sizeof(plain) - 1; c++)
        if (isalnum((unsigned char)*c) || (length > 0 && strchr("._+-", *c)))
            plain[length++] = *c;
    plain[length] = '\0';
    return text_format(IMAGES_DIRECTORY "/%s-%.16s", length ? plain : "image",
                       image->checksum.text);
}

int image_add_to_draft(Image *image, Worker *worker, const char *path, Draft *draft,
                       char **ret_name, Error *error) {
    LOCK_SCOPE(&image->lock);

    for (bool retried = false;; retried = true) {
        int r = keep_locked(image, worker, draft->user_fd, error);
        if (r < 0)
            return r;

        r = image->synced ? 0 : sync_at(draft->user_fd, image->copy.text);
        if (r < 0)
            return explain_write(image, r, error);
        image->synced = true;

        _cleanup_free_ char *name = name_in_recording(image, path);
        if (!name)
            return error_oom(error);

        if (linkat(draft->user_fd, image->copy.text, draft->fd, name, 0) == 0)
            r = manifest_add_file(draft->manifest, name, image->key.identity.size,
                                  &image->checksum);
        else if (errno != EEXIST)
            r = negative_errno();
        if (r >= 0) {
            *ret_name = TAKE_PTR(name);
            return 0;
        }

        /* The copy has just gone, or has all the links that a file can have: start a new one. */
        if (retried || (r != -ENOENT && r != -EMLINK))
            return explain_write(image, r, error);
        drop_copy(image);
    }
}
