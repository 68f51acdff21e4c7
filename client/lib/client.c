// Connects to the daemon.
#include <vyre/client.h>
