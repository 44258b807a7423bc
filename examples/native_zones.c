/* The library of native_zones.py: it counts primes on threads of its own. */
#include <pthread.h>
#include <stdlib.h>
#include <tickscope.h>

static long count_primes(long limit) {
    TICKSCOPE_ZONE_AS(zone, "sieve");
    tickscope_value(&zone, (double)limit);
    char *is_composite = calloc((size_t)limit, 1);
    if (!is_composite) return -1;
    tickscope_alloc(is_composite, (size_t)limit, "sieves");
    long count = 0;
    for (long number = 2; number < limit; number++) {
        if (is_composite[number]) continue;
        count++;
        for (long multiple = 2 * number; multiple < limit; multiple += number)
            is_composite[multiple] = 1;
    }
    tickscope_free(is_composite, "sieves");
    free(is_composite);
    return count;
}

static void *help(void *limit) {
    tickscope_name_thread("helper");
    count_primes(*(long *)limit / 2);
    return NULL;
}

long step(long limit) {
    TICKSCOPE_ZONE(NULL);
    pthread_t helper;
    int failure = pthread_create(&helper, NULL, help, &limit);
    long count = count_primes(limit);
    if (!failure) pthread_join(helper, NULL);
    tickscope_plot("primes", (double)count);
    TICKSCOPE_MESSAGE(TICKSCOPE_INFO, failure ? "worked alone" : "worked with a helper");
    tickscope_frame(NULL);
    return count;
}
