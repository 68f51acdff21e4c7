// Looks at this machine for the reason that Vulkan shows no GPU. It needs no Vulkan itself.
#pragma once

#include "client/cli/findings.h"

// Adds at least one warning.
void examine_host(struct findings *findings);
// Adds a warning if the machine has an NVIDIA GPU that is ready for CUDA and not for Vulkan.
void examine_unused_nvidia(struct findings *findings);
