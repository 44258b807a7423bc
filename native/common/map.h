/* A hash map from 64-bit keys to non-zero 64-bit values. A zeroed one is empty. */
#pragma once

#include "basics.h"

typedef struct {
    uint64_t key, value; /* a zero value marks a free slot */
} MapSlot;

typedef struct {
    MapSlot *slots;
    size_t count, capacity;
} Map;

#define map_each(slot, map) \
    for (MapSlot *slot = (map)->slots; slot && slot < (map)->slots + (map)->capacity; slot++) \
        if (slot->value)

HOT size_t mix_bits(uint64_t key) {
    __uint128_t product = (__uint128_t)key * 0x9E3779B97F4A7C15u;
    return (size_t)((uint64_t)product >> 32 ^ (uint64_t)(product >> 64));
}

HOT MapSlot *map_probe(const Map *map, uint64_t key) {
    size_t mask = map->capacity - 1, index = mix_bits(key) & mask;
    while (map->slots[index].value && map->slots[index].key != key) index = (index + 1) & mask;
    return &map->slots[index];
}

HOT void map_prefetch(const Map *map, uint64_t key) {
    if (map->slots) __builtin_prefetch(&map->slots[mix_bits(key) & (map->capacity - 1)]);
}

HOT uint64_t map_get(const Map *map, uint64_t key) {
    return map->count ? map_probe(map, key)->value : 0;
}

static inline bool map_grow(Map *map) {
    Map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.slots = calloc(larger.capacity, sizeof(MapSlot));
    if (!larger.slots) return false;
    map_each(slot, map) *map_probe(&larger, slot->key) = *slot;
    free(map->slots);
    *map = larger;
    return true;
}

/* The slot for `key`, or NULL when memory is short. The caller must leave its value non-zero. */
HOT MapSlot *map_claim(Map *map, uint64_t key) {
    if (unlikely(map->count * 2 >= map->capacity) && !map_grow(map)) return NULL;
    MapSlot *slot = map_probe(map, key);
    if (!slot->value) {
        slot->key = key;
        map->count++;
    }
    return slot;
}

static inline bool map_set(Map *map, uint64_t key, uint64_t value) {
    MapSlot *slot = map_claim(map, key);
    if (slot) slot->value = value;
    return slot != NULL;
}

static inline void map_delete(Map *map, uint64_t key) {
    if (!map->count) return;
    size_t mask = map->capacity - 1, hole = (size_t)(map_probe(map, key) - map->slots);
    if (!map->slots[hole].value) return;
    /* Later slots shift back, so that probing needs no tombstones. */
    for (size_t next = (hole + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
        size_t home = mix_bits(map->slots[next].key) & mask;
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}

static inline void map_free(Map *map) {
    free(map->slots);
    memset(map, 0, sizeof *map);
}

#define map_pointer(value) ((void *)(uintptr_t)(value))
#define map_value(pointer) ((uint64_t)(uintptr_t)(pointer))
