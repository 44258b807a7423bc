// The same zones for tickscope.h and for Tracy's client. `native.py` loads each as a library.
#include <ctime>

#ifdef TRACY_ENABLE
#include <tracy/Tracy.hpp>
#define ZONE ZoneScopedN
extern "C" int is_ready() { return TracyIsConnected; }
#else
#include <tickscope.h>
#define ZONE TICKSCOPE_ZONE
extern "C" int is_ready() { return tickscope_is_recording(); }
#endif

static long thread_ns() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// The calling thread's CPU time for this many zones, in groups of four, three deep.
extern "C" int time_zones(int count) {
    const long start = thread_ns();
    for (int group = 0; group < count / 4; group++) {
        ZONE("outer");
        {
            ZONE("middle");
            { ZONE("inner a"); }
            { ZONE("inner b"); }
        }
    }
    return thread_ns() - start;
}
