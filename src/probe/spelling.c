#include "probe/spelling.h"

/* Debugging information that loops stops here. */
#define DEEPEST_NESTING 16

char *spell_declaration(struct type_ref ref, const char *name)
{
    AUTO_FREE char *declarator = xstrdup(name);
    struct c_type type = type_describe(ref);

    for (int depth = 0; depth < DEEPEST_NESTING && (type.kind == C_POINTER || type.kind == C_ARRAY);
         depth++) {
        struct c_type target = type_describe(type.target);
        AUTO_FREE char *inner = declarator;

        if (type.kind == C_POINTER)
            declarator = xformat("*%s", inner);
        else
            declarator = xformat(*inner == '*' ? "(%s)[%zu]" : "%s[%zu]", inner,
                                 type.size / MAX(target.size, 1));
        type = target;
    }

    bool has_name = type.name && *type.name && type.kind != C_VOID;
    if (type.kind == C_STRUCT)
        return xformat("struct %s %s", has_name ? type.name : "{...}", declarator);
    return xformat("%s %s",
                   has_name              ? type.name
                   : type.kind == C_VOID ? "void"
                                         : "enum {...}",
                   declarator);
}
