#include "base/progress.h"

#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/stop.h"
#include "base/text.h"

#define FIRST_DELAY (500 * MILLISECOND)
#define REDRAW_DELAY (100 * MILLISECOND)
#define ERASE_LINE "\r\033[K"

static struct {
    uint64_t next_time; /* zero when there is to be no bar */
    bool visible;
    bool line_is_open;
} bar;

void progress_start(void)
{
    bar.next_time = isatty(STDERR_FILENO) ? clock_now() + FIRST_DELAY : 0;
}

void progress_show(uint64_t done, uint64_t total)
{
    static const char full[] = "##############################";
    const int width = sizeof(full) - 1;

    if (!bar.next_time || bar.line_is_open || clock_now() < bar.next_time)
        return;

    double share = (double)done / (double)MAX(total, 1);
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, ERASE_LINE "[%-*.*s] %3.0f%% of %s", width, (int)(share * width), full,
                  share * 100, format_size(total).text);
    stop_write(STDERR_FILENO, text.bytes, text.size, 0);
    bar.visible = true;
    bar.next_time = clock_now() + REDRAW_DELAY;
}

static void erase(void)
{
    if (bar.visible)
        stop_write(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE), 0);
    bar.visible = false;
}

void progress_make_way(int fd, const char *text, size_t size)
{
    if (!bar.next_time || !size || !isatty(fd))
        return;
    erase();
    bar.line_is_open = text[size - 1] != '\n';
}

void progress_end(void)
{
    erase();
    bar.next_time = 0;
}
