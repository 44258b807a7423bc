/* A library that uses all of tickscope.h. It is both C99 and C++11. */
#define _GNU_SOURCE 1
#define TICKSCOPE_MODULE "engine.core"
#include <pthread.h>
#include <stdio.h>
#include <tickscope.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*Callback)(void);

void around(Callback callback) {
    TICKSCOPE_ZONE_WITH(zone, "native", TICKSCOPE_INFO, 0x336699);
    callback();
    tickscope_text(&zone, "one");
    tickscope_text(&zone, "two");
    tickscope_label(&zone, "this one");
    tickscope_value(&zone, 3);
}

int returns_early(int is_early) {
    TICKSCOPE_ZONE(NULL);
    if (is_early) return 1;
    TICKSCOPE_ZONE("late");
    return 0;
}

void faint(void) {
    TICKSCOPE_ZONE_WITH(zone, "faint", TICKSCOPE_DEBUG, TICKSCOPE_NO_COLOR);
    TICKSCOPE_MESSAGE(TICKSCOPE_DEBUG, "faint");
    TICKSCOPE_MESSAGE(TICKSCOPE_ERROR, "loud");
}

static tickscope_zone zones[64];
static tickscope_span span;

void begin(int index, const char *name) {
    TICKSCOPE_SITE(site, "unnamed", TICKSCOPE_INFO, TICKSCOPE_NO_COLOR);
    tickscope_begin_named(&zones[index], &site, name);
}
void end(int index) { tickscope_end(&zones[index]); }
void label(int index, const char *text) { tickscope_label(&zones[index], text); }
void begin_frame(const char *name) { tickscope_begin_frame(&span, name); }
void end_frame(void) { tickscope_end_frame(&span); }
void frame(const char *name) { tickscope_frame(name); }
void plot(const char *name, double value) { tickscope_plot(name, value); }
void say(const char *text) { TICKSCOPE_MESSAGE(TICKSCOPE_WARNING, text); }
void allocate(void *address, size_t size, const char *pool) { tickscope_alloc(address, size, pool); }
void release(void *address, const char *pool) { tickscope_free(address, pool); }
int is_recording(void) { return tickscope_is_recording(); }

void flood(long count) {
    while (count--) {
        TICKSCOPE_ZONE("outer");
        TICKSCOPE_ZONE("inner");
    }
}

static void *flood_on_thread(void *number) {
    if (number == (void *)0) tickscope_name_thread("given");
    if (number == (void *)1) pthread_setname_np(pthread_self(), "by the system");
    flood(1000);
    return NULL;
}

void flood_on_threads(void) {
    pthread_t threads[3];
    for (size_t index = 0; index < 3; index++)
        pthread_create(&threads[index], NULL, flood_on_thread, (void *)index);
    for (size_t index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

static long rounds;
long count_rounds(void) { return __atomic_load_n(&rounds, __ATOMIC_RELAXED); }

static void *do_everything(void *unused) {
    TICKSCOPE_ZONE_AS(zone, "brief thread");
    tickscope_text(&zone, "text");
    flood(100);
    tickscope_plot("plot", 1.5);
    say("message");
    return unused;
}

static void *churn(void *unused) {
    tickscope_name_thread("churn");
    for (;;) {
        pthread_t thread;
        TICKSCOPE_ZONE("round");
        if (pthread_create(&thread, NULL, do_everything, NULL) == 0) {
            flood(200);
            pthread_join(thread, NULL);
        }
        __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED);
        usleep(200);
    }
    return unused;
}

/* It never ends. */
void start_churn(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    pthread_detach(thread);
}

#ifdef __cplusplus
static void throws() {
    TICKSCOPE_ZONE("throws");
    throw 1;
}

void catches(Callback callback) {
    TICKSCOPE_ZONE("catches");
    try {
        throws();
    } catch (int) {
        callback();
    }
}

static const int early = returns_early(1);
}
#endif
