// Reads the layouts of cooperative matrices from what the probing kernel would have written.
#include "ir/base/math.h"
#include "tests/support/suite.h"
#include "vulkan/backend.h"

enum { SIDE = 16, PLACES = SIDE * SIDE, TABLES = 2 * (VYRE_MATRIX_USES + 1) };

// As NVIDIA's GPUs have them. The last is the accumulator's again.
static const struct vyre_fragment_layout layouts[] = {{{0, 3, 7, 1, 2, 4, 5, 6}},
                                                      {{4, 7, 3, 5, 6, 0, 1, 2}},
                                                      {{0, 3, 7, 1, 2, 4, 5, 6}},
                                                      {{0, 3, 7, 1, 2, 4, 5, 6}}};
static float tables[TABLES * PLACES];

static void write_table(unsigned number, struct vyre_fragment_layout layout) {
    for (unsigned slot = 0; slot < PLACES; slot++) {
        unsigned place = 0;
        for (unsigned j = 0; j < VYRE_LEN(layout.bits); j++)
            place |= (slot >> j & 1) << layout.bits[j];
        tables[number * PLACES + place] = (float)slot;
    }
}

static void write_tables(void) {
    for (unsigned i = 0; i < TABLES; i++)
        write_table(i, layouts[i % VYRE_LEN(layouts)]);
}

static struct vyre_target read_tables(void) {
    struct vyre_target target = {.subgroup_size = 32, .matrix_size = SIDE, .bf16_matrices = true};
    vyre_read_fragment_tables(tables, &target);
    return target;
}

START_TEST(regular_layouts_are_found) {
    struct vyre_target target = read_tables();
    ck_assert(target.knows_fragments);
    ck_assert_mem_eq(target.fragments, layouts, sizeof target.fragments);
}
END_TEST

START_TEST(one_element_out_of_place_leaves_them_unknown) {
    tables[_i * PLACES + 77] += 1;
    ck_assert(!read_tables().knows_fragments);
}
END_TEST

START_TEST(a_layout_that_depends_on_the_type_leaves_them_unknown) {
    write_table(TABLES / 2 + VYRE_MATRIX_A, layouts[VYRE_MATRIX_B]);
    ck_assert(!read_tables().knows_fragments);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("fragments");
    TCase *tests = tcase_create("fragments");
    tcase_add_checked_fixture(tests, write_tables, NULL);
    tcase_add_test(tests, regular_layouts_are_found);
    tcase_add_loop_test(tests, one_element_out_of_place_leaves_them_unknown, 0, TABLES);
    tcase_add_test(tests, a_layout_that_depends_on_the_type_leaves_them_unknown);
    suite_add_tcase(suite, tests);
    return suite;
}
