/* The shared memory between recorders and their collector, and the events in it.
 *
 * One arena serves every process of a recording: a header, then 4 KiB blocks. Each thread writes
 * a stream of 64-bit words through a chain of blocks. Nothing here takes a lock, so a process may
 * die between any two instructions. `model/channel.py` mirrors the names that Python needs.
 */
#pragma once

#include "basics.h"

#define ARENA_MAGIC 0x334E4552414B4954u /* "TIKAREN3"; the digit is the layout's version */
#define BLOCK_BYTES 4096
#define BLOCK_WORDS 507
#define FIRST_BLOCK 16 /* the header covers the blocks before this one */
#define MAX_BLOCKS 65536

/* clang-format off */
#define HEADER_FIELDS(X) \
    X(magic) X(state) X(clock) X(manual_ticks) X(origin_ticks) X(origin_ns) X(wait_when_full) \
    X(heartbeat_ns) X(stop_request) X(root_pid) X(root_status) X(event_count) X(file_bytes) \
    X(process_count) X(options_length) X(notice_length) X(full) X(next_process) X(next_stream) \
    X(next_site) X(dropped_zones) X(dropped_events) X(bad_values) X(cut_texts) X(waited_ns) \
    X(watched_until_ns) X(viewer_stop) X(connected_pids) X(collector_pid) X(next_flow) \
    X(keep_ns) X(snapshot_count) X(last_snapshot) X(snapshot_asked_ns) X(snapshot_answered_ns) \
    X(snapshot_answer) X(release) X(behind_ns)
/* clang-format on */

enum { STATE_STARTING, STATE_RECORDING, STATE_STOPPED, STATE_FINISHED };
enum { CLOCK_SOURCE_MONOTONIC, CLOCK_SOURCE_CYCLES, CLOCK_SOURCE_MANUAL };

/* A parameter that the user has set. Only viewers write these, and a key stays once it is there. */
typedef struct {
    _Atomic uint64_t key;
    _Atomic int64_t value, changes;
} Setting;

#define SETTING_SLOTS 256

typedef struct {
    union {
        struct {
#define DECLARE_FIELD(name) _Atomic uint64_t name;
            HEADER_FIELDS(DECLARE_FIELD)
#undef DECLARE_FIELD
        };
        char python_area[42 * 1024]; /* after the fields: options and the collector's notice */
    };
    Setting settings[SETTING_SLOTS];
    _Atomic uint64_t claimed[MAX_BLOCKS / 64];
    _Atomic uint64_t heads[MAX_BLOCKS / 64]; /* first unsaved block of each stream */
} Arena;

typedef struct {
    _Atomic uint32_t used; /* words published so far */
    _Atomic uint32_t next; /* 0 at the end of the chain */
    /* Valid in head blocks: where a collector takes up the stream. */
    uint32_t stream, process, os_thread, position;
    uint64_t ticks, serial;
    uint64_t words[BLOCK_WORDS];
} Block;

_Static_assert(sizeof(Block) == BLOCK_BYTES, "a block is one page");
_Static_assert(sizeof(Arena) == FIRST_BLOCK * BLOCK_BYTES, "the header is whole blocks");

HOT Block *arena_block(Arena *arena, uint32_t index) { return (Block *)arena + index; }
HOT uint64_t block_bit(uint32_t index) { return (uint64_t)1 << index % 64; }

/* An event starts with one word: 4 bits of kind, 28 of subject, 32 of amount.
 *
 *   kind     subject                          amount
 *   BEGIN    site                             ticks since the stream's last event
 *   END      begins since the zone's own      the same
 *   RECORD   one of RECORD_*                  words that follow: absolute ticks, then the body
 *
 * A zone's serial is the number of begins before it in its stream. So an end names its begin.
 */
enum { WORD_BEGIN = 1, WORD_END, WORD_RECORD };
#define SUBJECT_LIMIT (1u << 28)

