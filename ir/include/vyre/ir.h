// Programs: building, reading and printing them, their gradients, and the reference interpreter.
#ifndef VYRE_IR_H
#define VYRE_IR_H

#include <vyre/builder.h>
#include <vyre/grad.h>
#include <vyre/interpret.h>
#include <vyre/text.h>

#endif
