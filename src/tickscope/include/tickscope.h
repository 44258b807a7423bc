/* tickscope's interface for C99 and C++11 code that runs in a Python process.
 *
 * Compile with -I of `tickscope.get_include()`. There is nothing to link or to initialise, and
 * without tickscope or a recording every call does nothing. -DTICKSCOPE_OFF compiles it all out.
 *
 * Any thread may call these, with or without the GIL, but not from a signal handler or from inside
 * `malloc`. Texts are UTF-8 that ends in a zero, and are copied. Names that end in _ are private.
 */
#ifndef TICKSCOPE_H
#define TICKSCOPE_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__linux__) && !defined(TICKSCOPE_OFF) && !defined(TICKSCOPE_INLINE_)
#pragma message("tickscope.h records only on Linux; -DTICKSCOPE_OFF hides this note")
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A later version only adds to the end of `tickscope_interface`, so built code goes on working. */
#define TICKSCOPE_VERSION 1

/* What `--filter` calls the sites of a file. Define it before the include. */
#ifndef TICKSCOPE_MODULE
#define TICKSCOPE_MODULE ""
#endif

enum {
    TICKSCOPE_TRACE,
    TICKSCOPE_DEBUG,
    TICKSCOPE_INFO,
    TICKSCOPE_WARNING,
    TICKSCOPE_ERROR,
    TICKSCOPE_FATAL
};
#define TICKSCOPE_NO_COLOR (-1)

/* A place in the source. It is read once in each recording, and must be writable. */
typedef struct {
    uint64_t cache_; /* starts as 0 */
    const char *name, *function, *file, *module_name;
    int32_t line, level, color;
} tickscope_site;

/* One begun zone, or one begun frame. Either may be moved, and ended by another thread. */
typedef struct {
    uint64_t state_[4];
} tickscope_zone;
typedef struct {
    uint64_t state_[4];
} tickscope_span;

/* For other languages: the symbol `tickscope_interface_of` of the loaded library
 * TICKSCOPE_LIBRARY takes a version, and returns this, or NULL if tickscope is older. */
#define TICKSCOPE_LIBRARY "libtickscope-recorder.so"
typedef struct {
    int (*is_recording)(void);
    void (*begin)(tickscope_zone *zone, tickscope_site *site);
    void (*begin_named)(tickscope_zone *zone, tickscope_site *site, const char *name);
    void (*end)(tickscope_zone *zone);
    void (*text)(tickscope_zone *zone, const char *text);
    void (*label)(tickscope_zone *zone, const char *label);
    void (*value)(tickscope_zone *zone, double value);
    void (*frame)(const char *name);
    void (*begin_frame)(tickscope_span *span, const char *name);
    void (*end_frame)(tickscope_span *span);
    void (*plot)(const char *name, double value);
    void (*message)(tickscope_site *site, const char *text);
    void (*allocated)(uintptr_t address, size_t size, const char *pool);
    void (*freed)(uintptr_t address, const char *pool);
    void (*name_thread)(const char *name);
} tickscope_interface;

#ifndef TICKSCOPE_INLINE_ /* the recorder itself wants only the types */
#define TICKSCOPE_INLINE_ static inline __attribute__((unused))

#ifdef TICKSCOPE_OFF
TICKSCOPE_INLINE_ const tickscope_interface *tickscope_link_(void) { return NULL; }
#else
/* One for each library, however many of its files include this. */
extern const tickscope_interface *tickscope_link_1_;
__attribute__((weak, visibility("hidden"))) const tickscope_interface *tickscope_link_1_;

TICKSCOPE_INLINE_ const tickscope_interface *tickscope_link_(void) {
    return __atomic_load_n(&tickscope_link_1_, __ATOMIC_ACQUIRE);
}

