/* Mapping the arena, and the life of each thread's state across recordings, exits and forks. */
#include "stream.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sites.h"
#include "suspension.h"

Session session;
_Thread_local ThreadLocals locals;

/* Guards the mapping and the spare list against exiting threads, which hold no GIL. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static uint32_t last_epoch;
static bool mapped;
/* Thread states are reused, never freed: zones that moved to other threads point at them. */
static Thread *spare_threads;

static void on_thread_exit(void *state) {
    Thread *thread = state;
    pthread_mutex_lock(&mutex);
    if (is_current(thread->identity) && thread->block) {
        stream_start_record(thread, RECORD_THREAD_END, 0);
    }
    thread->identity = 0;
    site_cache_free(thread);
    vector_free(&thread->calls);
    thread->next_spare = spare_threads;
    spare_threads = thread;
    locals.thread = NULL;
    pthread_mutex_unlock(&mutex);
}

/* The child must leave its parent's blocks alone. Python's fork hook starts it recording again. */
static void on_fork_in_child(void) {
    store_relaxed(&session.epoch, 0);
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spare_threads = NULL;
    suspension_after_fork();
}

int streams_init(void) {
    errno = pthread_key_create(&exit_key, on_thread_exit);
    if (!errno) errno = pthread_atfork(NULL, NULL, on_fork_in_child);
    return errno ? (PyErr_SetFromErrno(PyExc_OSError), -1) : 0;
}

static Thread *new_thread(void) {
    pthread_mutex_lock(&mutex);
    Thread *thread = spare_threads;
    if (thread) spare_threads = thread->next_spare;
    pthread_mutex_unlock(&mutex);
    if (!thread) thread = calloc(1, sizeof *thread);
    if (thread) pthread_setspecific(exit_key, thread);
    return locals.thread = thread;
}

COLD Thread *thread_attach(void) {
    uint64_t epoch = load_acquire(&session.epoch);
    Thread *thread = locals.thread ? locals.thread : new_thread();
    if (!thread || !epoch) return NULL;
    suspension_reset_thread(thread);
    thread->identity = epoch << 32 | (uint32_t)(session_count(next_stream) + 1);
    thread->block = thread->last_block = NULL;
    thread->used = BLOCK_WORDS;
    thread->credit = 0;
    thread->unwritten = 0;
    thread->lock_ends = 0;
    store_relaxed(&thread->refunded, 0);
    thread->ticks = thread->serial = 0;
    thread->named = thread->is_known_natively = false;
    thread->calls.count = 0;
    thread->marked_code = NULL;
    site_cache_free(thread);
    return thread;
}

Thread *crashing_thread_stream(void) {
    static Thread spare; /* attaching would allocate, and so might a first look at `locals` */
    Thread *thread = pthread_getspecific(exit_key);
    if (thread && is_current(thread->identity)) return thread->unwritten ? NULL : thread;
    uint64_t epoch = load_acquire(&session.epoch);
    spare = (Thread){.identity = epoch << 32 | (uint32_t)(session_count(next_stream) + 1),
                     .used = BLOCK_WORDS};
    return epoch ? &spare : NULL;
}

int session_map(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    struct stat status;
    Arena *arena = MAP_FAILED;
    size_t size = 0;
    if (file >= 0 && fstat(file, &status) == 0) {
        size = (size_t)status.st_size;
        errno = EINVAL;
        if (size > sizeof(Arena) && size <= (size_t)MAX_BLOCKS * BLOCK_BYTES) {
            arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        }
    }
    if (arena == MAP_FAILED) PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    if (file >= 0) close(file);
    if (arena == MAP_FAILED) return -1;
    if (arena->magic != ARENA_MAGIC) {
        munmap(arena, size);
        PyErr_SetString(PyExc_OSError, "the recording was started by another tickscope version");
        return -1;
    }

    /* The placeholder of the recording before the last can go now: see session_unmap. It stays if
     * a native thread could still be held up in a write, which costs only addresses. */
    static Session retired;
    session_unmap();
    pthread_mutex_lock(&mutex);
    if (retired.arena && !load_relaxed(&session.has_native_writers))
        munmap(retired.arena, (size_t)retired.block_count * BLOCK_BYTES);
    retired.arena = session.arena;
    retired.block_count = session.block_count;
    session.arena = arena;
    session.block_count = (uint32_t)(size / BLOCK_BYTES);
    session.clock = (int)arena->clock;
    mapped = true;
    pthread_mutex_unlock(&mutex);
    return 0;
}

void session_resume(void) {
    if (!mapped) return;
    suspension_reset();
    session.process = (uint32_t)session_count(next_process) + 1;
    store_release(&session.epoch, ++last_epoch);
}

void session_pause(void) { store_release(&session.epoch, 0); }

void session_unmap(void) {
    session_pause();
    pthread_mutex_lock(&mutex);
    if (mapped) {
        /* Without a GIL another thread may be in the middle of a write. Untouched private memory
         * takes the arena's place, which costs nothing and cannot fault. */
        mmap(session.arena, (size_t)session.block_count * BLOCK_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
        mapped = false;
    }
    pthread_mutex_unlock(&mutex);
}

bool session_is_live(void) {
    return recording() && load_relaxed(&session.arena->state) == STATE_RECORDING;
}
