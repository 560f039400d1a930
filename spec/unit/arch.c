#include "base/arch.h"

#include "unit.h"

TEST(names_the_system_calls_of_both_architectures_on_either)
{
    assert_string_equal(arch_syscall_name("x86_64", 0), "read");
    assert_string_equal(arch_syscall_name("x86_64", 110), "getppid");
    assert_string_equal(arch_syscall_name("x86_64", 334), "rseq");
    assert_string_equal(arch_syscall_name("aarch64", 63), "read");
    assert_string_equal(arch_syscall_name("aarch64", 173), "getppid");
    assert_string_equal(arch_syscall_name("aarch64", 293), "rseq");
    assert_string_equal(arch_syscall_name("x86_64", 437), "openat2");
    assert_string_equal(arch_syscall_name("aarch64", 462), "mseal");
}

TEST(has_no_name_for_what_is_no_system_call)
{
    assert_null(arch_syscall_name("x86_64", -1));
    assert_null(arch_syscall_name("x86_64", 400));
    assert_null(arch_syscall_name("aarch64", 250));
    assert_null(arch_syscall_name("aarch64", 1L << 40));
    assert_null(arch_syscall_name("riscv64", 437));
}

RUN_TESTS(CASE(names_the_system_calls_of_both_architectures_on_either),
          CASE(has_no_name_for_what_is_no_system_call))