/* A library that is loaded after tickscope finds it here, before its own initialisers run. */
static __attribute__((constructor(101))) void tickscope_connect_(void) {
    const tickscope_interface *(*interface_of)(uint32_t);
    void *library, *symbol;
    if (tickscope_link_()) return;
    library = dlopen(TICKSCOPE_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    symbol = library ? dlsym(library, "tickscope_interface_of") : NULL;
    if (!symbol) {
        dlerror();
        return;
    }
    __builtin_memcpy(&interface_of, &symbol, sizeof symbol);
    __atomic_store_n(&tickscope_link_1_, interface_of(TICKSCOPE_VERSION), __ATOMIC_RELEASE);
}

/* `import tickscope` calls this in the libraries that were loaded before it. */
void tickscope_connect(void);
__attribute__((weak, visibility("default"))) void tickscope_connect(void) { tickscope_connect_(); }
#endif

#define TICKSCOPE_CALL_(function, arguments) \
    do { \
        const tickscope_interface *link_ = tickscope_link_(); \
        if (link_) link_->function arguments; \
    } while (0)

TICKSCOPE_INLINE_ int tickscope_is_recording(void) {
    const tickscope_interface *link_ = tickscope_link_();
    return link_ && link_->is_recording();
}

/* Zones. Ends may come in any order, and a second end of the same zone does nothing. */

TICKSCOPE_INLINE_ void tickscope_begin(tickscope_zone *zone, tickscope_site *site) {
    zone->state_[0] = 0;
    TICKSCOPE_CALL_(begin, (zone, site));
}

/* For a name that is known only at run time. It is slower. */
TICKSCOPE_INLINE_ void tickscope_begin_named(tickscope_zone *zone, tickscope_site *site,
                                             const char *name) {
    zone->state_[0] = 0;
    TICKSCOPE_CALL_(begin_named, (zone, site, name));
}

TICKSCOPE_INLINE_ void tickscope_end(tickscope_zone *zone) {
    if (zone->state_[0]) TICKSCOPE_CALL_(end, (zone));
}

TICKSCOPE_INLINE_ void tickscope_text(tickscope_zone *zone, const char *text) {
    TICKSCOPE_CALL_(text, (zone, text));
}

/* Names this one call. Statistics still go by the zone's name. */
TICKSCOPE_INLINE_ void tickscope_label(tickscope_zone *zone, const char *label) {
    TICKSCOPE_CALL_(label, (zone, label));
}

TICKSCOPE_INLINE_ void tickscope_value(tickscope_zone *zone, double value) {
    TICKSCOPE_CALL_(value, (zone, value));
}

/* Ends a frame and begins the next. NULL is the main frame set. */
TICKSCOPE_INLINE_ void tickscope_frame(const char *name) { TICKSCOPE_CALL_(frame, (name)); }

/* One frame of a set whose frames have gaps. */
TICKSCOPE_INLINE_ void tickscope_begin_frame(tickscope_span *span, const char *name) {
    span->state_[0] = 0;
    TICKSCOPE_CALL_(begin_frame, (span, name));
}

TICKSCOPE_INLINE_ void tickscope_end_frame(tickscope_span *span) {
    if (span->state_[0]) TICKSCOPE_CALL_(end_frame, (span));
}

TICKSCOPE_INLINE_ void tickscope_plot(const char *name, double value) {
    TICKSCOPE_CALL_(plot, (name, value));
}

TICKSCOPE_INLINE_ void tickscope_message(tickscope_site *site, const char *text) {
    TICKSCOPE_CALL_(message, (site, text));
}

/* Call the first after allocating, and the second before freeing. NULL is the default pool. */
#if defined(__GNUC__) && __GNUC__ >= 11
#define TICKSCOPE_UNREAD_ __attribute__((access(none, 1))) /* else fresh memory draws a warning */
#else
#define TICKSCOPE_UNREAD_
#endif
TICKSCOPE_INLINE_ TICKSCOPE_UNREAD_ void tickscope_alloc(const void *address, size_t size,
                                                         const char *pool) {
    TICKSCOPE_CALL_(allocated, ((uintptr_t)address, size, pool));
}

TICKSCOPE_INLINE_ TICKSCOPE_UNREAD_ void tickscope_free(const void *address, const char *pool) {
    TICKSCOPE_CALL_(freed, ((uintptr_t)address, pool));
}

/* Names the calling thread, in later recordings too. */
TICKSCOPE_INLINE_ void tickscope_name_thread(const char *name) {
    TICKSCOPE_CALL_(name_thread, (name));
}

/* Declares a site, inside a function. The name is a literal, or NULL for the function's. */
#define TICKSCOPE_SITE(variable, name, level, color) \
    static tickscope_site variable = {0,        name,  __func__, __FILE__, TICKSCOPE_MODULE, \
                                      __LINE__, level, color}

/* A zone up to the end of the block, however that is left, except by `longjmp`. */
#define TICKSCOPE_ZONE(name) TICKSCOPE_ZONE_AS(TICKSCOPE_JOIN_(tickscope_zone_, __LINE__), name)

/* The same in a variable, whose address `tickscope_text` and its kin take. */
#define TICKSCOPE_ZONE_AS(variable, name) \
    TICKSCOPE_ZONE_WITH(variable, name, TICKSCOPE_INFO, TICKSCOPE_NO_COLOR)

#define TICKSCOPE_ZONE_WITH(variable, name, level, color) \
    TICKSCOPE_SITE(TICKSCOPE_JOIN_(variable, _site_), name, level, color); \
    __attribute__((cleanup(tickscope_end))) tickscope_zone variable; \
    tickscope_begin(&variable, &TICKSCOPE_JOIN_(variable, _site_))

#define TICKSCOPE_MESSAGE(level, text) \
    do { \
        TICKSCOPE_SITE(tickscope_site_, NULL, level, TICKSCOPE_NO_COLOR); \
        tickscope_message(&tickscope_site_, text); \
    } while (0)

#define TICKSCOPE_JOIN_(left, right) TICKSCOPE_PASTE_(left, right)
#define TICKSCOPE_PASTE_(left, right) left##right
#endif

#ifdef __cplusplus
}
#endif
#endif
