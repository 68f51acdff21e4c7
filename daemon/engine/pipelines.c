// Makes pipelines, from the disk cache or through a compile child.
#include "daemon/engine/core.h"

#include "vulkan/shader.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

// Raise it when the same GLSL makes another pipeline, the tilings change their numbers, or the
// files change their form.
#define CACHE_FORMAT 2

static struct pipeline *pipeline_of(struct chore *chore) {
    return OWNER(chore, struct pipeline, product.chore);
}

static void destroy(struct cached *entry) {
    struct pipeline *pipeline = OWNER(entry, struct pipeline, product.cached);
    vyre_pipeline_destroy(pipeline->product.engine->device, &pipeline->vk);
    free(pipeline->product.error);
    free(pipeline->glsl);
    free(pipeline);
}

void pipelines_init(struct vyre_engine *engine) {
    engine->pipelines.capacity = engine->tuning.pipeline_cache_count;
    engine->pipelines.destroy = destroy;

    // All that goes into a pipeline besides its GLSL.
    const struct vyre_adapter *adapter = &engine->device->adapter;
    const VkPhysicalDeviceProperties *device = &adapter->properties;
    struct vyre_string text = {0};
    vyre_append(&text, "%d %x %x %x %s %s %x %d ", CACHE_FORMAT, device->vendorID, device->deviceID,
                device->driverVersion, device->deviceName, adapter->info.driver, adapter->can,
                engine->tuning.optimize);
    vyre_append_bytes(&text, device->pipelineCacheUUID, VK_UUID_SIZE);
    vyre_append_bytes(&text, adapter->driver_uuid, VK_UUID_SIZE);
    vyre_shaderc_identify(&text);
    if (text.failed)
        randombytes_buf(engine->toolchain.bytes, sizeof engine->toolchain.bytes);
    else
        crypto_generichash(engine->toolchain.bytes, sizeof engine->toolchain.bytes,
                           (const unsigned char *)text.text, text.length, NULL, 0);
    vyre_string_free(&text);
}

struct hash pipeline_key(const struct vyre_engine *engine, const char *glsl) {
    struct hash key;
    crypto_generichash(key.bytes, sizeof key.bytes, (const unsigned char *)glsl, strlen(glsl),
                       engine->toolchain.bytes, sizeof engine->toolchain.bytes);
    return key;
}

static bool load(struct pipeline *pipeline) {
    struct vyre_engine *engine = pipeline->product.engine;
    struct disk_entry entry;
    if (!disk_load(&engine->disk, &pipeline->product.cached.key, &entry))
        return false;
    struct vyre_pipeline_params params = {.shape = pipeline->shape,
                                          .spirv = entry.spirv,
                                          .spirv_size = entry.spirv_size,
                                          .saved = entry.saved,
                                          .saved_size = entry.saved_size};
    bool ok = vyre_pipeline_create(engine->device, &params, &pipeline->vk, NULL) == VYRE_OK;
    if (!ok)
        vyre_pipeline_destroy(engine->device, &pipeline->vk);
    free(entry.memory);
    return ok;
}

static vyre_status create_and_store(struct pipeline *pipeline, const struct compiled *compiled,
                                    struct vyre_error *error) {
    struct vyre_engine *engine = pipeline->product.engine;
    struct vyre_pipeline_params params = compiled_params(compiled, pipeline->shape);
    vyre_status status = vyre_pipeline_create(engine->device, &params, &pipeline->vk, error);
    struct disk_entry entry = {.spirv = params.spirv,
                               .spirv_size = params.spirv_size,
                               .saved = params.saved,
                               .saved_size = params.saved_size};
    if (status == VYRE_OK && !disk_store(&engine->disk, &pipeline->product.cached.key, &entry))
        engine_warn_of_disk(engine, errno);
    return status;
}

static vyre_status compile(struct pipeline *pipeline, struct child *child,
                           struct vyre_error *error) {
    struct compiled compiled = {0};
    vyre_status status = child_compile(child, pipeline->glsl, &pipeline->shape, &compiled, error);
    if (status == VYRE_OK && !pipeline->from_disk)
        status = create_and_store(pipeline, &compiled, error);
    compiled_free(&compiled);
    return status;
}

// The first run looks on the disk, for which any worker will do. Later ones compile.
static void make(struct chore *chore, struct child *child) {
    struct pipeline *pipeline = pipeline_of(chore);
    if (!chore->needs_child) {
        pipeline->from_disk = load(pipeline);
        // A driver that compiles on launch keeps the code in its own cache, which may have lost it.
        chore->unfinished =
            !pipeline->from_disk || pipeline->product.engine->device->adapter.compiles_on_launch;
        return;
    }
    struct vyre_error error;
    vyre_status status = compile(pipeline, child, &error);
    if (status == VYRE_E_CANCELLED)
        chore->unfinished = true;
    else if (status != VYRE_OK)
        product_fail(&pipeline->product, &error);
}

static void made(struct chore *chore) {
    struct pipeline *pipeline = pipeline_of(chore);
    struct vyre_engine *engine = pipeline->product.engine;
    free(pipeline->glsl);
    pipeline->glsl = NULL;
    if (chore->unfinished)
        product_fail(&pipeline->product, &engine->cancelled);
    if (!pipeline->product.failed)
        ++*(pipeline->from_disk ? &engine->stats.pipelines_from_disk
                                : &engine->stats.pipelines_compiled);
    product_finish(&pipeline->product);
}

struct pipeline *pipeline_acquire(struct vyre_account *account, const struct hash *key, char *glsl,
                                  const struct vyre_kernel *kernel) {
    struct cache *cache = &account->engine->pipelines;
    struct pipeline *pipeline = OWNER(cache_find(cache, key), struct pipeline, product.cached);
    if (pipeline || !(pipeline = malloc(sizeof *pipeline))) {
        free(glsl);
        return pipeline;
    }
    *pipeline = (struct pipeline){
        .product.chore = {.run = make, .done = made, .size = strlen(glsl), .compiles = true},
        .shape = vyre_layout_of(kernel),
        .glsl = glsl};
    product_start(&pipeline->product, cache, key, account);
    return pipeline;
}
