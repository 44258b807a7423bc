/* What the drain keeps of tasks and fibers. `collector/events/tasks.py` mirrors the rows. */
#pragma once

#include "../common/map.h"
#include "../common/vector.h"

typedef struct Fiber Fiber;
typedef struct Lanes Lanes;

typedef struct {
    int64_t track_id, number, kind, start_ns, dur_ns, run_ns, turns, longest_ns, longest_at_ns,
        open, stack_id, function_id, name_length;
} TaskRow;

typedef struct {
    int64_t track_id, host_id, start_ns, dur_ns, depth, function_id;
} TurnRow;

typedef struct {
    int64_t from_track_id, from_ns, to_track_id, to_ns;
} FlowRow;

typedef struct {
    VECTOR(TaskRow) rows;
    VECTOR(char) text;
} TaskRows;

/* A zone or an inner fiber that goes on when its fiber does. */
typedef struct {
    uint64_t key;
    bool is_fiber;
} ParkedItem;

typedef VECTOR(ParkedItem) Parked;

typedef struct {
    Lanes *lanes;
    uint32_t place;
} LanePlace;

typedef struct {
    Map by_key, lanes; /* by process and id; by thread's track */
    VECTOR(LanePlace) changed;
    TaskRows ended;
    VECTOR(TurnRow) turns;
    VECTOR(FlowRow) flows;
} Fibers;
