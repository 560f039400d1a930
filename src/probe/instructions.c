#include "probe/decoder.h"

#include <dlfcn.h>

#include "base/buffer.h"

#define QUOTED(text) #text
#define LIBRARY(version) "libcapstone.so." QUOTED(version)

/* Loaded on demand, because relocating its tables would slow the start of every run. */
static struct {
    typeof(cs_open) *cs_open;
    typeof(cs_close) *cs_close;
    typeof(cs_option) *cs_option;
    typeof(cs_malloc) *cs_malloc;
    typeof(cs_free) *cs_free;
    typeof(cs_disasm_iter) *cs_disasm_iter;
    typeof(cs_regs_access) *cs_regs_access;
    typeof(cs_reg_name) *cs_reg_name;
} capstone;

int instructions_prepare(void)
{
    if (capstone.cs_reg_name)
        return 0;

    /* The program of `make dist` has it inside. */
    void *library =
        dlopen(dlsym(RTLD_DEFAULT, "cs_open") ? NULL : LIBRARY(CS_API_MAJOR), RTLD_LAZY);
#define LOAD(name) (capstone.name = (typeof(capstone.name))dlsym(library, #name))
    if (library && LOAD(cs_open) && LOAD(cs_close) && LOAD(cs_option) && LOAD(cs_malloc) &&
        LOAD(cs_free) && LOAD(cs_disasm_iter) && LOAD(cs_regs_access) && LOAD(cs_reg_name))
        return 0;
    return fail("this probe needs the Capstone disassembler: %s; install it", dlerror());
}

int decoder_register(const struct decoder *decoder, unsigned capstone_register)
{
    return abi_register_named(capstone.cs_reg_name(decoder->handle, capstone_register) ?: "");
}

static uint64_t mask_of(const struct decoder *decoder, const uint16_t *registers, int count)
{
    uint64_t mask = 0;

    for (int i = 0; i < count; i++)
        mask |= register_bit(decoder_register(decoder, registers[i]));
    return mask;
}

static void add_registers(const struct decoder *decoder, const cs_insn *decoded,
                          struct instruction *instruction)
{
    cs_regs read, written;
    uint8_t read_count, written_count;
    bool is_known = capstone.cs_regs_access(decoder->handle, decoded, read, &read_count, written,
                                            &written_count) == CS_ERR_OK;

    instruction->read = is_known ? mask_of(decoder, read, read_count) : 0;
    instruction->written = is_known ? mask_of(decoder, written, written_count) : UINT64_MAX;
}

bool instructions_decode(const struct binary *binary, struct address_range range,
                         instruction_list *instructions)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct decoder decoder = {0};

    if (!capstone.cs_reg_name || !binary_read(binary, range, &bytes) ||
        capstone.cs_open(decoder_architecture, decoder_mode, &decoder.handle) != CS_ERR_OK)
        return false;
    capstone.cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);

    cs_insn *decoded = capstone.cs_malloc(decoder.handle);
    const uint8_t *code = (const uint8_t *)bytes.bytes;
    size_t left = bytes.size, size = 1;

    for (uint64_t address = range.start; left && size;) {
        struct instruction instruction = {.address = address};

        /* An instruction that only the guess knows is taken to change all but the frame. */
        size = decoder_guess(code, left, &instruction);
        if (size) {
            instruction.written =
                ~(register_bit(ABI_STACK_REGISTER) | register_bit(ABI_FRAME_REGISTER));
        } else if (capstone.cs_disasm_iter(decoder.handle, &(const uint8_t *){code},
                                           &(size_t){left}, &(uint64_t){address}, decoded)) {
            size = decoded->size;
            add_registers(&decoder, decoded, &instruction);
            decoder.summed &= ~instruction.written;
            decoder.indexed &= ~instruction.written;
            decoder_describe(&decoder, decoded, &instruction);
        } else {
            size = ABI_INSTRUCTION_SIZE * (size_t)(left >= sizeof(uint32_t));
            instruction.written = UINT64_MAX;
        }
        array_push(instructions, instruction);
        code += size, left -= size, address += size;
    }
    capstone.cs_free(decoded, 1);
    capstone.cs_close(&decoder.handle);
    return !left;
}

const struct instruction *instructions_find(const instruction_list *instructions, uint64_t address)
{
    size_t at = array_partition(item, instructions, item->address < address);

    return at < instructions->count && instructions->items[at].address == address
               ? &instructions->items[at]
               : NULL;
}
