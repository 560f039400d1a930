#include "bpf/maps/pin.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"

#define MOUNT_REMEDY "use /sys/fs/bpf, after `mount -t bpf bpf /sys/fs/bpf` if need be"

/* Judges by the nearest directory that exists. */
static bool is_in_bpffs(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    char *directory = dirname(copy);
    struct statfs status;

    while (statfs(directory, &status)) {
        if (strlen(directory) == 1)
            return false;
        directory = dirname(directory);
    }
    return status.f_type == BPF_FS_MAGIC;
}

int pin_create(int map_fd, const char *path)
{
    int error = -bpf_obj_pin(map_fd, path);

    if (!error)
        return 0;
    if (!is_in_bpffs(path))
        return fail("%s is not in a BPF file system; " MOUNT_REMEDY, path);
    if (error == EEXIST)
        return fail("%s exists; remove it, or open it with hp.bpf.pinned", path);
    if (error == EPERM && strchr(strrchr(path, '/') ?: path, '.'))
        return fail("%s has a dot in its name, which the kernel forbids; choose another", path);
    return fail("cannot create %s: %s", path, strerror(error));
}

/* Programs and links are pinned too, and would answer the request for a map's facts with theirs. */
static bool is_map(int fd)
{
    AUTO_FREE char *link = xformat("/proc/self/fd/%d", fd);
    char target[32] = "";

    return readlink(link, target, sizeof(target) - 1) > 0 && strstr(target, "bpf-map");
}

int pin_open(const char *path, struct bpf_map_info *info)
{
    uint32_t size = sizeof(*info);
    int fd = bpf_obj_get(path);

    if (fd < 0 && !is_in_bpffs(path))
        return fail("%s is not in a BPF file system; " MOUNT_REMEDY, path);
    if (fd < 0)
        return fail("cannot open %s: %s", path, strerror(-fd));
    *info = (struct bpf_map_info){0};
    if (is_map(fd) && bpf_obj_get_info_by_fd(fd, info, &size) == 0)
        return fd;
    close(fd);
    return fail("%s is not a map; `bpftool map show -f` lists those that are pinned", path);
}
