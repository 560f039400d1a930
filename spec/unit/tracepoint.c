#include "unit.h"

/* The one field of a format, without its name; or all zeros if the line gives none. */
static struct hp_field parse(const char *line, const char *name)
{
    AUTO_FREE char *format = xformat("name: t\nID: 7\nformat:\n\tfield:%s\n\nprint fmt: x\n", line);
    struct tracepoint *tracepoint = tracepoint_parse("s", format);
    struct hp_field field =
        tracepoint->fields.count ? tracepoint->fields.items[0] : (struct hp_field){0};

    assert_int_equal(tracepoint->id, 7);
    assert_string_equal(field.name ?: "", name);
    tracepoint_free(tracepoint);
    field.name = NULL;
    return field;
}

TEST(reads_integers)
{
    struct hp_field pid = parse("pid_t pid;\toffset:24;\tsize:4;\tsigned:1;", "pid");
    struct hp_field text = parse("const char * path;\toffset:8;\tsize:8;\tsigned:0;", "path");

    assert_true(pid.kind == HP_FIELD_INTEGER && pid.offset == 24 && pid.width == 4 &&
                pid.is_signed);
    assert_true(text.kind == HP_FIELD_INTEGER && text.width == 8 && !text.is_signed);
    assert_int_equal(parse("s5 low;\toffset:8;\tsize:1;\tsigned:0;", "low").bits, 5);
}

TEST(reads_arrays)
{
    struct hp_field list = parse("unsigned long args[6];\toffset:16;\tsize:48;\tsigned:0;", "args");
    struct hp_field name = parse("__data_loc char[] name;\toffset:8;\tsize:4;\tsigned:0;", "name");

    assert_true(list.kind == HP_FIELD_LIST && list.width == 8 && list.size == 48);
    assert_true(name.kind == HP_FIELD_STRING && name.place == HP_FIELD_DYNAMIC);
    assert_int_equal(parse("unsigned char mac[6];\toffset:8;\tsize:6;", "mac").kind,
                     HP_FIELD_BYTES);
    assert_int_equal(parse("__rel_loc u16[] l;\toffset:8;\tsize:4;", "l").place, HP_FIELD_RELATIVE);
    assert_int_equal(parse("char buf[];\toffset:8;\tsize:0;", "buf").place, HP_FIELD_TRAILING);
}

TEST(survives_damage)
{
    parse("int far;\toffset:99999999;\tsize:4;", "");
    parse("int ;\toffset:8;\tsize:4;", "");
    parse("int cut", "");
    assert_null(tracepoint_parse("s", "name: t\nformat:\n"));
}

RUN_TESTS(CASE(reads_integers), CASE(reads_arrays), CASE(survives_damage))
