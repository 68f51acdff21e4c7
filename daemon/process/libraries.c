// Keeps the libraries that came with the daemon loadable after their files are removed.
//
// The daemon runs its executable again for each compile child and restart, perhaps after pip has
// upgraded or deleted it. /proc/self/exe outlasts that. So does /proc/PID/fd/N, and the dynamic
// linker does not search for a library that has been preloaded.
#include "daemon/process/libraries.h"

#include "ir/base/string.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

struct pins {
    char executable[PATH_MAX], process[PATH_MAX];
    struct vyre_string preload;
};

// The name of a library that was found through $ORIGIN starts with the executable's folder.
static int pin(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    struct pins *pins = context;
    size_t folder_length = strrchr(pins->executable, '/') + 1 - pins->executable;
    bool is_bundled = strncmp(library->dlpi_name, pins->executable, folder_length) == 0;
    int fd = is_bundled ? open(library->dlpi_name, O_RDONLY) : -1;
    if (fd >= 0)
        vyre_append(&pins->preload, " %s/fd/%d", pins->process, fd);
    return 0;
}

void pin_libraries(void) {
    struct pins pins = {0};
    if (!realpath("/proc/self/exe", pins.executable) || !realpath("/proc/self", pins.process))
        return;
    const char *inherited = getenv("LD_PRELOAD");
    vyre_append(&pins.preload, "%s", inherited ? inherited : "");
    dl_iterate_phdr(pin, &pins);
    if (pins.preload.length && !pins.preload.failed)
        setenv("LD_PRELOAD", pins.preload.text, true);
    vyre_string_free(&pins.preload);
}
