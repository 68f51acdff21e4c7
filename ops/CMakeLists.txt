vyre_layer(ops SOURCES *.c */*.c USES vyre_ir)
