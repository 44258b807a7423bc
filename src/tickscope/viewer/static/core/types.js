/**
 * What the server sends. Times are whole nanoseconds, which doubles hold exactly for 104 days.
 *
 * @typedef {[number, number]} Interval
 *
 * @typedef {object} Site
 * @property {number} id shared by all sites with this name, file and line
 * @property {string} name
 * @property {string | null} [function]
 * @property {string | null} [file]
 * @property {number | null} [line]
 * @property {string} [kind]
 * @property {string | null} [level]
 * @property {number | null} [color]
 * @property {number} [frame] for a sampled function, its heaviest stack
 *
 * @typedef {Record<number, Site>} Sites
 *
 * @typedef {Site & {image: string | null, address: string | null, is_library: boolean}} StackFrame
 *   its `id` is that of the stack that ends with it
 *
 * @typedef {object} Process
 * @property {number} id
 * @property {number} pid
 * @property {string} name
 * @property {string | null} command
 * @property {string | null} python
 * @property {number} start_ns
 * @property {number | null} end_ns
 * @property {number | null} exit_code
 * @property {string | null} signal
 * @property {string | null} cause
 * @property {number} section_lanes
 *
 * @typedef {object} Thread
 * @property {number} id
 * @property {number} process_id
 * @property {string} name
 * @property {number | null} tid
 * @property {number} depth
 * @property {number} zones
 * @property {number} messages
 * @property {number} busy_ns
 * @property {number} samples
 * @property {boolean} is_marked it has zones other than imports and collections
 * @property {boolean} idle
 * @property {"thread" | "fiber" | "lane"} kind tasks take a lane one after another
 * @property {boolean} takes_turns threads run it
 * @property {number} turn_depth how deep the turns of tasks and fibers nest on it
 * @property {number} lanes of its tasks
 * @property {number | null} host_id the thread of a lane
 * @property {number | null} cpu_ns null if the scheduler said nothing of it
 *
 * @typedef {Record<"cpu" | "package" | "die" | "core" | "thread", number>} Cpu
 *
 * @typedef {{id: number, process_id: number, name: string, zones: number, lanes: number[]}} Gpu
 *
 * @typedef {object} Series a frame set or a plot; a value that is not finite comes as a string
 * @property {number} process_id
 * @property {number} site_id
 * @property {string} name
 * @property {number} count
 * @property {number} total
 * @property {number} low
 * @property {number} high
 * @property {number} last
 * @property {number} [typical] of a frame set: about its median
 *
 * @typedef {Series & {format: string, step: boolean, fill: boolean, color: number | null}} Plot
 * @typedef {{process_id: number, count: number, first_ns: number, last_ns: number}} Reel of images
 * @typedef {{track_id: number, time_ns: number, stack_id: number, text: string}} Crash
 * @typedef {{kind: string, count: number, detail: string}} Problem
 *
 * @typedef {{kind: string, name: string, file: string | null, line: number | null, pid: number,
 *   process_id: number, site_id: number}} LockName
 * @typedef {LockName & {waits: number, total_ns: number, holds: number,
 *   users: {id: number, name: string}[]}} Lock
 *
 * @typedef {object} Overview
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {Series[]} frame_sets
 * @property {Plot[]} plots
 * @property {Reel[]} images
 * @property {Cpu[]} cpus
 * @property {Gpu[]} gpus
 * @property {Lock[]} locks most waited for first
 * @property {number[]} waiters the tracks that have waits
 * @property {boolean} has_flows
 * @property {Crash[]} crashes
 * @property {Problem[]} problems
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {number} end_ns
 * @property {number} size_bytes
 * @property {boolean} live
 * @property {boolean} replaced
 * @property {{events_per_second: number, dropped: number, buffer_share: number,
 *   behind_ns: number, keep_ns: number, is_saving: boolean, snapshot: string} | null} capture
 *
 * @typedef {Record<"count" | "total_ns" | "self_ns" | "run_ns" | "nonrecursive_ns" | "mean_ns"
 *   | "std_ns" | "min_ns" | "max_ns" | "p50_ns" | "p90_ns" | "p99_ns" | "open", number>} Figures
 * @typedef {{lowest: number[], highest: number[], counts: number[]}} Bins
 * @typedef {{zone_id: number, track_id: number, depth: number, start_ns: number,
 *   dur_ns: number}} ZonePlace
 * @typedef {ZonePlace & {self_ns: number, run_ns: number, label?: string | null,
 *   text?: string | null}} Call
 * @typedef {{index: number, start_ns: number, dur_ns: number}} Frame
 * @typedef {{id: string, start_ns: number, end_ns: number, text: string}} Annotation
 * @typedef {{time_ns: number, serial: number, site_id: number, track_id: number,
 *   stack_id: number, text: string}} Message
 */

export {};
