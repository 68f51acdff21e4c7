// Fuzzes the reader of the daemon's config.
#include "daemon/config/config.h"
#include "tests/fuzz/fuzz.h"

static void check_section(const struct tenant_section *section) {
    if (!section->weight || !section->queue_depth || !section->connections ||
        section->memory.percent > 100 || section->priority < WIRE_PRIORITY_LOW ||
        section->priority > WIRE_PRIORITY_HIGH)
        found("[tenant %s] has a setting that the daemon cannot use", section->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct config config;
    if (!ACCEPTS(config_load(write_file("vyred.ini", data, size), &config, &error)))
        return 0;
    check_section(&config.defaults);
    for (uint32_t i = 0; i < config.tenants.count; i++)
        check_section(&config.tenants.items[i]);
    config_free(&config);
    return 0;
}
