// Speaks systemd's protocols: socket activation, readiness and the watchdog.
#include "daemon/process/systemd.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

vyre_status systemd_take_socket(int *socket, struct vyre_error *error) {
    int count = sd_listen_fds(true);
    *socket = -1;
    if (count == 0)
        return VYRE_OK;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) <= 0)
        return vyre_fail(error, VYRE_E_ARGUMENT,
                         "Give the socket unit one ListenStream= with a path, and no Accept=.",
                         "the service manager did not pass one listening Unix socket");
    *socket = SD_LISTEN_FDS_START;
    return VYRE_OK;
}

// The monitor deals with stalls, so systemd's watchdog matters only if the monitor fails too.
static void feed_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

void systemd_ready(const char *device_name, uv_timer_t *timer) {
    sd_notifyf(false, "READY=1\nSTATUS=Serving %s", device_name);
    uint64_t timeout_us;
    if (sd_watchdog_enabled(false, &timeout_us) > 0)
        uv_timer_start(timer, feed_watchdog, 0, VYRE_MAX(timeout_us / 1000 / 3, 1));
}

void systemd_reloading(void) {
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
}

void systemd_restarting(void) {
    sd_notify(false, "STATUS=Restarting after the loss of the device\nWATCHDOG=1");
}

void systemd_stopping(void) {
    sd_notify(false, "STOPPING=1");
}
