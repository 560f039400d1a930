#include <stdio.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "repl/client.h"
#include "repl/socket.h"

struct attach_options {
    const char *code;
    bool help;
};

static int store_code(void *field, const char *text)
{
    if (*(const char **)field)
        return fail("there can be only one; join the pieces with ';'");
    return store_text(field, text);
}

static const struct flag flags[] = {
    {'e', "eval", "CODE", "run this, print its values and leave", store_code,
     offsetof(struct attach_options, code)},
    {'h', "help", NULL, "show this", store_true, offsetof(struct attach_options, help)},
    {0},
};

static const struct flag_group groups[] = {{NULL, flags, 0}, {0}};

/* Flags may stand on either side of the socket. */
static int parse(struct attach_options *options, const char **path, int argc, char **argv)
{
    int operand = flags_parse(groups, argc, argv, options);

    if (operand < 0 || options->help)
        return operand < 0 ? -1 : 0;
    *path = argv[operand];
    if (!*path)
        return fail("attach needs the socket that was given to --listen");
    argv[operand] = argv[0];

    int stray = flags_parse(groups, argc - operand, argv + operand, options);
    if (stray >= 0 && argv[operand + stray])
        return fail("attach takes one socket; put code after -e");
    return stray < 0 ? -1 : 0;
}

int command_attach(int argc, char **argv)
{
    struct attach_options options = {0};
    const char *path = NULL;

    if (parse(&options, &path, argc - 1, argv + 1))
        return log_failure();
    if (options.help) {
        puts("Usage: hookperf attach SOCKET [-e CODE]\n\n"
             "A Lua prompt in a recording that was started with --listen SOCKET.\n");
        flags_print(groups);
        return 0;
    }

    int fd = socket_connect(path);
    if (fd < 0)
        return log_failure();

    int status = options.code ? client_evaluate(fd, options.code) : client_converse(fd);
    if (status == EXIT_CANNOT_RUN)
        log_error("%s hung up without an answer", path);
    return status;
}
