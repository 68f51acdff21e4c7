vyre_test(engine_policy SOURCES test_policy.c USES vyre_engine)
vyre_test(engine_books SOURCES test_books.c USES vyre_engine)

foreach(subject jobs memory scheduling caches)
    vyre_test(engine_${subject} SOURCES test_${subject}.c rig.c USES vyre_engine)
endforeach()
