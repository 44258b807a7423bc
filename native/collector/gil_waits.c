/* Waits for the GIL. The recorder has paired them, so each record is a row. */
#include "drain.h"

Outcome read_gil_wait(Drain *drain, Stream *stream, const uint64_t *body, uint64_t ticks) {
    uint32_t stack = (uint32_t)(body[2] >> 32), holder_stack = (uint32_t)body[2];
    if (awaits_stack(drain, stream, stack) || awaits_stack(drain, stream, holder_stack))
        return WAIT;
    GilWait *wait = vector_push(&drain->gil_waits);
    if (!wait) {
        drain->out_of_memory = true;
        return DONE;
    }
    int64_t end_ns = advance(drain, stream, ticks);
    int64_t start_ns = Py_MAX(Py_MIN(ticks_to_ns(drain, body[0]), end_ns), 0);
    *wait = (GilWait){
        .start_ns = start_ns,
        .dur_ns = end_ns - start_ns,
        .held_ns = Py_MAX(Py_MIN(ticks_to_ns(drain, body[1]), end_ns), start_ns),
        .holder = (int64_t)((uint64_t)stream->process << 32 | (uint32_t)body[3]),
        .track_id = stream->thread_track,
        .stack_id = stack_id_of(drain, stack),
        .holder_stack_id = stack_id_of(drain, holder_stack),
        .open = body[3] >> 32 != 0,
    };
    return DONE;
}

PyObject *take_gil_waits(Drain *drain, PyObject *Py_UNUSED(unused)) {
    /* A holder's stream began before the wait ended, but perhaps after this pass did. */
    if (drain->gil_waits.count && streams_discover(drain) < 0) return NULL;
    PyObject *waits = vector_to_bytes(&drain->gil_waits);
    drain->gil_waits.count = 0;
    return waits;
}
