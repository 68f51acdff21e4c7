// Makes pipelines, from the disk cache or through a compile child.
#include "daemon/engine/compile/compiler.h"

static void clear(struct artifact *artifact) {
    struct pipeline *pipeline = OWNER(artifact, struct pipeline, artifact);
    vyre_pipeline_destroy(artifact->compiler->env->device, pipeline->handle);
    free(pipeline->glsl);
}

static vyre_status create_handle(struct pipeline *pipeline, struct vyre_binary binary,
                                 struct vyre_error *error) {
    struct vyre_device *device = pipeline->artifact.compiler->env->device;
    return vyre_pipeline_create(device, pipeline->layout, binary, &pipeline->handle, error);
}

static bool load(struct pipeline *pipeline) {
    struct artifact *artifact = &pipeline->artifact;
    struct vyre_binary binary;
    void *file = disk_load(&artifact->compiler->disk, &artifact->entry.key, &binary);
    bool loaded = file && create_handle(pipeline, binary, NULL) == VYRE_OK;
    free(file);
    return loaded;
}

static vyre_status compile(struct pipeline *pipeline, struct vyre_error *error) {
    struct artifact *artifact = &pipeline->artifact;
    struct vyre_binary binary;
    void *memory;
    vyre_status status = child_compile(&artifact->task.worker->child, pipeline->glsl,
                                       &pipeline->layout, &binary, &memory, error);
    if (status == VYRE_OK && !pipeline->from_disk) {
        status = create_handle(pipeline, binary, error);
        if (status == VYRE_OK)
            disk_store(&artifact->compiler->disk, &artifact->entry.key, binary);
    }
    free(memory);
    return status;
}

// The first run looks on the disk, for which any worker will do. Later runs compile.
static void make(struct compile_task *task) {
    struct pipeline *pipeline = OWNER(task, struct pipeline, artifact.task);
    if (!task->needs_child) {
        pipeline->from_disk = load(pipeline);
        // A driver that compiles on launch keeps the code in its own cache, which may have lost it.
        task->unfinished = !pipeline->from_disk ||
                           pipeline->artifact.compiler->env->properties->compiles_on_launch;
        return;
    }
    struct vyre_error error;
    vyre_status status = compile(pipeline, &error);
    if (status == VYRE_E_CANCELLED)
        task->unfinished = true;
    else if (status != VYRE_OK)
        artifact_fail(&pipeline->artifact, &error);
}

static void made(struct artifact *artifact) {
    struct pipeline *pipeline = OWNER(artifact, struct pipeline, artifact);
    struct compiler *compiler = artifact->compiler;
    free(pipeline->glsl);
    pipeline->glsl = NULL;
    ++*(pipeline->from_disk ? &compiler->pipelines_from_disk : &compiler->pipelines_compiled);
}

struct pipeline *pipeline_acquire(struct compile_queue *queue, const struct hash *key, char *glsl,
                                  const struct vyre_kernel *kernel) {
    struct cache *cache = &compiler_of(queue)->pipelines;
    struct pipeline *pipeline = OWNER(cache_find(cache, key), struct pipeline, artifact.entry);
    if (pipeline || !(pipeline = malloc(sizeof *pipeline))) {
        free(glsl);
        return pipeline;
    }
    *pipeline = (struct pipeline){
        .artifact = {{.run = make, .size = strlen(glsl), .compiles = true}, made, clear},
        .layout = vyre_pipeline_layout_of(kernel),
        .glsl = glsl};
    artifact_start(&pipeline->artifact, cache, key, queue);
    return pipeline;
}
