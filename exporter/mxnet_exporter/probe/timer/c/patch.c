// Replaces one pointer in MXNet's library. It is one aligned store, so other threads may be running.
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

// The slot through which the library calls a function. `library` is a handle from dlopen.
bool patch_import(void *library, const char *symbol, void *function, void **original) {
    const struct link_map *map = library;
    uintptr_t found[DT_JMPREL + 1] = {0};
    if (!(*original = dlsym(library, symbol))) return false;
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag <= DT_JMPREL) found[entry->d_tag] = entry->d_un.d_val;
    if (found[DT_JMPREL] < map->l_addr) return false;  // a loader other than glibc's leaves these relative
    const Elf64_Rela *relocations = (const Elf64_Rela *)found[DT_JMPREL];
    for (size_t index = 0; index < found[DT_PLTRELSZ] / sizeof *relocations; index++) {
        const Elf64_Sym *entry = (const Elf64_Sym *)found[DT_SYMTAB] + ELF64_R_SYM(relocations[index].r_info);
        // Comparing every name would bring megabytes of them into memory.
        bool may_be_it = entry->st_shndx == SHN_UNDEF || map->l_addr + entry->st_value == (uintptr_t)*original;
        if (may_be_it && !strcmp((const char *)found[DT_STRTAB] + entry->st_name, symbol))
            return patch((void **)(map->l_addr + relocations[index].r_offset), function);
    }
    return false;
}
