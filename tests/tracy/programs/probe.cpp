// Small jobs for a real Tracy client, as a program and as a library.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>

#include <tracy/Tracy.hpp>
#include <tracy/TracyC.h>

static void nap(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

static int64_t monotonic_ns() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// As Rust's bindings do it: the C interface, with a location that is made at run time.
static TracyCZoneCtx begin(const std::string& name) {
    const uint64_t location =
        ___tracy_alloc_srcloc_name(7, "lib.rs", 6, "app::run", 8, name.data(), name.size(), 0);
    return ___tracy_emit_zone_begin_alloc(location, 1);
}

extern "C" void solve(void (*callback)(), int rounds) {
    ZoneScopedN("solve");
    ZoneText("native", 6);
    for (int round = 0; round < rounds; round++) {
        ZoneScopedN("round");
        ZoneValue(round);
        callback();
    }
    TracyMessageL("solved");
}

extern "C" void solve_on_a_thread() {
    std::thread([] {
        tracy::SetThreadName("solver");
        solve([] {}, 1);
    }).join();
}

extern "C" void churn(long count) {
    for (long number = 0; number < count; number++) {
        TracyLockable(std::mutex, brief);
        TracyAlloc(&number, 8);
        TracyFree(&number);
    }
    FrameMarkStart("unended");
}

int main(int, char** argv) {
    const std::string job = argv[1];
    while (!TracyIsConnected) nap(1);
    if (job == "names") {
        for (long number = 0; number < atol(argv[2]); number++)
            ___tracy_emit_zone_end(begin("span " + std::to_string(number)));
    } else if (job == "misuse") {
        const TracyCZoneCtx first = begin("first"), second = begin("second");
        ___tracy_emit_zone_text(first, "of the first", 12);
        ___tracy_emit_zone_end(first);
        nap(2);
        ___tracy_emit_zone_end(second);
        ___tracy_emit_zone_end(second);
        TracyFree(&job);
        TracyAlloc(&job, 1);
        TracyAlloc(&job, 2);
        begin("never ends");
    } else if (job == "clock") {  // each zone begins between two readings, and carries both
        for (int number = 0; number < 100; number++, nap(3)) {
            const int64_t before = monotonic_ns();
            ZoneScopedN("reading");
            ZoneTextF("%ld %ld", (long)before, (long)monotonic_ns());
        }
    } else if (job == "deadlock") {
        TracyLockableN(std::mutex, accounts, "accounts");
        TracyLockableN(std::mutex, audit, "audit");
        std::atomic<int> holding{0};
        const auto take = [&](auto& first, auto& second) {
            first.lock();
            LockMark(first);
            for (holding++; holding < 2;) nap(1);
            second.lock();
        };
        std::thread([&] {
            tracy::SetThreadName("payer");
            take(accounts, audit);
        }).detach();
        take(audit, accounts);
    } else if (job == "steered") {  // says what it is told, until its input ends
        TracyParameterRegister(
            [](void*, uint32_t index, int32_t value) {
                printf("%u %d\n", index, value);
                fflush(stdout);
            },
            nullptr);
        TracyParameterSetup(7, "speed", false, 3);
        TracyParameterSetup(8, "shadows", true, 1);
        getchar();
    } else if (job == "crash") {
        ZoneScopedN("doomed");
        *(volatile int*)nullptr = 1;
    } else if (job == "serve") {  // until its input ends
        ZoneScopedN("serving");
        TracyMessageL("up");
        puts("up");
        fflush(stdout);
        getchar();
    }
}
