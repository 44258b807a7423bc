/* Frame images, which travel as raw pixels for the collector to compress. A part of `marks.c`. */
#pragma once

#include "recorder.h"
#include "values.h"

#define LONGEST_SIDE 65532
#define MOST_PIXELS (1 << 28) /* compressed, that is half of the store's largest frame */

/* An image must not take the room that zones need, so it leaves an eighth of the arena. */
static bool has_room_for_image(size_t bytes) {
    if (load_relaxed(&session.arena->wait_when_full)) return true;
    size_t blocks = FIRST_BLOCK + bytes / (BLOCK_WORDS * sizeof(uint64_t));
    for (uint32_t group = 0; group * 64 < session.block_count; group++)
        blocks += (size_t)__builtin_popcountll(load_relaxed(&session.arena->claimed[group]));
    return blocks < session.block_count - session.block_count / 8;
}

static bool write_pixels(Thread *thread, ImageShape shape, const char *pixels, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += MAX_TEXT_BYTES) {
        size_t length = bytes - offset < MAX_TEXT_BYTES ? bytes - offset : MAX_TEXT_BYTES;
        uint64_t head[] = {shape.word, offset};
        Value piece = {.tag = VALUE_TEXT | (uint64_t)length << 8, .text = pixels + offset};
        if (!write_record(thread, RECORD_PIXELS, head, 2, &piece, 1, 0)) return false;
    }
    return true;
}

static PyObject *frame_image_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer pixels;
    Py_ssize_t width, height, lag;
    int flipped;
    if (!PyArg_ParseTuple(arguments, "y*nnnp", &pixels, &width, &height, &lag, &flipped))
        return NULL;
    bool valid = width > 0 && width <= LONGEST_SIDE && height > 0 && height <= LONGEST_SIDE &&
                 width * height <= MOST_PIXELS && width * height * 4 <= pixels.len && lag >= 0 &&
                 lag <= UINT8_MAX;
    Thread *thread = valid ? this_thread() : NULL;
    if (thread) {
        ImageShape shape = {{(uint16_t)width, (uint16_t)height, (uint16_t)flipped, (uint16_t)lag}};
        size_t bytes = (size_t)(width * height * 4);
        if (!has_room_for_image(bytes) || !write_pixels(thread, shape, pixels.buf, bytes))
            count_loss(dropped_events);
    }
    PyBuffer_Release(&pixels);
    return PyBool_FromLong(valid);
}
