// How a kernel shows that it runs, learns that it must stop, and says that its results are void.

layout(std430, binding = CONTROL_BINDING) coherent volatile buffer Control { uint control[]; };

// Each turn of a long loop spends its cost, and the loop polls when the budget runs out.
int thread_budget = POLL_PERIOD;

// Once it holds, the budget stays spent, so that every later loop ends at its first turn.
bool thread_stops() {
    uint order = control[ORDER_WORD];
    bool stops = (order & ORDER_STOP) != 0u;
    thread_budget = stops ? 0 : POLL_PERIOD;
    if (order != 0u)
        control[ACK_WORD] = order;
    if (stops)
        atomicOr(control[STATUS_WORD], STOPPED_BY_CANCEL);
    return stops;
}

#ifdef POLLS_AS_GROUP
int group_budget = POLL_PERIOD;

// One thread polls, and tells the others through shared memory.
#ifndef BORROWED
shared bool group_must_stop;

bool group_stops() {
    group_budget = POLL_PERIOD;
    barrier();
    if (gl_LocalInvocationIndex == 0u)
        group_must_stop = thread_stops();
    barrier();
    return group_must_stop;
}
#else
// The kernel has taken all the shared memory, so one of its elements is borrowed and put back.
bool group_stops() {
    group_budget = POLL_PERIOD;
    BORROWED_TYPE kept;
    barrier();
    if (gl_LocalInvocationIndex == 0u) {
        kept = BORROWED;
        BORROWED = BORROWED_TYPE(thread_stops());
    }
    barrier();
    bool stops = BORROWED != BORROWED_TYPE(0);
    barrier();
    if (gl_LocalInvocationIndex == 0u)
        BORROWED = kept;
    barrier();
    return stops;
}
#endif
#endif

// Older lavapipe gives a thread 65,535 turns for all its loops, and after that ends each loop at its
// first turn. So one more loop, of a length that the compiler cannot know, shows whether it has.
void check_for_cuts() {
    uint trace = 0u;
    for (uint turn = first_group >> 31; turn < 3u; turn++)
        trace = trace * 5u + turn + 1u;
    if (trace != 38u)
        atomicOr(control[STATUS_WORD], STOPPED_BY_DRIVER);
}
