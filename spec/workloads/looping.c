/*
 * Usage: looping
 * Functions whose first instruction starts a loop, in assembly so that no compiler moves it. Each
 * counts its argument down, and is called with 3, 1, 4 and 2.
 */

#define FUNCTION(name, code)                                                                       \
    long name(long turns);                                                                         \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", %function; .p2align 4\n" #name \
            ": .cfi_startproc\n1: " code "\n.cfi_endproc; .size " #name ", . - " #name             \
            "; .popsection")

/*
 * by_branch goes back on a condition, and by_jump without one. by_frame makes a frame at each turn,
 * and sleeps in it for 10 ms. by_table goes back through the table of a `switch`. `locked` is
 * never called: its loop is atomic, and takes no trap.
 */
#if defined(__x86_64__)
FUNCTION(by_branch, "dec %rdi; jnz 1b; lock orl $0, (%rsp); ret");
FUNCTION(by_jump, "dec %rdi; jz 2f; jmp 1b; 2: ret");
FUNCTION(by_frame, "push %rdi; .cfi_def_cfa_offset 16; mov $10000, %edi; call usleep@PLT;"
                   "pop %rdi; .cfi_def_cfa_offset 8; dec %rdi; jz 2f; jmp 1b; 2: ret");
FUNCTION(by_table, "xor %eax, %eax; dec %rdi; setz %al; lea 3f(%rip), %rdx;"
                   "movslq (%rdx,%rax,4), %rax; add %rdx, %rax; jmp *%rax; 2: ret;"
                   ".pushsection .rodata; 3: .long 1b - 3b, 2b - 3b; .popsection");
FUNCTION(locked, "lock decl (%rdi); jnz 1b; ret");
#else
FUNCTION(by_branch, "subs x0, x0, 1; b.ne 1b; ret");
FUNCTION(by_jump, "subs x0, x0, 1; b.eq 2f; b 1b; 2: ret");
FUNCTION(by_frame, "stp x0, x30, [sp, -16]!; .cfi_def_cfa_offset 16; mov x0, 10000; bl usleep;"
                   "ldp x0, x30, [sp], 16; .cfi_def_cfa_offset 0; subs x0, x0, 1; b.eq 2f; b 1b;"
                   "2: ret");
FUNCTION(by_table, "subs x0, x0, 1; b.ne 1b; ret"); /* a table's address is set before the loop */
FUNCTION(locked, "mov w2, 1; ldxr w1, [x0]; cbnz w1, 1b; stxr w1, w2, [x0]; cbnz w1, 1b; ret");
#endif

int main(void)
{
    static const long turns[] = {3, 1, 4, 2};

    for (int i = 0; i < 4; i++) {
        by_branch(turns[i]);
        by_jump(turns[i]);
        by_frame(turns[i]);
        by_table(turns[i]);
    }
    return 0;
}
