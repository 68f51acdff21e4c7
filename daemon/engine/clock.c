// Nothing yet but the interface.
#include "daemon/engine/engine.h"
