// Keeps the list of streams that the loop must look at in its next turn.
#include "daemon/engine/job/jobs.h"

void stream_mark_runnable(struct stream *stream) {
    if (!list_has(&stream->jobs->runnable, &stream->runnable))
        list_append(&stream->jobs->runnable, &stream->runnable);
}

void jobs_wake_blocked(struct jobs *jobs) {
    for (struct link *link; (link = list_pop(&jobs->blocked));)
        stream_mark_runnable(OWNER(link, struct stream, blocked));
}
