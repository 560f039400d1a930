#include "events/watchpoint.h"

#include <ctype.h>
#include <linux/hw_breakpoint.h>

#include "base/arch.h"
#include "base/text.h"

size_t watchpoint_place_length(const char *text)
{
    if (!starts_with(text, WATCHPOINT_PREFIX))
        return 0;

    const char *end = text + strlen(WATCHPOINT_PREFIX);
    end += strcspn(end, "/:,}");
    if (*end == '/' && isdigit((unsigned char)end[1]))
        end += 1 + strcspn(end + 1, "/:,}");
    return end - text;
}

static int parse_place(char *text, struct watchpoint *watchpoint)
{
    const char *address = strsep(&text, "/");

    if (parse_unsigned(address, &watchpoint->address))
        return fail(
            "'%s' is not an address; write it like mem:0x404028/8:w, from `nm` of a program "
            "that is linked with -no-pie",
            address);
    if (text && (parse_unsigned(text, &watchpoint->length) || !watchpoint->length))
        return fail("'%s' is not a length; give 1, 2, 4 or 8 bytes", text);
    return 0;
}

const char *watchpoint_parse(const char *text, struct watchpoint *watchpoint)
{
    const char *rest = text + watchpoint_place_length(text);
    const char *start = text + strlen(WATCHPOINT_PREFIX);
    AUTO_FREE char *place = xstrndup(start, rest - start);

    *watchpoint = (struct watchpoint){0};
    if (parse_place(place, watchpoint))
        return NULL;
    if (*rest == ':' && strspn(rest + 1, "rwx")) {
        for (rest++; strspn(rest, "rwx"); rest++)
            watchpoint->access |= *rest == 'r'   ? HW_BREAKPOINT_R
                                  : *rest == 'w' ? HW_BREAKPOINT_W
                                                 : HW_BREAKPOINT_X;
    }
    if (watchpoint->access > HW_BREAKPOINT_X) {
        fail("x cannot be joined with r or w; make two events of it");
        return NULL;
    }
    if (!watchpoint->access)
        watchpoint->access = HW_BREAKPOINT_RW;
    if (!watchpoint->length)
        watchpoint->length =
            watchpoint->access == HW_BREAKPOINT_X ? ARCH_BREAKPOINT_LENGTH : HW_BREAKPOINT_LEN_4;
    return rest;
}
