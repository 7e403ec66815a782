/* Stand-ins for credentials, and putting them back into a stream. */
#include "init/egress/mask.h"
#include "init/egress/websocket.h"
#include "init/plan/stand_in.h"
#include "tests/unit/unit.h"

#define AUTO_MASK CLEANUP(mask_free)

/* Returns how much of the piece, and of what was held, came out. */
static size_t feed(struct mask *mask, struct text *out, const char *bytes, size_t length, bool ends)
{
    AUTO_TEXT struct text piece = { 0 };

    text_add(&piece, bytes, length);
    mask_apply(mask, &piece, ends);
    text_add(out, piece.data, piece.length);
    return piece.length;
}

static void assert_masked_in_any_pieces(struct mask *mask, const char *stream, const char *expected)
{
    size_t length = strlen(stream);

    for (size_t size = 1; size <= length; size++) {
        AUTO_TEXT struct text out = { 0 };

        for (size_t at = 0; at < length; at += size)
            feed(mask, &out, stream + at, smaller(size, length - at), at + size >= length);
        assert_string_equal(out.data, expected);
    }
}

static void a_value_is_masked_wherever_the_stream_is_cut(void **state)
{
    AUTO_MASK struct mask mask = { 0 };

    (void)state;
    mask_add(&mask, "real-key", "STAND-IN");
    assert_masked_in_any_pieces(&mask, "real-key\"real-real-keyreal-key real-ke",
                                "STAND-IN\"real-STAND-INSTAND-IN real-ke");
    mask_add(&mask, "a key: \"odd\"", "SECOND-VALUE");
    assert_masked_in_any_pieces(&mask, "<a key: \"odd\">real-key", "<SECOND-VALUE>STAND-IN");
}

static void a_value_that_holds_another_is_masked_whole(void **state)
{
    AUTO_MASK struct mask mask = { 0 };

    (void)state;
    mask_add(&mask, "real-key", "STAND-IN");
    mask_add(&mask, "my-real-key-2", "LONG-STAND-IN");
    assert_masked_in_any_pieces(&mask, "my-real-key-2 real-key my-real-key-3",
                                "LONG-STAND-IN STAND-IN my-STAND-IN-3");
}

static void what_is_held_back_says_nothing_about_the_value(void **state)
{
    AUTO_MASK struct mask mask = { 0 };
    AUTO_TEXT struct text out = { 0 };

    (void)state;
    mask_add(&mask, "real-key", "STAND-IN");
    assert_int_equal(feed(&mask, &out, "a: real", 7, false), 3);
    assert_int_equal(feed(&mask, &out, "\n\n", 2, false), 6);
    assert_int_equal(feed(&mask, &out, "a: fake", 7, false), 3);
}

static bool ends_frame(struct frames *frames, const char *bytes, size_t length)
{
    return frames_follow(frames, &(struct text){ .data = (char *)bytes, .length = length });
}

static void a_websocket_frame_ends_where_its_length_says(void **state)
{
    struct frames frames = { 0 };

    (void)state;
    assert_true(ends_frame(&frames, "\201\2hi\211\0", 6));
    assert_false(ends_frame(&frames, "\201\176\0", 3));
    assert_false(ends_frame(&frames, "\2h", 2));
    assert_true(ends_frame(&frames, "i", 1));
    assert_false(ends_frame(&frames, "\202\177\0\0\0\0\0\0\0\1", 10));
    assert_true(ends_frame(&frames, "x", 1));
}

static void a_stand_in_copies_only_a_well_known_prefix(void **state)
{
    AUTO_FREE char *known = stand_in_for("ghp_!!!!!!!!"), *unknown = stand_in_for("my_!!!!!!!!!");
    AUTO_FREE char *brief = stand_in_for("ghp_!!!!");

    (void)state;
    assert_int_equal(strlen(known), 12);
    assert_true(starts_with(known, "ghp_") && made_of(known + 4, UPPERCASE LOWERCASE DIGITS));
    assert_true(made_of(unknown, UPPERCASE LOWERCASE DIGITS));
    assert_true(made_of(brief, UPPERCASE LOWERCASE DIGITS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_masked_wherever_the_stream_is_cut),
        cmocka_unit_test(a_value_that_holds_another_is_masked_whole),
        cmocka_unit_test(what_is_held_back_says_nothing_about_the_value),
        cmocka_unit_test(a_websocket_frame_ends_where_its_length_says),
        cmocka_unit_test(a_stand_in_copies_only_a_well_known_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
