// Records runs of a replayed script's cues once, to be played again and again.
#include "daemon/engine/core.h"

// A shorter run is recorded afresh faster than a clip is entered and fenced in.
#define LEAST_CUES 8
// Room for a set of clips for each length of slice, and one more.
#define MAX_COPIES 4
// What the driver is taken to spend.
#define CLIP_BYTES 16384
#define CUE_BYTES 512

void cue_encode(struct vyre_encoder *encoder, const struct cue *cue, uint64_t first, uint64_t units,
                uint64_t slice_ns, double *since_barrier) {
    double ns = cue->pace->known ? pace_ns(cue->pace, units) : (double)slice_ns;
    *since_barrier += ns;
    if (*since_barrier <= PACE_LEEWAY * (double)slice_ns &&
        vyre_encode(encoder, &cue->command, first, units))
        return;
    vyre_encode_barrier(encoder);
    vyre_encode(encoder, &cue->command, first, units);
    *since_barrier = ns;
}

// Where the cues from `first` stop being measured and uncut, end a repeat, reach `limit`, or
// outlast `room_ns`.
static uint32_t run_end(const struct script *script, uint32_t first, uint32_t limit,
                        const struct cut *cut, double room_ns, double *ns) {
    uint32_t end = first;
    for (*ns = 0; end < limit; end++) {
        const struct pace *pace = script->cues[end].pace;
        uint64_t units = script->cues[end].command.units;
        double own = pace_ns(pace, units);
        if (!pace->known || script->cues[end].flag || *ns + own > room_ns ||
            (own > (double)cut->slice_ns &&
             pace_slice(pace, units, cut->slice_ns, cut->alone) < units))
            break;
        *ns += own;
    }
    return end;
}

static uint64_t clip_bytes(uint32_t cues) {
    return CLIP_BYTES + (uint64_t)cues * CUE_BYTES;
}

static void destroy(struct script *script, struct clip *clip) {
    list_remove(&script->clips, &clip->link);
    script->clipped_cues -= clip->end - clip->first;
    account_refund(script->recording->account, CHARGE_HOST, clip_bytes(clip->end - clip->first));
    vyre_encoder_destroy(&clip->encoder);
    free(clip);
}

static bool encode(const struct script *script, struct clip *clip) {
    const struct vyre_engine *engine = script->recording->account->engine;
    if (vyre_encoder_create(&clip->encoder, engine->device, engine->lanes[LANE_LONG].queue.pool,
                            true) != VK_SUCCESS)
        return false;
    struct vyre_hazards hazards = {0};
    double since_barrier = 0;
    vyre_encoder_begin(&clip->encoder, &hazards);
    for (const struct cue *cue = script->cues + clip->first; cue < script->cues + clip->end; cue++)
        cue_encode(&clip->encoder, cue, 0, cue->command.units, clip->slice_ns, &since_barrier);
    return vyre_encoder_end(&clip->encoder) == VK_SUCCESS;
}

static bool is_full(const struct script *script) {
    return script->clipped_cues >= (uint64_t)MAX_COPIES * script->cue_count;
}

static const struct clip *record(struct script *script, uint32_t first, uint32_t end,
                                 uint64_t slice_ns) {
    struct clip *clip = is_full(script) ? NULL : malloc(sizeof *clip);
    if (!clip ||
        account_charge(script->recording->account, CHARGE_HOST, clip_bytes(end - first), NULL)) {
        free(clip);
        return NULL;
    }
    *clip = (struct clip){.first = first, .end = end, .slice_ns = slice_ns};
    list_insert(&script->clips, NULL, &clip->link);
    script->clipped_cues += end - first;
    if (encode(script, clip))
        return clip;
    destroy(script, clip);
    return NULL;
}

const struct clip *script_clip(struct script *script, uint32_t first, const struct cut *cut,
                               double *ns) {
    if (!script->recording->stream_id || script->cue_count - first < LEAST_CUES)
        return NULL;
    // Estimates drift, so a clip serves until it is twice as long as it should be, or half.
    double turn = (double)cut->turn_ns;
    uint32_t least = run_end(script, first, script->cue_count, cut, turn / 2, ns);
    EACH (clip, &script->clips, struct clip, link) {
        if (clip->first == first && clip->slice_ns == cut->slice_ns && clip->end >= least &&
            run_end(script, first, clip->end, cut, 2 * turn, ns) == clip->end)
            return clip;
    }
    uint32_t end = run_end(script, first, script->cue_count, cut, turn, ns);
    return end - first >= LEAST_CUES ? record(script, first, end, cut->slice_ns) : NULL;
}

void script_drop_clips(struct script *script, bool all) {
    if (!all && !is_full(script))
        return;
    EACH (clip, &script->clips, struct clip, link) {
        destroy(script, clip);
    }
}
