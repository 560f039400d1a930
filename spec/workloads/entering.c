/*
 * Usage: entering [COMMAND]
 * Calls functions whose first instruction the kernel would step over, each with 1, 2 and 3. All
 * return their argument plus ten. Or it runs the shell command instead.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#if defined(__x86_64__)

#define FUNCTION(name, code)                                           \
    long name(long);                                                   \
    __asm__(".globl " #name "; .type " #name ", @function; " #name ":" \
            ".cfi_startproc; " code "; .cfi_endproc; .size " #name ", .-" #name)
#define PUSH "push %rbx; .cfi_adjust_cfa_offset 8;"
#define POP "pop %rbx; .cfi_adjust_cfa_offset -8;"
#define FINISH "lea 10(%rdi), %rax; ret"

/* Code whose bounds are not known keeps a probe from moving, if it is near. */
__asm__(".text; .skip 256, 0xcc");
FUNCTION(in_guard, "endbr64;" PUSH POP FINISH);
FUNCTION(in_frame, "sub $24, %rsp; .cfi_adjust_cfa_offset 24; test %rdi, %rdi; jz 1f; 1:"
                   "add $24, %rsp; .cfi_adjust_cfa_offset -24;" FINISH);
FUNCTION(in_clobber, "mov %rdi, %rsi; xor %edi, %edi;" PUSH POP "mov %rsi, %rdi;" FINISH);
FUNCTION(in_loop, "endbr64; mov $5, %ecx; 1: dec %ecx; jnz 1b;" FINISH);
FUNCTION(in_table, "lea 1f(%rip), %rax; mov $5, %ecx; 1: dec %ecx; jz 2f; jmp *%rax; 2:" FINISH);
FUNCTION(in_near, "endbr64; .Lnear:" PUSH POP FINISH);
FUNCTION(from_near, "jmp .Lnear");
FUNCTION(in_far, "endbr64; .Lfar:" PUSH POP FINISH);
FUNCTION(from_far, "{disp32} jmp .Lfar");
FUNCTION(refused, "cli; ret");
FUNCTION(faulting, "endbr64; mov (%rdi), %rax;" PUSH POP "ret");

static sigjmp_buf escape;

static void on_fault(int number)
{
    siglongjmp(escape, number);
}

int main(int argc, char **argv)
{
    long (*const functions[])(long) = {in_guard, in_frame,  in_clobber, in_loop, in_table,
                                       in_near,  from_near, in_far,     from_far};

    if (argc > 1)
        return system(argv[1]) != 0; /* NOLINT(cert-env33-c) */
    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
        for (long argument = 1; argument <= 3; argument++) {
            if (functions[i](argument) != argument + 10)
                return 1;
        }
    }
    signal(SIGSEGV, on_fault);
    return sigsetjmp(escape, 1) ? 0 : (int)faulting(8);
}

#else

int main(void)
{
    return 0;
}

#endif
