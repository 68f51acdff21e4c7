// Tells one build of shaderc from another.
#pragma once

#include "ir/base/string.h"

// Appends text that changes whenever this program's shaderc does.
void vyre_shaderc_identify(struct vyre_string *out);
