/* Usage: precompile CHUNK_NAME <FILE. Prints the bytecode, with its lines and names. */
#include <lauxlib.h>
#include <stdio.h>

static const char *read_input(lua_State *state, void *unused, size_t *size)
{
    static char block[BUFSIZ];

    (void)state, (void)unused;
    *size = fread(block, 1, sizeof(block), stdin);
    return block;
}

static int write_output(lua_State *state, const void *bytes, size_t size, void *unused)
{
    (void)state, (void)unused;
    return fwrite(bytes, 1, size, stdout) != size;
}

int main(int argc, char **argv)
{
    lua_State *state = luaL_newstate();

    return argc != 2 || !state || lua_load(state, read_input, NULL, argv[1]) ||
           lua_dump(state, write_output, NULL) || fflush(stdout);
}
