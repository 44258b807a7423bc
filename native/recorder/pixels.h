/* Reads an array of any layout and number type as RGBA, a few pixels at a time. */
#pragma once

#include "../common/basics.h"

typedef enum { BYTE, TRUTH, WORD, SIGNED, UNSIGNED, HALF, SINGLE, DOUBLE } SampleType;

typedef struct {
    const char *first;
    Py_ssize_t width, height;
    Py_ssize_t across, down, between; /* bytes to the next pixel, row and channel */
    SampleType type;
    Py_ssize_t sample_bytes;
} Pixels;

static bool find_sample_type(const Py_buffer *view, SampleType *type) {
    const char *code = view->format ? view->format : "B";
    code += *code == '@' || *code == '=' || *code == '<';
    if (!*code || code[1] || !strchr("Bc?HbhilqnILQNefd", *code)) return false;
    *type = strchr("Bc", *code)     ? BYTE
            : strchr("ILQN", *code) ? UNSIGNED
            : *code == '?'          ? TRUTH
            : *code == 'H'          ? WORD
            : *code == 'e'          ? HALF
            : *code == 'f'          ? SINGLE
            : *code == 'd'          ? DOUBLE
                                    : SIGNED;
    return true;
}

static bool counts_channels(Py_ssize_t length) { return length == 1 || length == 3 || length == 4; }

static COLD int refuse_shape(const Py_buffer *view) {
    PyObject *shape = PyTuple_New(view->ndim);
    for (int axis = 0; shape && axis < view->ndim; axis++) {
        PyObject *length = PyLong_FromSsize_t(view->shape[axis]);
        if (!length) Py_CLEAR(shape);
        if (length) PyTuple_SET_ITEM(shape, axis, length);
    }
    if (!shape) return -1;
    PyErr_Format(PyExc_ValueError,
                 "an image has the shape (height, width) or (height, width, 1, 3 or 4), not %R%s",
                 shape,
                 view->ndim == 1 ? "; use memoryview(data).cast('B', (height, width, 4))" : "");
    Py_DECREF(shape);
    return -1;
}

static int pixels_in(const Py_buffer *view, bool transposed, Pixels *pixels) {
    *pixels = (Pixels){.first = view->buf, .sample_bytes = view->itemsize};
    if (!find_sample_type(view, &pixels->type)) {
        PyErr_Format(PyExc_TypeError,
                     "an image holds integers from 0 to 255 or floats from 0 to 1, in this "
                     "machine's byte order, not the buffer format '%s'",
                     view->format ? view->format : "B");
        return -1;
    }
    const Py_ssize_t *shape = view->shape;
    if (view->ndim != 2 && view->ndim != 3) return refuse_shape(view);
    int row_axis = view->ndim == 3 && !counts_channels(shape[2]); /* PyTorch has channels first */
    if (row_axis && !counts_channels(shape[0])) return refuse_shape(view);

    Py_ssize_t strides[3], packed = view->itemsize; /* ctypes gives none */
    for (int axis = view->ndim - 1; axis >= 0; packed *= shape[axis--])
        strides[axis] = view->strides ? view->strides[axis] : packed;
    int channel_axis = row_axis ? 0 : 2;
    pixels->height = shape[row_axis + transposed];
    pixels->width = shape[row_axis + !transposed];
    pixels->down = strides[row_axis + transposed];
    pixels->across = strides[row_axis + !transposed];
    pixels->between = view->ndim == 3 && shape[channel_axis] > 1 ? strides[channel_axis] : 0;
    if (pixels->width && pixels->height) return 0;
    PyErr_SetString(PyExc_ValueError, "it has no pixels");
    return -1;
}

/* Keeps the middle pixel of each square, so the others are never touched. */
static void thin_out(Pixels *pixels, Py_ssize_t size) {
    Py_ssize_t longest = pixels->width > pixels->height ? pixels->width : pixels->height;
    Py_ssize_t step = (longest - 1) / size + 1;
    Py_ssize_t *lengths[] = {&pixels->width, &pixels->height};
    Py_ssize_t *strides[] = {&pixels->across, &pixels->down};
    for (int axis = 0; axis < 2; axis++) {
        Py_ssize_t own = step < *lengths[axis] ? step : *lengths[axis];
        pixels->first += own / 2 * *strides[axis];
        *lengths[axis] /= own;
        *strides[axis] *= own;
    }
}

/* NaN is black. */
HOT uint32_t level_of_share(float share) {
    float level = share > 0 ? share * 255 + 0.5f : 0;
    return (uint32_t)(int)(level < 255 ? level : 255);
}

HOT uint32_t level_at(const char *place, SampleType type, Py_ssize_t bytes) {
    union {
        uint16_t word;
        uint64_t whole;
        float single;
        double real;
    } sample = {.whole = 0};
    switch (type) {
    case BYTE:
        return (uint8_t)*place;
    case TRUTH:
        return *place ? 255 : 0;
    case WORD:
        return (uint8_t)place[1];
    case HALF: /* its bits fit those of a float that is 2^112 times too small */
        memcpy(&sample.word, place, 2);
        sample.whole = sample.word > 0x7C00 ? 0 : (uint32_t)sample.word << 13;
        return level_of_share(sample.single * 0x1p112f);
    case SINGLE:
        memcpy(&sample.single, place, 4);
        return level_of_share(sample.single);
    case DOUBLE:
        memcpy(&sample.real, place, 8);
        return level_of_share((float)sample.real);
    default:
        if (type == SIGNED && place[bytes - 1] & 0x80) return 0;
        for (Py_ssize_t index = 1; index < bytes; index++) sample.whole |= (uint8_t)place[index];
        return sample.whole ? 255 : (uint8_t)*place;
    }
}

HOT void convert_as(SampleType type, Pixels pixels, const char *place, size_t count,
                    uint32_t *restrict rgba) {
    for (size_t index = 0; index < count; index++) {
        const char *red = place + (Py_ssize_t)index * pixels.across;
        rgba[index] = level_at(red, type, pixels.sample_bytes) |
                      level_at(red + pixels.between, type, pixels.sample_bytes) << 8 |
                      level_at(red + 2 * pixels.between, type, pixels.sample_bytes) << 16;
    }
}

/* `count` pixels in reading order, from the one numbered `start`. Their alpha means nothing. */
static void convert_pixels(const Pixels *pixels, size_t start, size_t count, uint32_t *rgba) {
    for (size_t width = (size_t)pixels->width, run; count;
         start += run, rgba += run, count -= run) {
        size_t row = start / width, column = start % width;
        const char *place =
            pixels->first + (Py_ssize_t)row * pixels->down + (Py_ssize_t)column * pixels->across;
        run = width - column < count ? width - column : count;
        /* The usual types get loops of their own. */
        if (pixels->type == BYTE && pixels->across == 4 && pixels->between == 1) {
            memcpy(rgba, place, run * 4 - 1); /* the last alpha may lie outside the array */
        } else if (pixels->type == BYTE) {
            convert_as(BYTE, *pixels, place, run, rgba);
        } else if (pixels->type == SINGLE) {
            convert_as(SINGLE, *pixels, place, run, rgba);
        } else if (pixels->type == DOUBLE) {
            convert_as(DOUBLE, *pixels, place, run, rgba);
        } else {
            convert_as(pixels->type, *pixels, place, run, rgba);
        }
    }
}
