// Hands each request to its handler, and turns a handler's failure into a reply.
#pragma once

#include "daemon/server/requests/request.h"

// Carries the request out or refuses it. Returns false, and does neither, if it is over the quota
// now but may fit once a job has ended; the caller then dispatches it again.
bool dispatch_request(struct client_request *request);
// Refuses the connection's next request unseen. It may be a job, so the jobs after it fail too.
void dispatch_drop(struct connection *connection, const struct vyre_error *why);
