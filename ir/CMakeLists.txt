# What clients and the daemon both need. It is one library, since libvyre-client takes its objects.
vyre_layer(ir SOURCES base/*.c *.c builder/*.c grad/*.c interpret/*.c text/*.c USES m)

# The compiler, which turns programs into plans, from its lowest folder to its highest. Only the
# daemon links it, as vyre_compiler.
vyre_layer(passes SOURCES passes/*.c USES vyre_ir)
vyre_layer(lower SOURCES lower/*.c USES vyre_passes)
vyre_layer(prepare SOURCES prepare/*.c USES vyre_lower)
vyre_layer(fuse SOURCES fuse/*.c USES vyre_prepare)
vyre_layer(kernels SOURCES kernels/*.c USES vyre_fuse)
vyre_layer(compiler SOURCES compile/*.c USES vyre_kernels)
