// The life of a cache entry that the crew makes.
#include "daemon/engine/core.h"

void product_start(struct product *product, struct cache *cache, const struct hash *key,
                   struct vyre_account *account) {
    product->cache = cache;
    product->engine = account->engine;
    cache_add(cache, &product->cached, key);
    product->cached.users++;
    crew_submit(&account->engine->crew, &product->chore, account);
}

void product_fail(struct product *product, const struct vyre_error *error) {
    product->failed = true;
    product->error = error_copy(error);
}

void product_finish(struct product *product) {
    engine_note_litter(product->engine);
    // The cause may pass, so the next to ask tries again.
    if (product->failed)
        cache_unlist(product->cache, &product->cached);
    cache_release(product->cache, &product->cached);
}

bool product_poll(struct product *product, struct vyre_account *account,
                  const struct vyre_error **error) {
    *error = NULL;
    if (product->chore.account) {
        crew_adopt(&product->engine->crew, &product->chore, account);
        return false;
    }
    if (product->failed)
        *error = product->error ? product->error : &product->engine->out_of_memory;
    return true;
}

void product_release(struct product *product) {
    // Otherwise a client could queue any amount of compiling by cancelling its jobs.
    if (product->cached.users == 2 && product->chore.account) {
        product->cached.users -= crew_abandon(&product->engine->crew, &product->chore);
        cache_unlist(product->cache, &product->cached);
    }
    cache_release(product->cache, &product->cached);
}
