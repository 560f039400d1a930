#include "base/syscalls.h"

#include "unit.h"

TEST(names_the_system_calls_of_both_architectures_on_either)
{
    assert_string_equal(syscall_name("x86_64", 0), "read");
    assert_string_equal(syscall_name("x86_64", 110), "getppid");
    assert_string_equal(syscall_name("x86_64", 334), "rseq");
    assert_string_equal(syscall_name("aarch64", 63), "read");
    assert_string_equal(syscall_name("aarch64", 173), "getppid");
    assert_string_equal(syscall_name("aarch64", 293), "rseq");
    assert_string_equal(syscall_name("x86_64", 437), "openat2");
    assert_string_equal(syscall_name("aarch64", 462), "mseal");
}

TEST(names_32_bit_calls_by_their_own_numbers)
{
    assert_string_equal(syscall_name("x86_64", HP_SYSCALL_32 + 110), "iopl");
    assert_string_equal(syscall_name("x86_64", HP_SYSCALL_32 + 295), "openat");
    assert_string_equal(syscall_name("aarch64", HP_SYSCALL_32 + 322), "openat");
    assert_string_equal(syscall_name("aarch64", HP_SYSCALL_32 + 422), "futex_time64");
    assert_string_equal(syscall_name("x86_64", HP_SYSCALL_32 + 437), "openat2");
}

TEST(has_no_name_for_what_is_no_system_call)
{
    assert_null(syscall_name("x86_64", -1));
    assert_null(syscall_name("x86_64", 400));
    assert_null(syscall_name("aarch64", 250));
    assert_null(syscall_name("aarch64", 1L << 40));
    assert_null(syscall_name("riscv64", 437));
}

RUN_TESTS(CASE(names_the_system_calls_of_both_architectures_on_either),
          CASE(names_32_bit_calls_by_their_own_numbers),
          CASE(has_no_name_for_what_is_no_system_call))
