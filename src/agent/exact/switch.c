#include "agent/exact/switch.h"

#include <sys/syscall.h>

__attribute__((used)) static const uint64_t all_signals = UINT64_MAX;

#define SLOT(field) [field] "i"(offsetof(struct thread, field))

/* Never called: an asm statement needs a function around it to take operands. */
__attribute__((used)) static void define_routines(void) /* NOLINT(*-function-size) */
{
    __asm__(".pushsection .text.switch, \"ax\"\n"
            ".macro routine name\n"
            "    .globl \\name; .hidden \\name; .type \\name, @function; \\name:\n"
            ".endm\n"
            /* Every register but rsp, with `slot` set to its place in the thread. */
            ".macro each_register action\n"
            "    .set slot, 0\n"
            "    .irp name, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
            "        .ifnc \\name, rsp; \\action \\name; .endif\n"
            "        .set slot, slot + 8\n"
            "    .endr\n"
            ".endm\n"
            ".macro store name; mov %%\\name, %%gs:slot; .endm\n"
            ".macro load name; mov %%gs:slot, %%\\name; .endm\n"
            ".macro load_by_r15 name; mov slot(%%r15), %%\\name; .endm\n"
            ".macro set_mask\n"
            "    mov $%c[sigprocmask], %%eax; mov $2, %%edi; mov $8, %%r10d; syscall\n"
            ".endm\n"
            ".macro hold\n"
            "    lea all_signals(%%rip), %%rsi\n"
            "    mov %%gs:%c[self], %%rdx; lea %c[replaced_mask](%%rdx), %%rdx\n"
            "    set_mask\n"
            "    cmpq $0, %%gs:%c[held]; jne 9f\n"
            "    mov (%%rdx), %%rax; mov %%rax, %%gs:%c[mask]; movq $1, %%gs:%c[held]\n"
            "9:\n"
            ".endm\n"
            ".cfi_startproc; .cfi_undefined rip\n"

            "routine switch_start\n"
            "    mov %%rax, %%gs:%c[saved_rax]; mov %%rcx, %%gs:%c[saved_rcx]; pop %%rax\n"
            "routine switch_indirect_miss\n"
            "    movl $%c[indirect], %%gs:%c[exit]\n"
            "routine switch_enter\n"
            "    each_register store\n"
            "    mov %%rsp, %%gs:%c[rsp]\n"
            "    lahf; seto %%al; mov %%eax, %%ebx\n"
            /* The kernel tells by rsp whether a signal stack is in use. If we left one with signals
             * open, it would put the next frame on top of the running handler's. */
            "    mov %%rsp, %%rax; sub %%gs:%c[signal_stack], %%rax\n"
            "    cmp %%gs:%c[signal_stack_size], %%rax; ja 1f\n"
            "    hold\n"
            "1:  mov %%ebx, %%eax; cmp $0x81, %%al; sahf\n"
            "    mov %%gs:%c[stack_top], %%rsp\n"
            /* The job may have set the direction flag, or alignment checking. */
            "    pushfq; popq %%gs:%c[flags]; push $0; popfq\n"
            "    mov %%gs:%c[self], %%rdi; call dispatch\n"

            "routine switch_leave\n"
            "    pushq %%gs:%c[flags]; popfq\n"
            "    mov %%gs:%c[rsp], %%rsp\n"
            "routine switch_leaving\n"
            "    mov %%gs:%c[held], %%rcx; jrcxz 1f\n"
            "    movq $0, %%gs:%c[held]\n"
            "    mov %%gs:%c[self], %%rsi; lea %c[mask](%%rsi), %%rsi; mov $0, %%edx\n"
            "    set_mask\n"
            "1:  each_register load\n"
            "    jmp *%%gs:%c[resume]\n"
            "routine switch_left\n"

            /* The address to return to goes just below the red zone. */
            "routine switch_leave_for_good\n"
            "    mov %%rdi, %%r15\n"
            "    pushq %c[flags](%%r15); popfq\n"
            "    mov %c[rsp](%%r15), %%rsp; lea -128(%%rsp), %%rsp; pushq %c[resume](%%r15)\n"
            "    lea %c[mask](%%r15), %%rsi; mov $0, %%edx\n"
            "    set_mask\n"
            "    each_register load_by_r15\n"
            "    ret $128\n"

            "routine signals_hold\n"
            "    hold\n"
            "    ret\n"

            /* signal_arrived() gives a handler to run natively, or 0 to go back. */
            "routine switch_signal\n"
            "    mov %%rsp, %%rcx; push %%rdi; push %%rsi; push %%rdx\n"
            "    push $0; popfq\n"
            "    call signal_arrived\n"
            "    pop %%rdx; pop %%rsi; pop %%rdi\n"
            "    test %%rax, %%rax; jz 1f\n"
            "    mov %%rax, %%r11; xor %%eax, %%eax; jmp *%%r11\n"
            "1:  lea 8(%%rsp), %%rdi\n"
            "routine switch_signal_return\n"
            "    mov %%rdi, %%rsp; mov $%c[sigreturn], %%eax; syscall\n"

            "routine switch_clone\n"
            "    push %%rbx; push %%rbp; push %%r12\n"
            "    mov %%rsi, %%rbx; mov %%rdx, %%rbp; mov %%rsp, %%r12\n"
            "    mov (%%rdi), %%rax; mov 48(%%rdi), %%rsi; mov 16(%%rdi), %%rdx\n"
            "    mov 80(%%rdi), %%r10; mov 64(%%rdi), %%r8; mov 56(%%rdi), %%rdi\n"
            "    syscall\n"
            "    test %%rax, %%rax; jz 1f\n"
            "    pop %%r12; pop %%rbp; pop %%rbx; ret\n"
            "1:  mov %%rsp, %%rdx; cmp %%rsp, %%r12; cmove %%rax, %%rdx\n"
            "    mov %%rbx, %%rdi; mov %%rbp, %%rsi\n"
            "routine switch_stack\n"
            "    mov %c[stack_top](%%rdi), %%rsp; mov %%rsi, %%rax; mov %%rdx, %%rsi; call *%%rax\n"

            "routine switch_exit\n"
            "    mov $%c[exit_call], %%eax; movb $0, (%%rsi); syscall\n"
            ".cfi_endproc\n"
            ".popsection\n"
            :
            : SLOT(flags), SLOT(resume), SLOT(stack_top), SLOT(self), SLOT(exit), SLOT(held),
              SLOT(mask), SLOT(replaced_mask), SLOT(signal_stack), SLOT(signal_stack_size),
              SLOT(saved_rax), SLOT(saved_rcx), [rsp] "i"(offsetof(struct thread, registers[RSP])),
              [indirect] "i"(EXIT_INDIRECT), [sigprocmask] "i"(SYS_rt_sigprocmask),
              [sigreturn] "i"(SYS_rt_sigreturn), [exit_call] "i"(SYS_exit));
}