HOT uint64_t make_word(unsigned kind, uint64_t subject, uint64_t amount) {
    return kind | subject << 4 | amount << 32;
}
HOT unsigned word_kind(uint64_t word) { return word & 15; }
HOT uint32_t word_subject(uint64_t word) { return (uint32_t)word >> 4; }
HOT uint32_t word_amount(uint64_t word) { return (uint32_t)(word >> 32); }

enum {
    RECORD_CLOCK,      /* no body: restarts the tick deltas */
    RECORD_THREAD_END, /* no body */
    RECORD_END,        /* stream << 32 | step, serial; steps order a zone that changes threads */
    RECORD_SUSPEND,    /* the same */
    RECORD_RESUME,     /* the same */
    RECORD_TOUCH,      /* the same; another thread set an attribute, which the end must wait for */
    RECORD_ATTRIBUTE,  /* stream << 32 | key site, serial, value */
    RECORD_MARK,       /* MARK_* << 32 | site, value, and for a message perhaps a stack */
    RECORD_SITE,       /* site, values */
    RECORD_FACT,       /* values, which only Python interprets */
    RECORD_MEMORY,     /* a word of MARK_*, pool's site and stack; address; an allocation's size */
    RECORD_GIL_WAIT,   /* start, held, stack << 32 | holder's, is unended << 32 | holder's tid */
    RECORD_FLOW,       /* FLOW_* << 32 | site, key, and the ticks that it dates from or 0 */
    RECORD_FIBER,      /* a FiberWord, and what its event adds */
    RECORD_PIXELS,     /* an ImageShape, the offset of this piece in bytes, a text of RGBA */
    RECORD_LOCK,       /* a word of LOCK_*, site and stack; one that `lock_events.h` describes */
};

/* clang-format off */
enum {
    MARK_FRAME, MARK_PLOT, MARK_MESSAGE, MARK_OPEN, MARK_CLOSE, MARK_ATTRIBUTE, MARK_ALLOCATE,
    MARK_FREE, MARK_TRACKED_ALLOCATE, MARK_TRACKED_FREE /* by `--memory`, not by markup */
};
/* clang-format on */

/* Flags of a flow's end, which is an arrival unless it is a start. */
enum {
    FLOW_START = 1,
    FLOW_AUTOMATIC = 2,
    FLOW_ONCE = 4,  /* a start with one arrival at most */
    FLOW_GUESS = 8, /* an arrival that need have no start */
};

HOT bool is_allocation(unsigned mark) {
    return mark == MARK_ALLOCATE || mark == MARK_TRACKED_ALLOCATE;
}

typedef union {
    struct {
        uint16_t width, height, flipped, lag; /* the image shows the frame `lag` frames back */
    };
    uint64_t word;
} ImageShape;

enum {
    FIBER_CREATE, /* adds the stack that made it */
    FIBER_NAME,   /* adds its function as a stack of one frame, and a text */
    FIBER_ENTER,
    FIBER_LEAVE,
    FIBER_END, /* leaves it too */
};
enum { FIBER_TASK, FIBER_GREENLET, FIBER_BY_HAND, FIBER_NAMED /* it has a track to itself */ };
enum {
    FIBER_FOUND = 1,     /* it was not seen being made */
    FIBER_DISPLACES = 2, /* the thread's own zones pause from this entry, or until this leaving */
};

typedef union {
    struct {
        uint32_t event : 3, kind : 2, flags : 2;
        uint32_t has_moved : 1; /* its last event was on another thread */
        uint32_t step : 24;     /* its events so far */
        uint32_t id;            /* within its process */
    };
    uint64_t bits;
} FiberWord;

/* A value is a word of type | length << 8, then a number or `length` bytes of UTF-8.
 * The number of a stack is the site of its innermost frame, or 0. */
enum { VALUE_NONE, VALUE_BOOL, VALUE_INT, VALUE_FLOAT, VALUE_TEXT, VALUE_STACK };

#define MAX_TEXT_BYTES (256 * 1024)
#define MAX_RECORD_WORDS (MAX_TEXT_BYTES / 8 * 4)

HOT size_t words_for(size_t bytes) { return (bytes + 7) / 8; }
