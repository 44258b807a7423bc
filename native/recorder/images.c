/* Frame images, which travel as raw pixels for the collector to compress. */
#include "pixels.h"
#include "recorder.h"
#include "values.h"

#define LONGEST_SIDE 65532
#define MOST_PIXELS (1 << 28) /* compressed, that is half of the store's largest frame */
#define PIECE_PIXELS (MAX_TEXT_BYTES / 4)
#define BATCH_PIXELS 1024

/* An image must not take the room that zones need, so it leaves a quarter of the arena. */
static bool has_room_for_image(size_t bytes) {
    if (load_relaxed(&session.arena->wait_when_full)) return true;
    size_t blocks = FIRST_BLOCK + bytes / (BLOCK_WORDS * sizeof(uint64_t));
    for (uint32_t group = 0; group * 64 < session.block_count; group++)
        blocks += (size_t)__builtin_popcountll(load_relaxed(&session.arena->claimed[group]));
    return blocks < session.block_count - session.block_count / 4;
}

static bool write_piece(Thread *thread, ImageShape shape, const Pixels *pixels, size_t start,
                        size_t count) {
    uint64_t head[] = {shape.word, start * 4, text_value(NULL, count * 4).tag};
    size_t words = 3 + words_for(count * 4);
    if (!is_current(thread->identity) || !stream_reserve(thread, RECORD_HEAD_WORDS + words))
        return false;
    stream_start_record(thread, RECORD_PIXELS, words);
    stream_write(thread, head, sizeof head);
    uint32_t rgba[BATCH_PIXELS] = {0};
    for (size_t done = 0; done < count; done += BATCH_PIXELS) {
        size_t batch = count - done < BATCH_PIXELS ? count - done : BATCH_PIXELS;
        convert_pixels(pixels, start + done, batch, rgba);
        stream_write(thread, rgba, batch * 4);
    }
    return true;
}

/* False if there was no room. */
static bool write_pixels(const Pixels *pixels, bool flipped, uint8_t lag) {
    Thread *thread = this_thread();
    if (!thread) return true;
    ImageShape shape = {{(uint16_t)pixels->width, (uint16_t)pixels->height, flipped, lag}};
    size_t count = (size_t)(pixels->width * pixels->height);
    bool fits = has_room_for_image(count * 4);
    for (size_t start = 0; fits && start < count; start += PIECE_PIXELS) {
        size_t piece = count - start < PIECE_PIXELS ? count - start : PIECE_PIXELS;
        fits = write_piece(thread, shape, pixels, start, piece);
    }
    return fits;
}

static PyObject *write_image(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *image;
    int flipped, transposed;
    uint8_t lag;
    Py_ssize_t size;
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "Oppbn", &image, &flipped, &transposed, &lag, &size) ||
        PyObject_GetBuffer(image, &view, PyBUF_RECORDS_RO) < 0)
        return NULL;
    Pixels pixels;
    bool fits = false;
    if (pixels_in(&view, transposed, &pixels) == 0) {
        thin_out(&pixels, size > 0 && size < LONGEST_SIDE ? size : LONGEST_SIDE);
        if (pixels.width * pixels.height <= MOST_PIXELS) {
            fits = write_pixels(&pixels, flipped, lag);
        } else {
            PyErr_SetString(PyExc_ValueError, "it has over 2**28 pixels; lower max_size");
        }
    }
    PyBuffer_Release(&view);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(fits);
}

int images_init(PyObject *module) {
    static PyMethodDef functions[] = {{"write_image", write_image, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
