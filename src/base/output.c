#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/stop.h"

#define RECORDING_MAGIC "PERFILE2"
#define READER_CHECK_MS 20
#define SILENT_WAIT SECOND

static struct output *_Atomic with_drafts;

static int refuse(const struct output *output, const char *cause)
{
    return fail("cannot write %s: %s; choose another path", output->path, cause);
}

static bool holds_recording(const struct destination *place)
{
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | (place->is_descriptor ? 0 : O_NOFOLLOW);
    char magic[sizeof(RECORDING_MAGIC)] = "";
    struct stat status;

    if (fstatat(place->directory, place->name, &status, 0) || !S_ISREG(status.st_mode))
        return false;

    AUTO_CLOSE int fd = openat(place->directory, place->name, flags);
    return fd >= 0 && read(fd, magic, sizeof(magic) - 1) > 0 && strcmp(magic, RECORDING_MAGIC) == 0;
}

static int check_spares_recording(const struct output *output)
{
    bool is_spared = output->kind == OUTPUT_RECORDING || !holds_recording(&output->destination);

    return is_spared ? 0 : refuse(output, "It is a recording");
}

/* Foresees what output_publish() would find only once the workload runs. */
static int check_replaceable(const struct output *output, const char *suffix)
{
    const struct destination *place = &output->destination;
    AUTO_FREE char *name = xformat("%s%s", place->name, suffix);
    struct stat file;
    struct stat directory;
    uid_t user = geteuid();
    const char *kind = NULL;

    if (fstatat(place->directory, name, &file, AT_SYMLINK_NOFOLLOW) ||
        fstat(place->directory, &directory))
        return 0;
    if (S_ISDIR(file.st_mode))
        kind = "a directory";
    else if (directory.st_mode & S_ISVTX && user != file.st_uid && user != directory.st_uid &&
             !privileges_include(CAPABILITY(FOWNER)))
        kind = "another user's";
    return kind ? fail("cannot replace %s%s, which is %s; choose another path", output->path,
                       suffix, kind)
                : 0;
}

static bool is_written_in_place(const struct destination *place)
{
    if (!S_ISREG(place->status.st_mode))
        return place->status.st_mode != 0;
    return place->is_descriptor ||
           (place->is_behind_link && faccessat(place->directory, ".", W_OK, AT_EACCESS));
}

static int locate(struct output *output, int base)
{
    struct destination *place = &output->destination;

    if (destination_find(place, base, output->path, true))
        return refuse(output, failure_message());
    if (S_ISDIR(place->status.st_mode))
        return refuse(output, "Is a directory");
    if (output->kind == OUTPUT_REPORT)
        return check_spares_recording(output);
    if (place->status.st_mode && !S_ISREG(place->status.st_mode))
        return 0;
    /* Replacing /dev/stderr would break it for the whole machine. */
    if (place->is_descriptor)
        return fail("cannot replace %s, which stands for a descriptor; name the file itself",
                    output->path);
    destination_free(place);
    return destination_find(place, base, output->path, false) ? refuse(output, failure_message())
                                                              : 0;
}

static bool needs_draft(const struct output *output)
{
    return S_ISLNK(output->destination.status.st_mode) ||
           !is_written_in_place(&output->destination);
}

static int open_draft(struct output *output)
{
    const struct destination *place = &output->destination;
    bool is_recording = output->kind == OUTPUT_RECORDING;
    uint32_t salt = (uint32_t)clock_now();

    if (place->status.st_mode &&
        (check_replaceable(output, "") || (is_recording && check_replaceable(output, ".old"))))
        return -1;
    (void)!getrandom(&salt, sizeof(salt), GRND_NONBLOCK);

    char *draft = xformat("%.200s.%08x.tmp", place->name, salt);
    output->fd = openat(place->directory, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                        is_recording ? 0600 : 0666);
    if (output->fd < 0) {
        free(draft);
        return refuse(output, strerror(errno));
    }
    /* A report that its owner has made private stays so. */
    if (!is_recording && S_ISREG(place->status.st_mode) && place->status.st_uid == geteuid())
        fchmod(output->fd, place->status.st_mode & ACCESSPERMS);
    output->seekable = true;
    output->draft = draft;
    output->next_with_draft = with_drafts;
    with_drafts = output;
    return 0;
}

static void forget_draft(struct output *output)
{
    if (with_drafts == output)
        with_drafts = output->next_with_draft;
    for (struct output *other = with_drafts; other; other = other->next_with_draft) {
        if (other->next_with_draft == output)
            other->next_with_draft = output->next_with_draft;
    }
    free(output->draft);
    output->draft = NULL;
}

