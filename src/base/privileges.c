#include "base/privileges.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"

#define FIRST_USER_NAMESPACE 0xeffffffdU

static const struct {
    const char *name;
    uint64_t own, wider;
} known[] = {
    {"CAP_BPF", CAPABILITY(BPF), CAPABILITY(SYS_ADMIN)},
    {"CAP_PERFMON", CAPABILITY(PERFMON), CAPABILITY(SYS_ADMIN)},
    {"CAP_DAC_READ_SEARCH", CAPABILITY(DAC_READ_SEARCH), CAPABILITY(DAC_OVERRIDE)},
    {"CAP_DAC_OVERRIDE", CAPABILITY(DAC_OVERRIDE), 0},
    {"CAP_FOWNER", CAPABILITY(FOWNER), 0},
    {"CAP_IPC_LOCK", CAPABILITY(IPC_LOCK), 0},
    {"CAP_SYSLOG", CAPABILITY(SYSLOG), 0},
    {"CAP_SYS_ADMIN", CAPABILITY(SYS_ADMIN), 0},
    {"CAP_SYS_PTRACE", CAPABILITY(SYS_PTRACE), 0},
    {"CAP_SYS_RESOURCE", CAPABILITY(SYS_RESOURCE), 0},
};

static bool is_in_user_namespace(void)
{
    struct stat namespace;

    return stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != FIRST_USER_NAMESPACE;
}

static uint64_t find_lacking(uint64_t wanted)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};

    if (!is_in_user_namespace())
        syscall(SYS_capget, &header, halves);

    uint64_t held = (uint64_t)halves[1].effective << 32 | halves[0].effective;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        held |= held & known[i].wider ? known[i].own : 0;
    return wanted & ~held;
}

bool privileges_include(uint64_t capabilities)
{
    return !find_lacking(capabilities);
}

struct remedy privileges_remedy(uint64_t capabilities)
{
    uint64_t lacking = find_lacking(capabilities);
    AUTO_BUFFER struct buffer names = {0};
    struct remedy remedy;

    if (!lacking)
        return (struct remedy){"allow it in the policy of seccomp, SELinux or AppArmor"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (!(lacking & known[i].own))
            continue;
        lacking &= ~known[i].own;
        buffer_printf(&names, "%s%s", !names.size ? "" : lacking ? ", " : " and ", known[i].name);
    }
    snprintf(remedy.text, sizeof(remedy.text), "run %s with %s",
             is_in_user_namespace() ? "outside this user namespace, as root or"
             : geteuid()            ? "as root, or"
                                    : "hookperf",
             buffer_text(&names));
    return remedy;
}

/* It is for no task and no CPU, which the kernel notices later. A real one might have to wait. */
static bool forbids_event(uint64_t sample_type)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = sample_type,
        .sample_regs_intr = 1,
        .disabled = true,
        .exclude_kernel = true,
    };

    return syscall(SYS_perf_event_open, &attr, -1, -1, -1, 0) < 0 && errno == EPERM;
}

/* Containers lack securityfs, which would tell. Only that lockdown refuses these registers. */
bool lockdown_hides_kernel(void)
{
    int saved_errno = errno;
    bool hides = forbids_event(PERF_SAMPLE_REGS_INTR) && !forbids_event(0);

    errno = saved_errno;
    return hides;
}

int fail_lockdown(const char *forbidden)
{
    return fail("the kernel is locked down for confidentiality, which forbids %s even to root; "
                "boot with lockdown=integrity, or keep to sampling",
                forbidden);
}
