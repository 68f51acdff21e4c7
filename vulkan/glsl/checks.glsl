// How a kernel says that a check failed. Its first constant, c1, is the number of its task.

// Only the first thread of the job to get here describes its failure. The plain read keeps the
// others from queueing for the atomic.
void fail_check(uint site, uint64_t index) {
    if ((control[STATUS_WORD] & FAILED_A_CHECK) != 0u)
        return;
    if ((atomicOr(control[STATUS_WORD], FAILED_A_CHECK) & FAILED_A_CHECK) != 0u)
        return;
    control[TASK_WORD] = c1;
    control[SITE_WORD] = site;
    control[INDEX_LOW_WORD] = uint(index);
    control[INDEX_HIGH_WORD] = uint(index >> 32);
}
