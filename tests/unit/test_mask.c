/* Stand-ins for credentials, and putting them back into a stream. */
#include "init/broker/websocket.h"
#include "init/plan/stand_in.h"
#include "policy/util/mask.h"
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

#define BYTES(literal) (&(struct text){ .data = (literal), .length = sizeof(literal) - 1 })

/* Returns whether every frame was valid. */
static bool relay_frames(struct text *out, const struct text *stream, size_t size)
{
    AUTO_MASK struct mask mask = { 0 };
    struct frames frames = { 0 };

    mask_add(&mask, "real-key", "STAND-IN");
    for (size_t at = 0; at < stream->length; at += size) {
        AUTO_TEXT struct text piece = { 0 };

        text_add(&piece, stream->data + at, smaller(size, stream->length - at));
        if (!frames_mask(&frames, &mask, &piece))
            return false;
        text_add(out, piece.data, piece.length);
    }
    return true;
}

static void assert_frames_become(const struct text *stream, const struct text *expected)
{
    for (size_t size = 1; size <= stream->length; size += size) {
        AUTO_TEXT struct text out = { 0 };

        assert_true(relay_frames(&out, stream, size));
        assert_int_equal(out.length, expected->length);
        assert_memory_equal(out.data, expected->data, out.length);
    }
}

static void a_value_is_masked_across_fragments_and_in_control_frames(void **state)
{
    (void)state;
    assert_frames_become(BYTES("\1\4real\211\10real-key\0\0\200\4-key\202\0"),
                         BYTES("\211\10STAND-IN\201\10STAND-IN\202\0"));
    assert_frames_become(BYTES("\2\2 r\200\7eal-key"), BYTES("\2\1 \200\10STAND-IN"));
}

static void a_whole_message_keeps_its_frame(void **state)
{
    AUTO_TEXT struct text stream = { 0 };

    (void)state;
    text_printf(&stream, "\201\175%125s\201\176%c\176%126s", "a", 0, "b");
    text_add(&stream, "\202\177\0\0\0\0\0\1\0\0", 10);
    text_printf(&stream, "%65536s", "c");
    assert_frames_become(&stream, &stream);
}

static void a_frame_that_no_server_may_send_ends_the_stream(void **state)
{
    AUTO_TEXT struct text out = { 0 };

    (void)state;
    assert_false(relay_frames(&out, BYTES("\201\201mask"), 1));
    assert_false(relay_frames(&out, BYTES("\211\176\0\176"), 1));
    assert_false(relay_frames(&out, BYTES("\202\177\377\377\377\377\377\377\377\377"), 1));
    assert_int_equal(out.length, 0);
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
        cmocka_unit_test(a_value_is_masked_across_fragments_and_in_control_frames),
        cmocka_unit_test(a_whole_message_keeps_its_frame),
        cmocka_unit_test(a_frame_that_no_server_may_send_ends_the_stream),
        cmocka_unit_test(a_stand_in_copies_only_a_well_known_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
