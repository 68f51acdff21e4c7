// vyre-exporter: serves a daemon's metrics over HTTP, for Prometheus.
#include "ir/base/fail.h"

#include <errno.h>
#include <getopt.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vyre/client.h>

#define DEFAULT_ADDRESS "127.0.0.1:9477"
#define FIX_ADDRESS "Give --listen a free address of this machine, such as " DEFAULT_ADDRESS "."

enum { EXIT_USAGE = 2, DAEMON_TIMEOUT_MS = 5000, HTTP_TIMEOUT_S = 10, MOST_CONNECTIONS = 64 };

static const char usage[] =
    "Usage: vyre-exporter [--listen ADDRESS:PORT] [--socket PATH]\n"
    "Serves what `vyre-client metrics` prints at /metrics, to anyone who can reach it.\n"
    "\n"
    "  --listen ADDRESS:PORT  such as 0.0.0.0:9477 or [::1]:9477 (default: " DEFAULT_ADDRESS ")\n"
    "  --socket PATH          the daemon's (default: as for vyre-client)\n"
    "  --version              print the version, and exit\n"
    "  --help                 print this, and exit\n";

static int report(const struct vyre_error *error, int exit_status) {
    char text[2 * sizeof *error];
    fprintf(stderr, "vyre-exporter: %s\n", vyre_error_format(error, NULL, text, sizeof text));
    return exit_status;
}

// --- Requests

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code, char *text) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

// Each scrape has a connection of its own, so the daemon may come and go.
static enum MHD_Result scrape(struct MHD_Connection *connection, const char *socket) {
    struct vyre_connect_params params = {.socket = socket, .timeout_ms = DAEMON_TIMEOUT_MS};
    struct vyre_error error;
    vyre_client *client;
    char *metrics = NULL, why[2 * sizeof error];
    bool failed =
        vyre_connect(&params, &client, &error) || vyre_daemon_metrics(client, &metrics, &error);
    vyre_disconnect(client);
    enum MHD_Result result = failed ? respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                                              vyre_error_format(&error, NULL, why, sizeof why))
                                    : respond(connection, MHD_HTTP_OK, metrics);
    free(metrics);
    return result;
}

static enum MHD_Result on_request(void *socket, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **state) {
    (void)version, (void)body, (void)body_size, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond(connection, MHD_HTTP_NOT_IMPLEMENTED, "Use GET.\n");
    if (strcmp(url, "/metrics") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.\n");
    return scrape(connection, socket);
}

// --- Listening

// NULL unless it is an address in numbers, and a port.
static struct addrinfo *parse_address(const char *address) {
    char copy[128], *host = copy, *end;
    snprintf(copy, sizeof copy, "%s", address);
    char *colon = strrchr(copy, ':');
    if (!colon || strtoul(colon + 1, &end, 10) > UINT16_MAX || end == colon + 1)
        return NULL;
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') {
        host++;
        colon[-1] = '\0';
    }
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    return getaddrinfo(host, colon + 1, &hints, &found) == 0 ? found : NULL;
}

// -1 and errno if it cannot.
static int listen_at(const struct addrinfo *address) {
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), yes = 1;
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
                   bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, 64) == 0))
        return fd;
    close(fd);
    return -1;
}

// Says which port it has, since port 0 takes any.
static void announce(int listener) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    fprintf(stderr, "vyre-exporter: listening on %s, port %s\n", host, port);
}

static int serve(const char *address, char *socket) {
    struct vyre_error error;
    struct addrinfo *parsed = parse_address(address);
    if (!parsed) {
        vyre_fail(&error, VYRE_E_ARGUMENT, FIX_ADDRESS, "'%s' is no ADDRESS:PORT", address);
        return report(&error, EXIT_USAGE);
    }
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, NULL);

    int listener = listen_at(parsed), ending;
    freeaddrinfo(parsed);
    struct MHD_Daemon *server = NULL;
    if (listener >= 0)
        server = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, on_request, socket,
                                  MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
                                  MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, HTTP_TIMEOUT_S,
                                  MHD_OPTION_END);
    if (!server) {
        vyre_fail(&error, VYRE_E_FILE, FIX_ADDRESS, "cannot listen at %s: %s", address,
                  strerror(errno));
        return report(&error, EXIT_FAILURE);
    }
    announce(listener);
    sigwait(&endings, &ending);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}

static int wrong_usage(const char *problem, const char *argument) {
    struct vyre_error error;
    vyre_fail(&error, VYRE_E_ARGUMENT, "See `vyre-exporter --help`.", "'%s' %s", argument, problem);
    return report(&error, EXIT_USAGE);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'},
        {"socket", required_argument, NULL, 's'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *address = DEFAULT_ADDRESS;
    char *socket = NULL;
    for (int at = optind, flag; (flag = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (flag == 'l')
            address = optarg;
        else if (flag == 's')
            socket = optarg;
        else if (flag == 'h' || flag == 'V')
            return fputs(flag == 'h' ? usage : "vyre-exporter " VYRE_VERSION "\n", stdout) < 0;
        else
            return wrong_usage(flag == ':' ? "needs a value" : "is not an option", argv[at]);
    }
    return optind < argc ? wrong_usage("is not an option", argv[optind]) : serve(address, socket);
}
