// bench-idle COUNT: holds that many idle connections, and says so, until its input ends.
#include "measure.h"
#include "must.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

int main(int argc, char **argv) {
    size_t count = parse_number(argc == 2 ? argv[1] : NULL, 1000000);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files))
        err(1, "getrlimit");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files))
        err(1, "setrlimit");

    vyre_client **clients = allocate(count, sizeof(vyre_client *));
    for (size_t i = 0; i < count; i++)
        clients[i] = must_connect();
    printf("{\"connections\": %zu}\n", count);
    fflush(stdout);

    while (getchar() != EOF)
        continue;
    for (size_t i = 0; i < count; i++) {
        MUST(vyre_sync(clients[i], PATIENCE_MS, &error)); // It was not dropped meanwhile.
        vyre_disconnect(clients[i]);
    }
    free(clients);
    return 0;
}
