#include "events/syntax.h"

#include <linux/hw_breakpoint.h>

#include "unit.h"

/* Each item as KIND BASE[=NAME][:MODIFIERS][@GROUP], with "|" between; or the message. */
static const char *outline(struct event_request request)
{
    static const char *const kinds[] = {"generic", "tracepoint", "pmu",
                                        "probe",   "filter",     "watchpoint"};
    static struct buffer text;
    AUTO_EVENT_ITEMS event_items items = {0};

    if (event_items_parse(&request, &items))
        return failure_message();
    buffer_truncate(&text, 0);
    array_each (item, &items) {
        buffer_printf(&text, "%s%s %s", text.size ? "|" : "", kinds[item->kind], item->base);
        if (item->chosen_name)
            buffer_printf(&text, "=%s", item->chosen_name);
        if (item->modifiers.size)
            buffer_printf(&text, ":%s", item->modifiers.bytes);
        if (item->group)
            buffer_printf(&text, "@%d", item->group);
    }
    return text.bytes;
}

#define OUTLINE(...) outline((struct event_request){__VA_ARGS__})
#define assert_refused(part, ...) assert_non_null(strstr(OUTLINE(__VA_ARGS__), part))

TEST(tells_kinds_apart)
{
    assert_string_equal(
        OUTLINE(.spec = "cs, sched:sched_*,cpu/event=1,umask=2/ ,a/b.bpf.c,r1a8"),
        "generic cs|tracepoint sched:sched_*|pmu cpu|filter a/b.bpf.c|generic r1a8");
}

TEST(tells_modifiers_from_a_tracepoint)
{
    assert_string_equal(OUTLINE(.spec = "cycles:upp,irq:entry:k,cs/period=2/u,mem-loads:P"),
                        "generic cycles:upp|tracepoint irq:entry:k|generic cs:u|pmu mem-loads:P");
}

TEST(gives_members_the_modifiers_of_their_group)
{
    assert_string_equal(OUTLINE(.spec = "{cycles:p,cs/period=2,name=n/}:u,{faults},cs"),
                        "generic cycles:pu@1|generic cs=n:u@1|generic faults@3|generic cs");
}

TEST(finds_the_end_of_a_name_in_any_language)
{
    static const char *const names[] = {
        "shop::mix<int, std::pair<long, char*> >",
        "shop::(anonymous namespace)::label[abi:cxx11]",
        "operator new[]",
        "Money::operator/",
        "Money::operator+=",
        "Money::operator,",
        "Money::operator()",
        "Money::operator unsigned long",
        "std::operator<< <std::char_traits<char> >",
        "Till::add(int, char const*) const",
        "main::{lambda(int)#1}::operator()",
        "non-virtual thunk to Till::add",
        "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
        "shop::run::<fn(u8) -> u8>::{closure#0}",
        "github.com/ann/shop-v2/till.(*Till[go.shape.int]).Add",
        "type..eq.struct { a int; b string }",
        "operator",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *spec =
            xformat("{uprobe:./a:%s/period=2/ x,cycles},uprobe:a:%s y", names[i], names[i]);
        AUTO_FREE char *expected =
            xformat("probe uprobe:%s@1|generic cycles@1|probe uprobe:%s", names[i], names[i]);

        assert_string_equal(OUTLINE(.spec = spec), expected);
    }
    assert_string_equal(OUTLINE(.spec = "uprobe:a:\"any, name/\":u x"),
                        "probe uprobe:any, name/:u");
}

TEST(leaves_the_binary_and_arguments_out_of_a_probe)
{
    assert_string_equal(
        OUTLINE(.spec = "uprobe:./a/b:ns::f x->y:u32,usdt:/bin/x:shop:sold/period=2,name=s/"),
        "probe uprobe:ns::f|probe usdt:shop:sold=s");
}

TEST(reads_terms)
{
    AUTO_EVENT_ITEMS event_items items = {0};
    struct event_request request = {.spec = "cpu/edge,freq=99,call-graph=dwarf,umask=0x2/"};

    assert_int_equal(event_items_parse(&request, &items), 0);
    assert_int_equal(items.items[0].sampling.frequency, 99);
    assert_int_equal(items.items[0].sampling.stack_size, 8192);
    assert_int_equal(items.items[0].pmu_terms.count, 2);
    assert_string_equal(items.items[0].pmu_terms.items[1], "umask=0x2");
}

TEST(reads_watchpoints)
{
    AUTO_EVENT_ITEMS event_items items = {0};
    struct event_request request = {.spec = "mem:0x10/8:w:u,{mem:32,mem:0x8/2/period=3/k},cs"};

    assert_string_equal(
        outline(request),
        "watchpoint mem:0x10/8:u|watchpoint mem:32@2|watchpoint mem:0x8/2:k@2|generic cs");
    assert_int_equal(event_items_parse(&request, &items), 0);
    assert_int_equal(items.items[0].watchpoint.length, 8);
    assert_int_equal(items.items[0].watchpoint.access, HW_BREAKPOINT_W);
    assert_int_equal(items.items[1].watchpoint.address, 32);
    assert_int_equal(items.items[1].watchpoint.length, 4);
    assert_int_equal(items.items[1].watchpoint.access, HW_BREAKPOINT_RW);
    assert_int_equal(items.items[2].sampling.period, 3);
}

TEST(refuses_mistakes)
{
    assert_refused("'total' is not an address", .spec = "mem:total:w");
    assert_refused("'' is not an address", .spec = "mem:");
    assert_refused("'0' is not a length", .spec = "mem:8/0");
    assert_refused("cannot be joined", .spec = "mem:8:wx");
    assert_refused("unknown modifier 'q'", .spec = "mem:8:q");
    assert_refused("unknown term 'perod'", .spec = "cpu-clock/perod=1/");
    assert_refused("not well formed", .spec = "{cpu-clock,task-clock");
    assert_refused("not well formed", .spec = "{cs,{faults}}");
    assert_refused("unknown event 'cs}'", .spec = "cs}");
    assert_refused("unknown event ''", .spec = "cs,");
    assert_refused("unknown event 'cs faults'", .spec = "cs faults");
    assert_refused("closing '/'", .spec = "kprobe:f/period=1");
    assert_refused("unknown modifier 'z'", .spec = "{cs,faults}:z");
    assert_refused("highest precision", .spec = "{cycles:pp}:pp");
    assert_refused("not both", .spec = "cs/period=1,freq=1/");
    assert_refused("above zero", .spec = "cs/period=0/");
    assert_refused("cannot share the name", .spec = "cs,faults", .name = "one");
    assert_refused("is for tracepoints", .spec = "cs", .filter = "a == 1");
}

RUN_TESTS(CASE(tells_kinds_apart), CASE(tells_modifiers_from_a_tracepoint),
          CASE(gives_members_the_modifiers_of_their_group),
          CASE(finds_the_end_of_a_name_in_any_language),
          CASE(leaves_the_binary_and_arguments_out_of_a_probe), CASE(reads_terms),
          CASE(reads_watchpoints), CASE(refuses_mistakes))
