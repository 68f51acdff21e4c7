# What clients and the daemon both need.
vyre_layer(ir SOURCES *.c base/*.c builder/*.c text/*.c interpret/*.c grad/*.c USES m)

# From programs to plans. Only the daemon links it.
vyre_layer(compiler SOURCES passes/*.c lower/*.c fuse/*.c USES vyre_ir)
