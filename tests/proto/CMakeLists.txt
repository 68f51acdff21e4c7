vyre_test(proto_programs SOURCES programs.c USES vyre_proto vyre_ops)
vyre_test(proto_channel SOURCES channel.c USES vyre_proto)
