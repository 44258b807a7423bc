/* What every source of zones hands to the store. `store/zone_layout.py` mirrors it.
 *
 * Events are in causal order and strictly nested on each track. Zones take consecutive ids in
 * the order of their begins. A suspended zone is off its track's stack until it is resumed, on
 * any track.
 */
#pragma once

#include "basics.h"

enum {
    ZONE_END,
    ZONE_ABANDON, /* ends a zone that was still open when its process or the recording ended */
    ZONE_SUSPEND,
    ZONE_RESUME,
    ZONE_TRACK, /* this and the next only inside encoded chunks */
    ZONE_NEW_CHILD,
    ZONE_ASK_ID, /* only from a guest to the drain, which tells the id that it gave the zone */
    ZONE_LEND,   /* `zone_id` ns of the innermost zone were a task's, and are not its self time */
    ZONE_BEGIN = 8, /* plus the site id */
};

typedef struct {
    int64_t time_ns;
    int64_t zone_id; /* read for ZONE_RESUME and ZONE_LEND only */
    uint32_t track_id;
    uint32_t code;
} ZoneEvent;