static int open_in_place(struct output *output)
{
    const struct destination *place = &output->destination;
    uint64_t start = clock_now();
    uint64_t deadline = TIME_NEVER;
    bool has_spoken = false;

    while ((output->fd = destination_open(place)) < 0) {
        if (errno != ENXIO || !S_ISFIFO(place->status.st_mode))
            return refuse(output, failure_message());
        if (stop_is_due())
            deadline = MIN(deadline, clock_now() + STOP_PATIENCE);
        if (clock_now() >= deadline || stop_signal_time() > start) {
            errno = ETIMEDOUT;
            return refuse(output, "no program has opened this FIFO for reading");
        }
        if (!has_spoken && clock_now() > start + SILENT_WAIT) {
            log_notice("waiting for a program to read %s", output->path);
            has_spoken = true;
        }
        poll(NULL, 0, READER_CHECK_MS);
    }
    if (S_ISREG(place->status.st_mode) && ftruncate(output->fd, 0))
        return refuse(output, strerror(errno));
    return 0;
}

int output_open(struct output *output, enum output_kind kind, int base, const char *path)
{
    *output = (struct output){.path = xstrdup(path), .kind = kind, .fd = -1};
    if (locate(output, base))
        return -1;
    return needs_draft(output) ? open_draft(output) : open_in_place(output);
}

int output_check(enum output_kind kind, int base, const char *path)
{
    struct output trial = {.path = xstrdup(path), .kind = kind, .fd = -1};
    const struct destination *place = &trial.destination;
    int result = locate(&trial, base);

    if (result == 0 && needs_draft(&trial))
        result = open_draft(&trial);
    else if (result == 0 && faccessat(place->directory, place->name, W_OK, AT_EACCESS))
        result = refuse(&trial, strerror(errno));
    output_close(&trial);
    return result; /* NOLINT(clang-analyzer-core.StackAddressEscape): closing has unlisted it */
}

size_t output_write(const struct output *output, const void *bytes, size_t size)
{
    return output->seekable ? fd_write_all(output->fd, bytes, size)
                            : stop_write(output->fd, bytes, size, STOP_PATIENCE);
}

int output_fail_write(const struct output *output, int error)
{
    const char *cause = strerror(error);
    const char *remedy = "choose another path";

    if (error == ENOSPC || error == EDQUOT)
        remedy = "free some space, or choose another path";
    else if (error == EFBIG)
        remedy = "raise `ulimit -f`, or choose another path";
    else if (error == ETIMEDOUT && !output->seekable)
        cause = OUTPUT_STALLED;
    return fail("cannot write %s: %s; %s", output->path, cause, remedy);
}

int output_publish(struct output *output)
{
    const struct destination *place = &output->destination;

    if (!output->draft)
        return 0;
    /* This run's own recording was not there at the start. */
    if (check_spares_recording(output))
        return -1;

    AUTO_FREE char *old = xformat("%s.old", place->name);
    if (output->kind == OUTPUT_RECORDING &&
        renameat(place->directory, place->name, place->directory, old) && errno != ENOENT)
        return fail("cannot rename %s to %s: %m; choose another path", output->path, old);
    if (renameat(place->directory, output->draft, place->directory, place->name))
        return fail("cannot create %s: %m; choose another path", output->path);
    forget_draft(output);
    return 0;
}

void output_close(struct output *output)
{
    if (!output->path)
        return;
    if (output->draft) {
        unlinkat(output->destination.directory, output->draft, 0);
        forget_draft(output);
    }
    close_indirect(&output->fd);
    destination_free(&output->destination);
    free(output->path);
    *output = (struct output){0};
}

void output_remove_drafts(void)
{
    for (const struct output *output = with_drafts; output; output = output->next_with_draft)
        unlinkat(output->destination.directory, output->draft, 0);
}

bool output_names_stdout(const char *path)
{
    struct destination place;
    bool is_descriptor = destination_find(&place, AT_FDCWD, path, true) == 0 && place.is_descriptor;

    destination_free(&place);
    return is_descriptor && file_is_open_as(path, STDOUT_FILENO);
}

int output_take_stdout(void)
{
    if (isatty(STDOUT_FILENO))
        return fail("a recording is not for a terminal; pipe it into a program, or name a file");

    int fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail_errno("cannot write to stdout");
    return fd;
}

void output_open_stdout(struct output *output, int fd)
{
    *output = (struct output){.path = xstrdup("-"), .fd = fd};
}
