/* Runs a Lua script as luajit does, but with the library, and on a second thread. */
#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>
#include <pthread.h>
#include <stdio.h>

static int through_c(lua_State *lua)
{
    lua_call(lua, 0, 0);
    return 0;
}

static void *run_script(void *arguments)
{
    char **words = arguments;
    lua_State *lua = luaL_newstate();

    luaL_openlibs(lua);
    lua_register(lua, "through_c", through_c);
    lua_newtable(lua);
    for (int i = 0; words[i]; i++) {
        lua_pushstring(lua, words[i]);
        lua_rawseti(lua, -2, i);
    }
    lua_setglobal(lua, "arg");
    if (!luaL_dofile(lua, words[0]))
        return NULL;
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    return lua;
}

int main(int count, char **words)
{
    pthread_t thread;
    void *failure;

    if (count < 2 || pthread_create(&thread, NULL, run_script, words + 1))
        return 2;
    pthread_join(thread, &failure);
    return failure != NULL;
}
