/* The GIL, as CPython 3.11 to 3.14 lay it out. Free-threaded builds differ. */
#pragma once

#include "basics.h"

#include <pthread.h>

typedef struct {
    unsigned long interval_us; /* after which a waiter asks the holder to let go */
    PyThreadState *last_holder;
    int locked;
    unsigned long switches; /* times that it went to another thread than the last holder */
} GilState;

typedef struct {
    GilState state;
    pthread_cond_t released;
    pthread_mutex_t mutex; /* held for every take and drop */
    pthread_cond_t taken;  /* a holder that was asked to let go waits for this */
    pthread_mutex_t taken_mutex;
} Gil;
