/* Redirects the interpreter's calls of a function of the C library, through its table of imports.
 */
#pragma once

#include "../common/basics.h"

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct dl_phdr_info Image;

static const ElfW(Phdr) * segment_with(const Image *image, ElfW(Word) type, uintptr_t address) {
    for (int index = 0; index < image->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[index];
        if (segment->p_type == type &&
            (!address || address - image->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    }
    return NULL;
}

/* An exported function would not do: its address can be that of a stub in the program. */
static int find_interpreter(Image *image, size_t Py_UNUSED(size), void *found) {
    if (!segment_with(image, PT_LOAD, (uintptr_t)PyBaseObject_Type.tp_repr)) return 0;
    memcpy(found, image, offsetof(Image, dlpi_phnum) + sizeof image->dlpi_phnum);
    return 1;
}

static uintptr_t dynamic_value(const Image *image, ElfW(Sxword) tag) {
    const ElfW(Phdr) *segment = segment_with(image, PT_DYNAMIC, 0);
    const ElfW(Dyn) *entry = segment ? (void *)(image->dlpi_addr + segment->p_vaddr) : NULL;
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* glibc relocates these in place, and musl does not. */
static const void *dynamic_table(const Image *image, ElfW(Sxword) tag) {
    uintptr_t address = dynamic_value(image, tag);
    return (void *)(address && address < image->dlpi_addr ? address + image->dlpi_addr : address);
}

static bool write_slot(const Image *image, void **slot, void *function) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)slot / size * size;
    /* The loader leaves the last page writable if it is shared with other data. */
    bool is_sealed = segment_with(image, PT_GNU_RELRO, page + size - 1);
    if (mprotect((void *)page, size, PROT_READ | PROT_WRITE) < 0) return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (is_sealed) mprotect((void *)page, size, PROT_READ);
    return true;
}

/* `real` starts as the library's function, and becomes what the interpreter called until now. */
static bool redirect_import(const char *name, void *hook, void **real) {
    Image image = {0};
    if (!dl_iterate_phdr(find_interpreter, &image) ||
        segment_with(&image, PT_LOAD, (uintptr_t)*real))
        return false;
    const ElfW(Sym) *symbols = dynamic_table(&image, DT_SYMTAB);
    const char *names = dynamic_table(&image, DT_STRTAB);
    /* Calls go through the first table's slots, or with -fno-plt through the second's. */
    const ElfW(Rela) *
        tables[] = {dynamic_table(&image, DT_JMPREL), dynamic_table(&image, DT_RELA)};
    size_t firsts[] = {0, dynamic_value(&image, DT_RELACOUNT)},
           sizes[] = {dynamic_value(&image, DT_PLTRELSZ), dynamic_value(&image, DT_RELASZ)};
    bool is_found = false;
    for (int table = 0; table < 2 && symbols && names; table++) {
        for (size_t index = firsts[table]; index < sizes[table] / sizeof(ElfW(Rela)); index++) {
            const ElfW(Rela) *entry = &tables[table][index];
            if (strcmp(names + symbols[ELF64_R_SYM(entry->r_info)].st_name, name)) continue;
            void **slot = (void **)(image.dlpi_addr + entry->r_offset);
            /* One that is not bound yet leads to the loader, which would overwrite the hook. */
            if (*slot != hook && !segment_with(&image, PT_LOAD, (uintptr_t)*slot)) *real = *slot;
            if (*slot != hook && !write_slot(&image, slot, hook)) return false;
            is_found = true;
        }
    }
    return is_found;
}
#else
static bool redirect_import(const char *name, void *hook, void **real) {
    (void)name, (void)hook, (void)real;
    return false;
}
#endif
