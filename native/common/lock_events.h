/* What can happen to a lock. Mirrored by `model/lock_events.py`. */
#pragma once

/* clang-format off */
enum {
    LOCK_WAIT, LOCK_OBTAIN, LOCK_RELEASE, LOCK_WAIT_SHARED, LOCK_OBTAIN_SHARED, LOCK_RELEASE_SHARED,
    LOCK_GIVE_UP,
    LOCK_PLACE, /* never stored: says where a hold that is under way began */
};
/* clang-format on */

enum {
    LOCK_CONTENDED = 1,    /* a wait: the lock was seen to be taken */
    LOCK_TIMED = 2,        /* a wait: it has a timeout */
    LOCK_SUSPENDS = 4,     /* a wait: of a task or a greenlet, whose thread runs on */
    LOCK_SCOPED = 8,       /* an obtain: by `with`, so no other thread is meant to release it */
    LOCK_INTERRUPTED = 16, /* giving up: because of a signal or a cancellation */
    LOCK_GONE = 32,        /* a release: the lock itself was destroyed */
    LOCK_LAGS = 64,        /* an obtain: the release before it may still be to come */
};

/* A record's last word has 28 bits of lock, 8 of flags, and 28 that order events of one tick. */
#define LOCK_ID_BITS 28
#define LOCK_FLAG_BITS 8
