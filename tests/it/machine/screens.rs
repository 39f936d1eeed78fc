//! Every kind of video mode gives the right text and the right picture.

use super::{observe, passes, project, text};

fn size(seen: &serde_json::Value) -> String {
    format!("{} {}x{}", seen["screen"]["mode"].as_str().unwrap(), seen["screen"]["width"], seen["screen"]["height"])
}

/// Programs the VGA from the values of its miscellaneous, sequencer, CRTC and graphics registers.
const SET_MODE: &str = "
    void set_mode(int misc, const char *sequencer, const char *crtc, const char *graphics, int attribute_mode) {
        outb(0x3C2, misc); outw(0x3D4, 0x0011);
        for (int i = 0; i < 5; i++) outw(0x3C4, i | sequencer[i] << 8);
        for (int i = 0; i < 25; i++) outw(0x3D4, i | (i == 0x11 ? crtc[i] & 0x7F : crtc[i]) << 8);
        for (int i = 0; i < 9; i++) outw(0x3CE, i | graphics[i] << 8);
        inb(0x3DA);
        for (int i = 0; i < 16; i++) outb(0x3C0, i), outb(0x3C0, i);
        outb(0x3C0, 0x10), outb(0x3C0, attribute_mode), outb(0x3C0, 0x20);
    }";

const MODE_13H: &str = r#"set_mode(0x63, "\3\1\17\0\16", "\x5F\x4F\x50\x82\x54\x80\xBF\x1F\0\x41\0\0\0\0\0\0\x9C\x0E\x8F\x28\x40\x96\xB9\xA3\xFF", "\0\0\0\0\0\x40\5\17\xFF", 0x41);"#;

#[test]
fn mode_13h_has_its_own_coordinates() {
    let project = project(&format!(
        r#"{SET_MODE}
        void kernel_main(void) {{
            {MODE_13H}
            outb(0x3C8, 200), outb(0x3C9, 63), outb(0x3C9, 0), outb(0x3C9, 63);
            for (int i = 0; i < 64000; i++) ((char *)0xA0000)[i] = i == 63999 ? 200 : 0;
        }}"#
    ));
    let steps = [
        "expect_pixel = { x = 319, y = 199, color = '#ff00ff' }",
        "expect_pixel = { x = 318, y = 199, color = '#000000' }",
    ];
    assert_eq!(size(&passes(&project, &steps, &[])), "graphics 320x200");
}

#[test]
fn pixels_that_the_palette_hides_are_not_called_unwritten() {
    let project = project(&format!(
        r#"{SET_MODE}
        void kernel_main(void) {{
            {MODE_13H}
            outb(0x3C8, 200), outb(0x3C9, 0), outb(0x3C9, 0), outb(0x3C9, 0);
            for (int i = 0; i < 64000; i++) ((char *)0xA0000)[i] = 200;
        }}"#
    ));
    let seen = observe(&project, &[]);
    assert!(text(&seen["diagnosis"]).contains("palette"), "{seen:#}");
}

#[test]
fn planar_mode_12h_combines_its_planes() {
    let project = project(&format!(
        r#"{SET_MODE}
        void kernel_main(void) {{
            set_mode(0xE3, "\3\1\17\0\6", "\x5F\x4F\x50\x82\x54\x80\x0B\x3E\0\x40\0\0\0\0\0\0\xEA\x0C\xDF\x28\0\xE7\4\xE3\xFF", "\0\0\0\0\0\0\5\17\xFF", 1);
            outw(0x3C4, 0x0302);
            ((char *)0xA0000)[479 * 80 + 79] = 1;
        }}"#
    ));
    assert_eq!(
        size(&passes(&project, &["expect_pixel = { x = 639, y = 479, color = '#00aaaa' }"], &[])),
        "graphics 640x480"
    );
}

#[test]
fn one_call_sets_a_vbe_mode_with_the_framebuffer_where_virtualbox_has_it() {
    let project = project(
        "#include \"gfx.h\"
        void kernel_main(void) {
            gfx_mode(800, 600); gfx_rect(-5, -5, 10, 10, 0x102030); gfx_text(100, 100, \"\\xDB\", 0xFFFF00);
            ((uint32_t *)0xE0000000)[599 * 800 + 799] = 0xFF0000;
        }",
    );
    let pixels = [(4, 4, "102030"), (5, 5, "000000"), (107, 115, "ffff00"), (799, 599, "ff0000")];
    let steps = pixels.map(|(x, y, color)| format!("expect_pixel = {{ x = {x}, y = {y}, color = '#{color}' }}"));
    let seen = passes(&project, &steps.each_ref().map(String::as_str), &[]);
    assert_eq!(size(&seen), "graphics 800x600");
    let saved = image::open(project.root().join(seen["screenshot"].as_str().unwrap())).unwrap().into_rgb8();
    assert_eq!(saved[(799, 599)].0, [255, 0, 0]);
}

#[test]
fn the_video_setting_sets_the_mode_on_both_ways_of_booting() {
    let project = project("void kernel_main(void) { ((uint32_t *)0xE0000000)[640 * 2 + 3] = 0x00FF00; }");
    for boot in ["direct", "iso"] {
        let seen = passes(
            &project,
            &["expect_pixel = { x = 3, y = 2, color = '#00ff00' }"],
            &["--video", "640x480", "--boot", boot],
        );
        assert_eq!(size(&seen), "graphics 640x480");
    }
}

#[test]
fn text_follows_hardware_scrolling_and_a_mode_of_50_rows() {
    let project = project(
        "void kernel_main(void) {
            vga_print(\"scrolled away\\ntop\");
            outw(0x3D4, 0x500D); outw(0x3D4, 0x0709);
            ((uint16_t *)0xB8000)[50 * 80] = 0x075A;
        }",
    );
    assert_eq!(observe(&project, &[])["screen"]["text"], format!("top{}Z", "\n".repeat(49)));
}

#[test]
fn a_failed_expectation_says_what_is_there_instead() {
    let project = project("void kernel_main(void) { vga_goto(3, 1); vga_color(LIGHT_RED); vga_print(\"Hello> \"); }");
    passes(
        &project,
        &[
            "expect_styled = { text = 'Hello', color = 'red', row = 1, column = 3 }",
            "expect_text = '> '",
            "expect_regex = '^ +Hel+o>$'",
            "expect_no_text = 'SeaBIOS'",
        ],
        &[],
    );
    for (step, detail) in [
        ("expect_text = 'hello'", "the letter case differs: the screen shows \"Hello>\""),
        ("expect_styled = { text = 'Hello', color = 'green' }", "it is at row 1, column 3, in light red on black"),
        ("expect_no_text = 'Hello'", "it is on the screen"),
        ("expect_pixel = { x = 900, y = 0, color = '#000000' }", "the screen is only 720x400"),
        ("expect_cpu = 'paging'", "CR0.PG is clear"),
    ] {
        project.write("check.toml", format!("[[step]]\n{step}"));
        assert_eq!(
            project.run(&["try", "--json", "--check", "check.toml"]).exits(1).json()["checks"][0]["detail"],
            detail
        );
    }
}
