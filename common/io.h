/* Whole reads and writes, and walks over directories. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "common/array.h"

int write_all(int fd, const void *data, size_t size);

/* Reads until `size` bytes or the end of the file, and returns how many came. */
ssize_t read_all(int fd, void *data, size_t size);

/* Whether one pread() gives all `size` bytes. In /proc/PID/mem, the offset is an address. */
bool read_exactly_at(int fd, uint64_t offset, void *data, size_t size);

/* Appends the rest of fd, and a NUL that `count` leaves out. -EFBIG if over `limit` bytes. */
int read_to_end(int fd, size_t limit, Buffer *buffer);

/* The file as a string, to be freed. -EFBIG if it is over `limit` bytes. */
int read_text_at(int dir_fd, const char *path, size_t limit, char **ret);

/* A file that holds one number, as those of sysfs and /proc/sys do. */
int read_number_at(int dir_fd, const char *path, int base, int64_t *ret);

/* Maps a regular file read-only. An empty file gives empty Bytes. */
int map_file(int fd, Bytes *ret);
void unmap_file(Bytes *bytes);

/* Opens what `path_fd` points to for reading, provided that it is a regular file. */
int reopen_regular(int path_fd);

/* The same by name. Opening a FIFO or a device that stands in a file's place could block. */
int open_regular_at(int dir_fd, const char *path);

/* Does not follow a symbolic link in the last place. NULL and errno on failure. */
DIR *opendir_at(int dir_fd, const char *path);
DEFINE_CLEANUP(DIR *, closedir)

/* The next name other than "." and "..", or NULL. */
const char *dir_next(DIR *dir);

/* Whether `path` is still the file that is open as `fd`. */
bool path_leads_to(const char *path, int fd);

/* fsync() by name. */
int sync_at(int dir_fd, const char *path);

/* Creates a directory and any missing parents. */
int make_directories(const char *path, mode_t mode);

/* Removes a file or a whole directory, following no symbolic link. */
int remove_tree_at(int dir_fd, const char *path);
