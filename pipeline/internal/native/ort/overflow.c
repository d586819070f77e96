// On x86, dividing the least integer by -1 traps, and would end the process. ONNX Runtime's Div and Mod refuse only a
// divisor of 0, so a client's values could do that. This handler gives such a division ARM's result: it wraps around.
#define _GNU_SOURCE
#include "api.h"

#if defined(__x86_64__)
#include <link.h>
#include <signal.h>
#include <ucontext.h>

static uintptr_t code_start, code_end;
static struct sigaction go_handler;

// idiv_length is the size of the 32-bit or 64-bit IDIV instruction at code, or 0 for any other.
static int idiv_length(const uint8_t *code, int *wide) {
	int at = (code[0] & 0xf0) == 0x40; // a REX prefix
	*wide = at && code[0] & 8;
	if (code[at++] != 0xf7 || (code[at] >> 3 & 7) != 7) return 0;
	int mode = code[at] >> 6, base = code[at] & 7;
	at++;
	if (mode == 3) return at;
	if (base == 4) base = code[at++] & 7; // a SIB byte
	return at + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static void on_trap(int number, siginfo_t *info, void *context) {
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	uintptr_t at = registers[REG_RIP];
	int wide = 0, length = info->si_code == FPE_INTDIV && at >= code_start && at < code_end ? idiv_length((const uint8_t *)at, &wide) : 0;
	if (length == 0 || (wide ? registers[REG_RAX] != INT64_MIN : (int32_t)registers[REG_RAX] != INT32_MIN)) {
		go_handler.sa_sigaction(number, info, context);
		return;
	}
	registers[REG_RDX] = 0; // the remainder; the quotient is the dividend, which is in its place already
	registers[REG_RIP] += length;
}

static int find_code(struct dl_phdr_info *library, size_t size, void *function) {
	(void)size;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr, length = library->dlpi_phdr[i].p_memsz;
		if (library->dlpi_phdr[i].p_type == PT_LOAD && (uintptr_t)function - start < length) {
			code_start = start, code_end = start + length;
			return 1;
		}
	}
	return 0;
}

void ort_survive_overflow(void *function) {
	dl_iterate_phdr(find_code, function);
	struct sigaction action;
	if (sigaction(SIGFPE, NULL, &action) != 0 || !(action.sa_flags & SA_SIGINFO) || action.sa_sigaction == on_trap) return;
	go_handler = action;
	action.sa_sigaction = on_trap; // with Go's own flags and mask
	sigaction(SIGFPE, &action, NULL);
}
#else
void ort_survive_overflow(void *function) { (void)function; }
#endif
