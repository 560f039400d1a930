#include "repl/view.h"

#include <string.h>
#include <sys/ioctl.h>

/* Without wrapping, each line is one row, whatever its characters are. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define USUAL_HEIGHT 24U

void view_draw(struct view *view, FILE *screen)
{
    struct winsize size = {0};
    size_t left_out = 0;

    if (view->rows || !view->text.size)
        return;
    ioctl(fileno(screen), TIOCGWINSZ, &size);
    fputs(WRAP_OFF, screen);
    for (const char *line = buffer_text(&view->text); *line;) {
        int length = (int)strcspn(line, "\n");

        /* What has scrolled away could not be erased. The footer and the command take a row each.
         */
        if (view->rows + 2 < (size.ws_row ?: USUAL_HEIGHT)) {
            fprintf(screen, "%.*s\n", length, line);
            view->rows++;
        } else {
            left_out++;
        }
        line += length + (line[length] == '\n');
    }
    if (left_out)
        fprintf(screen, "(%zu more lines) ", left_out);
    fputs("(press a key to stop)" WRAP_ON, screen);
    view->rows++;
    fflush(screen);
}

void view_erase(struct view *view, FILE *screen)
{
    if (!view->rows)
        return;
    if (view->rows > 1)
        fprintf(screen, "\033[%zuA", view->rows - 1);
    fputs(ERASE_BELOW, screen);
    fflush(screen);
    view->rows = 0;
}
