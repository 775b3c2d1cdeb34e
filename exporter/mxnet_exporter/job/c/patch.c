// Replaces one pointer in a loaded library. It is one aligned store, so other threads may be running.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "timer.h"

bool patch(void **slot, void *function) {
    if (mprotect((void *)((uintptr_t)slot & ~(uintptr_t)4095), 4096, PROT_READ | PROT_WRITE)) return false;
    PUBLISH(*slot, function);
    return true;
}

// Replaces the slot through which an object calls a function, among its relocations of one kind.
static bool patch_slot(const struct link_map *map, int table, int size, const char *symbol, void *original, void *function) {
    uintptr_t found[DT_JMPREL + 1] = {0};
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag <= DT_JMPREL) found[entry->d_tag] = entry->d_un.d_val;
    if (found[table] < map->l_addr) return false;  // a loader other than glibc's leaves these relative
    const Elf64_Rela *relocations = (const Elf64_Rela *)found[table];
    for (size_t index = 0; index < found[size] / sizeof *relocations; index++) {
        uint32_t type = ELF64_R_TYPE(relocations[index].r_info);
        const Elf64_Sym *entry = (const Elf64_Sym *)found[DT_SYMTAB] + ELF64_R_SYM(relocations[index].r_info);
        // Comparing every name would bring megabytes of them into memory.
        bool may_be_it = entry->st_shndx == SHN_UNDEF || map->l_addr + entry->st_value == (uintptr_t)original;
        if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) && may_be_it && !strcmp((const char *)found[DT_STRTAB] + entry->st_name, symbol))
            return patch((void **)(map->l_addr + relocations[index].r_offset), function);
    }
    return false;
}

// `library` is a handle from dlopen.
bool patch_import(void *library, const char *symbol, void *function, void **original) {
    return (*original = dlsym(library, symbol)) && patch_slot(library, DT_JMPREL, DT_PLTRELSZ, symbol, *original, function);
}

// `inside` is any function of the interpreter, which may be the program or a library. Some builds have no PLT.
void patch_python(void *inside, const char *symbol, void *function) {
    Dl_info unused;
    void *map;
    if (dladdr1(inside, &unused, &map, RTLD_DL_LINKMAP) && !patch_slot(map, DT_JMPREL, DT_PLTRELSZ, symbol, NULL, function))
        patch_slot(map, DT_RELA, DT_RELASZ, symbol, NULL, function);
}
