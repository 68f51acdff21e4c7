// The folder that holds the socket of a user's own daemon.
#pragma once

#include <vyre/error.h>

// Fails if the folder of `socket` exists, and anyone but this user could replace the socket.
vyre_status vyre_check_socket_folder(const char *socket, struct vyre_error *error);
