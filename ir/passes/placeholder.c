// Keeps the library from being empty until the passes are in.
#include "ir/plan.h"
