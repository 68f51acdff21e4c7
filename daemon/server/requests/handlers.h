// The handlers of requests, by the file that defines them. Only dispatch.c calls them.
#pragma once

#include "daemon/server/requests/request.h"

// A handler that fails has changed nothing, and the dispatcher sends its error. A handler that
// succeeds with a call (a request that expects an answer) must send the reply, then or later.
typedef vyre_status request_handler(struct client_request *request, struct vyre_error *error);

// control.c
request_handler serve_hello, serve_sync, serve_set_priority, serve_kill;
// resources.c
request_handler serve_create_buffer, serve_load, serve_explain, serve_release;
// jobs.c
request_handler serve_submit, serve_read, serve_record, serve_cancel;
// profile.c
request_handler serve_start_profile, serve_stop_profile;
// status.c and metrics.c
request_handler serve_status, serve_metrics;
// publish.c
request_handler serve_publish, serve_unpublish, serve_list_published, serve_attach, serve_open_part;
// handoff.c
request_handler serve_offer, serve_accept, serve_pass, serve_await_turn;
