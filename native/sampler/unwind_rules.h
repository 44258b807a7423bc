/* Runs a function's call frame program, to learn where its caller's registers are on x86-64. */
#pragma once

#include "eh_frame.h"

/* DWARF's numbers. The CFA is the caller's stack pointer, and is treated as one more register. */
enum { RBP = 6, RSP = 7, RIP = 16, CFA = 17, REGISTERS = 18 };
enum { UNCHANGED, UNDEFINED, UNKNOWN, SUM, STORED_AT_SUM, PLT_STUB };

#define MOST_REMEMBERED 8

typedef struct {
    uint8_t kind, base;
    int16_t added; /* to what was stored */
    int32_t offset;
} Place;

typedef struct {
    Place places[REGISTERS];
    bool is_signal_frame;
} Rule;

static Place place_of(uint8_t kind, uint64_t base, uint64_t offset) {
    return base < REGISTERS ? (Place){kind, (uint8_t)base, 0, (int32_t)offset} : (Place){UNKNOWN};
}

/* Only the forms in use: those of PLT stubs, signal frames and realigned stacks. */
static Place take_expression(Cursor *program, uint8_t kind) {
    enum { DEREF = 0x06, PLUS_UCONST = 0x23, BREG0 = 0x70 };
    Cursor code = take_part(program, take_leb(program, false));
    if (code.end - code.next == 11 && !memcmp(code.next, "\x77\x08\x80\x00\x3f\x1a", 6))
        return (Place){PLT_STUB, RSP, (int16_t)(code.next[6] - 0x30), 8};
    uint64_t base = take_number(&code, 1) - BREG0;
    Place place = place_of(kind, base, take_leb(&code, true));
    if (has_more(&code) && place.kind == SUM && *code.next == DEREF) {
        code.next++;
        place.kind = STORED_AT_SUM;
        if (has_more(&code) && *code.next == PLUS_UCONST) {
            code.next++;
            place.added = (int16_t)take_leb(&code, false);
        }
    }
    return code.failed || has_more(&code) ? (Place){UNKNOWN} : place;
}

/* Stops once it is past `target`, which counts from the function's start. */
static bool run_program(const Function *function, Cursor program, uint64_t target, Rule *rule) {
    const Rule initial = *rule;
    Rule remembered[MOST_REMEMBERED];
    Place *cfa = &rule->places[CFA];
    uint64_t reached = 0, factor = function->data_factor;
    size_t depth = 0;
    while (has_more(&program) && reached <= target) {
        uint64_t byte = take_number(&program, 1), code = byte & 0xc0 ? byte & 0xc0 : byte;
        /* A bit for each code whose first operand is a register. */
        bool names_register = code < 0x20 && 0x7733e0 >> code & 1;
        uint64_t number = names_register ? take_leb(&program, false) : byte & 0x3f;
        Place ignored, *place = number <= RIP ? &rule->places[number] : &ignored;
        switch (code) {
        case 0x00: /* nop */
            break;
        case 0x40: /* advance_loc, and with 1, 2 and 4 bytes */
            reached += number * function->code_factor;
            break;
        case 0x02 ... 0x04:
            reached += take_number(&program, (size_t)1 << (code - 2)) * function->code_factor;
            break;
        case 0x80: /* offset, offset_extended and offset_extended_sf */
        case 0x05:
        case 0x11:
            *place = place_of(STORED_AT_SUM, CFA, take_leb(&program, code == 0x11) * factor);
            break;
        case 0x14 ... 0x15: /* val_offset and val_offset_sf */
            *place = place_of(SUM, CFA, take_leb(&program, code == 0x15) * factor);
            break;
        case 0xc0: /* restore and restore_extended */
        case 0x06:
            if (number <= RIP) *place = initial.places[number];
            break;
        case 0x07 ... 0x08: /* undefined and same_value */
            *place = (Place){code == 0x07 ? UNDEFINED : UNCHANGED};
            break;
        case 0x09: /* register */
            *place = place_of(SUM, take_leb(&program, false), 0);
            break;
        case 0x0a: /* remember_state */
            if (depth == MOST_REMEMBERED) return false;
            remembered[depth++] = *rule;
            break;
        case 0x0b: /* restore_state */
            if (!depth) return false;
            *rule = remembered[--depth];
            break;
        case 0x0c: /* def_cfa */
            *cfa = place_of(SUM, number, take_leb(&program, false));
            break;
        case 0x12: /* def_cfa_sf */
            *cfa = place_of(SUM, number, take_leb(&program, true) * factor);
            break;
        case 0x0d: /* def_cfa_register */
            *cfa = place_of(SUM, number, (uint64_t)cfa->offset);
            break;
        case 0x0e: /* def_cfa_offset */
            cfa->offset = (int32_t)take_leb(&program, false);
            break;
        case 0x13: /* def_cfa_offset_sf */
            cfa->offset = (int32_t)(take_leb(&program, true) * factor);
            break;
        case 0x0f: /* def_cfa_expression */
            *cfa = take_expression(&program, SUM);
            break;
        case 0x10: /* expression and val_expression */
        case 0x16:
            *place = take_expression(&program, code == 0x10 ? STORED_AT_SUM : SUM);
            break;
        case 0x2e: /* GNU_args_size */
            take_leb(&program, false);
            break;
        default:
            return false;
        }
    }
    return !program.failed;
}

/* Code that nothing describes, such as a JIT's, can only be hoped to keep a frame pointer. */
static Rule find_rule(FrameTable table, int64_t address) {
    Function function;
    bool is_found = find_function(table, address, &function);
    Rule rule = {.is_signal_frame = function.is_signal_frame};
    uint64_t target = (uint64_t)address - (uint64_t)function.start;
    if (!is_found || !run_program(&function, function.common_program, 0, &rule) ||
        !run_program(&function, function.own_program, target, &rule))
        rule = (Rule){.places = {[CFA] = {SUM, RBP, 0, 16},
                                 [RIP] = {STORED_AT_SUM, CFA, 0, -8},
                                 [RBP] = {STORED_AT_SUM, CFA, 0, -16}}};
    release_function(&function);
    return rule;
}
