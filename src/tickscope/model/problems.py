"""Every kind of loss, repair or misuse that can appear in the `problems` table."""

PROBLEMS = {
    # The program
    "process_killed": "a process was ended by a signal",
    "uncaught_exception": "a process was ended by an exception",
    "deadlock": "threads or tasks waited for each other's locks in a cycle",
    "open_zones": "zones had not ended when their process or the recording did",
    "unmatched_ends": "zone ends had no known begin, and were ignored",
    "late_attributes": "attributes named no open zone, and were ignored",
    "bad_values": "values for a plot, zone or allocation were not numbers, and were ignored",
    "cut_texts": "texts were cut to 256 KiB",
    "bad_images": "frame images had a shape or type that cannot be shown, and were ignored",
    "too_many_parameters": (
        "parameters beyond 256 names in a process, or 1,000 in all, cannot be changed"
    ),
    "late_frames": "frame marks came out of order, and were ignored",
    "unmatched_frees": "frees named no live allocation, and were ignored",
    "double_allocations": "allocations were at a live address, which was taken as freed",
    # What was followed
    "nothing_recorded": (
        "no process joined the recording; a brief program with Tracy's client needs "
        "TRACY_NO_EXIT=1, and Python needs tickscope installed and TICKSCOPE not off"
    ),
    "unfollowed_child": "a Python process ran without being recorded",
    "outlived": "a process was still running when the recording ended",
    "nested_recording": "a process left for a recording of its own",
    "zone_not_found": "a function named by --zone or --include was never found",
    "hook_unavailable": "another tool holds an interpreter hook that tickscope needs",
    "newer_header": "a library was built with a newer tickscope.h, and is not recorded",
    "inexact_gil": "a process's GIL could not be intercepted, so only samples show its waits",
    "slow_clock": "reading the clock is slow here, which inflates short zones",
    "needs_linux": "sources that need Linux were left out",
    # Samples
    "torn_samples": "samples were dropped because the stack changed while it was read",
    "not_sampled": "a process could not be sampled",
    "no_native_stacks": "samples have no native frames",
    # The scheduler
    "coarse_scheduler": "threads have a running time for each interval, but no context switches",
    "lost_switches": "records of context switches were lost, so threads' states have gaps",
    # GPUs
    "no_gpu_queries": "GPU zones were left out because the queries for them ran out",
    "lost_gpu_times": (
        "GPU zones have no times, since their results were never read; "
        "call the profiler's finish() before the recording ends"
    ),
    "gpu_failed": "a GPU lacks a feature that some zones need, or its driver gave an error",
    # Room
    "dropped_zones": (
        "zones were dropped because shared memory was full; raise --buffer-size or use --wait"
    ),
    "dropped_images": (
        "frame images were dropped because shared memory was full; lower max_size or use --wait"
    ),
    "dropped_events": (
        "other events were dropped because shared memory was full; "
        "raise --buffer-size or use --wait"
    ),
    "waited": "the program waited for room in shared memory",
    "too_many_sites": "zones beyond 2,000,000 distinct names share one name; use a label instead",
    "too_many_stacks": "call stacks beyond 1,000,000 distinct frames were cut short",
    "max_size": "recording stopped early because the trace reached --max-size",
    "disk_full": "recording stopped early because the disk was nearly full",
    "write_failed": "recording stopped early because the trace could not be written",
    # The flight recorder
    "unnamed_triggers": "triggers came in a storm, and share a snapshot that does not name them",
    "lost_snapshots": "snapshots could not be saved",
    "removed_snapshots": "older snapshots were removed to stay within --max-snapshots",
    "short_history": "less was kept than --keep asks for, to fit --max-size or the disk",
    # Tracy's clients
    "untimed_samples": "the kernel gave samples or context switches no usable time",
    "early_events": "a client's events came before the trace's start, and were left out",
    "missed_client": "a process's Tracy client was not recorded",
    "inexact_clock": "a client on another machine is placed on the timeline only roughly",
    "connection_lost": "a client's connection ended without warning, so its last events are lost",
    "unanswered": "a client left questions about names or symbols unanswered",
    # Imports
    "bad_times": "events had negative or absurd times, and were left out",
    "repaired_times": "times ran backwards, and were held at the time before",
    "bad_events": "events had no phase or no usable time, and were left out",
    "mismatched_ends": "ends named no zone that was open, and ended the innermost",
    "overlapping_zones": "zones overlapped others without nesting, and have tracks beside theirs",
    "unmatched_flows": "flows had only one end, and were left out",
    "cropped_zones": "zones reached past the crop, and were cut to it",
    "unaligned": "merged traces share no clock, flow or barrier, so they start together",
    "wall_clock": "merged traces are placed by their hosts' time of day, whose error is unknown",
    "clock_drift": "no one offset for each merged trace fits all the evidence",
    "not_imported": "the file holds data of a kind that is not kept",
    "damaged_input": "the file is cut off or damaged, and was read up to that point",
    # Many traces
    "unreadable_trace": "one of several traces could not be read, and was left out",
    "not_a_barrier": "the calls of the zone given as a barrier do not meet, so it was not used",
    # Damage
    "collector_died": "the collector died, and another took over what was left in shared memory",
    "unknown_sites": "events named a site that was never defined",
    "damaged_streams": "a thread's events were overwritten in shared memory, and the rest are lost",
    "still_recording": "the trace is still being written",
    "truncated": "the trace was cut off, or its collector was killed; it is read up to that point",
    "damaged_chunks": "parts of the file are damaged, and were skipped",
    "missing_segments": "segments of the trace were removed",
}

# Why a recording stopped before its program did. The file header holds the index.
STOP_REASONS = ("", "max_size", "disk_full", "write_failed")
