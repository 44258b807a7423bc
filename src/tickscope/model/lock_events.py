"""What can happen to a lock. Mirrors `native/common/lock_events.h`, which explains the flags."""

WAIT, OBTAIN, RELEASE, WAIT_SHARED, OBTAIN_SHARED, RELEASE_SHARED, GIVE_UP, PLACE = range(8)
SHARED = WAIT_SHARED - WAIT  # added to each of the first three

CONTENDED, TIMED, SUSPENDS, SCOPED, INTERRUPTED, GONE, LAGS = 1, 2, 4, 8, 16, 32, 64

ID_BITS, FLAG_BITS = 28, 8
