// Weights that the soak's supervisor publishes, and that all its workers multiply by.
#pragma once

#include "tests/soak/soak.h"

void publish_weights(const struct soak *soak);
// Runs a burst of matmuls of a few rows, which the daemon may merge with others', and checks them.
void multiply_by_weights(struct soak *soak, vyre_client *client, struct random *random);
